"""Encodes texts that are already split into words."""

from collections.abc import Iterator, Sequence

from litfeed.ragged import Array, Ragged
from litfeed.tokenization.control_tokens import ControlTokens
from litfeed.tokenization.fast_backends import encode_distinct


def encode_words(control_tokens: ControlTokens, words: list[str], prefix: str = "") -> tuple[Ragged, Array]:
    """Return the ids of each word, encoded alone as with `is_split_into_words`, and which words gave no id.

    Those words get the unknown token, so that their tags have a token to go with.
    """

    def encode(distinct: list[str]) -> Ragged:
        marked, _ = control_tokens.mark_all([prefix + word for word in distinct], "word")
        return control_tokens.encode(marked)

    ids = encode_distinct(encode, words)
    erased = ids.lengths == 0
    engine = control_tokens.engine
    unknown_id = engine.tokenizer.unk_token_id
    return ids.append(engine.pad_id if unknown_id is None else unknown_id, erased), erased


def window_starts(offsets: Array, room: int, goes_on: Sequence[bool]) -> Iterator[int]:
    """Cut a long text into windows of whole words, and yield the index of each window's first word.

    Args:
        offsets: Where each word's tokens start, followed by where the last word's end.
        room: The most tokens in a window. No word may have more.
        goes_on: For each word, whether it should stay with the word before it, as inside an entity.
    """
    start, count = 0, len(offsets) - 1
    while start < count:
        yield start
        stop = int(offsets.searchsorted(offsets[start] + room, "right")) - 1
        # Step back to a word that may start a window. If there is none, the window is cut where it is full.
        start = next((word for word in range(stop, start, -1) if word == count or not goes_on[word]), stop)
