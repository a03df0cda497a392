"""Wraps a user's tokenizer, and gets exactly its ids from the fastest library that can give them."""

import copy
import os
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import transformers

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.fingerprint import fingerprint
from litfeed.ragged import Ragged
from litfeed.seams import cut_at_seams, last_words
from litfeed.tokenization import fast_backends
from litfeed.tokenization.boundary import encode_pairs
from litfeed.tokenization.state import processor_state, tokenizer_state, without_call_state

# Below this many characters the tokenizer itself is done before a faster library has loaded.
_MIN_CHARACTERS_TO_LOAD = 200_000
_CHECKED_CHARACTERS = 1_000
# A tokenizer takes about a hundred bytes for each character of one text, so a longer one is encoded in pieces.
_MAX_CHARACTERS = 2 << 20
# transformers reports a huge `model_max_length` for a tokenizer that has no limit.
_NO_LIMIT = 10**9
_PROBES = ["Hello, wörld! It's 12345.\n\n  x\t", " 你好 🙂 e\u0301\r\n", ""]
# A private-use character: no vocabulary merges it with what follows.
_ANCHOR = "\uf8f0"

TokenizerLike: TypeAlias = str | os.PathLike[str] | transformers.PreTrainedTokenizerBase | transformers.ProcessorMixin
"""A tokenizer or processor, its name on the Hub, or the folder that it was saved in."""


class EngineMismatch(Exception):
    """The fast backend gave other ids than the tokenizer, so nothing that it has encoded can be kept."""


