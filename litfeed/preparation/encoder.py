"""The base of every task's Encoder."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec

from litfeed.errors import DataError
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Example, Examples
from litfeed.layouts.columns import Fields, Schema
from litfeed.layouts.missing import is_null
from litfeed.layouts.values import as_text, folded
from litfeed.preparation.advice import MissingField
from litfeed.preparation.leftovers import Leftovers
from litfeed.sources import ReadOptions, Row
from litfeed.tokenization import Engine
from litfeed.tokenization.literals import ControlTokens

_PACKER = msgspec.msgpack.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value), order="sorted"
)


def pack(record: Any) -> bytes:
    """A record's texts and numbers as bytes, whatever the order of its keys."""
    try:
        return _PACKER.encode(record)
    except (OverflowError, TypeError):  # a number beyond 64 bits, or a key that is not text
        return repr(record).encode()


class Encoder:
    """Turns rows into examples. Write `encode_row`, or `encode` to work on whole chunks.

    Its attributes are its settings, and go into the cache key with its code. A `DataError` raised for a row gives only
    the cause; the place is added for you.
    """

    fields: ClassVar[Fields] = {}
    """Each field that the task reads → the other column names that stand for it. Setup names every other column."""
    schema: ClassVar[Schema | None] = None
    """In place of `fields`, for a task that also has published layouts, and columns that it refuses."""
    reads_path: ClassVar[bool] = False
    """Whether `row[FILE]` is needed. The file's name is then in the cache key."""
    version: ClassVar[int] = 2
    """Built-in encoders count by name and version, not by code, so that an upgrade keeps the cache."""

    engine: Engine
    leftovers: Leftovers

    @property
    def tokenizer(self) -> Any:
        return self.engine.tokenizer

    @property
    def processor(self) -> Any:
        return self.engine.processor

    @cached_property
    def control_tokens(self) -> ControlTokens:
        return ControlTokens(self.engine)

    def bound(self, engine: Engine, leftovers: Leftovers) -> Self:
        encoder = copy.copy(self)
        encoder.engine, encoder.leftovers = engine, leftovers
        return encoder

    def declared_schema(self) -> Schema:
        """An Encoder that lists its own fields has chosen them, so no other column is refused."""
        return Schema(self.fields, meanings={}) if self.fields or self.schema is None else self.schema

    def optional_fields(self) -> tuple[str, ...]:
        """The fields that a row may lack although `columns` names them, as a row to predict on lacks its answer."""
        return ()

    def reading(self) -> ReadOptions:
        return ReadOptions(names=tuple(map(folded, self.declared_schema().names)))

    def guess_columns(self, rows: list[Row]) -> dict[str, Any]:
        """Field → column, for a chunk of rows in which no field was found by name."""
        return {}

    def read(self, row: Row) -> Any:
        """Check a row and return the record that is encoded. Rows with equal records fall in the same split."""
        names = [field for field in self.fields if field in row] if self.fields else row
        return {name: None if is_null(row[name]) else row[name] for name in names}

    def key(self, record: Any) -> bytes:
        """What a record's split is decided by."""
        return pack(record)

    def encode_row(self, record: Any) -> Example | Iterable[Example] | None:
        """A record's examples: dicts of numbers and lists of numbers, such as `input_ids` and `labels`."""
        raise NotImplementedError(f"{type(self).__name__} must define encode_row or encode.")

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        """The examples of a chunk, with the position of each one's record in the column `ROW`."""
        examples = []
        for index, record in enumerate(records):
            try:
                made = self.encode_row(record)
                made = [made] if isinstance(made, Mapping) else list(made or ())
                examples += [{**example, ROW: index} for example in made]
            except (Drop, DataError) as error:
                events.reject(index, error)
        return Examples.from_dicts(examples)


def text_field(row: Row, field: str, default: str | None = None) -> str:
    """A field that must be text; empty if its value is missing. Without a `default`, the row must have its column."""
    if isinstance(value := row.get(field), str):
        return value
    if field in row:
        return as_text(value, field)
    if default is None:
        raise MissingField(field)
    return default
