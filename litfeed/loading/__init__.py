"""From a split to one rank's batches, from any position."""

from litfeed.loading.batches import BatchMaker
from litfeed.loading.data_loader import AsDataLoader
from litfeed.loading.loader import Loader
from litfeed.loading.schedule import STATE_FORMAT, Schedule

__all__ = ["STATE_FORMAT", "AsDataLoader", "BatchMaker", "Loader", "Schedule"]
