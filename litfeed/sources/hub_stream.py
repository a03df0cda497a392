"""A split of a Hub dataset that `datasets` has to read, such as a folder of images."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import fsspec
import huggingface_hub as hub

from litfeed.sources.download import Download, Version
from litfeed.sources.errors import reading_errors
from litfeed.sources.hub_file import HubServer
from litfeed.sources.iterable import stream_chunks, stream_rows
from litfeed.sources.local_copy import CopyStream, LocalCopy
from litfeed.sources.part import Part, ReadOptions, Rows
from litfeed.sources.retry import download_with_retries, with_retries

_HUB = "hf://datasets/"
_CHECKED_HUB = "litfeedhub://datasets/"


class CheckedHubFileSystem(fsspec.AbstractFileSystem):
    """The Hub's files, read through `Download`. The Hub's own file system can take a cut file for a whole one."""

    protocol = "litfeedhub"

    def info(self, path: str, **_options: Any) -> Any:
        path = self._strip_protocol(path)
        return with_retries(path, lambda: hub.HfFileSystem().info(path))

    def ls(self, path: str, detail: bool = True, **_options: Any) -> Any:
        path = self._strip_protocol(path)
        return with_retries(path, lambda: hub.HfFileSystem().ls(path, detail))

    def _open(self, path: str, *_arguments: Any, **_options: Any) -> IO[bytes]:
        details = self.info(path)
        repo, _, rest = path.removeprefix("datasets/").partition("@")
        commit, _, file = rest.partition("/")
        server = HubServer(repo, commit, file, details["blob_id"])
        if server.is_downloaded():
            return server.download().open("rb")
        download = Download(f"{repo}/{file}", server, Version({"blob_id": server.blob_id}, details["size"]))
        return io.BufferedReader(CopyStream(LocalCopy(download), by_ranges=True))


fsspec.register_implementation(CheckedHubFileSystem.protocol, CheckedHubFileSystem, clobber=True)


class HubStream(Part):
    """The rows that a `datasets` builder streams.

    Args:
        name: Its name in messages.
        digest: A hash of the commit and of the options.
        make_builder: Returns the dataset's builder.
        split: The split to read.
    """

    size = None

    def __init__(self, name: str, digest: str, make_builder: Callable[[], Any], split: str) -> None:
        self.name = name
        self.digest = digest
        self.make_builder = make_builder
        self.split = split

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        with reading_errors(self.name):
            builder = download_with_retries(self.name, self.make_builder)
            for urls in (builder.config.data_files or {}).values():
                urls[:] = [url.replace(_HUB, _CHECKED_HUB) for url in urls]
            dataset = builder.as_streaming_dataset(self.split)
            values = stream_rows(dataset)
            if dataset.features and _holds_files(dataset.features):
                values = map(_with_file_contents, values)
            yield from stream_chunks(self.name, dataset, values)


def _holds_files(feature: Any) -> bool:
    if isinstance(feature, dict):
        return any(map(_holds_files, feature.values()))
    return _holds_files(feature.feature) if hasattr(feature, "feature") else hasattr(feature, "decode")


def _with_file_contents(value: Any) -> Any:
    """Put the bytes of each image or other file into the row, where a stream leaves only its address."""
    if isinstance(value, list):
        return list(map(_with_file_contents, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {"bytes", "path"} and value["bytes"] is None and _is_on_hub(value["path"]):
        with fsspec.open(value["path"], "rb", expand=False) as file:
            return {"bytes": file.read(), "path": value["path"].replace(_CHECKED_HUB, _HUB)}
    return {key: _with_file_contents(inner) for key, inner in value.items()}


def _is_on_hub(path: Any) -> bool:
    """Whether it is a file on the Hub, or one in a zip archive there. Rows may not make us fetch any other address."""
    *archives, file = str(path).split("::")
    return file.startswith(_CHECKED_HUB) and all(each.startswith("zip://") for each in archives)
