"""From chunks of a source to examples: a row goes through the transform, then `columns`, then the Encoder."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from litfeed.columns import make_column, make_kept_column
from litfeed.digests import digest
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvent, RowEvents
from litfeed.examples import ROW, STANDARD_KINDS, TARGETS, Examples
from litfeed.kinds import Kind, Object, PerToken, Tokens, VariableArray
from litfeed.layouts.columns import FILE, Columns, columns_in
from litfeed.layouts.values import normalize_name
from litfeed.preparation.column_map import check_columns
from litfeed.preparation.declarations import check_declarations
from litfeed.preparation.encoder import AbsentField, Encoder, Record
from litfeed.preparation.leftovers import Leftovers
from litfeed.preparation.row_reader import Records, RowReader
from litfeed.preparation.tracing import CodeHistory, RowStep, Tracer
from litfeed.preparation.transform import Transform, apply_transform, resolve, with_tokenizer
from litfeed.ragged import Array
from litfeed.sources import Chunk, ReadOptions, Row, Rows
from litfeed.sources.labelled import attach_class_names
from litfeed.store import FORMAT, EncodedRows, FileSpan
from litfeed.tokenization import Engine


@dataclasses.dataclass(frozen=True)
class RowOptions:
    """The user's options that act on each row. `DataModule` describes them."""

    columns: Columns | None = None
    transform: str | Transform | None = None
    ignore_columns: Sequence[int | str] = ()
    keep_columns: Sequence[str] = ()


class SelfEncodingChunk(ABC):
    """A chunk that chooses its rows by what they encode to, as a calibration sample does."""

    @abstractmethod
    def encode_with(self, chunk_encoder: ChunkEncoder) -> EncodedRows: ...


