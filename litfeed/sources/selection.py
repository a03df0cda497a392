"""Applies a source's `split` and `limit`: picks splits by name and takes slices of their rows."""

import logging
import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, replace

from litfeed.digests import digest
from litfeed.errors import DataError, excerpt
from litfeed.sources.part import Chunk, Fragment, Part, ReadOptions, Rows

log = logging.getLogger(__name__)

_STANDARD_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_TERM = re.compile(r"([\w.-]+)(?:\[(-?\d[\d_]*%?)?:(-?\d[\d_]*%?)?\])?")


@dataclass(frozen=True)
class SplitTerm:
    """One term of a `split` expression. `train[10%:500]+test` has two."""

    split: str
    start: str | None = None
    stop: str | None = None

    @property
    def needs_row_count(self) -> bool:
        """Whether a bound is negative or a percentage."""
        return any(bound and (bound.startswith("-") or bound.endswith("%")) for bound in (self.start, self.stop))

    def bounds(self, row_count: int) -> tuple[int, int | None]:
        """Return the start and stop as row numbers. A stop of None means the end of the split."""

        def row_number(bound: str) -> int:
            number = int(bound.strip("%").replace("_", ""))
            row = round(number * row_count / 100) if bound.endswith("%") else number  # as `datasets` rounds
            return max(row_count + row, 0) if number < 0 else row

        return row_number(self.start or "0"), row_number(self.stop) if self.stop else None


def standard_name(split: str) -> str | None:
    """Return "train", "validation" or "test" for a name such as "dev", and None for an unknown name."""
    return _STANDARD_NAMES.get(split)


def parse_split(split: str) -> list[SplitTerm]:
    terms = [_TERM.fullmatch(term) for term in str(split).replace(" ", "").split("+")]
    if not all(terms) or any(int(percent) > 100 for percent in re.findall(r"(\d+)%", str(split))):
        raise DataError(
            f'split is {excerpt(split)}; expected a form like "test", "train[:500]" or "train[10%:20%]+dev".'
        )
    return [SplitTerm(*term.groups()) for term in terms if term]


def rows_needed(split: str | None, limit: int | None) -> int | None:
    """Return how many rows at the head of a split decide what is selected, or None if all of them may."""
    counts = []
    for term in parse_split(split or "train"):
        if term.needs_row_count or (term.stop is None and limit is None):
            return None
        start, stop = term.bounds(0)
        ends = [stop, None if limit is None else start + limit]
        counts.append(min(end for end in ends if end is not None))
    return max(counts)


def select_splits(
    label: str, splits: Mapping[str, list[Part]], split: str | None, limit: int | None
) -> dict[str, list[Part]]:
    """Return a source's parts under the standard split names. Whatever `split` selects becomes "train"."""
    if split is not None:
        terms = [(term, splits[_find_split(label, term.split, splits)]) for term in parse_split(split)]
        return {"train": _sliced(label, terms, limit)}
    names = {standard: _find_split(label, standard, splits) for name in splits if (standard := standard_name(name))}
    if not names and len(splits) == 1:
        names = {"train": next(iter(splits))}
    if not names:
        raise DataError(f"{label} has the splits {', '.join(splits)}. Pick one with `split`.")
    if unused := [name for name in splits if name not in names.values()]:
        log.warning("%s also has %s, which only `split` can select.", label, ", ".join(unused))
    return {standard: _sliced(label, [(SplitTerm(name), splits[name])], limit) for standard, name in names.items()}


class Slice(Part):
    """The rows of other parts that `split` and `limit` select.

    Bad rows are counted too, so that a row's number does not depend on whether earlier rows parse.
    """

    def __init__(self, name: str, terms: list[tuple[SplitTerm, list[Part]]], limit: int | None) -> None:
        self.name = name
        self.terms = terms
        self.limit = limit
        self.size = None
        self.digest = digest([(term.start, term.stop, [part.digest for part in parts]) for term, parts in terms], limit)
        if any(term.needs_row_count and part.endless for term, parts in terms for part in parts):
            raise DataError(f"{name} is a stream of unknown length. In `split`, count rows from its start.")

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        chunks = (chunk for term, parts in self.terms for chunk in _term_chunks(term, parts, options))
        return _rows_between(chunks, 0, self.limit)

    def origins(self) -> list[Part]:
        return [origin for _, parts in self.terms for part in parts for origin in part.origins()]

    def check_unchanged(self) -> None:
        for _, parts in self.terms:
            for part in parts:
                part.check_unchanged()


def _find_split(label: str, wanted: str, splits: Mapping[str, object]) -> str:
    """Return the source's own name for a split, such as "dev" for "validation"."""
    if wanted in splits:
        return wanted
    synonyms = [name for name in splits if standard_name(name) == (standard_name(wanted) or wanted)]
    if len(synonyms) != 1:
        raise DataError(f'{label} has no single split "{wanted}"; it has {", ".join(splits)}. Pick one with `split`.')
    return synonyms[0]


def _sliced(label: str, terms: list[tuple[SplitTerm, list[Part]]], limit: int | None) -> list[Part]:
    takes_every_row = limit is None and not any(term.start or term.stop for term, _ in terms)
    if takes_every_row:
        return [part for _, parts in terms for part in parts]
    return [Slice(label, terms, limit)]


def _term_chunks(term: SplitTerm, parts: list[Part], options: ReadOptions) -> Iterator[Chunk]:
    def all_chunks() -> Iterator[Chunk]:
        return (chunk for part in parts for chunk in part.chunks(options))

    row_count = 0
    if term.needs_row_count:
        row_count = sum(count for _, count in map(_count_rows, all_chunks()))
    start, stop = term.bounds(row_count)
    return _rows_between(all_chunks(), start, stop)


def _rows_between(chunks: Iterator[Chunk], start: int, stop: int | None) -> Iterator[Chunk]:
    """Yield the rows from `start` up to `stop`, and read no chunk after that."""
    seen = 0
    while stop is None or max(seen, start) < stop:
        chunk = next(chunks, None)
        if chunk is None:
            return
        if seen >= start and stop is None:  # all further rows are wanted, so they need no counting
            yield chunk
            continue
        chunk, count = _count_rows(chunk)
        first = max(start - seen, 0)
        last = count if stop is None else min(stop - seen, count)
        if first == 0 and last == count:
            yield chunk
        elif first < last:
            yield _slice_rows(chunk.parse(), first, last)
        seen += count


def _count_rows(chunk: Chunk) -> tuple[Chunk, int]:
    """Return the chunk, parsed if counting needed that, and its row count. A document counts at its last fragment."""
    if isinstance(chunk, Sized):
        return chunk, len(chunk)
    rows = chunk.parse()
    last_text = rows.rows[-1].get("text") if rows.rows else None
    if isinstance(last_text, Fragment) and not last_text.last:
        return rows, len(rows.rows) - 1
    return rows, len(rows.rows)


def _slice_rows(rows: Rows, first: int, last: int) -> Rows:
    faults = {index - first: cause for index, cause in rows.faults.items() if first <= index < last}
    size = rows.size * (last - first) // len(rows.rows)
    return replace(rows, rows=rows.rows[first:last], lines=rows.lines[first:last], faults=faults, size=size)
