"""Splits by name, slices of them and limits."""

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
class Term:
    """One summand of a split, such as `train[10%:500]`."""

    split: str
    start: str | None = None
    stop: str | None = None

    @property
    def needs_count(self) -> bool:
        return any(bound and (bound[0] == "-" or bound[-1] == "%") for bound in (self.start, self.stop))

    def bounds(self, count: int) -> tuple[int, int | None]:
        def place(bound: str) -> int:
            number = int(bound.strip("%").replace("_", ""))
            row = round(number * count / 100) if bound[-1] == "%" else number  # as `datasets` rounds
            return max(count + row, 0) if number < 0 else row

        return place(self.start or "0"), place(self.stop) if self.stop else None


def standard_name(split: str) -> str | None:
    return _STANDARD_NAMES.get(split)


def parse_split(split: str) -> list[Term]:
    terms = [_TERM.fullmatch(term) for term in str(split).replace(" ", "").split("+")]
    if not all(terms) or any(int(percent) > 100 for percent in re.findall(r"(\d+)%", str(split))):
        raise DataError(
            f'split is {excerpt(split)}; expected a form like "test", "train[:500]" or "train[10%:20%]+dev".'
        )
    return [Term(*term.groups()) for term in terms if term]


def select(label: str, splits: Mapping[str, list[Part]], split: str | None, limit: int | None) -> dict[str, list[Part]]:
    """Train, validation and test out of the splits that a source has under its own names."""
    if split is not None:
        terms = [(term, splits[_own_name(label, term.split, splits)]) for term in parse_split(split)]
        return {"train": _cut(label, terms, limit)}
    names = {standard: _own_name(label, standard, splits) for name in splits if (standard := standard_name(name))}
    if not names and len(splits) == 1:
        names = {"train": next(iter(splits))}
    if not names:
        raise DataError(f"{label} has the splits {', '.join(splits)}. Pick one with `split`.")
    if unused := [name for name in splits if name not in names.values()]:
        log.warning("%s also has %s, which only `split` can select.", label, ", ".join(unused))
    return {standard: _cut(label, [(Term(name), splits[name])], limit) for standard, name in names.items()}


class Slice(Part):
    """Some rows of other parts. Bad rows count, so that a row's number does not depend on those before it."""

    def __init__(self, name: str, terms: list[tuple[Term, list[Part]]], limit: int | None) -> None:
        self.name, self.terms, self.limit, self.size = name, terms, limit, None
        self.digest = digest([(term.start, term.stop, [part.digest for part in parts]) for term, parts in terms], limit)
        if any(term.needs_count and part.endless for term, parts in terms for part in parts):
            raise DataError(f"{name} is a stream of unknown length. In `split`, count rows from its start.")

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        chunks = (chunk for term, parts in self.terms for chunk in _term_chunks(term, parts, options))
        return _between(chunks, 0, self.limit)

    def check_unchanged(self) -> None:
        for _, parts in self.terms:
            for part in parts:
                part.check_unchanged()


def _own_name(label: str, wanted: str, splits: Mapping[str, object]) -> str:
    if wanted in splits:
        return wanted
    alike = [name for name in splits if standard_name(name) == (standard_name(wanted) or wanted)]
    if len(alike) != 1:
        raise DataError(f'{label} has no single split "{wanted}"; it has {", ".join(splits)}. Pick one with `split`.')
    return alike[0]


def _cut(label: str, terms: list[tuple[Term, list[Part]]], limit: int | None) -> list[Part]:
    if limit is None and not any(term.start or term.stop for term, _ in terms):
        return [part for _, parts in terms for part in parts]
    return [Slice(label, terms, limit)]


def _term_chunks(term: Term, parts: list[Part], options: ReadOptions) -> Iterator[Chunk]:
    def chunks() -> Iterator[Chunk]:
        return (chunk for part in parts for chunk in part.chunks(options))

    return _between(chunks(), *term.bounds(sum(_counted(chunk)[1] for chunk in chunks()) if term.needs_count else 0))


def _between(chunks: Iterator[Chunk], start: int, stop: int | None) -> Iterator[Chunk]:
    seen = 0
    while (stop is None or max(seen, start) < stop) and (chunk := next(chunks, None)) is not None:
        if seen >= start and stop is None:
            yield chunk
            continue
        chunk, count = _counted(chunk)
        first, last = max(start - seen, 0), count if stop is None else min(stop - seen, count)
        if (first, last) == (0, count):
            yield chunk
        elif first < last:
            yield _slice(chunk.parse(), first, last)
        seen += count


def _counted(chunk: Chunk) -> tuple[Chunk, int]:
    """The chunk, parsed if counting needed that, and the number of rows that end in it."""
    if isinstance(chunk, Sized):
        return chunk, len(chunk)
    rows = chunk.parse()
    text = rows.rows[-1].get("text") if rows.rows else None
    return rows, len(rows.rows) - (isinstance(text, Fragment) and not text.last)


def _slice(rows: Rows, first: int, last: int) -> Rows:
    faults = {place - first: cause for place, cause in rows.faults.items() if first <= place < last}
    size = rows.size * (last - first) // len(rows.rows)
    return replace(rows, rows=rows.rows[first:last], lines=rows.lines[first:last], faults=faults, size=size)
