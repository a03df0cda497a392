"""Which cache entries a DataModule's sources need, and which of its splits each one feeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from litfeed.errors import DataError
from litfeed.preparation.chunk_encoder import ChunkEncoder, RowOptions
from litfeed.preparation.encoder import Encoder
from litfeed.preparation.entry import Entry
from litfeed.preparation.tracing import CodeHistory
from litfeed.sources import Part, Source
from litfeed.store import Cache
from litfeed.tokenization import Engine

SOURCE_OPTIONS = {"train": "source", "validation": "val_source", "test": "test_source", "predict": "predict_source"}


@dataclass(frozen=True)
class TaskSource:
    """A source, and what a DataModule uses it for. Its position in the DataModule's list is its `source_id`.

    Args:
        source: The data.
        role: The split that it was given for. A source for "train" also supplies its own validation and test splits.
        subset: The rows of its train split to use, if not all.
    """

    source: Source
    role: str
    subset: Sequence[int] | None = None

    def parts(self, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
        """Return the parts of each of the source's own splits."""
        return self.source.parts(memo, refresh=refresh)


class SplitEntry(NamedTuple):
    split: str
    source_id: int
    entry: Entry


class Catalog:
    """Finds the sources' files, once, and makes an `Entry` of each split that is needed.

    Args:
        sources: All the sources.
        cache: Where entries are kept.
        engine: The tokenizer.
        options: The DataModule's options for rows. A source's own replace them, or for `ignore_columns` add to them.
        max_bad_rows: How many bad rows of an entry are skipped.
    """

    def __init__(
        self, sources: Sequence[TaskSource], cache: Cache, engine: Engine, options: RowOptions, max_bad_rows: int
    ) -> None:
        self.sources, self.cache, self.engine = sources, cache, engine
        self.options, self.max_bad_rows = options, max_bad_rows
        self._parts: dict[int, dict[str, list[Part]]] = {}
        self._refresh = True
        self._found: dict[tuple[int, str, int], Entry] = {}
        self._chunk_encoders: dict[tuple[int, int], tuple[Encoder, ChunkEncoder]] = {}
        self._history = CodeHistory()
        self._just_prepared: dict[tuple[int, str, int], Entry] = {}

    def look_again(self, *, ask_servers: bool) -> None:
        """Forget which files were found. Without `ask_servers`, what a server last said is taken from the cache."""
        # What this rank has just prepared stays open for its setup, whatever another job does to the cache.
        self._just_prepared = self._found if self._refresh and not ask_servers else {}
        self._parts, self._found, self._refresh = {}, {}, ask_servers
        if self._history.was_edited():
            self._chunk_encoders, self._history = {}, CodeHistory()

    def entries(self, encoder: Encoder) -> list[SplitEntry]:
        """Return the entries for fitting and evaluating."""
        return self._entries(encoder, roles=("train", "validation", "test"))

    def prediction_entries(self, encoder: Encoder) -> list[SplitEntry]:
        """Return the entries that prediction chooses from: `predict_source`, or else test and training rows."""
        if self._has_role("predict"):
            return self._entries(encoder, roles=("predict",))
        entries = self._entries(encoder, roles=("train", "test"))
        with_test = {each.source_id for each in entries if each.split == "test"}
        if self._has_role("test"):
            with_test = set(range(len(self.sources)))
        return [each for each in entries if each.split == "test" or each.source_id not in with_test]

    def chunk_encoder(self, source_id: int, encoder: Encoder) -> ChunkEncoder:
        """It is made once, so that its key stays the same even if a transform changes its own state as it runs."""
        if (source_id, id(encoder)) not in self._chunk_encoders:
            source, common = self.sources[source_id].source, self.options
            options = RowOptions(
                columns=source.columns or common.columns,
                transform=source.transform or common.transform,
                ignore_columns=[*common.ignore_columns, *(source.ignore_columns or ())],
                keep_columns=common.keep_columns,
            )
            chunk_encoder = ChunkEncoder(encoder, self.engine, options, self._history)
            self._chunk_encoders[source_id, id(encoder)] = encoder, chunk_encoder
        return self._chunk_encoders[source_id, id(encoder)][1]

    def _has_role(self, role: str) -> bool:
        return any(each.role == role for each in self.sources)

    def _entries(self, encoder: Encoder, roles: Sequence[str]) -> list[SplitEntry]:
        self.cache.make_folders()
        found = []
        for source_id, each in enumerate(self.sources):
            if each.role not in roles:
                continue
            if source_id not in self._parts:
                self._parts[source_id] = each.parts(self.cache.memo, refresh=self._refresh)
            for split, own_split in self._splits_fed(each, list(self._parts[source_id])).items():
                found.append(SplitEntry(split, source_id, self._entry(source_id, own_split, encoder)))
        return found

    def _entry(self, source_id: int, own_split: str, encoder: Encoder) -> Entry:
        key = source_id, own_split, id(encoder)
        if key not in self._found:
            parts = self._parts[source_id][own_split]
            name = parts[0].name if len(parts) == 1 else f"{self.sources[source_id].source.label} ({own_split})"
            chunk_encoder = self.chunk_encoder(source_id, encoder)
            entry = Entry(self.cache, chunk_encoder, name, parts, self.max_bad_rows, self._history)
            earlier = self._just_prepared.pop(key, entry)
            self._found[key] = earlier if earlier.key == entry.key else entry
        return self._found[key]

    def _splits_fed(self, each: TaskSource, own_splits: list[str]) -> dict[str, str]:
        """Return our split → the source's own split that feeds it."""
        if each.role == "train":
            return {name: name for name in own_splits if name == "train" or not self._has_role(name)}
        if len(own_splits) == 1:
            return {each.role: own_splits[0]}
        wanted = "test" if each.role == "predict" else each.role
        if wanted not in own_splits:
            raise DataError(
                f"{SOURCE_OPTIONS[each.role]} {each.source!r} has the splits {', '.join(own_splits)}. "
                "Choose one with Source(..., split=...)."
            )
        return {each.role: wanted}


def distinct_names(sources: Sequence[TaskSource]) -> list[str]:
    """Return a name for each source, for logs and metrics."""
    labels = [each.source.label for each in sources]
    return [label if labels.count(label) == 1 else f"{label}_{number}" for number, label in enumerate(labels)]
