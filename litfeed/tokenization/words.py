"""Texts that are already split into words."""

from collections.abc import Iterator, Sequence

from litfeed.ragged import Array, Ragged
from litfeed.tokenization.literals import ControlTokens
from litfeed.tokenization.quick import encode_distinct


def encode_words(control_tokens: ControlTokens, words: list[str], prefix: str = "") -> tuple[Ragged, Array]:
    """The ids of each word, and which words the tokenizer erases. Those get the unknown token, to carry their tags.

    With `is_split_into_words` a tokenizer takes each word alone.
    """

    def encode(distinct: list[str]) -> Ragged:
        return control_tokens.encode(control_tokens.mark_all([prefix + word for word in distinct], "word")[0])

    engine, ids = control_tokens.engine, encode_distinct(encode, words)
    erased, unknown = ids.lengths == 0, engine.tokenizer.unk_token_id
    return ids.append(engine.pad_id if unknown is None else unknown, erased), erased


def window_starts(offsets: Array, room: int, goes_on: Sequence[bool]) -> Iterator[int]:
    """The first word of each window of at most `room` tokens. No word is longer than that.

    Args:
        offsets: Where each word's tokens start, and the last one's end.
        goes_on: Per word, whether it should stay with the word before it.
    """
    start, count = 0, len(offsets) - 1
    while start < count:
        yield start
        stop = int(offsets.searchsorted(offsets[start] + room, "right")) - 1
        start = next((word for word in range(stop, start, -1) if word == count or not goes_on[word]), stop)
