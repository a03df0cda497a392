"""A DataModule's sources, the cache entries that they need, and the splits made of those."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from litfeed.datamodules.base.task import Task
from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.preparation import Encoder, Entry, Recipe, resolve
from litfeed.sources import Part, Source, as_sources
from litfeed.store import Cache, Store
from litfeed.views import Mixture, Selection, Split, View
from litfeed.views.carving import carve
from litfeed.views.selection import Splitter

Open = Callable[[Entry], Store]

_OPTION_OF = {"train": "source", "validation": "val_source", "test": "test_source", "predict": "predict_source"}
_SIZE_OF = {"train": "train_size", "validation": "val_size", "test": "test_size"}
_FOR_TEST_ROWS = "for test rows"
_MOST_LOST = 0.05


class Catalog:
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
        self._recipes: dict[tuple[int, bool], Recipe] = {}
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
            found += [
                (_FOR_TEST_ROWS, source_id, entry) for _, source_id, entry in self.entries(False, refresh=refresh)
            ]
        return found

    def splits(self, open_entry: Open, predicting: bool) -> dict[str, Split]:
        task = self.task
        chosen = {"predict": self._to_predict(open_entry)} if predicting else self._carved(open_entry)
        splits = {name: self._split(name, selections) for name, selections in chosen.items() if selections}
        if task.minitrain_size and "train" in splits:
            pool = [_without_dropped(view) for view in splits["train"].views]
            head = carve({"train": pool}, {"train": task.minitrain_size}, Splitter(0, False), set(), task.window)
            splits["minitrain"] = self._split("minitrain", head["train"])
        return splits

    def _found(self, open_entry: Open, predicting: bool) -> dict[str, list[Selection]]:
        found: dict[str, list[Selection]] = {}
        for split, source_id, entry in self.entries(predicting, refresh=False):
            if split != _FOR_TEST_ROWS:
                found.setdefault(split, []).append(self._selection(open_entry(entry), source_id, split))
        return found

    def _carved(self, open_entry: Open) -> dict[str, list[Selection]]:
        sizes = {split: getattr(self.task, option) for split, option in _SIZE_OF.items()}
        return carve(
            self._found(open_entry, False), sizes, self.task.make_splitter(), set(self.roles), self.task.window
        )

    def _to_predict(self, open_entry: Open) -> list[Selection]:
        """Rows with no answer give prompts too, so the test split's rows are taken from the split itself."""
        found = self._found(open_entry, True)
        if not self._predicts_carved_rows:
            return found.get("predict") or found.get("test") or found.get("train") or found["validation"]
        prompts = {selection.source_id: selection for selection in (*found.get("train", ()), *found.get("test", ()))}
        pairs = [(prompts[test.source_id], test) for test in self._carved(open_entry)["test"]]
        return [replace(own.where(np.isin(own.rows, test.rows)), share=test.share) for own, test in pairs]

    @property
    def _predicts_carved_rows(self) -> bool:
        return bool(self.task.test_size) and "predict" not in self.roles

    def mixture(self, train: Split) -> Mixture | None:
        if not any(self.weights):
            return None
        for view in train.views:
            if not len(view):
                raise DataError(f"{self.names[view.selection.source_id]} has a weight but no training example left.")
        weights = [self.weights[view.selection.source_id] or 0 for view in train.views]
        return Mixture(train, weights, self.task.mix_by, self.task.epoch_tokens, self.task.seed)

    def identity(self, train: Split) -> dict[str, str]:
        """The training examples' hash, and hashes of what they depend on, to name what changed when it differs."""
        task = self.task
        mixture = [self.weights, task.mix_by, task.epoch_tokens, task.seed] if any(self.weights) else None
        identity = {
            "examples": digest(train.identity, mixture),
            "the splits": digest(*(getattr(task, size) for size in _SIZE_OF.values()), task.split_seed, task.subset),
            "max_length or overflow": digest(task.length_limit, task.overflow),
            "the mixture's weights, size or seed": digest(mixture),
        }
        for view in train.views:
            source_id = view.selection.source_id
            identity[f"the content of {self.names[source_id]}"] = digest([p.digest for p in view.store.manifest.parts])
            for name, value in self._recipe(source_id, False).ingredients.items():
                identity[f"the {name}"] = digest(identity.get(f"the {name}"), value)
        return identity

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

    def _make_recipe(self, encoder: Encoder, columns: Any, transform: Any) -> Recipe:
        return Recipe(encoder, self.task.engine, columns, transform)

    def _recipe(self, source_id: int, predicting: bool) -> Recipe:
        if (source_id, predicting) not in self._recipes:
            task, source = self.task, self.sources[source_id]
            encoder = resolve("encoder", task.encoder) or (predicting and task.make_prompt_encoder())
            if not isinstance(encoder := encoder or task.make_encoder(), Encoder):
                raise DataError(f"encoder is a {type(encoder).__name__}; expected a subclass of litfeed.Encoder.")
            columns, transform = source.columns or task.columns, source.transform or task.transform
            self._recipes[source_id, predicting] = self._make_recipe(encoder, columns, transform)
        return self._recipes[source_id, predicting]

    def _selection(self, store: Store, source_id: int, split: str) -> Selection:
        if not len(store):
            causes = ", ".join(f"{len(rows)} {note.fate}: {note.cause}" for note, rows in store.noted_rows().items())
            raise DataError(f"{store.manifest.source} gave no example ({causes or 'it has no rows'}). Check the data.")
        selection = Selection.whole(store, source_id)
        if split != "train" or self.task.subset is None:
            return selection
        if outside := [row for row in self.task.subset if not 0 <= row < store.row_count]:
            raise DataError(
                f"subset holds {outside[0]}, but {store.manifest.source} has rows 0 to {store.row_count - 1}."
            )
        return selection.where(np.isin(selection.rows, self.task.subset))

    def _split(self, name: str, selections: list[Selection]) -> Split:
        task = self.task
        split = Split(name, [task.make_view(selection, name) for selection in selections])
        lost = sum(view.lost_targets for view in split.views)
        if not len(split):
            noted = "; ".join(dict.fromkeys(note.cause for view in split.views for note in view.notes))
            cause = f"every example is longer than max_length={task.length_limit}" if lost else noted
            raise DataError(
                f"The {name} split is empty: {cause}. Change max_length." if cause else self._no_rows(name, split)
            )
        share = lost / max(lost + int(split.targets.sum()), 1)
        if share > _MOST_LOST and task.max_length is None and task.overflow is None:
            worst = max(split.views, key=lambda view: view.lost_targets)
            first = next((f", first at {worst.store.place(rows[0])}" for rows in worst.notes.values() if len(rows)), "")
            raise DataError(
                f"The tokenizer's limit of {task.length_limit} tokens would lose {share:.0%} of the trained tokens of "
                f"the {name} split{first}. Set max_length or overflow to say what you want."
            )
        return split

    def _no_rows(self, name: str, split: Split) -> str:
        sizes = " and ".join(f"{option}={size}" for option in _SIZE_OF.values() if (size := getattr(self.task, option)))
        rows = sum(view.store.row_count for view in split.views)
        remedy = "Lower that, or use more data." if name == "train" else "On little data, give a count, not a fraction."
        return (
            f"The {name} split is empty: with {sizes or 'this subset'}, none of the {rows:,} rows falls to it. {remedy}"
        )


def _without_dropped(view: View) -> Selection:
    dropped = [rows for note, rows in view.notes.items() if note.fate == "dropped"]
    return view.selection.where(~np.isin(view.selection.rows, np.concatenate([[], *dropped])))
