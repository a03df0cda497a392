"""A DataModule's sources, and the cache entries that they need."""

from collections.abc import Sequence
from typing import Any

from litfeed.datamodules.base.task import Task
from litfeed.errors import DataError
from litfeed.preparation import ChunkEncoder, Encoder, Entry, resolve
from litfeed.sources import Part, Source, as_sources
from litfeed.store import Cache

_OPTION_OF = {"train": "source", "validation": "val_source", "test": "test_source", "predict": "predict_source"}
FOR_TEST_ROWS = "for test rows"
"""In place of a split: an entry that prediction opens only to learn which rows the test split has."""


class Entries:
    per_rank = False
    """Whether ranks have different sources, so that each builds its own entries."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.cache = Cache(task.cache_dir)
        self.sources: list[Source] = []
        """All sources; a `source_id` is a position here."""
        self.roles: list[str] = []
        for split, option in _OPTION_OF.items():
            given = self.given(option)
            self.sources += given
            self.roles += [split] * len(given)
        self.weights = [source.weight for source, role in zip(self.sources, self.roles, strict=True) if role == "train"]
        if any(self.weights) and not all(self.weights):
            raise DataError("Only some sources of the mixture have a weight. Give one to each, or to none.")
        if task.epoch_tokens and not any(self.weights):
            raise DataError("epoch_tokens sizes the epoch of a weighted mixture. Give each source a weight.")
        self._recipes: dict[tuple[int, bool], ChunkEncoder] = {}
        self._parts: dict[int, Any] = {}

    @property
    def names(self) -> list[str]:
        """A distinct name for each source."""
        labels = [source.label for source in self.sources]
        return [label if labels.count(label) == 1 else f"{label}_{n}" for n, label in enumerate(labels)]

    def given(self, option: str) -> list[Source]:
        return as_sources(getattr(self.task, option))

    def forget_parts(self) -> None:
        self._parts = {}

    def entries(self, predicting: bool, *, refresh: bool) -> list[tuple[str, int, Entry]]:
        """The entries that fitting and evaluating, or else predicting, reads: each with its split and source."""
        if not self.sources:
            raise DataError("No source was given. Set source to a file, folder, URL or Hub id.")
        found = []
        for source_id, role in enumerate(self.roles):
            for split, own_split in self._wanted(source_id, role, predicting, refresh).items():
                found.append((split, source_id, self._entry(source_id, own_split, predicting)))
        if predicting and self._predicts_carved_rows:
            found += [(FOR_TEST_ROWS, source_id, entry) for _, source_id, entry in self.entries(False, refresh=refresh)]
        return found

    @property
    def _predicts_carved_rows(self) -> bool:
        return bool(self.task.test_size) and "predict" not in self.roles

    def _wanted(self, source_id: int, role: str, predicting: bool, refresh: bool) -> dict[str, str]:
        """Our split → the source's own split that feeds it."""
        if (role == "predict") != (predicting and "predict" in self.roles):
            return {}
        if source_id not in self._parts:
            self._parts[source_id] = self.sources[source_id].parts(self.cache.memo, refresh=refresh)
        own = list(self._parts[source_id])
        if role != "train":
            fitting = [name for name in ("test" if role == "predict" else role, *own[: len(own) == 1]) if name in own]
            if not fitting:
                raise DataError(
                    f"{_OPTION_OF[role]} {self.sources[source_id]!r} has the splits {', '.join(own)}. "
                    "Choose one with Source(..., split=...)."
                )
            return {role: fitting[0]} if not predicting or role != "validation" else {}
        wanted = {name: name for name in own if name == "train" or name not in self.roles}
        if predicting and ("test" in self.roles or "test" in wanted):
            return {name: name for name in wanted if name == "test"}
        return wanted

    def _entry(self, source_id: int, own_split: str, predicting: bool) -> Entry:
        source, parts = self.sources[source_id], self._parts_of(source_id, own_split)
        label = parts[0].name if len(parts) == 1 else f"{source.label} ({own_split})"
        return Entry(self.cache, self._recipe(source_id, predicting), label, parts, self.task.max_bad_rows)

    def _parts_of(self, source_id: int, own_split: str) -> Sequence[Part]:
        return self.task.make_parts(self.sources[source_id], own_split, self._parts[source_id][own_split])

    def _make_recipe(self, encoder: Encoder, columns: Any, transform: Any, ignored: list[Any]) -> ChunkEncoder:
        return ChunkEncoder(encoder, self.task.engine, columns, transform, ignored)

    def _recipe(self, source_id: int, predicting: bool) -> ChunkEncoder:
        if (source_id, predicting) not in self._recipes:
            task, source = self.task, self.sources[source_id]
            encoder = resolve("encoder", task.encoder) or (predicting and task.make_prompt_encoder())
            if not isinstance(encoder := encoder or task.make_encoder(), Encoder):
                raise DataError(f"encoder is a {type(encoder).__name__}; expected a subclass of litfeed.Encoder.")
            columns, transform = source.columns or task.columns, source.transform or task.transform
            ignored = [*(task.ignore_columns or ()), *(source.ignore_columns or ())]
            self._recipes[source_id, predicting] = self._make_recipe(encoder, columns, transform, ignored)
        return self._recipes[source_id, predicting]
