"""Encodes a prompt and its answer as one example, with no chat template."""

import numpy as np

from litfeed.examples import TRAINED, Examples
from litfeed.ragged import Ragged
from litfeed.tokenization.boundary import answer_mask, encode_pairs
from litfeed.tokenization.control_tokens import PieceEncoder
from litfeed.tokenization.engine import Engine


def encode_answers(engine: Engine, prompts: list[str], answers: list[str], train_on_prompt: bool = False) -> Examples:
    """Return an example for each pair: BOS if the tokenizer adds one, the prompt, the answer, and EOS.

    Neither token is doubled if the text holds it. The texts may have been marked by `ControlTokens`.
    """
    bos, eos = engine.tokenizer.bos_token, engine.tokenizer.eos_token
    answers = [strip_bos_eos(answer, bos, eos) for answer in answers]
    prompt_ids, answer_ids = encode_pairs(PieceEncoder(engine), _without_repeated_bos(engine, prompts), answers)
    answer_ids = answer_ids.append(engine.eos_id, ~answer_ids.closes_with(engine.eos_id))
    pieces = _ensure_bos(engine, prompt_ids).interleave(answer_ids)
    ids = Ragged(pieces.values, pieces.offsets[::2].copy())
    trained = np.ones(len(ids.values), bool) if train_on_prompt else answer_mask(pieces)
    return Examples({"input_ids": ids, TRAINED: ids.with_values(trained)})


def encode_prompts(engine: Engine, prompts: list[str]) -> Ragged:
    """Return the ids that come before the answer in `encode_answers`."""
    return _ensure_bos(engine, PieceEncoder(engine).encode(_without_repeated_bos(engine, prompts)))


def _ensure_bos(engine: Engine, ids: Ragged) -> Ragged:
    return ids if engine.bos_id is None else ids.prepend(engine.bos_id, ~ids.opens_with(engine.bos_id))


def _without_repeated_bos(engine: Engine, prompts: list[str]) -> list[str]:
    if not (bos := engine.tokenizer.bos_token):
        return prompts
    return [bos + strip_bos_eos(prompt, bos, None) if prompt.startswith(bos) else prompt for prompt in prompts]


def strip_bos_eos(text: str, bos: str | None, eos: str | None) -> str:
    """Return the text without any BOS tokens at its start or EOS tokens at its end."""
    start, stop = 0, len(text)
    while bos and text.startswith(bos, start):
        start += len(bos)
    while eos:
        last_eos = text.rfind(eos, start, stop)
        if last_eos < 0 or text[last_eos + len(eos) : stop].strip():
            break
        stop = last_eos
    return text[start:stop]
