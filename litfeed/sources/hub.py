"""Datasets on the Hugging Face Hub, pinned to a commit.

`datasets` says which files make each split. Our own readers then read them where they can, since its JSON and CSV
loaders change text ("007", "NA", dates) and give no line numbers.
"""

import dataclasses
from functools import partial
from pathlib import Path
from typing import IO, Any

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.file import File
from litfeed.sources.folders import DataFiles
from litfeed.sources.formats import reader_and_compression, reader_for
from litfeed.sources.local import suggest_similar_paths
from litfeed.sources.memo import ask_or_recall
from litfeed.sources.part import Part

_MAX_DOWNLOAD_BYTES = 64 << 20
_TIMEOUT_SECONDS = 10
_OPTIONS_THAT_CHANGE_NO_ROWS = {"name", "version", "description", "data_dir", "data_files", "features"}


class HubFile(File):
    """A file of a Hub dataset at one commit.

    A small file is downloaded to the Hub's cache, where offline runs find it too. It is streamed instead if it is
    large or if `stream` is set.
    """

    def __init__(
        self,
        repo: str,
        commit: str,
        file: str,
        blob_id: str,
        size: int,
        *,
        format: str | None,
        encoding: str | None,
        stream: bool,
    ) -> None:
        super().__init__(f"{repo}/{file}", blob_id, size, *reader_and_compression(file, format), encoding)
        self.repo = repo
        self.commit = commit
        self.file = file
        self.stream = stream or size > _MAX_DOWNLOAD_BYTES

    def open_stored(self) -> IO[bytes]:
        import huggingface_hub as hub

        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit}
        if self.stream and not isinstance(hub.try_to_load_from_cache(self.repo, self.file, **where), str):
            return hub.HfFileSystem().open(f"datasets/{self.repo}@{self.commit}/{self.file}", "rb")
        return Path(hub.hf_hub_download(self.repo, self.file, **where)).open("rb")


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
        found = ask_or_recall(self.repo, memo / f"hub-{digest(repr(self))}.json", self._resolve, refresh=refresh)
        commit = found["commit"]
        if not (found["plain"] or format):
            return {split: [self._stream_part(commit, split)] for split in found["splits"]}
        return {
            split: [
                HubFile(self.repo, commit, file, blob_id, size, format=format, encoding=encoding, stream=stream)
                for file, blob_id, size in files
            ]
            for split, files in found["splits"].items()
        }

    def _resolve(self, recorded: Any) -> Any:
        """Resolve the revision to a commit and return that commit's listing, which may be the recorded one."""
        import huggingface_hub as hub

        if recorded and recorded["commit"] == self.revision:
            return recorded
        try:
            commit = hub.HfApi().dataset_info(self.repo, revision=self.revision, timeout=_TIMEOUT_SECONDS).sha
        except hub.errors.RevisionNotFoundError as error:
            raise DataError(f'{self.repo} has no revision "{self.revision}". Name a branch, tag or commit.') from error
        except hub.errors.RepositoryNotFoundError as error:
            advice = (
                suggest_similar_paths(self.repo) or "Check the name; for a private or gated one, run `hf auth login`."
            )
            raise DataError(f"{self.repo} is neither a local path nor a dataset on the Hub. {advice}") from error
        return recorded if recorded and recorded["commit"] == commit else self._list_files(str(commit))

    def _list_files(self, commit: str) -> Any:
        """Return the commit, each split's files as [name, blob id, size], and as "plain" whether we can read them."""
        import datasets
        import huggingface_hub as hub

        try:
            builder = datasets.load_dataset_builder(self.repo, self.name, data_files=self.data_files, revision=commit)
        except (ValueError, RuntimeError, FileNotFoundError) as error:
            raise DataError(f"{self.repo}: {error} (`name` picks a config, and `data_files` picks files.)") from error
        file_system = hub.HfFileSystem()

        def describe(url: str) -> list[Any]:
            info = file_system.info(url)
            return [info["name"].partition(f"@{commit}/")[2], info["blob_id"], info["size"]]

        splits = {str(split): list(map(describe, urls)) for split, urls in builder.config.data_files.items()}
        readable = all(reader_for(file) for files in splits.values() for file, _, _ in files)
        return {"commit": commit, "splits": splits, "plain": readable and _files_suffice(builder)}

    def _stream_part(self, commit: str, split: str) -> Part:
        import datasets

        from litfeed.sources.objects import StreamPart

        options = {"data_files": self.data_files, "revision": commit, "split": split, "streaming": True}
        load = partial(datasets.load_dataset, self.repo, self.name, **options)
        return StreamPart(f"{self.repo}[{split}]", digest(self.name, repr(options)), load, endless=False)


def _files_suffice(builder: Any) -> bool:
    """Whether the files alone give the rows, with no option or class names from the dataset's card."""
    from litfeed.sources.arrow import class_names

    kind = builder.info.builder_name
    features = builder.info.features
    if kind not in ("json", "csv", "parquet", "arrow"):
        return False
    if kind in ("json", "csv") and features and class_names(features.arrow_schema):
        return False
    default = type(builder.config)()
    options = {field.name for field in dataclasses.fields(default)} - _OPTIONS_THAT_CHANGE_NO_ROWS
    changed = {option for option in options if getattr(builder.config, option) != getattr(default, option)}
    return not changed or (changed == {"sep"} and builder.config.sep == "\t")
