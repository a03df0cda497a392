"""The quickest library that takes a tokenizer's definition. This is the only file that knows fastokens."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import fastokens
import numpy as np
import tokenizers

from litfeed.ragged import Ragged

Encode = Callable[[list[str]], Ragged]


class Refused(Exception):
    """The library cannot encode one of the texts."""


def load_fastokens(definition: str) -> Encode | None:
    try:
        engine = fastokens.Tokenizer.from_json_str(definition)
    except ValueError:
        return None

    def encode(texts: list[str]) -> Ragged:
        try:
            ids, offsets = engine.encode_batch_flat(texts)
        except ValueError as error:  # a byte that the vocabulary lacks, which transformers skips
            raise Refused from error
        return Ragged(np.frombuffer(ids, np.uint32), np.frombuffer(offsets, np.int64))

    return encode


def load_tokenizers(definition: str) -> Encode:
    """The tokenizer's own backend, without the offsets and the Python wrapping that a call to it pays for."""
    backend = tokenizers.Tokenizer.from_str(definition)

    def encode(texts: list[str]) -> Ragged:
        encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
        return Ragged.from_lists([encoding.ids for encoding in encodings], np.uint32)

    return encode


def load_in_background(definition: str) -> Future[Encode | None]:
    """Loading takes a quarter of a second and frees the interpreter, so rows are parsed meanwhile."""
    loaded: Future[Encode | None] = Future()

    def load() -> None:
        try:
            loaded.set_result(load_fastokens(definition))
        except BaseException as error:
            loaded.set_exception(error)

    threading.Thread(target=load).start()
    return loaded
