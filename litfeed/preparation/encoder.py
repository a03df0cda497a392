"""The base of every task's Encoder."""

import copy
import traceback
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Example, Examples
from litfeed.kinds import Kind
from litfeed.layouts.columns import Fields, Schema
from litfeed.layouts.missing import is_null
from litfeed.layouts.values import as_text, normalize_name
from litfeed.preparation.advice import MissingField, listed
from litfeed.preparation.leftovers import Leftovers
from litfeed.sources import ReadOptions, Row
from litfeed.store import Store
from litfeed.tokenization import Engine, EngineMismatch
from litfeed.tokenization.control_tokens import ControlTokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

_PACKER = msgspec.msgpack.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value), order="sorted"
)


def pack(record: Any) -> bytes:
    """Return a record's texts and numbers as bytes, whatever the order of its keys."""
    try:
        return _PACKER.encode(record)
    except (OverflowError, TypeError):  # a number beyond 64 bits, or a key that is not text
        return repr(record).encode()


class AbsentField(MissingField, KeyError):
    """`record[field]` was asked for a field that the record's row lacks. It is a `KeyError`, as from any dict."""

    __str__ = MissingField.__str__


class Record(dict[Any, Any]):
    """The fields of a row, as an Encoder gets them unless it defines `read`."""

    __slots__ = ("columns",)
    columns: tuple[Any, ...]
    """All the columns of the row, for the error about a field that it lacks."""

    def __missing__(self, field: str) -> Any:
        raise AbsentField(field)

    def lacks(self, field: str) -> DataError:
        if field in self.columns:
            return DataError(f"the Encoder reads {excerpt(field)}, which is not among its `fields`. Add it there.")
        return DataError(
            f"no column holds {excerpt(field)}; the columns found are {listed(self.columns)}. "
            f'Name it with columns={{{excerpt(field)}: "<column>"}}, or make it with `transform`.',
            "missing_field",
        )


class Encoder:
    """Turns rows into examples. Define `encode_row`, or for speed `encode`, which takes a whole chunk of rows.

    Its attributes are its settings, and go into the cache key with its code. A `DataError` that it raises for a row
    gives only the cause; the file and line are added.

    Attributes:
        fields: Each field that it reads → the other column names that stand for it. Setup names every other column.
        outputs: The kind of each column of its examples, from `litfeed.kinds`. It may be a property.
        schema: In place of `fields`, for a task that also has published layouts, and columns that it refuses.
        reads_path: Whether it needs `row[FILE]`. The file's name is then in the cache key.
        version: Built-in Encoders enter the cache key by name and version, so that an upgrade keeps the cache.

    Example:
        class Shout(Encoder):
            fields = {"text": ()}
            outputs = {"input_ids": Tokens()}

            def encode_row(self, record):
                return {"input_ids": self.tokenizer.encode(record["text"].upper())}
    """

    fields: ClassVar[Fields] = {}
    schema: ClassVar[Schema | None] = None
    reads_path: ClassVar[bool] = False
    version: ClassVar[int] = 3

    engine: Engine
    leftovers: Leftovers

    outputs: Mapping[str, Kind] = MappingProxyType({})

    @property
    def tokenizer(self) -> "PreTrainedTokenizerBase":
        return self.engine.tokenizer

    @property
    def processor(self) -> "ProcessorMixin | None":
        return self.engine.processor

    @cached_property
    def control_tokens(self) -> ControlTokens:
        return ControlTokens(self.engine)

    def bound(self, engine: Engine, leftovers: Leftovers) -> Self:
        """Return a copy that has a tokenizer, and somewhere to report what it does not read."""
        encoder = copy.copy(self)
        encoder.engine, encoder.leftovers = engine, leftovers
        return encoder

    def declared_schema(self) -> Schema:
        """Return what it reads. An Encoder that lists its own fields has chosen them, so no other column is refused."""
        return Schema(self.fields, meanings={}) if self.fields or self.schema is None else self.schema

    def optional_fields(self) -> tuple[str, ...]:
        """Return the fields that a row may lack although `columns` names them, as a row to predict on lacks a label."""
        return ()

    def read_options(self) -> ReadOptions:
        """Return what the file readers need to know, such as whether a line of text is a row."""
        return ReadOptions(names=tuple(map(normalize_name, self.declared_schema().names)))

    def guess_columns(self, rows: list[Row]) -> dict[str, Any]:
        """Return field → column, for a chunk of rows in which no field was found by name."""
        return {}

    def read(self, row: Row) -> Any:
        """Check a row and return the record that is encoded. Rows with equal records fall in the same split."""
        names = [field for field in self.fields if field in row] if self.fields else row
        record = Record({name: None if is_null(row[name]) else row[name] for name in names})
        record.columns = tuple(row)
        return record

    def key(self, record: Any) -> bytes:
        """Return the bytes whose hash decides the record's split."""
        return pack(record)

    def encode_row(self, record: Any) -> Example | Iterable[Example] | None:
        """Return a record's example, several or None. An example is a dict with a value for each of `outputs`."""
        raise NotImplementedError(f"{type(self).__name__} must define encode_row or encode.")

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        """Return the examples of a chunk, with the position of each one's record in the column `ROW`."""
        examples = []
        for index, record in enumerate(records):
            try:
                made = self.encode_row(record)
                made = [made] if isinstance(made, Mapping) else list(made or ())
                examples += [{**example, ROW: index} for example in made]
            except AbsentField as error:
                events.reject(index, record.lacks(error.fields[0]) if isinstance(record, Record) else error)
            except (Drop, DataError) as error:
                events.reject(index, error)
            except (NotImplementedError, MemoryError, EngineMismatch):
                raise
            except Exception as error:
                events.reject(index, _raised_in_encode_row(error))
        try:
            columns = Examples.from_dicts(examples, self.outputs)
        except DataError:
            columns = Examples.from_dicts(_without_unfit(examples, self.outputs, events), self.outputs)
        return _without_empty(columns, events)

    def check_cached(self, store: Store) -> None:
        """Raise a `DataError` if something outside the source that the cached examples refer to has changed."""


