"""Making train, validation and test out of what the sources have."""

from dataclasses import replace

from litfeed.examples import CONTINUES
from litfeed.views.selection import Selection, Size, Splitter


def carve(
    found: dict[str, list[Selection]], sizes: dict[str, Size], splitter: Splitter, given: set[str], window: int | None
) -> dict[str, list[Selection]]:
    """A source's own validation or test split is capped by the size; a source without one gives up training rows.

    Args:
        given: The splits that have sources of their own, for which no training row is given up.
        window: For a task that cuts documents into windows, their length. A lone document then gives up its tail.
    """
    splits = {name: list(found.get(name, ())) for name in ("train", "validation", "test")}
    for name in ("test", "validation"):  # test first, so that no other setting moves it
        if not (size := sizes.get(name)):
            continue
        own, train = splits[name], splits["train"]
        provided = {selection.source_id for selection in own}
        givers = (
            [] if name in given else [n for n, selection in enumerate(train) if selection.source_id not in provided]
        )
        taken, left = _take([*own, *(train[n] for n in givers)], size, name, splitter, window)
        splits[name] = sorted(taken, key=lambda selection: selection.source_id)
        for n, rest in zip(givers, left[len(own) :], strict=True):
            train[n] = rest
    if size := sizes.get("train"):
        splits["train"] = _take(splits["train"], size, "train", splitter, window)[0]
    return splits


def _take(
    pool: list[Selection], size: Size, name: str, splitter: Splitter, window: int | None
) -> tuple[list[Selection], list[Selection]]:
    is_lone = [window is not None and _is_one_document(selection) for selection in pool]
    masks = iter(splitter.choose([s for s, lone in zip(pool, is_lone, strict=True) if not lone], size, name))
    taken, left = [], []
    for selection, lone in zip(pool, is_lone, strict=True):
        if lone and window:
            start, stop = selection.share
            tokens = int(selection.store.examples.ids.lengths[selection.examples].sum())
            share = min(size * window / tokens if size >= 1 else size, stop - start)
            cut = start + share if name == "train" else stop - share
            head, tail = replace(selection, share=(start, cut)), replace(selection, share=(cut, stop))
            chosen, rest = (head, tail) if name == "train" else (tail, head)
        else:
            mask = next(masks)
            chosen, rest = selection.where(mask), selection.where(~mask)
        taken.append(chosen)
        left.append(rest)
    return taken, left


def _is_one_document(selection: Selection) -> bool:
    """One row, or the fragments of one: they share a hash, and all but the first carry on from the one before."""
    if len(selection.rows) == 1:
        return True
    if not len(selection.rows) or CONTINUES not in selection.store.examples.columns:
        return False
    return bool(selection.store.examples.numbers(CONTINUES)[selection.examples[1:]].all())
