"""Keeps the secrets of a DataModule's URLs out of what Lightning saves: configs, hyperparameters and checkpoints."""

import sys
from collections.abc import Container, Iterable, MutableMapping
from typing import Any

from lightning.pytorch import LightningDataModule

from litfeed.sources import Source
from litfeed.sources.settings import mask_secrets


def hide_secrets(data: LightningDataModule, sources: Iterable[Source]) -> None:
    """Mask URLs in the copies that Lightning holds of the settings. Call it from `setup`, before any are written."""
    mask_hyperparameters(data)
    trainer = data.trainer
    if trainer is None:
        return
    # Elsewhere only our own URLs are masked, since a module may still need those in its hyperparameters.
    locations = [location for source in sources for location in (source.path, source.aligned_with)]
    urls = {location for location in locations if isinstance(location, str)}
    mask_hyperparameters(trainer.lightning_module, urls)
    cli = sys.modules.get("lightning.pytorch.cli")  # it is slow to import, and a program that uses it has done so
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if cli is not None and isinstance(callback, cli.SaveConfigCallback):
            callback.config = mask_secrets(callback.config, urls).clone()
            if "data" in callback.config:  # the DataModule may have been given other sources since
                callback.config["data"] = mask_secrets(callback.config["data"])


def mask_hyperparameters(owner: Any, only: Container[str] | None = None) -> None:
    """Mask the URLs in a module's or DataModule's hyperparameters, or `only` some of them."""
    # The public `hparams_initial` is a copy.
    for name in ("_hparams", "_hparams_initial"):
        saved = getattr(owner, name, None)
        if isinstance(saved, MutableMapping):
            for key, value in list(saved.items()):
                if (masked := mask_secrets(value, only)) is not value:
                    saved[key] = masked