def _raised_in_encode_row(error: Exception) -> DataError:
    """A traceback would not say which row it was, so the error becomes that row's, and names the line of code."""
    _, *frames = traceback.extract_tb(error.__traceback__)
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return DataError(f"encode_row{where} raised {type(error).__name__}: {error}", "encoder")


def _without_empty(examples: Examples, events: RowEvents) -> Examples:
    """An example with no token at all would be a row of padding, for which attention gives NaN."""
    lengths = [examples.ragged(name).lengths for name in examples.streams()]
    if not lengths or (has_tokens := np.any(lengths, axis=0)).all():
        return examples
    for index in examples.numbers(ROW)[~has_tokens].tolist():
        events.reject(index, Drop("an example with no token", "empty"))
    return examples.take(np.flatnonzero(has_tokens))


def _without_unfit(examples: list[dict[str, Any]], outputs: Mapping[str, Kind], events: RowEvents) -> list[Any]:
    """Some example does not fit its columns. Try them one by one, so that the error has a row's place."""
    fit, bad_rows = [], set()
    reference: list[dict[str, Any]] = []
    for example in examples:
        try:
            Examples.from_dicts([*reference, example], outputs)
        except DataError as error:
            events.reject(example[ROW], error)
            bad_rows.add(example[ROW])
            continue
        fit.append(example)
        if not reference or _empty_lists(example) < _empty_lists(reference[0]):  # an empty list shows no shape
            reference = [example]
    return [example for example in fit if example[ROW] not in bad_rows]


def _empty_lists(example: Example) -> int:
    return sum(isinstance(value, list | tuple) and not value for value in example.values())


def text_field(row: Row, field: str, default: str | None = None) -> str:
    """Return a field as text, empty if its value is missing. Without a `default`, the row must have its column."""
    if isinstance(value := row.get(field), str):
        return value
    if field in row:
        return as_text(value, field)
    if default is None:
        raise MissingField(field)
    return default
