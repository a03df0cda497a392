"""Running a user's model on made-up tokens without leaving a trace, and telling a real difference from rounding."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from litfeed.random_state import random_state_kept

_DRAWS = 8
_FEATURES_KEPT = 256
_LARGEST_BUFFER_SAVED = 2**20  # larger ones are masks and quantized weights, which no forward pass changes
_probing = ContextVar("probing", default=False)


def is_probing() -> bool:
    """Whether the forward pass that is running belongs to a probe."""
    return _probing.get()


def is_transformers_model(module: nn.Module) -> bool:
    """Whether this is a `transformers` model, or a wrapper that stands in for one, as peft's and torch.compile's do."""
    return hasattr(getattr(module, "config", None), "model_type") and hasattr(module, "get_input_embeddings")


def is_compiled(module: nn.Module) -> bool:
    """Whether the module came from `torch.compile`, or had its `compile()` called."""
    return "_orig_mod" in module._modules or module._compiled_call_impl is not None


def is_sharded(model: nn.Module) -> bool:
    """Whether ranks exchange data in the model's forward pass, so that none can run it without the others."""
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return False
    classes = {kind.__name__ for module in model.modules() for kind in type(module).__mro__}
    if classes & {"FSDPModule", "FullyShardedDataParallel"}:
        return True
    # DTensors have a device_mesh, and the weights of DeepSpeed's stage 3 a ds_id.
    return any(hasattr(weight, "device_mesh") or hasattr(weight, "ds_id") for weight in model.parameters())


def on_any_rank(flag: bool, device: torch.device) -> bool:
    count = torch.tensor(int(flag), device=device)
    torch.distributed.all_reduce(count)
    return bool(count)


def model_name(model: Any) -> str:
    """Return the name of the model's class, looking through torch.compile's wrapper."""
    return type(getattr(model, "_orig_mod", model)).__name__


def config_values(model: nn.Module) -> Iterator[tuple[str, int]]:
    """Yield the whole numbers in a `transformers` model's config and its sub-configs, with their names."""
    configs = [model.config] if is_transformers_model(model) else []
    while configs:
        for name, value in vars(configs.pop()).items():
            if hasattr(value, "model_type"):
                configs.append(value)
            for each in value if isinstance(value, list | tuple) else [value]:
                if type(each) is int:
                    yield name, each


