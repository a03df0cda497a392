"""What keeps a loader right inside a Lightning Trainer, however it got there."""

from litfeed.in_trainer.hooks import LoaderHooks
from litfeed.in_trainer.loader import TrainerLoader

__all__ = ["LoaderHooks", "TrainerLoader"]
