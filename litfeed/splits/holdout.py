"""Making train, validation and test out of what the sources have."""

from dataclasses import replace

from litfeed.examples import CONTINUES
from litfeed.splits.selection import Selection, Size, Splitter, Usable

# With fewer whole documents than this in a split, its size would be left to chance.
_FEWEST_DOCUMENTS = 5


def carve(
    found: dict[str, list[Selection]],
    sizes: dict[str, Size],
    splitter: Splitter,
    given: set[str],
    window: int | None,
    usable: Usable | None = None,
) -> dict[str, list[Selection]]:
    """A source's own validation or test split is capped by the size; a source without one gives up training rows.

    Args:
        given: The splits that have sources of their own, for which no training row is given up.
        window: For a task that cuts documents into windows, their length. A few long documents then give up their tail.
    """

    def take(pool: list[Selection], size: Size, name: str, holds_out: bool) -> tuple[list[Selection], list[Selection]]:
        by_tokens = _split_by_tokens(pool, size, window, holds_out) if window else [False] * len(pool)
        by_rows = [selection for selection, is_cut in zip(pool, by_tokens, strict=True) if not is_cut]
        masks = iter(splitter.choose(by_rows, size, name, None if window else usable))
        taken, left = [], []
        for selection, is_cut in zip(pool, by_tokens, strict=True):
            if is_cut and window:
                chosen, rest = _cut(selection, size, name, window)
            else:
                mask = next(masks)
                chosen, rest = selection.where(mask), selection.where(~mask)
            taken.append(chosen)
            left.append(rest)
        return taken, left

    splits = {name: list(found.get(name, ())) for name in ("train", "validation", "test")}
    for name in ("test", "validation"):  # test first, so that no other setting moves it
        if not (size := sizes.get(name)):
            continue
        own, train = splits[name], splits["train"]
        provided = {selection.source_id for selection in own}
        givers = (
            [] if name in given else [n for n, selection in enumerate(train) if selection.source_id not in provided]
        )
        taken, left = take([*own, *(train[n] for n in givers)], size, name, holds_out=bool(givers))
        splits[name] = sorted(taken, key=lambda selection: selection.source_id)
        for n, rest in zip(givers, left[len(own) :], strict=True):
            train[n] = rest
    if size := sizes.get("train"):
        splits["train"] = take(splits["train"], size, "train", holds_out=False)[0]
    return splits


def _cut(selection: Selection, size: Size, name: str, window: int) -> tuple[Selection, Selection]:
    """The stretch of tokens that the split gets, and the rest. A count is one of windows."""
    start, stop = selection.share
    share = min(size * window / _count_tokens(selection) if size >= 1 else size, stop - start)
    cut = start + share if name == "train" else stop - share
    head, tail = replace(selection, share=(start, cut)), replace(selection, share=(cut, stop))
    return (head, tail) if name == "train" else (tail, head)


def _split_by_tokens(pool: list[Selection], size: Size, window: int, holds_out: bool) -> list[bool]:
    """For each selection, whether whole documents cannot make up the size."""
    counts = list(map(_count_documents, pool))
    chosen = []
    for selection, count in zip(pool, counts, strict=True):
        too_few = size * count < _FEWEST_DOCUMENTS if size < 1 else holds_out and size >= sum(counts)
        are_long = too_few and _count_tokens(selection) > count * window
        chosen.append(count == 1 or are_long or selection.share != (0, 1))
    return chosen


def _count_tokens(selection: Selection) -> int:
    return int(selection.store.examples.ids.lengths[selection.examples].sum())


def _count_documents(selection: Selection) -> int:
    """A row is a document, unless it is a fragment that carries on from the one before."""
    if len(selection.rows) < 2 or CONTINUES not in selection.store.examples.columns:
        return len(selection.rows)
    return len(selection.rows) - int(selection.store.examples.numbers(CONTINUES)[selection.examples[1:]].sum())