class Engine:
    """Encodes batches of text into flat arrays of exactly the ids that a tokenizer gives.

    Once enough text has come, a faster backend takes over. It is compared with the tokenizer on probe texts, and then
    on one text of every batch, where a difference raises `EngineMismatch`.

    An engine remembers what it has learned of its tokenizer. `current()` gives one that knows of later changes.

    Args:
        tokenizer: A tokenizer or processor, its name on the Hub, or its folder. The object is never changed.

    Attributes:
        tokenizer: The loaded tokenizer.
        processor: The processor, if one was given.
        use_fast_backend: Whether a fast backend may be used. Clear it after an `EngineMismatch`.

    Example:
        >>> Engine("distilbert/distilgpt2").encode(["Hello world"])[0].tolist()
        [15496, 995]
    """

    def __init__(self, tokenizer: TokenizerLike) -> None:
        if isinstance(tokenizer, str | os.PathLike):
            tokenizer = _load(os.fspath(tokenizer))
        self.processor: Any = tokenizer if isinstance(tokenizer, transformers.ProcessorMixin) else None
        self.tokenizer: Any = getattr(self.processor, "tokenizer", tokenizer)
        if not isinstance(self.tokenizer, transformers.PreTrainedTokenizerBase):
            raise DataError(
                f"tokenizer is a {type(tokenizer).__name__}; expected a model name, a folder, "
                "or a transformers tokenizer or processor."
            )
        if type(self.tokenizer).__name__ == "MistralCommonBackend":
            raise DataError(
                "tokenizer is a MistralCommonBackend, which has no chat template and takes no added tokens. "
                "Give the model's name, or load the tokenizer with mistral_format=False."
            )
        given, self.tokenizer = self.tokenizer, without_call_state(self.tokenizer)
        self._state = tokenizer_state(self.tokenizer), processor_state(self.processor)
        self._original, self._original_state = None if given is self.tokenizer else given, self._state[0]
        """The user's object, if `tokenizer` had to be a copy of it."""
        self.use_fast_backend = hasattr(self.tokenizer, "backend_tokenizer") and _has_no_python_steps(self.tokenizer)
        self._loading: Future[fast_backends.Encode | None] | None = None
        self._characters_expected = 0

    def __getstate__(self) -> dict[str, Any]:
        # The fast backend cannot be pickled, so each process loads its own.
        return {name: value for name, value in vars(self).items() if name != "_fast_backend"} | {"_loading": None}

    def current(self) -> "Engine":
        """Return this engine, or a new one if the tokenizer or the processor has been changed since it was made."""
        tokenizer = self.tokenizer
        if self._original is not None and tokenizer_state(self._original) != self._original_state:
            if tokenizer_state(tokenizer) != self._original_state:
                raise DataError(
                    "Both the tokenizer that was given and its copy, `engine.tokenizer`, have been changed. "
                    "Make all the changes to one of them."
                )
            tokenizer = self._original
        elif self._state == (tokenizer_state(tokenizer), processor_state(self.processor)):
            return self
        processor = self.processor
        if processor is not None and processor.tokenizer is not tokenizer:
            processor = copy.copy(processor)
            processor.tokenizer = tokenizer
        engine = Engine(processor or tokenizer)
        if tokenizer is not self._original and self._original is not None:
            engine._original, engine._original_state = self._original, self._original_state
        return engine

    @cached_property
    def definition(self) -> str | None:
        """The tokenizer as `tokenizer.json` text, or None if it encodes in Python."""
        backend = getattr(without_call_state(self.tokenizer), "backend_tokenizer", None)
        return None if backend is None else backend.to_str()

    @cached_property
    def identity(self) -> str:
        """A hash of all that decides the ids. The tokenizer's name is not part of it."""
        tokenizer = self.tokenizer
        return digest(
            self.definition or sorted(tokenizer.get_vocab().items()),
            tokenizer(_PROBES)["input_ids"],
            {name: str(token) for name, token in sorted(tokenizer.special_tokens_map.items())},
            tokenizer.split_special_tokens,
            (self.processor or tokenizer).chat_template,
            self.processor and self.processor.to_json_string(),
            *([] if type(tokenizer).__module__.startswith("transformers.") else [fingerprint(type(tokenizer))]),
        )

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return max(self.tokenizer.vocab_size - 1, *self.tokenizer.added_tokens_decoder, 0) + 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint16 if self.size <= 1 << 16 else np.uint32)

    @cached_property
    def bos_id(self) -> int | None:
        """The token that the tokenizer puts before a text, if it puts one."""
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        return encoded["input_ids"][0] if encoded["special_tokens_mask"][0] else None

    @cached_property
    def eos_id(self) -> int:
        for token_id in (self.tokenizer.eos_token_id, self.tokenizer.sep_token_id):
            if token_id is not None:
                return token_id
        raise DataError("The tokenizer has no EOS token to end a text with. Set its `eos_token`.")

    @cached_property
    def pad_id(self) -> int:
        candidates = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0)
        return next(token_id for token_id in candidates if token_id is not None)

    @property
    def limit(self) -> int | None:
        """The most tokens that the model takes, if the tokenizer knows it."""
        limit = self.tokenizer.model_max_length
        return int(limit) if limit < _NO_LIMIT else None

    def expect(self, characters: int) -> None:
        """Say that this much text is coming, so that the fast backend can start loading if that pays."""
        self._characters_expected += characters
        is_worth_loading = self._characters_expected >= _MIN_CHARACTERS_TO_LOAD
        if is_worth_loading and self.use_fast_backend and self.definition and not self._loading:
            self._loading = fast_backends.load_in_background(self.definition)

    def wait_until_loaded(self) -> None:
        """Wait for the fast backend to finish loading, if it has begun to."""
        if self._loading is not None:
            self.is_fast  # noqa: B018 - asking waits for it, and checks it against the tokenizer

    @property
    def is_fast(self) -> bool:
        """Whether fastokens is in use. Waits for it to load."""
        if self._loading is None or self._fast_backend is None:
            return False
        return self._fast_backend is self._loading.result()

    def encode(self, texts: list[str]) -> Ragged:
        """Return the ids of each text, with no special tokens added."""
        if max(map(len, texts), default=0) > _MAX_CHARACTERS:
            return self._encode_long(texts)
        if self._loading is None:
            self.expect(sum(map(len, texts)))
        if self._loading is None or not self.use_fast_backend or self._fast_backend is None or not texts:
            return self._encode_with_tokenizer(texts)
        ids = self._encode_fast(self._fast_backend, texts)
        self._check_sample(texts, ids)
        return ids

    def encode_continuations(self, texts: list[str]) -> Ragged:
        """Like `encode`, for texts that follow other text: without the space that some tokenizers put at a start."""
        if self._anchor_length is None:
            return self.encode(texts)
        return self.encode([_ANCHOR + text for text in texts]).cut(self._anchor_length)

    def _encode_long(self, texts: list[str]) -> Ragged:
        """Encode a batch in which some texts are too long to be encoded at once."""
        long = [index for index, text in enumerate(texts) if len(text) > _MAX_CHARACTERS]
        others = self.encode(["" if len(text) > _MAX_CHARACTERS else text for text in texts])
        joined = []
        for index in long:
            overlap, pieces = "", []
            for piece in cut_at_seams(texts[index], _MAX_CHARACTERS // 4):
                _, piece_ids = encode_pairs(self, [overlap], [piece])
                pieces.append(piece_ids.values)
                overlap = last_words(piece)
            ids = np.concatenate(pieces)
            joined.append(Ragged(ids, np.array([0, len(ids)])))
        return others.replace(np.array(long), Ragged.concatenate(joined))

    @cached_property
    def _anchor_length(self) -> int | None:
        """How many ids the anchor has; None if the tokenizer encodes a word after it as it does at a text's start."""
        anchor, word, both = (ids.tolist() for ids in self._encode_with_tokenizer([_ANCHOR, "a", _ANCHOR + "a"]))
        word_after_anchor = both[len(anchor) :]
        if both[: len(anchor)] == anchor and word_after_anchor and word_after_anchor != word:
            return len(anchor)
        return None

    @cached_property
    def _fast_backend(self) -> fast_backends.Encode | None:
        """The fastest backend that gives the tokenizer's ids for the probe texts, or None if neither does."""
        assert self._loading is not None and self.definition is not None
        probes = [*_PROBES, *(f"a {token} b{token}" for token in list(self.tokenizer.added_tokens_encoder)[:300])]
        expected = self._encode_with_tokenizer(probes)
        encode = self._loading.result()
        if encode is None or not _same_ids(self._encode_fast(encode, probes), expected):
            encode = fast_backends.load_tokenizers(self.definition)
        return encode if _same_ids(self._encode_fast(encode, probes), expected) else None

    def _encode_fast(self, encode: fast_backends.Encode, texts: list[str]) -> Ragged:
        try:
            ids = encode(texts)
        except fast_backends.CannotEncode:  # bisect, so that the tokenizer gets only the texts that were refused
            if len(texts) == 1:
                return self._encode_with_tokenizer(texts)
            halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
            return Ragged.concatenate([self._encode_fast(encode, half) for half in halves])
        return ids.with_values(ids.values.astype(self.dtype, copy=False))

    def _check_sample(self, texts: list[str], ids: Ragged) -> None:
        """Compare the start of one text with the tokenizer. The choice varies, but is the same in every run."""
        assert self._fast_backend is not None
        index = len(ids.values) % len(texts)
        sample = [texts[index][:_CHECKED_CHARACTERS]]
        is_whole_text = sample[0] == texts[index]
        found = ids.take(np.array([index])) if is_whole_text else self._encode_fast(self._fast_backend, sample)
        if not _same_ids(found, self._encode_with_tokenizer(sample)):
            raise EngineMismatch

    def _encode_with_tokenizer(self, texts: list[str]) -> Ragged:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return Ragged.from_lists(self.tokenizer(texts, **options)["input_ids"] if texts else [], self.dtype)


def _load(name: str) -> Any:
    try:
        # Where mistral-common is installed, Mistral's models would get a class that has no chat template.
        return transformers.AutoTokenizer.from_pretrained(name, mistral_format=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f'The tokenizer "{name}" did not load: {str(error).strip().splitlines()[0]}\n'
            "Give a model name on the Hub, or a folder that `save_pretrained` wrote."
        ) from error


def _has_no_python_steps(tokenizer: Any) -> bool:
    """Return whether `tokenizer.json` alone decides the ids. Some classes add steps of their own in Python."""
    plain = transformers.TokenizersBackend
    inherits = all(getattr(type(tokenizer), name) is getattr(plain, name) for name in ("__call__", "_encode_plus"))
    return inherits and not tokenizer.split_special_tokens


def _same_ids(first: Ragged, second: Ragged) -> bool:
    return np.array_equal(first.offsets, second.offsets) and np.array_equal(first.values, second.values)
