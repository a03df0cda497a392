"""What published datasets call things, and what their values mean. `docs/layouts.md` lists the same for users.

`columns.py` and `messages.py` hold only tables: a new alias or layout is a line in one of them.
"""
