"""Text to ids: the tokenizer's own ids, on flat buffers."""

from litfeed.tokenization.engine import Engine, EngineMismatch
from litfeed.tokenization.seam import Encodes, answer_mask, encode_pairs, extend

__all__ = ["Encodes", "Engine", "EngineMismatch", "answer_mask", "encode_pairs", "extend"]
