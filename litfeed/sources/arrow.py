"""The readers of Parquet and Arrow files.

Arrow changes values as it stores them: a dict gains the keys of all other rows, as None, and free-form values become
JSON text. The "restorers" here undo that, so that a row reads the same as it would from a JSON file.
"""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.errors import reading_errors
from litfeed.sources.file import File
from litfeed.sources.part import CHUNK_BYTES, ReadOptions, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_DEEP, TOO_LARGE, Fault, add_row

Restorer = Callable[[Any], Any]

_BATCH_ROWS = 1024
_BATCH_BYTES = 32 * CHUNK_BYTES
_ROW_GROUPS_SAMPLED = 4


@dataclasses.dataclass
class Unreadable:
    """Replaces a value that Python cannot hold, such as a date in the year 50,000, so the rest of the row is usable."""

    cause: str


@dataclasses.dataclass
class ArrowRows:
    """A chunk of rows, serialized as an Arrow stream because pickling a table's slice would copy the whole table."""

    file: str
    data: bytes
    first_row: int
    count: int
    size: int
    class_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """Column → class names from outside the file. They replace the file's own."""

    def __len__(self) -> int:
        return self.count

    def parse(self) -> Rows:
        import pyarrow as pa

        rows = Rows(self.file, [], range(self.first_row, self.first_row + self.count), "row", size=self.size)
        with reading_errors(f"{self.file}, from row {self.first_row} on,"):
            table = pa.ipc.open_stream(self.data).read_all()
            rows.class_names = class_names(table.schema)
            rows.class_names |= {name: own for name, own in self.class_names.items() if name in table.column_names}
            if self.size > MAX_ROW_BYTES:
                add_row(rows, Fault(TOO_LARGE))
            else:
                restore = row_restorer(table.schema)
                for row in _as_rows(table):
                    add_row(rows, restore(row))
        return rows


def read_parquet(file: File, options: ReadOptions) -> Iterator[ArrowRows]:
    with file.open(seekable=True) as stream:
        parquet = open_parquet(stream)
        yield from cut_batches(file.name, parquet.iter_batches(parquet_batch_rows(parquet), use_threads=False))


def open_parquet(stream: IO[bytes], metadata: Any = None) -> Any:
    """Return a `ParquetFile` that reads a little at a time and verifies checksums."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        stream, metadata=metadata, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def parquet_batch_rows(parquet: Any) -> int:
    return rows_per_batch(_largest_row_size(parquet))


def rows_per_batch(row_bytes: float) -> int:
    """Return how many rows to read at once. Arrow cannot hold more than 2 GB in one column of a batch."""
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES / max(row_bytes, 1))))


def _largest_row_size(parquet: Any) -> float:
    """Estimate the size of the larger rows. The metadata counts a repeated value once, so sample some rows too."""
    groups = {number: parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)}
    sizes = {number: group.total_byte_size / group.num_rows for number, group in groups.items() if group.num_rows}
    sampled = list(sizes)[:: len(sizes) // _ROW_GROUPS_SAMPLED + 1]
    first_rows = (next(parquet.iter_batches(2, [number], use_threads=False)) for number in sampled)
    return max([0, *sizes.values(), *(batch.nbytes / len(batch) for batch in first_rows)])


def _as_rows(table: Any) -> list[dict[str, Any]]:
    try:
        return table.to_pylist()
    except (OverflowError, ValueError):
        columns = [list(map(_as_value, column)) for column in table.columns]
        return [dict(zip(table.column_names, values, strict=True)) for values in zip(*columns, strict=True)]


def _as_value(scalar: Any) -> Any:
    try:
        return scalar.as_py()
    except (OverflowError, ValueError) as error:
        return Unreadable(str(error))


def read_arrow(file: File, options: ReadOptions) -> Iterator[ArrowRows]:
    import pyarrow as pa

    with file.open(seekable=True) as stream:
        has_footer = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if has_footer:
            reader = pa.ipc.open_file(stream)
            yield from cut_batches(file.name, map(reader.get_batch, range(reader.num_record_batches)))
        else:
            yield from cut_batches(file.name, pa.ipc.open_stream(stream))


def cut_batches(file: str, batches: Iterable[Any], first_row: int = 1) -> Iterator[ArrowRows]:
    """Turn Arrow record batches into chunks, and number their rows from `first_row`."""
    import pyarrow as pa

    row = first_row
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts offsets, so damaged ones would crash the process
        for piece in _halve_until_small(_without_dictionaries(batch)):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, piece.schema) as writer:
                writer.write(piece)
            yield ArrowRows(file, sink.getvalue().to_pybytes(), row, len(piece), piece.nbytes)
            row += len(piece)


def _without_dictionaries(batch: Any) -> Any:
    """Decode dictionary-encoded columns, since every chunk would carry the whole dictionary."""
    import pyarrow as pa

    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in batch.schema
    ]
    return batch if fields == list(batch.schema) else batch.cast(pa.schema(fields, batch.schema.metadata))


def class_names(schema: Any) -> dict[str, list[str]]:
    """Return the class names that `datasets` stored in a schema, for each column of `ClassLabel`s or lists of them."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    names = {}
    for column, feature in metadata.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
            names[column] = inner["names"]
    return names


def row_restorer(schema: Any) -> Restorer:
    """Return a function that restores a row of this schema in place and returns it, or returns a `Fault`."""
    columns = [(field.name, restore) for field in schema if (restore := _value_restorer(field.type))]

    def restore_row(row: Any) -> Any:
        for name, restore in columns:
            try:
                if row.get(name) is not None:
                    row[name] = restore(row[name])
            except (ValueError, RecursionError) as error:
                return Fault(f'column "{name}" holds JSON that cannot be used ({error})')
        return row

    return restore_row


def _value_restorer(kind: Any) -> Restorer | None:
    """Return a function that restores a value of this Arrow type, or None if such values need no work."""
    import pyarrow as pa

    if isinstance(kind, pa.JsonType):
        return _decode_json
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        inner = _value_restorer(kind.value_type)
        if inner is None:
            return None
        return lambda items: [None if item is None else inner(item) for item in items]
    # An image or other file is {bytes, path}, and keeps both keys even though one is None.
    if isinstance(kind, pa.StructType) and {field.name for field in kind} != {"bytes", "path"}:
        fields = {field.name: restore for field in kind if (restore := _value_restorer(field.type))}
        return lambda struct: {
            key: fields[key](value) if key in fields else value for key, value in struct.items() if value is not None
        }
    return None


def _decode_json(text: str) -> Any:
    value = json.loads(text)
    if text.count("{") + text.count("[") >= MAX_DEPTH and too_deep({"": value}):
        raise ValueError(TOO_DEEP)
    return value


def _halve_until_small(batch: Any) -> Iterator[Any]:
    """Split a batch into pieces of at most about two `CHUNK_BYTES`, as far as halving makes it smaller."""
    half = len(batch) // 2
    if half and batch.nbytes > 2 * CHUNK_BYTES and (batch.nbytes > MAX_ROW_BYTES or _shrinks(batch, half)):
        yield from _halve_until_small(batch.slice(0, half))
        yield from _halve_until_small(batch.slice(half))
    elif len(batch):
        yield batch


def _shrinks(batch: Any, half: int) -> bool:
    """Whether halving helps. It does not if the size comes from a nested dictionary, which both halves keep."""
    return batch.nbytes - min(batch.slice(0, half).nbytes, batch.slice(half).nbytes) > CHUNK_BYTES // 2
