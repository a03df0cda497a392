"""Setting up a DataModule whose own checks refuse its data, so that the audit can go on and say what is wrong."""

import sys
from typing import Any

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.splits import Split
from litfeed.splits.overflow import TOO_LONG

UNLIMITED = 2**31 - 1
"""A `max_length` that no example reaches. None would mean the tokenizer's own limit."""

Options = dict[str, Any]

_NO_HELD_OUT_ROWS: Options = {"val_size": 0, "test_size": 0}
_NO_HELD_OUT_DATA: Options = _NO_HELD_OUT_ROWS | {"val_source": None, "test_source": None}


def set_up_leniently(data: DataModule) -> tuple[DataModule, list[DataError]]:
    """Return a copy that is set up, and the first error of each code for which an option had to be relaxed.

    If relaxing does not help, the first error of all is raised, since that is the one that training would meet.
    """
    if data.tokenizer is not None:
        data.engine  # noqa: B018 - loaded here, so that all the copies share it
    changes: Options = {"num_workers": 0, "pin_memory": False}
    errors: dict[str, DataError] = {}
    while True:
        try:
            return set_up_copy(data, **changes), list(errors.values())
        except DataError as error:
            errors.setdefault(error.code, error)
            untried = [options for options in _options_to_relax(data, error.code) if options.keys() - changes.keys()]
        if not untried:
            raise next(iter(errors.values()))
        changes |= untried[0] | {"rebuild": False}


def _options_to_relax(data: DataModule, code: str) -> list[Options]:
    """Return the changes that may get past an error with this code, the mildest first."""
    if code == "bad_rows":
        return [{"max_bad_rows": sys.maxsize}]
    if code == TOO_LONG:
        # Merely setting `overflow` also accepts a large loss to the tokenizer's own limit.
        return [{"overflow": lenient_overflow(data)}, {"max_length": UNLIMITED}]
    if code == "empty_split":
        return [_NO_HELD_OUT_ROWS, _NO_HELD_OUT_DATA]
    return [_NO_HELD_OUT_DATA]


def lenient_overflow(data: DataModule) -> str | None:
    """Return the `overflow` in force, or the task's default in place of "error"."""
    if data.overflow not in (None, "error"):
        return data.overflow
    return data.overflows[0] if data.overflows else None


def set_up_copy(data: DataModule, **changes: Any) -> DataModule:
    """Return a copy with other options, prepared and set up."""
    other = data.with_options(**changes)
    other.prepare_data()
    other.setup()
    return other


def copy_with_same_rows(data: DataModule, split: Split, **changes: Any) -> DataModule:
    """Return a copy with other options that has only this split. Its rows are not chosen or checked again."""
    other = data.with_options(**changes)
    views = [other.make_view(view.selection, split.name) for view in split.views]
    other.splits = {split.name: Split(split.name, views)}
    return other
