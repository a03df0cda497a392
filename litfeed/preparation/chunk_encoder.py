"""Everything that turns one source's chunks into a shard. It is all that a worker needs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from litfeed.digests import digest
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvent, RowEvents
from litfeed.examples import ROW, TARGETS, Examples
from litfeed.fingerprint import fingerprint
from litfeed.layouts.columns import FILE, Columns, columns_in
from litfeed.layouts.values import folded
from litfeed.preparation.columns import check_columns
from litfeed.preparation.encoder import Encoder
from litfeed.preparation.leftovers import Leftovers
from litfeed.preparation.rows import RowReader
from litfeed.preparation.transform import resolve, with_tokenizer
from litfeed.ragged import Array, Ragged
from litfeed.sources import Chunk, Row, Rows
from litfeed.store import FORMAT, Shard
from litfeed.store.layout import FileSpan
from litfeed.tokenization import Engine


class ChunkEncoder:
    """A row goes through the transform, then `columns`, then the encoder."""

    def __init__(
        self, encoder: Encoder, engine: Engine, columns: Columns | None, transform: Any, ignored: Sequence[Any] = ()
    ) -> None:
        transform = resolve("transform", transform)
        if transform is not None and not callable(transform):
            raise DataError(f"transform is {excerpt(transform)}; expected a function or its import path.")
        self.engine = engine
        self.encoder = encoder.bound(engine, Leftovers(ignored))
        self.columns = dict(columns or {})
        check_columns(self.columns)
        self.transform = transform and with_tokenizer(transform, engine.tokenizer, engine.processor)
        reading, named = self.encoder.reading(), columns_in(self.columns)
        by_position = any(isinstance(column, int) for column in named)
        self.reading = dataclasses.replace(
            reading,
            names=(*reading.names, *(folded(name) for column in named for name in (column, str(column).split(".")[0]))),
            headerless=reading.headerless or by_position,
            same_width=by_position,
            fragments=reading.fragments and transform is None,
            unwraps=transform is None,  # a transform sees the row as the file has it
            ignored=tuple(sorted(self.encoder.leftovers.ignored)),
        )
        self.reader = RowReader(self.encoder, self.columns, self.reading.names)
        self.ingredients = {
            "tokenizer or template": engine.identity,
            "task settings": digest(fingerprint(encoder), encoder.version, self.reading),
            "columns": digest(sorted(self.columns.items())),
            "transform": fingerprint(transform),
        }
        self.key = digest(FORMAT, self.ingredients)

    def __call__(self, chunks: Sequence[Chunk]) -> tuple[Shard, list[int]]:
        """The chunks as one shard, and the number of rows in each."""
        parsed = [chunk.parse() for chunk in chunks]
        events, records, owners, files = RowEvents(), list[Any](), list[int](), []
        first = 0
        for rows in parsed:
            if rows.rows:
                files.append(FileSpan(first, rows.file, rows.unit))
                self._read(rows, first, records, owners, events)
            first += len(rows.rows)
        hashes = self._hash(records, owners, first, events)
        examples = self._encode(records, np.array(owners, np.int64), events)
        self._note_leftovers(0, events)
        unexplained = np.ones(first, bool)
        unexplained[[row for row, event in events if event.status in ("bad", "dropped")]] = False
        unexplained[examples.numbers(ROW) if len(examples) else []] = False
        events += [
            (row, RowEvent("dropped", "other", "gave no example")) for row in np.flatnonzero(unexplained).tolist()
        ]
        lines = np.concatenate([np.asarray(rows.lines, np.int64) for rows in parsed])
        return Shard(examples, lines, hashes, files, sorted(set(events))), [len(rows.rows) for rows in parsed]

    def _read(self, parsed: Rows, first: int, records: list[Any], owners: list[int], events: RowEvents) -> None:
        numbered = [(first + index, row) for index, row in enumerate(parsed.rows) if index not in parsed.faults]
        events += [(first + index, RowEvent("bad", "other", cause)) for index, cause in parsed.faults.items()]
        if self.transform is not None:
            numbered = [(number, made) for number, row in numbered for made in self._transformed(number, row, events)]
        if self.encoder.reads_path:
            numbered = [(number, {**row, FILE: parsed.file}) for number, row in numbered]
        read, read_from = self.reader.read(numbered, events)
        records += read
        owners += read_from
        for guess in parsed.guesses:
            self.encoder.leftovers.guess(guess)
        self._note_leftovers(first, events)

    def _note_leftovers(self, first: int, events: RowEvents) -> None:
        """They concern no row in particular, and are kept with the chunk's first."""
        events += [(first, event) for event in self.encoder.leftovers.take()]

    def _transformed(self, number: int, row: Row, events: RowEvents) -> list[Row]:
        try:
            made = self.transform(row)
            rows: list[Any] = [] if made is None else [made] if isinstance(made, Mapping | str) else list(made)
            if not all(isinstance(each, Mapping) for each in rows):
                raise DataError(f"the transform returned {excerpt(made)}; expected a row, a list of rows or None.")
            if not rows:
                raise Drop("left out by the transform", "transform")
            return [dict(each) for each in rows]
        except (Drop, DataError) as error:
            events.reject(number, error)
        except Exception as error:
            events.reject(number, DataError(f"the transform raised {type(error).__name__}: {error}."))
        return []

    def _hash(self, records: list[Any], owners: list[int], count: int, events: RowEvents) -> Array:
        """One hash a row, over all the records it gave. A record that cannot be hashed is taken out."""
        hashes, key, broken = [0] * count, self.encoder.key, []
        for index, (record, row) in enumerate(zip(records, owners, strict=True)):
            try:
                hashes[row] = xxh3_64_intdigest(key(record), hashes[row])
            except UnicodeEncodeError:
                broken.append(index)
                events.reject(row, DataError("the text holds half of a surrogate pair, which is no character."))
        for index in reversed(broken):
            del records[index], owners[index]
        return np.array(hashes, np.uint64)

    def _encode(self, records: list[Any], owners: Array, events: RowEvents) -> Examples:
        if not records:
            return Examples({})
        examples = self.encoder.encode(records, inner_events := RowEvents())
        events += [(int(owners[index]), event) for index, event in inner_events]
        if not len(examples):
            return Examples({})
        positions = examples.numbers(ROW)
        if (positions[1:] < positions[:-1]).any():
            examples = examples.take(positions.argsort(kind="stable"))
        examples.columns[ROW] = owners[examples.numbers(ROW)]
        if isinstance(examples.aligned().columns.get("input_ids"), Ragged):
            examples.columns.setdefault(TARGETS, examples.count_targets().astype(np.int32))
        return examples
