"""The column names, message keys and value spellings of published datasets. `docs/layouts.md` lists them for users.

To support a new alias or dataset layout, add a line to `columns.py` or `messages.py`.
"""
