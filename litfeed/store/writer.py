"""Writing an entry, shard by shard, so that a killed build loses only its last moments."""

import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from litfeed.digests import hash_file, write_record
from litfeed.errors import DataError
from litfeed.examples import ROW, Examples
from litfeed.ragged import Array, Ragged
from litfeed.store.layout import MANIFEST, ArrayFile, Manifest, Shard
from litfeed.store.reader import read_manifest

_ROW_ARRAYS = {"rows.line": np.int64, "rows.hash": np.uint64, "notes.row": np.int64, "notes.index": np.int32}
_BLOCK = 1 << 22


class Writer:
    """Appends to the draft in `folder`, going on from its last commit if that is intact."""

    def __init__(self, folder: Path, blank: Manifest) -> None:
        self.folder = folder
        self._hashers: dict[str, Any] = {}
        self._next_commit = 0.0
        draft = read_manifest(folder)
        if draft is not None and all(self._reopen(name, file) for name, file in draft.arrays.items()):
            self.manifest = draft
        else:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            self.manifest = blank
            for name, dtype in _ROW_ARRAYS.items():
                self._append(name, np.zeros(0, dtype))
        self._note_indices = {event: index for index, event in enumerate(self.manifest.events)}

    def count_bad_rows(self) -> int:
        bad = [index for event, index in self._note_indices.items() if event.status == "bad"]
        return int(np.isin(np.fromfile(self.folder / "notes.index", np.int32), bad).sum())

    def append(self, shard: Shard) -> None:
        first_row = self._count("rows.line")
        if len(shard.examples):
            self._check_columns(shard)
            self._append_examples(Examples(shard.examples.columns | {ROW: shard.examples.numbers(ROW) + first_row}))
        files = self.manifest.files
        for span in shard.files:
            if not files or files[-1][1:] != span[1:]:
                files.append(span._replace(first_row=span.first_row + first_row))
        indices = [self._note_indices.setdefault(event, len(self._note_indices)) for _, event in shard.events]
        self._append("notes.index", np.array(indices, np.int32))
        self._append("notes.row", np.array([row + first_row for row, _ in shard.events], np.int64))
        self._append("rows.line", shard.lines)
        self._append("rows.hash", shard.hashes)

    def commit(self, *, now: bool = False) -> None:
        """Record what has been appended. Unless `now`, it is put off so as to take no more than 5% of the time."""
        if now or time.monotonic() >= self._next_commit:
            started = time.monotonic()
            self.manifest.events = list(self._note_indices)
            for name, file in self.manifest.arrays.items():
                file.digest = self._hashers[name].hexdigest()
            write_record(self.folder / MANIFEST, self.manifest)
            self._next_commit = time.monotonic() + 20 * (time.monotonic() - started)

    def _check_columns(self, shard: Shard) -> None:
        names, columns = self.manifest.columns, shard.examples.columns
        had = {name: f"{index}.offsets" in self.manifest.arrays for index, name in enumerate(names)}
        if had and had != {name: isinstance(column, Ragged) for name, column in columns.items()}:
            raise DataError(
                f"{shard.place(shard.examples.numbers(ROW)[0])}: the examples from here on have the columns "
                f"{_public(columns)}, and the earlier ones {_public(had)}. Give every row the same columns and types."
            )
        self.manifest.columns = names or list(columns)

    def _append_examples(self, examples: Examples) -> None:
        for index, name in enumerate(self.manifest.columns):
            column = examples.columns[name]
            if isinstance(column, Ragged):
                before = self._count(f"{index}.values")
                opened = f"{index}.offsets" in self.manifest.arrays
                self._append(f"{index}.offsets", column.offsets[opened:] + before)
            self._append(f"{index}.values", column.values if isinstance(column, Ragged) else column)

    def _append(self, name: str, values: Array) -> None:
        if (file := self.manifest.arrays.get(name)) is None:
            file = self.manifest.arrays[name] = ArrayFile(values.dtype.str)
            self._hashers[name] = xxhash.xxh3_128()
            (self.folder / name).write_bytes(b"")
        if not len(values):
            return
        if not np.can_cast(values.dtype, file.dtype):
            file = self._widen(name, np.result_type(values.dtype, file.dtype))
        data = np.ascontiguousarray(values, file.dtype).data
        with (self.folder / name).open("ab") as output:
            output.write(data)
        self._hashers[name].update(data)
        file.size += data.nbytes

    def _widen(self, name: str, dtype: np.dtype[Any]) -> ArrayFile:
        """Rewrite a column that held whole numbers up to here, now that a fraction has come."""
        narrow, path = self.manifest.arrays.pop(name), (self.folder / name).rename(self.folder / "narrow")
        self._append(name, np.zeros(0, dtype))
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                self._append(name, np.frombuffer(block, narrow.dtype))
        path.unlink()
        return self.manifest.arrays[name]

    def _count(self, name: str) -> int:
        file = self.manifest.arrays.get(name)
        return 0 if file is None else file.size // np.dtype(file.dtype).itemsize

    def _reopen(self, name: str, file: ArrayFile) -> bool:
        if not (path := self.folder / name).exists():
            return False
        os.truncate(path, file.size)
        self._hashers[name] = hash_file(path)
        return self._hashers[name].hexdigest() == file.digest


def _public(names: Any) -> list[str]:
    return [name for name in names if not name.startswith("_")]
