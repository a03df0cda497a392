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
from litfeed.sources.formats import how_to_read, reader_of
from litfeed.sources.local import close_matches
from litfeed.sources.memo import remembered
from litfeed.sources.part import Part

_DOWNLOAD_BYTES = 64 << 20
_TIMEOUT_SECONDS = 10
_NEUTRAL_OPTIONS = {"name", "version", "description", "data_dir", "data_files", "features"}


class HubFile(File):
    """A small file is downloaded to the Hub's cache, where it serves offline too. A large one is streamed."""

    def __init__(self, repo: str, commit: str, file: str, blob: str, size: int, stream: bool, *how: Any) -> None:
        super().__init__(f"{repo}/{file}", blob, size, *how)
        self.repo, self.commit, self.file, self.stream = repo, commit, file, stream or size > _DOWNLOAD_BYTES

    def open_stored(self) -> IO[bytes]:
        import huggingface_hub as hub

        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit}
        if self.stream and not isinstance(hub.try_to_load_from_cache(self.repo, self.file, **where), str):
            return hub.HfFileSystem().open(f"datasets/{self.repo}@{self.commit}/{self.file}", "rb")
        return Path(hub.hf_hub_download(self.repo, self.file, **where)).open("rb")


@dataclasses.dataclass
class HubDataset:
    repo: str
    name: str | None
    data_files: DataFiles | None
    revision: str | None

    def parts(
        self, format: str | None, encoding: str | None, memo: Path, *, refresh: bool, stream: bool
    ) -> dict[str, list[Part]]:
        found = remembered(self.repo, memo / f"hub-{digest(repr(self))}.json", self._resolve, refresh=refresh)
        commit = found["commit"]
        if not (found["plain"] or format):
            return {split: [self._stream(commit, split)] for split in found["splits"]}
        return {
            split: [
                HubFile(self.repo, commit, file, blob, size, stream, *how_to_read(file, format), encoding)
                for file, blob, size in files
            ]
            for split, files in found["splits"].items()
        }

    def _resolve(self, known: Any) -> Any:
        import huggingface_hub as hub

        if known and known["commit"] == self.revision:
            return known
        try:
            commit = hub.HfApi().dataset_info(self.repo, revision=self.revision, timeout=_TIMEOUT_SECONDS).sha
        except hub.errors.RevisionNotFoundError as error:
            raise DataError(f'{self.repo} has no revision "{self.revision}". Name a branch, tag or commit.') from error
        except hub.errors.RepositoryNotFoundError as error:
            advice = close_matches(self.repo) or "Check the name; for a private or gated one, run `hf auth login`."
            raise DataError(f"{self.repo} is neither a local path nor a dataset on the Hub. {advice}") from error
        return known if known and known["commit"] == commit else self._list(str(commit))

    def _list(self, commit: str) -> Any:
        import datasets
        import huggingface_hub as hub

        try:
            builder = datasets.load_dataset_builder(self.repo, self.name, data_files=self.data_files, revision=commit)
        except (ValueError, RuntimeError, FileNotFoundError) as error:
            raise DataError(f"{self.repo}: {error} (`name` picks a config, and `data_files` picks files.)") from error
        files = hub.HfFileSystem()

        def describe(url: str) -> list[Any]:
            info = files.info(url)
            return [info["name"].partition(f"@{commit}/")[2], info["blob_id"], info["size"]]

        splits = {str(split): list(map(describe, urls)) for split, urls in builder.config.data_files.items()}
        readable = all(reader_of(file) for files in splits.values() for file, _, _ in files)
        return {"commit": commit, "splits": splits, "plain": readable and _reads_plainly(builder)}

    def _stream(self, commit: str, split: str) -> Part:
        import datasets

        from litfeed.sources.objects import Stream

        options = {"data_files": self.data_files, "revision": commit, "split": split, "streaming": True}
        load = partial(datasets.load_dataset, self.repo, self.name, **options)
        return Stream(f"{self.repo}[{split}]", digest(self.name, repr(options)), load, endless=False)


def _reads_plainly(builder: Any) -> bool:
    """Whether the files alone give the rows, with no option or class names from the dataset's card."""
    from litfeed.sources.arrow import class_names

    kind, features = builder.info.builder_name, builder.info.features
    if kind not in ("json", "csv", "parquet", "arrow"):
        return False
    if kind in ("json", "csv") and features and class_names(features.arrow_schema):
        return False
    default = type(builder.config)()
    options = {field.name for field in dataclasses.fields(default)} - _NEUTRAL_OPTIONS
    changed = {option for option in options if getattr(builder.config, option) != getattr(default, option)}
    return not changed or (changed == {"sep"} and builder.config.sep == "\t")
