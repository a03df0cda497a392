"""Parts whose rows can change while their digest stays, as a generator's do. Only reading them again shows it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from litfeed.digests import digest
from litfeed.sources.inline import hash_rows
from litfeed.sources.part import Part

Extent = tuple[int, bool, str]
"""How many rows were read, whether they were all, and their hash. A stream may have no end to read to."""


class LivePart(Part):
    """A part that is read again before its entry is served, as far as the entry's build read it.

    Attributes:
        is_live: False where the digest is known to cover the rows after all.
        extent: The furthest that `recorded` has got.
    """

    is_live: bool = True
    extent: Extent = (0, False, "")

    @abstractmethod
    def values(self) -> Iterable[Any]:
        """Return the rows, from the start."""

    def recorded(self, values: Iterable[Any]) -> Iterator[Any]:
        """Yield the values, and keep `extent` up to date."""
        count, rows_hash = 0, ""
        for value in values:
            count, rows_hash = count + 1, _extended(rows_hash, value)
            self.extent = max(self.extent, (count, False, rows_hash))
            yield value
        self.extent = count, True, rows_hash

    def still_gives(self, extent: Extent) -> bool:
        wanted, ended, wanted_hash = extent
        count, rows_hash = 0, ""
        try:
            for value in islice(self.values(), wanted + 1 if ended else wanted):
                count, rows_hash = count + 1, _extended(rows_hash, value)
        except Exception:
            # A stream that cannot be reached at all is an outage, which was reported when its digest was made.
            return count == 0
        return (count, rows_hash) == (wanted, wanted_hash)


def live_parts(part: Part) -> list[LivePart]:
    return [each for each in part.origins() if isinstance(each, LivePart) and each.is_live]


def _extended(rows_hash: str, value: Any) -> str:
    return digest(rows_hash, hash_rows([value])[0])