class ChunkEncoder:
    """All that a worker needs to turn one source's chunks into examples.

    Args:
        encoder: The task's Encoder. A copy of it is bound to the engine.
        engine: The tokenizer.
        options: What to do with a row before the Encoder reads it.
        history: What is known of the user's code from the DataModule's other sources.
    """

    def __init__(self, encoder: Encoder, engine: Engine, options: RowOptions, history: CodeHistory) -> None:
        transform = resolve("transform", options.transform)
        if transform is not None and not callable(transform):
            raise DataError(f"transform is {excerpt(transform)}; expected a function or its import path.")
        self.transform = None if transform is None else with_tokenizer(transform, engine.tokenizer, engine.processor)
        self.engine = engine
        self.encoder = encoder.bound(engine, Leftovers(options.ignore_columns))
        check_declarations(self.encoder)
        self.columns = dict(options.columns or {})
        check_columns(self.columns)
        self.keep_columns = list(options.keep_columns)
        self.read_options = self._make_read_options()
        self.reader = RowReader(self.encoder, self.columns, self.read_options.names, self.keep_columns)
        of_encoder, of_transform = history.survey(encoder), history.survey(transform)
        self.hashes = {
            "tokenizer or template": engine.identity,
            "task settings": digest(of_encoder.fingerprint, encoder.version, self.read_options),
            "columns": digest(sorted(self.columns.items())),
            "transform": of_transform.fingerprint,
        }
        """A hash of each thing that decides the examples, by the name that an error about a checkpoint gives it."""
        self.key = digest(FORMAT, self.hashes, self.keep_columns)
        self.tracer: Tracer | None = None
        """Set if the transform or the Encoder holds code of the user's."""
        if of_encoder.has_outside_code or of_transform.has_outside_code:
            has_generator = of_encoder.has_generator or of_transform.has_generator
            self.tracer = Tracer(self._encode_rows, self._transformed, has_generator, history)

    def encode(self, chunks: Sequence[Chunk]) -> EncodedRows:
        return self.encode_parsed([chunk.parse() for chunk in chunks])

    def encode_parsed(self, chunks: Sequence[Rows]) -> EncodedRows:
        """Return the examples of all the chunks together, with every row's line, hash and events."""
        if self.tracer is not None:
            return self.tracer.encode(chunks)
        return self._encode_rows(chunks, None if self.transform is None else self._transformed)

    def _encode_rows(self, chunks: Sequence[Rows], transform_row: RowStep | None) -> EncodedRows:
        events, read, files, row_count = RowEvents(), Records(), [], 0
        for chunk in chunks:
            if chunk.rows:
                files.append(FileSpan(row_count, chunk.file, chunk.unit))
                self._read(chunk, row_count, transform_row, read, events)
            row_count += len(chunk.rows)
        hashes = self._hash(read, row_count, events)
        examples = self._encode(read, events)
        self._report_leftovers(0, events)
        _report_rows_without_example(examples, row_count, events)
        lines = np.concatenate([np.asarray(chunk.lines, np.int64) for chunk in chunks])
        return EncodedRows(examples, lines, hashes, files, sorted(set(events)))

    def _make_read_options(self) -> ReadOptions:
        options, named = self.encoder.read_options(), columns_in(self.columns)
        by_position = any(isinstance(column, int) for column in named)
        names = [normalize_name(name) for column in named for name in (column, str(column).split(".")[0])]
        return dataclasses.replace(
            options,
            names=(*options.names, *names),
            headerless=options.headerless or by_position,
            same_width=by_position,
            # A transform sees the row as the file has it.
            fragments=options.fragments and self.transform is None,
            unwraps=self.transform is None,
            ignored=tuple(sorted(self.encoder.leftovers.ignored)),
        )

    def _read(
        self, chunk: Rows, first_row: int, transform_row: RowStep | None, into: Records, events: RowEvents
    ) -> None:
        if self.read_options.class_names:
            attach_class_names(chunk)
        numbered = [(first_row + index, row) for index, row in enumerate(chunk.rows) if index not in chunk.faults]
        events += [(first_row + index, RowEvent("bad", "unreadable", cause)) for index, cause in chunk.faults.items()]
        if transform_row is not None:
            numbered = [(number, made) for number, row in numbered for made in transform_row(number, row, events)]
        if self.encoder.reads_path:
            numbered = [(number, {**row, FILE: chunk.file}) for number, row in numbered]
        self.reader.read(numbered, into, events)
        for guess in chunk.guesses:
            self.encoder.leftovers.guess(guess)
        self._report_leftovers(first_row, events)

    def _report_leftovers(self, first_row: int, events: RowEvents) -> None:
        """Unread columns and guesses concern no row in particular, and are stored with the chunk's first."""
        events += [(first_row, event) for event in self.encoder.leftovers.take()]

    def _transformed(self, number: int, row: Row, events: RowEvents) -> list[Row]:
        if self.transform is None:
            return [row]
        try:
            if rows := apply_transform(self.transform, row):
                return rows
            events.reject(number, Drop("left out by the transform", "transform"))
        except (Drop, DataError) as error:
            events.reject(number, error)
        except Exception as error:
            events.reject(number, DataError(f"the transform raised {type(error).__name__}: {error}.", "transform"))
        return []

    def _hash(self, read: Records, row_count: int, events: RowEvents) -> Array:
        """Return one hash a row, over all the records that it gave. A record that cannot be hashed is taken out."""
        hashes, key, broken = [0] * row_count, self.encoder.key, []
        for index, (record, row) in enumerate(zip(read.records, read.row_numbers, strict=True)):
            try:
                hashes[row] = xxh3_64_intdigest(key(record), hashes[row])
            except UnicodeEncodeError:
                broken.append(index)
                events.reject(row, DataError("the text holds half of a surrogate pair, which is no character."))
            except AbsentField as error:
                broken.append(index)
                events.reject(row, record.lacks(error.fields[0]))
        for index in reversed(broken):
            read.remove(index)
        return np.array(hashes, np.uint64)

    def _encode(self, read: Records, events: RowEvents) -> Examples:
        examples = self._run_encoder(read, events)
        if not len(examples):
            return Examples({})
        positions = examples.numbers(ROW)
        examples = self._with_kinds(examples)
        if (positions[1:] < positions[:-1]).any():
            examples = examples.take(positions.argsort(kind="stable"))
        if "input_ids" in examples.columns and TARGETS not in examples.columns:
            examples.columns[TARGETS] = examples.count_targets().astype(np.int32)
        if self.keep_columns:
            examples = self._with_kept_columns(examples, read, events)
        examples.columns[ROW] = np.array(read.row_numbers, np.int64)[examples.numbers(ROW)]
        return examples if len(examples) else Examples({})

    def _run_encoder(self, read: Records, events: RowEvents) -> Examples:
        while read.records:
            record_events = RowEvents()
            try:
                examples = self.encoder.encode(read.records, record_events)
            except AbsentField as error:  # from a user's `encode`, which cannot tell which record it was
                _reject_records_without(error, read, events)
                continue
            events += [(read.row_numbers[index], event) for index, event in record_events]
            return examples
        return Examples({})

    def _with_kinds(self, examples: Examples) -> Examples:
        declared = self.encoder.outputs
        examples = examples.with_columns({}, declared).with_inferred_kinds()
        if not examples.streams():
            raise DataError(
                f"{type(self.encoder).__name__} gives no stream of tokens, by whose length batches are formed. "
                'Name one in its outputs, as in outputs = {"query": Tokens()}.'
            )
        examples.check_lengths()
        for name in examples.columns:
            kind = examples.kind(name)
            if name not in declared and kind != STANDARD_KINDS.get(name) and (guess := _describe_guess(name, kind)):
                self.encoder.leftovers.guess(guess)
        return examples

    def _with_kept_columns(self, examples: Examples, read: Records, events: RowEvents) -> Examples:
        for index, name in enumerate(self.keep_columns):
            if name in examples.columns:
                raise DataError(
                    f'keep_columns names "{name}", but the task already makes a column of that name. '
                    "Leave it out, or copy it to another name with `transform`."
                )
            values = [kept[index] for kept in read.kept_values]
            try:
                column, kind = make_kept_column(name, [values[at] for at in examples.numbers(ROW).tolist()])
            except DataError:
                examples = examples.without_rows(_reject_unstorable(name, values, read, events))
                if not len(examples):
                    return examples
                column, kind = make_kept_column(name, [values[at] for at in examples.numbers(ROW).tolist()])
            examples = examples.with_columns({name: column}, {name: kind})
        return examples


