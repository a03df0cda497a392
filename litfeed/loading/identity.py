"""Telling whether a checkpoint was trained on today's examples, and if not, what changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from litfeed.digests import digest
from litfeed.splits import ExampleView, Split
from litfeed.store import version_1


@dataclass(frozen=True)
class DataIdentity:
    """Hashes of a split, for a saved position.

    Args:
        split: The examples. Their hash alone decides whether a position can be taken up.
        mixture_settings: All that decides how they are drawn, if the sources have weights.
        causes: A hash of each thing that the examples depend on, by the name that the error gives it.
    """

    split: Split
    mixture_settings: list[Any] | None = None
    causes: Mapping[str, str] = field(default_factory=dict)

    def hashes(self) -> dict[str, str]:
        return {
            "examples": digest(self.split.identity, self.mixture_settings),
            "the mixture's weights, size or seed": digest(self.mixture_settings),
            **self.causes,
        }

    def changes_since(self, state: Mapping[str, Any]) -> str:
        """Return what has made the examples differ from those of a saved position; nothing if they are the same."""
        then, now = state["data"], self.hashes()
        if then["examples"] in (self._version_1_hashes() if state["format"] == 1 else [now["examples"]]):
            return ""
        # The hash of the task's settings also covers the version of litfeed's own Encoders.
        not_comparable = ("examples", "the task settings") if state["format"] == 1 else ("examples",)
        changed = [name for name in {**then, **now} if name not in not_comparable and then.get(name) != now.get(name)]
        return " and ".join(changed) or "the examples"

    def _version_1_hashes(self) -> Iterator[str]:
        """Yield the hashes that 0.1 may have given today's examples. This reads all their tokens, once."""
        split = self.split
        sources = [(version_1.content_hash(view.store), view.selection.share) for view in split.views]
        # 0.1 counted only `input_ids` against the budget, where a user's Encoder gave further streams.
        by_input_ids = [
            view.stream_lengths().get("input_ids", view.lengths) if isinstance(view, ExampleView) else view.lengths
            for view in split.views
        ]
        for by_view in ([view.lengths for view in split.views], by_input_ids):
            lengths = np.concatenate(by_view).astype(np.int64)
            identity = digest(sources, split.rows.astype(np.int64).tobytes(), lengths.tobytes())
            yield digest(identity, self.mixture_settings) if split.name == "train" else identity
