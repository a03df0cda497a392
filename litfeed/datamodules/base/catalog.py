"""The splits that are made of a DataModule's cache entries."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from litfeed.datamodules.base.entries import FOR_TEST_ROWS, Entries
from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.preparation import Entry
from litfeed.ragged import Array
from litfeed.splits import Mixture, Selection, Split, View
from litfeed.splits.holdout import carve
from litfeed.splits.selection import Splitter
from litfeed.store import Store

Open = Callable[[Entry], Store]

_SIZE_OF = {"train": "train_size", "validation": "val_size", "test": "test_size"}
_MOST_LOST = 0.05


class Catalog(Entries):
    def splits(self, open_entry: Open, predicting: bool) -> dict[str, Split]:
        task = self.task
        chosen = {"predict": self._to_predict(open_entry)} if predicting else self._carved(open_entry)
        splits = {name: self._split(name, selections) for name, selections in chosen.items() if selections}
        if task.minitrain_size and "train" in splits:
            pool = [_without_dropped(view) for view in splits["train"].views]
            head = carve({"train": pool}, {"train": task.minitrain_size}, Splitter(0, False), set(), task.window)
            splits["minitrain"] = self._split("minitrain", head["train"])
        return splits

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

    def _found(self, open_entry: Open, predicting: bool) -> dict[str, list[Selection]]:
        found: dict[str, list[Selection]] = {}
        for split, source_id, entry in self.entries(predicting, refresh=False):
            if split != FOR_TEST_ROWS:
                found.setdefault(split, []).append(self._selection(open_entry(entry), source_id, split))
        return found

    def _carved(self, open_entry: Open) -> dict[str, list[Selection]]:
        sizes = {split: getattr(self.task, option) for split, option in _SIZE_OF.items()}
        found, splitter = self._found(open_entry, False), self.task.make_splitter()
        return carve(found, sizes, splitter, set(self.roles), self.task.window, self._usable)

    def _usable(self, selection: Selection, split: str) -> Array:
        """The rows that are not lost to the length limit or for want of a label."""
        try:
            view = self.task.make_view(selection, split)
        except DataError:  # it is raised again if the row at fault falls to a split
            return np.ones(len(selection.rows), bool)
        dropped = _dropped_rows(view)
        return ~np.isin(selection.rows, dropped[~np.isin(dropped, view.rows)])

    def _to_predict(self, open_entry: Open) -> list[Selection]:
        """Rows with no answer give prompts too, so the test split's rows are taken from the split itself."""
        found = self._found(open_entry, True)
        if not self._predicts_carved_rows:
            return found.get("predict") or found.get("test") or found.get("train") or found["validation"]
        prompts = {selection.source_id: selection for selection in (*found.get("train", ()), *found.get("test", ()))}
        pairs = [(prompts[test.source_id], test) for test in self._carved(open_entry)["test"]]
        return [replace(own.where(np.isin(own.rows, test.rows)), share=test.share) for own, test in pairs]

    def _selection(self, store: Store, source_id: int, split: str) -> Selection:
        if not len(store):
            causes = ", ".join(
                f"{len(rows)} {event.status}: {event.cause}" for event, rows in store.noted_rows().items()
            )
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
            inner_events = "; ".join(dict.fromkeys(event.cause for view in split.views for event in view.events))
            cause = f"every example is longer than max_length={task.length_limit}" if lost else inner_events
            raise DataError(
                f"The {name} split is empty: {cause}. Change max_length." if cause else self._no_rows(name, split)
            )
        share = lost / max(lost + int(split.targets.sum()), 1)
        if share > _MOST_LOST and task.max_length is None and task.overflow is None:
            worst = max(split.views, key=lambda view: view.lost_targets)
            first = next(
                (f", first at {worst.store.place(rows[0])}" for rows in worst.events.values() if len(rows)), ""
            )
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


def _dropped_rows(view: View) -> Array:
    return np.concatenate(
        [np.zeros(0, np.int64), *(rows for event, rows in view.events.items() if event.status == "dropped")]
    )


def _without_dropped(view: View) -> Selection:
    return view.selection.where(~np.isin(view.selection.rows, _dropped_rows(view)))
