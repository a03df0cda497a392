"""Lists and identifies the files under a URL: by the ETag or date that their server reports, or else by content."""

import hashlib
from dataclasses import astuple
from pathlib import Path
from typing import Any

from litfeed.digests import digest, read_record
from litfeed.sources.bucket import Bucket
from litfeed.sources.download import Response, Version
from litfeed.sources.errors import not_on_server, reading_errors
from litfeed.sources.folders import DataFiles, find_files, patterns_by_split
from litfeed.sources.local_copy import LocalCopy, are_worth_keeping, keep_copy
from litfeed.sources.memo import ask_or_recall
from litfeed.sources.part import Part
from litfeed.sources.remote_file import FileRecord, RemoteFile
from litfeed.sources.retry import status_of, with_retries
from litfeed.sources.urls import check_url, is_web, redact_url, url_under, without_credentials, without_signature
from litfeed.sources.web import WebServer


class RemoteDataset:
    """The files under a URL.

    Args:
        url: A file; a folder; or, in a bucket, a pattern.
        data_files: Files or patterns within it.
        format: Their format, if their names do not tell.
        encoding: Their text encoding.
        rows_needed: How many rows at the head of a file are read at most, if not all.
        memo: The folder that keeps the listing.
        downloaded: The content ids of the files that the caller has had downloaded. They are not downloaded again
            merely to be identified. New ones are added.
    """

    def __init__(
        self,
        url: str,
        data_files: DataFiles | None,
        format: str | None,
        encoding: str | None,
        rows_needed: int | None,
        memo: Path,
        downloaded: set[str],
    ) -> None:
        check_url(url)
        self.url = url
        self.data_files = data_files
        self.format = format
        self.encoding = encoding
        self.rows_needed = rows_needed
        self.downloaded = downloaded
        self.memo_file = memo / f"remote-{self._key()}.json"
        self._bucket: Bucket | None = None
        self._copies: dict[str, LocalCopy] = {}

    def parts(self, *, refresh: bool) -> dict[str, list[Part]]:
        """Return the files of each split. With `refresh`, ask the server even if there is a listing."""
        lacks_tags = any(len(record) == 3 for record in _all_records(read_record(self.memo_file)))  # as 0.1 wrote it
        listing = ask_or_recall(redact_url(self.url), self.memo_file, self._list_files, refresh=refresh or lacks_tags)
        keeps_copies = are_worth_keeping([FileRecord(*record).size for record in _all_records(listing)])

        def part(record: FileRecord) -> Part:
            file = self._file(record)
            file.keeps_copy = keeps_copies
            if keeps_copies or not record.tags:
                file.copy = self._copies.get(record.content_id)
            return file

        return {split: [part(FileRecord(*record)) for record in records] for split, records in listing.items()}

    def _key(self) -> str:
        url = without_signature(self.url)
        if url != without_credentials(url):
            url = hashlib.sha256(url.encode()).hexdigest()  # it holds a token, and `digest` is no one-way function
        head = [] if self.rows_needed is None else [self.rows_needed, self.encoding]
        return digest(url, repr(self.data_files), self.format, *head)

    def _url_of(self, name: str | None) -> str:
        if name is None:
            return self.url
        return url_under(self.url, name) if is_web(self.url) else name

    def _file(self, record: FileRecord) -> RemoteFile:
        return RemoteFile(self._url_of(record.name), record, self.format, self.encoding, self.memo_file)

    def _list_files(self, recorded: Any) -> dict[str, list[list[Any]]]:
        known = {record[0]: FileRecord(*record) for record in _all_records(recorded)}
        names = with_retries(redact_url(self.url), self._find_names, has_fallback=bool(known))
        return {
            split: [list(astuple(self._identify(name, known.get(name)))) for name in own]
            for split, own in names.items()
        }

    def _find_names(self) -> dict[str, list[str | None]]:
        if not is_web(self.url):
            self._bucket = Bucket(self.url)
            found = find_files(self._bucket, self.url, self.data_files, self.format)
            return {split: [None if url == self.url else url for url in urls] for split, urls in found.items()}
        if self.data_files is None:
            return {"train": [None]}
        # The web has no listings, so a pattern is a name.
        return {split: list(dict.fromkeys(names)) for split, names in patterns_by_split(self.data_files).items()}

    def _identify(self, name: str | None, known: FileRecord | None) -> FileRecord:
        was_downloaded = known is not None and known.content_id in self.downloaded
        if known and was_downloaded and not known.answers_head:
            return known
        record, response = self._describe(name, known)
        if known and record.version == known.version and (record.tags or was_downloaded):
            if response is not None:
                response.close()
            return known

        url = self._url_of(name)
        # Only S3's tags are hashes. Two files on a web server may well share a tag or a date.
        place = "" if url.startswith("s3://") else without_credentials(url)
        record.content_id = digest(record.version.tag, record.known_size, place)
        has_token = without_credentials(url) != without_signature(url)
        if record.tags and not has_token and response is None:
            return record

        file = self._file(record)
        file.copy = LocalCopy(file.new_download(response))
        with reading_errors(file.name):
            if not record.tags:
                record.hashed_blocks = file.blocks_holding(self.rows_needed)
                record.content_id = file.hash_content(record.hashed_blocks)
            elif has_token:  # a token may also choose the file, so the content has to agree too
                record.content_id = digest(record.content_id, file.hash_sample())
        if file.copy.download.has_changed:
            file.copy.download.check_unchanged()
        self.downloaded.add(record.content_id)
        self._copies[record.content_id] = file.copy
        keep_copy(record.content_id, file.copy)
        return record

    def _describe(self, name: str | None, known: FileRecord | None) -> tuple[FileRecord, Response | None]:
        """Return a record with no content id yet, and the download that asking for it has started, if any."""
        url = self._url_of(name)
        server = WebServer(url)

        def describe() -> tuple[Version, Response | None]:
            if self._bucket is not None:
                return self._bucket.version(url), None
            return server.describe(known.version if known else None)

        try:
            version, response = with_retries(redact_url(url), describe, has_fallback=known is not None)
        except Exception as error:
            if isinstance(error, FileNotFoundError) or status_of(error) in (404, 410):
                raise not_on_server(url) from None
            raise
        record = FileRecord(name, "", version.size, version.tags, version.content_encoding, server.answers_head)
        return record, response


def _all_records(listing: Any) -> list[list[Any]]:
    return [record for records in (listing or {}).values() for record in records]