def ordinary_tokens(model: Any, known_ids: Tensor) -> Tensor:
    """Return ids from across the vocabulary that mean nothing special to the model, or else those known to be valid."""
    try:
        size = model.get_input_embeddings().num_embeddings
    except (AttributeError, NotImplementedError):
        return known_ids.unique()
    # Some models have more embeddings than tokens.
    size = min(size, getattr(getattr(model, "config", None), "vocab_size", None) or size)
    special = {value for name, value in config_values(model) if name.endswith(("_id", "_index"))}
    ordinary = [token for token in range(size // 8, size * 3 // 4, size // 512 + 1) if token not in special]
    return known_ids.new_tensor(ordinary)


def sample(pool: Tensor, shape: tuple[int, ...], seed: int) -> Tensor:
    """Draw entries of the pool, leaving the global random state alone."""
    return pool[torch.from_numpy(np.random.default_rng(seed).integers(len(pool), size=shape)).to(pool.device)]


class Probe:
    """Calls a model with no dropout, gradients or autocast, and then puts back whatever the call changed.

    Args:
        model: Any module. If it is sharded, all ranks must make the same calls.
        device: Where it computes.
    """

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self.model, self.device = model, device
        self.is_coarse = _matmuls_are_coarse()
        """Whether the model has been seen to compute in less than float32."""
        self._is_sharded = is_sharded(model)
        self._needs_autocast = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kind = self.device.type
        if not self._needs_autocast:
            try:
                with torch.autocast(kind, enabled=False):
                    return self._run(args, kwargs)
            except (RuntimeError, ValueError) as error:
                # Flash attention, and a model whose weights have mixed types, run only under autocast.
                if isinstance(error, torch.OutOfMemoryError) or not torch.is_autocast_enabled(kind):
                    raise
        # Cached casts would have no gradient, and the real step would use them.
        with torch.autocast(kind, torch.get_autocast_dtype(kind), cache_enabled=False):
            output = self._run(args, kwargs)
        self._needs_autocast = True
        return output

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with ExitStack() as stack:
            stack.callback(_probing.reset, _probing.set(True))
            stack.enter_context(torch.no_grad())
            stack.enter_context(random_state_kept(self.device))
            modules = list(self.model.modules())
            if any(is_compiled(module) or hasattr(module.forward, "_torchdynamo_orig_callable") for module in modules):
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            for module in modules:
                stack.enter_context(_evaluating(module))
                if not module._modules and not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(module.register_forward_hook(self._note_precision))
            return self.model(*args, **kwargs)

    def _note_precision(self, module: nn.Module, args: Any, output: Any) -> None:
        # The weights' type does not say: FSDP casts them for each call.
        if torch.is_tensor(output) and output.is_floating_point() and output.element_size() < 4:
            self.is_coarse = True

    def always_differs(self, differences: Callable[[int], Tensor], noise: Callable[[int], Tensor]) -> bool:
        """Whether some output changes by more than rounding whichever tokens are drawn.

        A dense model gives the very same bits for the same shapes. In a mixture of experts, the other tokens decide the
        shapes, so outputs round differently and now and then a token goes to another expert. That hits other positions
        with each draw, whereas a fault of the model hits the same ones.

        Args:
            differences: Given a seed, how much each output changed that should not have.
            noise: The same for outputs that even a faulty model does not change.
        """
        least, limit = differences(0), 1e-5
        for seed in range(1, _DRAWS):
            if not self._exceeds(least, limit):
                return False
            limit = max(limit, min(4 * float(noise(seed).max()), self.tolerance))
            least = least.minimum(differences(seed))
        return self._exceeds(least, limit)

    def always_far_apart(self, differences: Callable[[int], Tensor]) -> bool:
        """Like `always_differs`, for outputs of calls with different shapes, which never round alike."""
        least = differences(0)
        for seed in range(1, _DRAWS):
            if not self._exceeds(least, self.tolerance):
                return False
            least = least.minimum(differences(seed))
        return self._exceeds(least, self.tolerance)

    def _exceeds(self, differences: Tensor, limit: float) -> bool:
        exceeds = bool((differences > limit).any())
        return on_any_rank(exceeds, self.device) if self._is_sharded else exceeds

    @property
    def tolerance(self) -> float:
        """The largest `difference` that rounding is taken to explain."""
        return 0.2 if self.is_coarse else 1e-3


def per_token(output: Any, rows: int, width: int) -> Tensor | None:
    """Return a sample of each token's logits or hidden state, as `[rows, width, features]`, if the output has them."""
    if hasattr(output, "logits") and not isinstance(output, Mapping):
        output = output.logits
    if isinstance(output, Mapping):
        output = [output.get("logits"), output.get("last_hidden_state")]
    for value in output if isinstance(output, list | tuple) else [output]:
        if not torch.is_tensor(value) or not value.is_floating_point() or value.ndim != 3:
            continue
        if len(value) == rows and value.shape[1] >= width:  # prompt tuning puts positions of its own first
            kept = value[:, -width:, :: value.shape[2] // _FEATURES_KEPT + 1].float()
            return kept.masked_fill(~(kept.abs() < 1e9), 0)  # some models forbid tokens with a huge negative logit
    return None


def difference(first: Tensor, second: Tensor) -> Tensor:
    """Return the distance between each token's two outputs, relative to their size."""
    return (first - second).norm(dim=-1) / first.norm(dim=-1).clamp(min=1e-12)


def _matmuls_are_coarse() -> bool:
    try:
        return torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # it was set for one backend alone
        return True


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Put one module, without its children, in eval mode; then restore its mode, attributes and buffers."""
    if "layers_are_rescaled" in vars(module):  # RWKV rescales its weights when it finds its mode changed
        yield
        return
    with ExitStack() as stack:
        stack.callback(setattr, module, "training", module.training)
        # The attributes of these two are torch's own bookkeeping, which has to stay as the call leaves it.
        if not isinstance(module, torch.jit.ScriptModule) and type(module).__name__ != "FullyShardedDataParallel":
            for held in (vars(module), module._buffers, module._modules):
                stack.callback(_restore, held, dict(held))
        for buffer in module.buffers(recurse=False):
            is_writable = type(buffer) is Tensor and buffer.is_contiguous() and not buffer.is_inference()
            if is_writable and buffer.numel() <= _LARGEST_BUFFER_SAVED:
                stack.callback(buffer.data.copy_, buffer.clone())
        module.training = False
        yield


def _restore(held: dict[str, Any], before: dict[str, Any]) -> None:
    held.clear()
    held.update(before)
