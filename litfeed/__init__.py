"""PyTorch Lightning DataModules for language-model work."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from litfeed.batches import gather_batch as gather_batch
    from litfeed.batches import microbatches as microbatches
    from litfeed.batches import rank_slice as rank_slice
    from litfeed.datamodules import *  # noqa: F403
    from litfeed.errors import DataError as DataError
    from litfeed.events import Drop as Drop
    from litfeed.preparation import Encoder as Encoder
    from litfeed.sources import Source as Source

# Importing Lightning takes seconds, so each name is imported when it is first used.
_HOMES = {
    "DataError": "errors",
    "Drop": "events",
    "Encoder": "preparation",
    "Source": "sources",
    "gather_batch": "batches",
    "microbatches": "batches",
    "rank_slice": "batches",
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [*_HOMES, *importlib.import_module("litfeed.datamodules").__all__]
    if name in _HOMES or name.endswith("DataModule"):
        return getattr(importlib.import_module(f"litfeed.{_HOMES.get(name, 'datamodules')}"), name)
    raise AttributeError(f"module 'litfeed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
