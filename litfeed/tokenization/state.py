"""What can change about a loaded tokenizer or processor, by a user's edit or by a call."""

import copy
from typing import Any

from litfeed.digests import digest

_SETTINGS = (
    "chat_template",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "special_tokens_map",
    "split_special_tokens",
    "src_lang",
    "tgt_lang",
    "truncation_side",
    "vocab_size",
)


def without_call_state(tokenizer: Any) -> Any:
    """A call leaves its truncation and padding in the backend. Ours would clear them, so they go to a copy."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not (backend.truncation or backend.padding):
        return tokenizer
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer


def tokenizer_state(tokenizer: Any) -> str:
    """Return a hash of what can be changed about a tokenizer. The vocabulary is left out, as it is slow to read."""
    state = [repr(getattr(tokenizer, name, None)) for name in _SETTINGS]
    state += [repr(tokenizer.added_tokens_decoder), repr(tokenizer.all_special_tokens)]
    if (backend := getattr(tokenizer, "backend_tokenizer", None)) is not None:
        steps = backend.normalizer, backend.pre_tokenizer, backend.post_processor
        state += [step.__getstate__() for step in steps if step is not None]
        state.append(repr(getattr(backend.model, "dropout", None)))
    return digest(state)


def processor_state(processor: Any) -> str | None:
    return None if processor is None else digest(processor.chat_template, processor.to_json_string())
