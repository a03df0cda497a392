"""From a split to one rank's batches, from any position."""

from litfeed.loading.batch_maker import BatchMaker, BatchRequest
from litfeed.loading.data_loader import AsDataLoader
from litfeed.loading.identity import DataIdentity
from litfeed.loading.loader import Loader
from litfeed.loading.placement import Placement
from litfeed.loading.schedule import STATE_FORMAT, EpochOrder, Schedule

__all__ = [
    "STATE_FORMAT",
    "AsDataLoader",
    "BatchMaker",
    "BatchRequest",
    "DataIdentity",
    "EpochOrder",
    "Loader",
    "Placement",
    "Schedule",
]
