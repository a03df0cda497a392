"""Datasets on the Hugging Face Hub, pinned to a commit.

`datasets` says which files make each split. Our own readers then read them where they can, since its JSON and CSV
loaders change text ("007", "NA", dates) and give no line numbers.
"""

import dataclasses
import logging
from functools import partial
from pathlib import Path
from typing import Any

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.arrow import class_names
from litfeed.sources.folders import DataFiles
from litfeed.sources.formats import reader_for
from litfeed.sources.hub_file import HubFile, HubServer
from litfeed.sources.local import suggest_similar_paths
from litfeed.sources.local_copy import are_worth_keeping
from litfeed.sources.memo import Unreachable, ask_or_recall
from litfeed.sources.part import Part
from litfeed.sources.retry import is_outage, with_retries

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_OPTIONS_THAT_CHANGE_NO_ROWS = {"name", "version", "description", "data_dir", "data_files", "features"}


@dataclasses.dataclass
class HubDataset:
    """A dataset as the user names it. Its `repr` is the key of its record, so renaming a field loses old records."""

    repo: str
    name: str | None
    data_files: DataFiles | None
    revision: str | None

    def parts(
        self, format: str | None, encoding: str | None, memo: Path, *, refresh: bool, stream: bool
    ) -> dict[str, list[Part]]:
        """Return the parts of each split: one per file, or one stream if `datasets` has to do the reading."""
        try:
            found = ask_or_recall(self.repo, memo / f"hub-{digest(repr(self))}.json", self._resolve, refresh=refresh)
        except Unreachable:
            if (cached := self._cached_builder()) is None:
                raise
            log.warning("%s could not be reached; going on with what `datasets` has downloaded of it.", self.repo)
            found = self._list_downloaded_files(cached)
            if found is None or not (found["plain"] or format):
                from litfeed.sources.objects import object_parts

                return object_parts(self.repo, cached.as_dataset(), memo, refresh=refresh)
        commit = found["commit"]
        if not (found["plain"] or format):
            return {split: [self._stream_part(commit, split)] for split in found["splits"]}

        def part(file: str, blob_id: str, size: int, keeps_copy: bool) -> Part:
            return HubFile(
                HubServer(self.repo, commit, file, blob_id),
                size,
                format=format,
                encoding=encoding,
                class_names=found.get("class_names", {}),
                stream=stream,
                keeps_copy=keeps_copy,
            )

        keeps_copies = are_worth_keeping([size for files in found["splits"].values() for _, _, size in files])
        return {
            split: [part(file, blob_id, size, keeps_copies) for file, blob_id, size in files]
            for split, files in found["splits"].items()
        }

    def _resolve(self, recorded: Any) -> Any:
        """Resolve the revision to a commit and return that commit's listing, which may be the recorded one."""
        listed_commit = recorded["commit"] if recorded and "class_names" in recorded else None  # 0.1 lacked that key
        if listed_commit and listed_commit == self.revision:
            return recorded
        try:
            commit = with_retries(self.repo, self._ask_for_commit, has_fallback=True)
        except Exception as error:
            if recorded or not is_outage(error) or self._cached_builder():
                raise
            commit = with_retries(self.repo, self._ask_for_commit)
        return recorded if commit == listed_commit else with_retries(self.repo, lambda: self._list_files(commit))

    def _ask_for_commit(self) -> str:
        import huggingface_hub as hub

        try:
            return str(hub.HfApi().dataset_info(self.repo, revision=self.revision, timeout=_TIMEOUT_SECONDS).sha)
        except hub.errors.RevisionNotFoundError as error:
            raise DataError(f'{self.repo} has no revision "{self.revision}". Name a branch, tag or commit.') from error
        except hub.errors.RepositoryNotFoundError as error:
            advice = (
                suggest_similar_paths(self.repo) or "Check the name; for a private or gated one, run `hf auth login`."
            )
            raise DataError(f"{self.repo} is neither a local path nor a dataset on the Hub. {advice}") from error

    def _list_files(self, commit: str) -> Any:
        import huggingface_hub as hub

        builder = self._builder(commit)
        if builder.config.data_files is None:  # it has fallen back on its cache
            raise ConnectionError("the dataset's files could not be listed")
        file_system = hub.HfFileSystem()

        def describe(url: str) -> list[Any]:
            info = file_system.info(url)
            return [info["name"].partition(f"@{commit}/")[2], info["blob_id"], info["size"]]

        splits = {str(split): list(map(describe, urls)) for split, urls in builder.config.data_files.items()}
        return _listing(commit, splits, builder)

    def _builder(self, commit: str) -> Any:
        import datasets

        try:
            builder = datasets.load_dataset_builder(self.repo, self.name, data_files=self.data_files, revision=commit)
        except (ValueError, RuntimeError, FileNotFoundError) as error:
            if is_outage(error) or (error.__context__ and is_outage(error.__context__)):
                raise ConnectionError(str(error)) from None
            raise DataError(f"{self.repo}: {error} (`name` picks a config, and `data_files` picks files.)") from error
        if builder.config.data_files is None and builder.hash != commit:
            raise ConnectionError(f"`datasets` could not reach the Hub, and its copy is not of commit {commit}")
        return builder

    def _cached_builder(self) -> Any:
        from litfeed.sources.hub_offline import cached_builder

        return cached_builder(self.repo, self.name, self.data_files, self.revision)

    def _list_downloaded_files(self, cached: Any) -> Any:
        """The files give the same rows as they do online, while the copy has been through `datasets`' own loaders."""
        from litfeed.sources.hub_offline import downloaded_files

        found = downloaded_files(self.repo, cached, self.data_files)
        if found is None:
            return None
        builder, splits = found
        return _listing(cached.hash, splits, builder)

    def _stream_part(self, commit: str, split: str) -> Part:
        from litfeed.sources.hub_stream import HubStream

        options = {"data_files": self.data_files, "revision": commit, "split": split, "streaming": True}
        key = digest(self.name, repr(options))
        return HubStream(f"{self.repo}[{split}]", key, partial(self._builder, commit), split)


def _listing(commit: str, splits: dict[str, list[Any]], builder: Any) -> dict[str, Any]:
    """Return the commit, each split's files as [name, blob id, size], and as "plain" whether we can read them."""
    readable = all(reader_for(file) for files in splits.values() for file, _, _ in files)
    features = builder.info.features
    names = class_names(features.arrow_schema) if features else {}
    plain = readable and _files_suffice(builder, has_class_names=bool(names))
    return {"commit": commit, "splits": splits, "plain": plain, "class_names": names}


def _files_suffice(builder: Any, has_class_names: bool) -> bool:
    """Whether the files give the rows with no option from the dataset's card, and with class numbers as numbers."""
    kind = builder.info.builder_name
    if kind not in ("json", "csv", "parquet", "arrow"):
        return False
    if kind in ("json", "csv") and has_class_names:
        return False
    default = type(builder.config)()
    options = {field.name for field in dataclasses.fields(default)} - _OPTIONS_THAT_CHANGE_NO_ROWS
    changed = {option for option in options if getattr(builder.config, option) != getattr(default, option)}
    return not changed or (changed == {"sep"} and builder.config.sep == "\t")
