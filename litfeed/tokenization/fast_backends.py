"""Fast backends, built from a tokenizer's `tokenizer.json` text. This is the only file that imports fastokens."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import fastokens
import numpy as np
import tokenizers

from litfeed.ragged import Ragged, offsets_of

Encode = Callable[[list[str]], Ragged]


class CannotEncode(Exception):
    """The library cannot encode one of the texts."""


def load_fastokens(definition: str) -> Encode | None:
    """Return the fastest backend, or None if fastokens does not support this tokenizer."""
    try:
        backend = fastokens.Tokenizer.from_json_str(definition)
    except ValueError:
        return None

    def encode(texts: list[str]) -> Ragged:
        try:
            ids, offsets = backend.encode_batch_flat(texts)
        except ValueError as error:  # a byte that the vocabulary lacks, which transformers skips
            raise CannotEncode from error
        return Ragged(np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.int64))

    return encode


def load_tokenizers(definition: str) -> Encode:
    """Return the tokenizer's own Rust backend, without the offsets and Python wrapping that a call to it pays for."""
    backend = tokenizers.Tokenizer.from_str(definition)

    def encode(texts: list[str]) -> Ragged:
        encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
        return Ragged.from_lists([encoding.ids for encoding in encodings], np.uint32)

    return partial(_encode_by_word, encode) if _words_are_independent(backend) else encode


def encode_distinct(encode: Encode, words: list[str]) -> Ragged:
    """Return the ids of each word, encoding each distinct word only once."""
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    distinct_ids = encode(list(numbers))
    return distinct_ids.take(np.fromiter(map(numbers.__getitem__, words), np.int64, len(words)))


def _words_are_independent(backend: tokenizers.Tokenizer) -> bool:
    """Return whether words can be encoded one by one. BERT's steps never look across a space, and drop it."""
    return (
        isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        and isinstance(backend.normalizer, tokenizers.normalizers.BertNormalizer | None)
        and all(token.content.split() == [token.content] for token in backend.get_added_tokens_decoder().values())
    )


def _encode_by_word(encode: Encode, texts: list[str]) -> Ragged:
    words = encode_distinct(encode, " ".join(texts).split(" "))
    return Ragged(words.values, words.offsets[offsets_of([text.count(" ") + 1 for text in texts])])


def load_in_background(definition: str) -> Future[Encode | None]:
    """Load fastokens in a thread. It takes a quarter of a second and releases the GIL, so rows are parsed meanwhile."""
    loaded: Future[Encode | None] = Future()

    def load() -> None:
        try:
            loaded.set_result(load_fastokens(definition))
        except BaseException as error:
            loaded.set_exception(error)

    threading.Thread(target=load).start()
    return loaded
