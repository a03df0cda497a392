"""Parquet and Arrow, with values given back as they were before Arrow typed them."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.file import File, reading_errors
from litfeed.sources.part import CHUNK_BYTES, ReadOptions, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_DEEP, TOO_LARGE, Fault, add_row

Restore = Callable[[Any], Any]

_BATCH_ROWS = 1024
_BATCH_BYTES = 32 * CHUNK_BYTES
_ROW_GROUPS_TRIED = 4


@dataclass
class Unreadable:
    """Stands for a value that Python cannot hold, such as a date in the year 50,000. It matters only if it is read."""

    cause: str


@dataclass
class ArrowRows:
    """Rows as an Arrow stream, since a pickled slice of a table would take the whole table along."""

    file: str
    data: bytes
    first_row: int
    count: int
    size: int

    def __len__(self) -> int:
        return self.count

    def parse(self) -> Rows:
        import pyarrow as pa

        rows = Rows(self.file, [], range(self.first_row, self.first_row + self.count), "row", size=self.size)
        with reading_errors(f"{self.file}, from row {self.first_row} on,"):
            table = pa.ipc.open_stream(self.data).read_all()
            rows.class_names = class_names(table.schema)
            if self.size > MAX_ROW_BYTES:
                add_row(rows, Fault(TOO_LARGE))
            else:
                restore = row_restorer(table.schema)
                for row in _as_rows(table):
                    add_row(rows, restore(row))
        return rows


def read_parquet(file: File, reading: ReadOptions) -> Iterator[ArrowRows]:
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
    return batch_rows(_row_bytes(parquet))


def batch_rows(row_bytes: float) -> int:
    """How many rows to read at once. Arrow cannot hold more than 2 GB in one column of a batch."""
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES / max(row_bytes, 1))))


def _row_bytes(parquet: Any) -> float:
    """The size of the larger rows. The metadata counts a repeated value once, so a few rows are read as well."""
    groups = {number: parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)}
    sizes = {number: group.total_byte_size / group.num_rows for number, group in groups.items() if group.num_rows}
    tried = list(sizes)[:: len(sizes) // _ROW_GROUPS_TRIED + 1]
    firsts = (next(parquet.iter_batches(2, [number], use_threads=False)) for number in tried)
    return max([0, *sizes.values(), *(batch.nbytes / len(batch) for batch in firsts)])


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


def read_arrow(file: File, reading: ReadOptions) -> Iterator[ArrowRows]:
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
    import pyarrow as pa

    row = first_row
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts offsets, so damaged ones would crash the process
        # A dictionary would go along whole with every chunk.
        plain = [f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in batch.schema]
        if plain != list(batch.schema):
            batch = batch.cast(pa.schema(plain, batch.schema.metadata))
        for piece in _pieces(batch):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, piece.schema) as writer:
                writer.write(piece)
            yield ArrowRows(file, sink.getvalue().to_pybytes(), row, len(piece), piece.nbytes)
            row += len(piece)


def class_names(schema: Any) -> dict[str, list[str]]:
    """The names of the `ClassLabel` columns, and lists of them, that `datasets` notes in a schema."""
    notes = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    names = {}
    for column, feature in notes.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
            names[column] = inner["names"]
    return names


def row_restorer(schema: Any) -> Restore:
    """A function that restores a row of this schema in place, or gives a fault."""
    columns = [(field.name, restore) for field in schema if (restore := _restorer(field.type))]

    def restore_row(row: Any) -> Any:
        for name, restore in columns:
            try:
                if row.get(name) is not None:
                    row[name] = restore(row[name])
            except (ValueError, RecursionError) as error:
                return Fault(f'column "{name}" holds JSON that cannot be used ({error})')
        return row

    return restore_row


def _restorer(kind: Any) -> Restore | None:
    """What undoes Arrow's changes to a value of this type; None where there are none, which is quicker."""
    import pyarrow as pa

    if isinstance(kind, pa.JsonType):
        return _decode_json
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        inner = _restorer(kind.value_type)
        return inner and (lambda items: [None if item is None else inner(item) for item in items])
    if isinstance(kind, pa.StructType) and {field.name for field in kind} != {"bytes", "path"}:
        fields = {field.name: restore for field in kind if (restore := _restorer(field.type))}
        return lambda struct: {
            key: fields[key](value) if key in fields else value for key, value in struct.items() if value is not None
        }
    return None


def _decode_json(text: str) -> Any:
    value = json.loads(text)
    if text.count("{") + text.count("[") >= MAX_DEPTH and too_deep({"": value}):
        raise ValueError(TOO_DEEP)
    return value


def _pieces(batch: Any) -> Iterator[Any]:
    """Halves, until they are small. One that stays large ends the halving: its size is a nested dictionary's."""
    half = len(batch) // 2
    if half and batch.nbytes > 2 * CHUNK_BYTES and (batch.nbytes > MAX_ROW_BYTES or _shrinks(batch, half)):
        yield from _pieces(batch.slice(0, half))
        yield from _pieces(batch.slice(half))
    elif len(batch):
        yield batch


def _shrinks(batch: Any, half: int) -> bool:
    return batch.nbytes - min(batch.slice(0, half).nbytes, batch.slice(half).nbytes) > CHUNK_BYTES // 2
