"""Whether a model keeps packed examples apart. One that does not would train on nonsense with a healthy loss."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from litfeed.collators.packing import PackingCollator
from litfeed.errors import DataError
from litfeed.probing import (
    Probe,
    config_values,
    difference,
    is_transformers_model,
    model_name,
    ordinary_tokens,
    per_token,
    sample,
)

# These ignore every key that marks where a packed example begins. Running them may not show it: a freshly initialised
# model's leak can be smaller than its rounding.
KNOWN_TO_LEAK = frozenset({"bloom", "mpt", "mamba", "falcon_mamba", "jamba", "rwkv"})

_REMEDY = "TokenBudgetSampler, whose batches are padded."
_LAYOUT_KEYS = ("input_ids", "position_ids", "seq_idx", "attention_mask")
_LONGEST_WINDOW_PROBED = 16_384


def check_isolation(model: nn.Module, length: int | None = None) -> None:
    """Raise a `DataError` unless the model gives an example the same logits packed as alone.

    The model is left as it was. If it is sharded, call this on every rank.

    Args:
        model: A model that takes a packed batch as `model(**batch)`.
        length: The longest packed row that it will get. The probe is short, unless the model's config has a sliding
            window or attention chunk that such a row would exceed.
    """
    if torch.compiler.is_compiling():
        torch.compiler.disable(check_isolation)(model, length)
        return
    refuse_known_leaks(model)
    limits = [value for name, value in config_values(model) if name in ("max_position_embeddings", "n_positions")]
    room = min((limit for limit in limits if limit > 0), default=_LONGEST_WINDOW_PROBED)
    windows = [window for window in attention_windows(model) if window < min(length or _LONGEST_WINDOW_PROBED, room)]
    width = max([32, *(window + 32 for window in windows)])
    width = max(min(width, length or width), 16)
    examples = [{"input_ids": [1] * size} for size in (3, 4, min(width - 7, room))]
    device = next(model.parameters()).device
    batch = PackingCollator(pad_token_id=0)(examples)
    batch = {key: value.to(device) if torch.is_tensor(value) else value for key, value in batch.items()}
    call = PackedCall((), batch, batch["input_ids"], batch["seq_idx"].long(), torch.arange(1, 10, device=device))
    try:
        has_logits = refuse_leaking_call(Probe(model, device), call, model_name(model))
    except DataError:
        raise
    except Exception as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise cannot_be_packed(model_name(model), error) from error
    if not has_logits:
        raise DataError(
            f"{model_name(model)} gives no logits or hidden states for each token, so it cannot be checked."
        )


def refuse_known_leaks(module: nn.Module) -> None:
    """Look through a module, without running it, for an architecture that is known to leak."""
    for inner in module.modules():
        if (kind := getattr(getattr(inner, "config", None), "model_type", None)) in KNOWN_TO_LEAK:
            raise DataError(
                f"A {kind} model lets packed examples see each other, so it cannot be packed. Use {_REMEDY}", "leak"
            )


def cannot_be_packed(name: str, error: Exception) -> DataError:
    return DataError(f"{name} does not take packed batches: {error}\nUse {_REMEDY}", "leak")


def attention_windows(model: nn.Module) -> set[int]:
    """Return the lengths past which, by its config, a model attends in another way."""
    words = ("window", "attention_chunk", "compress")
    return {value for name, value in config_values(model) if any(word in name for word in words) and value > 0}


@dataclass
class PackedCall:
    """The arguments of a call of a model on a packed batch.

    Args:
        args: The positional arguments.
        kwargs: The keyword arguments.
        tokens: The one among them that holds the token ids, or their embeddings.
        segments: For each token, the number of its segment.
        known_ids: Valid token ids, for a model that does not say how many it has.
    """

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tokens: Tensor
    segments: Tensor
    known_ids: Tensor

    def replay(self, probe: Probe, tokens: Tensor) -> Tensor | None:
        """Make the same call with other tokens, and return the output for each."""
        args = [tokens if value is self.tokens else value for value in self.args]
        kwargs = {name: tokens if value is self.tokens else value for name, value in self.kwargs.items()}
        return per_token(probe(*args, **kwargs), *self.segments.shape)

    def alone(self, probe: Probe, ids: Tensor) -> Tensor | None:
        """Return the output for each token of one example that is not packed."""
        if is_transformers_model(probe.model):
            return per_token(probe(input_ids=ids[None], use_cache=False), 1, len(ids))
        kwargs = {name: ids[None] for name, value in self.kwargs.items() if value is self.tokens}
        return per_token(probe(**kwargs) if kwargs else probe(ids[None]), 1, len(ids))

    @property
    def positions(self) -> Tensor:
        """Each token's place in its segment."""
        flat = self.segments.flatten()
        lengths = flat.unique_consecutive(return_counts=True)[1]
        starts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        return (torch.arange(len(flat), device=flat.device) - starts).view(self.segments.shape)


