"""Finding the models in a LightningModule, and hooking them for one step."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from litfeed.probing import is_compiled, is_probing, is_transformers_model

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def transformers_models(module: nn.Module, path: str = "self") -> Iterator[tuple[str, nn.Module]]:
    """Yield the outermost `transformers` models inside a module, each with its place."""
    for name, child in module.named_children():
        if is_transformers_model(child):
            yield f"{path}.{name}", child
        else:
            yield from transformers_models(child, f"{path}.{name}")


def compiles_calls(module: nn.Module) -> bool:
    """Whether the module's calls of its models are compiled, so that hooks on them would not run.

    That is not so for `torch.compile(model)` of a `transformers` model, whose wrapper takes the hooks.
    """
    methods = [getattr(module, name, None) for name in ("forward", "training_step", "validation_step", "test_step")]
    if is_compiled(module) or any(hasattr(method, "_torchdynamo_orig_callable") for method in methods):
        return True
    return any(
        child._compiled_call_impl is not None if is_transformers_model(child) else compiles_calls(child)
        for child in module.children()
    )


class StepHooks:
    """Base of the hooks that last for one step."""

    def __init__(self) -> None:
        self.handles: list[RemovableHandle] = []

    def is_watching(self) -> bool:
        """Whether the call that is running is the module's own, and can be looked at."""
        return not torch.compiler.is_compiling() and bool(self.handles) and not is_probing()

    def close(self) -> None:
        while self.handles:
            self.handles.pop().remove()

    def __getstate__(self) -> dict[str, Any]:
        """A model that is copied or saved during the step takes its hooks along, so those copies do nothing."""
        return {"handles": []}