def _describe_guess(name: str, kind: Kind) -> str | None:
    if isinstance(kind, Tokens):
        return f'"{name}" is taken for a stream of tokens'
    if isinstance(kind, PerToken):
        return f'"{name}" is as long as "{kind.of}", so it is cut and padded with it'
    if isinstance(kind, VariableArray) and name in STANDARD_KINDS:
        return f'"{name}" is not as long as any stream, so it is never cut, and is padded on the right'
    return None


def _reject_records_without(error: AbsentField, read: Records, events: RowEvents) -> None:
    field = error.fields[0]
    lacking = [index for index, each in enumerate(read.records) if isinstance(each, Record) and field not in each]
    if not lacking:
        raise error
    for index in reversed(lacking):
        events.reject(read.row_numbers[index], read.records[index].lacks(field))
        read.remove(index)


def _reject_unstorable(name: str, values: list[Any], read: Records, events: RowEvents) -> Array:
    """Return the positions of the records whose kept value is not plain data."""
    positions = []
    for index, value in enumerate(values):
        try:
            make_column(name, [value], Object())
        except DataError as error:
            events.reject(read.row_numbers[index], error)
            positions.append(index)
    return np.array(positions)


def _report_rows_without_example(examples: Examples, row_count: int, events: RowEvents) -> None:
    """Count the rows for which the Encoder returned nothing and gave no cause."""
    unexplained = np.ones(row_count, bool)
    unexplained[[row for row, event in events if event.status in ("bad", "dropped")]] = False
    if len(examples):
        unexplained[examples.numbers(ROW)] = False
    for row in np.flatnonzero(unexplained).tolist():
        events.reject(row, Drop("gave no example", "no_example"))
