"""Finds a Hub dataset that the user's own `load_dataset` has left on this machine."""

from pathlib import Path
from typing import Any

import datasets
import huggingface_hub as hub
from datasets.packaged_modules.cache.cache import Cache
from datasets.utils.metadata import MetadataConfigs

from litfeed.sources.folders import DataFiles


def cached_builder(repo: str, name: str | None, data_files: DataFiles | None, revision: str | None) -> Any:
    """Return the builder of the copy that `datasets` has prepared, or None if it has none of this revision."""
    card = hub.try_to_load_from_cache(repo, "README.md", revision=revision, repo_type="dataset")
    if name is None and data_files is None and isinstance(card, str):
        # `datasets` would take any config that it has.
        name = MetadataConfigs.from_dataset_card_data(hub.DatasetCard.load(card).data).get_default_config_name()
    try:
        builder = Cache(
            repo_id=repo,
            dataset_name=repo.rpartition("/")[2],
            config_name=name,
            data_files=data_files,
            hash="auto",
            version="auto",
        )
    except (ValueError, OSError):
        return None
    # It would also take any revision.
    commit_of_revision = Path(card).parent.name if isinstance(card, str) else revision
    return builder if revision in (None, "main") or builder.hash == commit_of_revision else None


def downloaded_files(repo: str, cached: Any, data_files: DataFiles | None) -> tuple[Any, dict[str, list[Any]]] | None:
    """Return a builder of the files that a copy was made from, and each split's as [name, blob id, size].

    Return None unless they are all still there.
    """
    snapshot = Path(hub.constants.HF_HUB_CACHE, f"datasets--{repo.replace('/', '--')}", "snapshots", cached.hash)
    if not snapshot.is_dir():
        return None
    snapshot = snapshot.resolve()
    name = cached.info.config_name if data_files is None else None
    try:
        builder = datasets.load_dataset_builder(str(snapshot), name, data_files=data_files)
    except (ValueError, OSError):
        return None
    paths = {str(split): list(map(Path, files)) for split, files in builder.config.data_files.items()}
    files = {path for own in paths.values() for path in own}
    are_all_there = sum(path.stat().st_size for path in files) == cached.info.download_size
    # A link's target is named after the content. Without links, nothing tells the content cheaply.
    if not are_all_there or paths.keys() != cached.info.splits.keys() or not all(map(Path.is_symlink, files)):
        return None
    return builder, {
        split: [[path.relative_to(snapshot).as_posix(), path.readlink().name, path.stat().st_size] for path in own]
        for split, own in paths.items()
    }
