"""Choosing the files of a SCONE folder."""

import copy
import logging
import re
from pathlib import Path

from litfeed.datamodules.editing.scone_states import DOMAINS
from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources import Part, Source
from litfeed.sources.file import File
from litfeed.sources.source import OPTIONS
from litfeed.sources.tables import read_tsv, read_unquoted_tsv

log = logging.getLogger(__name__)

_DOMAIN = re.compile("|".join(DOMAINS))
_STANDARD_NAME = re.compile(r"(.*-(?:train|dev|test))\.tsv")


def domain_of(file: str) -> str | None:
    """Return the domain that a file's name, or else its folder's, holds."""
    named = _DOMAIN.findall("/".join(file.lower().replace("\\", "/").split("/")[-2:]))
    return named[-1] if named else None


class SconeSource(Source):
    """A source's files of some domains. They are chosen before a slice or a limit counts rows."""

    def __init__(self, source: Source, domains: list[str]) -> None:
        super().__init__(**{name: getattr(source, name) for name in OPTIONS})
        self.domains = domains

    def own_splits(self, memo: Path, refresh: bool) -> dict[str, list[Part]]:
        splits = super().own_splits(memo, refresh)
        found = {domain_of(part.name) for parts in splits.values() for part in parts}
        if self.domains and None not in found and (missing := set(self.domains) - found):
            raise DataError(
                f"{self.label} has no file of {min(missing)}. Add {min(missing)}-train.tsv, or change domains."
            )
        chosen = {name: [self._unquoted(part) for part in self._wanted(parts)] for name, parts in splits.items()}
        return {name: parts for name, parts in chosen.items() if parts}

    def _wanted(self, parts: list[Part]) -> list[Part]:
        parts = [part for part in parts if domain_of(part.name) in (None, *(self.domains or DOMAINS))]
        stems = tuple(found[1] for part in parts if (found := _STANDARD_NAME.fullmatch(part.name)))
        copies = [part for part in parts if part.name.startswith(stems) and not _STANDARD_NAME.fullmatch(part.name)]
        if self.data_files is not None:
            return parts
        for part in copies:
            log.warning("%s is not read: it looks like a second version. To read it, set data_files.", part.name)
            parts.remove(part)
        return parts

    def _unquoted(self, part: Part) -> Part:
        """A quote in an utterance is text, unless `format` says otherwise."""
        if self.format is None and isinstance(part, File) and part.reader is read_tsv:
            part = copy.copy(part)
            part.reader, part.digest = read_unquoted_tsv, digest(part.digest, "unquoted")
        return part
