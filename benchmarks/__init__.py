"""Benchmarks of litfeed against other libraries, called peers here. docs/benchmarks.md gives the commands."""
