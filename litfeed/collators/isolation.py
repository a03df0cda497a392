"""Whether a model keeps packed examples apart. One that does not would train on nonsense with a healthy loss."""

from typing import Any

import torch

from litfeed.collators.packing import PackingCollator
from litfeed.errors import DataError

# These ignore every key that marks where a packed example begins.
KNOWN_TO_LEAK = frozenset({"bloom", "mpt", "mamba", "falcon_mamba", "jamba", "rwkv"})

_REMEDY = "Use TokenBudgetSampler, whose padded batches are right for every model."


def refuse_known_leaks(module: torch.nn.Module) -> None:
    """Look through a module, without running it, for an architecture that is known to leak."""
    for inner in module.modules():
        if (kind := getattr(getattr(inner, "config", None), "model_type", None)) in KNOWN_TO_LEAK:
            raise DataError(f"A {kind} model lets packed examples see each other, so it cannot be packed. {_REMEDY}")


@torch.no_grad()
def check_isolation(model: Any) -> None:
    """Raise a `DataError` unless the model gives an example the same logits packed as alone."""
    first, other, second = [1, 2, 3, 4, 5, 6, 7], [8, 7, 6, 5, 4, 3, 9], [3, 1, 4, 1, 5]
    device = next(model.parameters()).device
    modes = [(module, module.training) for module in model.modules()]

    def logits(*examples: list[int]) -> torch.Tensor:
        batch = PackingCollator(pad_token_id=0)([{"input_ids": ids} for ids in examples])
        batch = batch if len(examples) > 1 else {"input_ids": batch["input_ids"]}
        moved = {key: value.to(device) if torch.is_tensor(value) else value for key, value in batch.items()}
        return model(**moved).logits[0, -len(second) :].float()

    try:
        model.eval()
        alone, packed, after_other = logits(second), logits(first, second), logits(other, second)
    except (TypeError, ValueError, RuntimeError, NotImplementedError) as error:
        raise DataError(f"{type(model).__name__} does not take packed batches: {error}\n{_REMEDY}") from error
    finally:
        for module, training in modes:
            module.training = training
    # Another neighbour keeps the shapes, and with them the rounding, so that comparison can be the strict one.
    rounding = max(torch.finfo(next(model.parameters()).dtype).eps, 1e-6)
    scale = alone.abs().max()
    if (packed - after_other).abs().max() > 2 * rounding * scale or (packed - alone).abs().max() > 0.1 * scale:
        raise DataError(f"{type(model).__name__} gives other logits for an example when it is packed. {_REMEDY}")
