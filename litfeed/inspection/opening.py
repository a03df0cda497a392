"""Setting up a DataModule whose own checks would refuse its data, so that the audit can go on and say why."""

import sys
from typing import Any

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.splits import Split

UNLIMITED = 2**31 - 1


def variant(data: DataModule, **changes: Any) -> DataModule:
    """A copy with other settings, which shares the loaded tokenizer."""
    return data.with_options(**changes)


def reviewed(data: DataModule, split: Split, **changes: Any) -> DataModule:
    """A copy that has just this split, with the same rows under other settings."""
    other = variant(data, **changes)
    other.splits = {
        split.name: Split(split.name, [other.make_view(view.selection, split.name) for view in split.views])
    }
    return other


def forgiving_overflow(data: DataModule) -> str | None:
    return data.overflow if data.overflow not in (None, "error") else next(iter(data.overflows), None)


def open_leniently(data: DataModule) -> tuple[DataModule, list[DataError]]:
    """A copy that is set up, and the errors got around on the way. One that nothing gets around is raised."""
    if data.tokenizer is not None:
        data.engine  # noqa: B018 - loaded once, for all the copies
    ways_around: list[dict[str, Any]] = [
        {"max_bad_rows": sys.maxsize},
        {"overflow": forgiving_overflow(data)},
        {"val_size": 0, "test_size": 0},
        {"max_length": UNLIMITED},
        {"test_source": None},
        {"val_source": None},
    ]
    changes: dict[str, Any] = {"num_workers": 0, "pin_memory": False}
    errors = []
    outcome = attempt(data, changes)
    changes["rebuild"] = False
    while isinstance(outcome, DataError):
        errors.append(outcome)
        for way in ways_around:
            outcome = attempt(data, changes | way)
            if not isinstance(outcome, DataError) or outcome.args != errors[-1].args:
                changes |= way
                ways_around.remove(way)
                break
        else:
            raise errors[0]
    return outcome, errors


def attempt(data: DataModule, changes: dict[str, Any]) -> DataModule | DataError:
    try:
        other = variant(data, **changes)
        other.prepare_data()
        other.setup()
    except DataError as error:
        return error
    return other
