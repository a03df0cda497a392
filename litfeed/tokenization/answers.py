"""A prompt and its answer as one example, with no chat template."""

import numpy as np

from litfeed.examples import TRAINED, Examples
from litfeed.ragged import Ragged
from litfeed.tokenization.engine import Engine
from litfeed.tokenization.literals import PieceEncoder
from litfeed.tokenization.seam import answer_mask, encode_pairs


def encode_answers(engine: Engine, prompts: list[str], answers: list[str], train_on_prompt: bool = False) -> Examples:
    """BOS where the tokenizer adds one, prompt, answer, EOS. Neither token is doubled if the text holds it.

    The texts may have been marked by `ControlTokens`.
    """
    bos, eos = engine.tokenizer.bos_token, engine.tokenizer.eos_token
    answers = [trimmed(answer, bos, eos) for answer in answers]
    heads, tails = encode_pairs(PieceEncoder(engine), _with_one_bos(engine, prompts), answers)
    heads, tails = _opened(engine, heads), tails.append(engine.eos_id, ~tails.closes_with(engine.eos_id))
    pieces = heads.interleave(tails)
    ids = Ragged(pieces.values, pieces.offsets[::2].copy())
    trained = np.ones(len(ids.values), bool) if train_on_prompt else answer_mask(pieces)
    return Examples({"input_ids": ids, TRAINED: ids.with_values(trained)})


def encode_prompts(engine: Engine, prompts: list[str]) -> Ragged:
    """The ids that come before the answer in `encode_answers`."""
    return _opened(engine, PieceEncoder(engine).encode(_with_one_bos(engine, prompts)))


def _opened(engine: Engine, ids: Ragged) -> Ragged:
    return ids if engine.bos_id is None else ids.prepend(engine.bos_id, ~ids.opens_with(engine.bos_id))


def _with_one_bos(engine: Engine, prompts: list[str]) -> list[str]:
    if not (bos := engine.tokenizer.bos_token):
        return prompts
    return [bos + trimmed(prompt, bos, None) if prompt.startswith(bos) else prompt for prompt in prompts]


def trimmed(text: str, bos: str | None, eos: str | None) -> str:
    """Without BOS at its start and EOS at its end."""
    start, stop = 0, len(text)
    while bos and text.startswith(bos, start):
        start += len(bos)
    while eos and (at := text.rfind(eos, start, stop)) >= 0 and not text[at + len(eos) : stop].strip():
        stop = at
    return text[start:stop]
