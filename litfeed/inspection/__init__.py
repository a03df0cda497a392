"""Auditing a DataModule's whole data, with no model loaded."""

from litfeed.inspection.audit import inspect
from litfeed.inspection.report import Report

__all__ = ["Report", "inspect"]
