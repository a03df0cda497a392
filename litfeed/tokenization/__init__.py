"""Turns text into exactly the ids that the user's tokenizer gives, as flat arrays.

- `engine`: wraps the tokenizer. Everything else encodes through it.
- `fast_backends`: the faster libraries that the engine uses where they give the same ids.
- `boundary`: the ids where a prompt meets its answer.
- `control_tokens`: control tokens that were typed into a text.
- `answers`, `inputs`, `words`: prompts with answers, encoder inputs with special tokens, and text split into words.
- `offsets`: the characters that each token stands for.
"""

from litfeed.tokenization.boundary import answer_mask, encode_pairs, ids_after_prefix
from litfeed.tokenization.engine import Engine, EngineMismatch, TokenizerLike

__all__ = ["Engine", "EngineMismatch", "TokenizerLike", "answer_mask", "encode_pairs", "ids_after_prefix"]