def refuse_leaking_call(probe: Probe, call: PackedCall, name: str) -> bool:
    """Replay a call with other tokens, and raise a `DataError` if an example's outputs depend on how it is packed.

    Returns False if nothing can be said, because the model has no output for each token.
    """
    are_ids = not call.tokens.is_floating_point()
    pool = ordinary_tokens(probe.model, call.known_ids) if are_ids else call.tokens.detach().flatten(0, 1)
    shape, positions = call.segments.shape, call.positions
    columns = torch.arange(shape[1], device=positions.device).expand(shape)

    @cache
    def baseline(seed: int) -> tuple[Tensor, Any]:
        """Every segment is the start of the same text, so that one call on that text alone can check them all."""
        text = sample(pool, (int(positions.max()) + 1,), 2 * seed)
        return text, call.replay(probe, text[positions])

    def change_from_replacing(replaced: Tensor, seed: int) -> Tensor:
        """Return how much the outputs change for the tokens that are not replaced."""
        text, before = baseline(seed)
        tokens = text[positions]
        tokens[replaced] = sample(pool, shape, 2 * seed + 1)[replaced]
        return difference(before, call.replay(probe, tokens)) * ~replaced  # type: ignore[arg-type]

    def change_from_neighbours(seed: int) -> Tensor:
        is_odd = call.segments % 2 == 1
        return change_from_replacing(is_odd, seed) + change_from_replacing(~is_odd, seed)

    def change_from_later_tokens(seed: int) -> Tensor:
        return change_from_replacing(columns >= shape[1] // 2, seed)

    @cache
    def change_from_packing(seed: int) -> Tensor:
        text, packed = baseline(seed)
        return difference(packed, call.alone(probe, text)[0, positions])  # type: ignore[index]

    if baseline(0)[1] is None:
        return False
    if probe.always_differs(change_from_neighbours, noise=change_from_later_tokens):
        raise _refusal(probe.model, call, name, "packed examples see each other")
    if not are_ids:
        return True
    try:
        change_from_packing(0)
    except Exception:  # the model needs more than the ids
        return True
    if not probe.always_far_apart(change_from_packing):
        return True
    # The difference is a fault only if the call on the ids alone is the right one to compare with.
    if probe.always_far_apart(lambda seed: change_from_replacing(positions > 0, seed)):
        return True  # the model is not causal, so the start of a text is not the same as a shorter example
    if not _has_layout_keys_only(probe.model, call):
        control = positions == columns  # other inputs would change a row's first segment too
    else:
        control = (columns == 0) & (call.kwargs.get("attention_mask") is not None)  # it may make an encoder causal
    if probe.always_far_apart(lambda seed: change_from_packing(seed) * control):
        return True
    raise _refusal(probe.model, call, name, "its positions or attention windows do not start again with each one")


def _has_layout_keys_only(model: nn.Module, call: PackedCall) -> bool:
    names = [name for name, value in call.kwargs.items() if torch.is_tensor(value) and value.ndim > 1]
    return is_transformers_model(model) and len(call.args) <= 1 and set(names) <= set(_LAYOUT_KEYS)


def _refusal(model: nn.Module, call: PackedCall, name: str, cause: str) -> DataError:
    message = f"{name} gives other logits for an example when it is packed: {cause}."
    if not is_transformers_model(model):
        return DataError(f"{message} Make it follow the batch's seq_idx and position_ids, or use {_REMEDY}", "leak")
    missing = [key for key in ("position_ids", "use_cache", "seq_idx", "cu_seq_lens_q") if call.kwargs.get(key) is None]
    faults = [f"leaves out {', '.join(missing)}"] if missing else []
    if call.kwargs.get("use_cache"):
        faults.append("sets use_cache")
    if call.kwargs.get("attention_mask") is not None:
        faults.append("adds an attention_mask")
    if not faults:
        return DataError(f"{message} Use {_REMEDY}", "leak")
    advice = "Pass the batch as it is, with model(**batch)"
    return DataError(f"{message} The call {' and '.join(faults)}. {advice}, or use {_REMEDY}", "leak")
