"""One file of a Hub dataset."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from litfeed.digests import digest
from litfeed.sources.arrow import ArrowRows
from litfeed.sources.download import Download, Response, Version
from litfeed.sources.formats import reader_and_compression
from litfeed.sources.part import Chunk, ReadOptions
from litfeed.sources.retry import download_with_retries
from litfeed.sources.streamed import StreamedFile
from litfeed.sources.web import as_response, range_header

_MAX_DOWNLOAD_BYTES = 64 << 20
_STALL_SECONDS = 60


@dataclasses.dataclass
class HubServer:
    """The `Server` of a file at one commit. It uses the Hub's client, for its token, proxies and offline mode."""

    repo: str
    commit: str
    file: str
    blob_id: str

    def get(self, start: int, stop: int | None) -> Response:
        import huggingface_hub as hub
        from huggingface_hub.utils import build_hf_headers

        url = hub.hf_hub_url(self.repo, self.file, repo_type="dataset", revision=self.commit)
        headers = build_hf_headers() | range_header(start, stop) | {"Accept-Encoding": "identity"}
        client = hub.get_session()
        request = client.build_request("GET", url, headers=headers, timeout=_STALL_SECONDS)
        answer = client.send(request, stream=True, follow_redirects=True)
        response = as_response(answer.status_code, answer.headers, start, answer.iter_raw(), answer.close)
        response.version = dataclasses.replace(response.version, tags={"blob_id": self.blob_id})
        return response

    def current_version(self) -> None:
        """A commit never changes."""

    def download(self) -> Path:
        """Return the file's place in the Hub's cache, after downloading it if need be."""
        import huggingface_hub as hub

        try:
            return Path(hub.hf_hub_download(self.repo, self.file, repo_type="dataset", revision=self.commit))
        except OSError as error:
            if type(error) is OSError and error.errno is None:  # this is how it reports a download that fell short
                raise ConnectionError(str(error)) from None
            raise

    def is_downloaded(self) -> bool:
        import huggingface_hub as hub

        return isinstance(hub.try_to_load_from_cache(self.repo, self.file, None, self.commit, "dataset"), str)


class HubFile(StreamedFile):
    """A file of a Hub dataset at one commit.

    Args:
        server: Where it is.
        size: Its size in bytes.
        format: Its format, if its name does not tell.
        encoding: Its text encoding.
        class_names: Column → the class names that the dataset's card gives it.
        stream: Stream even a small file. Otherwise it is downloaded to the Hub's cache, where offline runs find it.
        keeps_copy: Keep what is streamed for later passes over it in this process.
    """

    def __init__(
        self,
        server: HubServer,
        size: int,
        *,
        format: str | None,
        encoding: str | None,
        class_names: dict[str, list[str]],
        stream: bool,
        keeps_copy: bool,
    ) -> None:
        reader, compression = reader_and_compression(server.file, format)
        super().__init__(f"{server.repo}/{server.file}", server.blob_id, size, reader, compression, encoding)
        self.server = server
        self.stored_size = size
        self.class_names = class_names
        self.stream = stream or size > _MAX_DOWNLOAD_BYTES
        self.keeps_copy = keeps_copy
        if class_names:
            self.digest = digest(self.digest, class_names)

    def new_download(self) -> Download:
        return Download(self.name, self.server, Version({"blob_id": self.content_id}, self.stored_size))

    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        if self.stream and not self.server.is_downloaded():
            return super().open_stored(seekable=seekable)
        return download_with_retries(self.name, self.server.download).open("rb")

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        for chunk in super().chunks(options):
            if isinstance(chunk, ArrowRows):
                chunk.class_names = self.class_names
            yield chunk
