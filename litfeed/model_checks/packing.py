"""Checking each model that a LightningModule's step calls on a packed batch, with the arguments that it really gets."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from litfeed.collators.isolation import PackedCall, cannot_be_packed, refuse_leaking_call
from litfeed.errors import DataError
from litfeed.model_checks.hooks import Args, Kwargs, StepHooks, transformers_models
from litfeed.probing import Probe, is_transformers_model, model_name


class PackingWatcher(StepHooks):
    """For one step, replays each call that gets the packed batch's tokens, and refuses one that leaks.

    Args:
        module: The LightningModule. The outermost parts of it that give an output for each token are checked.
        batch: The step's packed batch.
    """

    def __init__(self, module: nn.Module, batch: Mapping[str, Any]) -> None:
        super().__init__()
        self.ids = batch["input_ids"].clone()
        self.has_checked = False
        lengths = batch["cu_seq_lens_q"].diff().long()
        self.segments = torch.repeat_interleave(lengths).view(self.ids.shape)
        self._covered: set[nn.Module] = set()
        self._shapes_of_ids: set[tuple[int, int]] = set()
        self._replayed: set[tuple[Any, ...]] = set()
        for path, part in module.named_modules():
            # A part without weights is no model, and may be a metric, which must not see the probe's tokens.
            if path and next(part.parameters(), None) is not None and not isinstance(part, torch.jit.ScriptModule):
                hook = partial(self._before_call, f"self.{path}")
                self.handles.append(part.register_forward_pre_hook(hook, with_kwargs=True, prepend=True))

    def _before_call(self, path: str, model: nn.Module, args: Args, kwargs: Kwargs) -> None:
        if not self.is_watching() or model in self._covered:
            return
        signature = (model, len(args), *(name for name, value in kwargs.items() if value is not None))
        if signature in self._replayed or (call := self._packed_call(model, args, kwargs)) is None:
            return
        self._replayed.add(signature)
        name = f"{model_name(model)} ({path})"
        try:
            is_checked = refuse_leaking_call(Probe(model, call.tokens.device), call, name)
        except DataError:
            raise
        except torch.OutOfMemoryError:
            warnings.warn(f"There is no memory to check {name} whole, so its parts are checked.", stacklevel=1)
            return
        except Exception as error:
            if is_transformers_model(model):
                raise cannot_be_packed(name, error) from error
            return  # it may need the real tokens; its parts are checked as it calls them
        self.has_checked |= is_checked
        # A model inside a user's own wrapper is checked too, since more is known of how it should behave.
        if is_checked and (is_transformers_model(model) or not any(transformers_models(model))):
            self._covered.update(part for part in model.modules() if part is not model)

    def _packed_call(self, model: nn.Module, args: Args, kwargs: Kwargs) -> PackedCall | None:
        """Return the call as it is to be replayed, or None if it is not one on the packed tokens."""
        if kwargs.get("past_key_values") is not None:  # a replay would add to the cache
            return None
        values = [*args, *kwargs.values()]
        integers = [value for value in values if torch.is_tensor(value) and not value.is_floating_point()]
        for tokens in (kwargs.get("input_ids"), kwargs.get("inputs_embeds"), *values[:1], *integers):
            if torch.is_tensor(tokens) and (segments := self._segments_of(tokens)) is not None:
                break
        else:
            return None
        if is_transformers_model(model):
            kwargs = {name: value for name, value in kwargs.items() if name not in ("labels", "num_items_in_batch")}
            if model.training and getattr(model, "is_gradient_checkpointing", False):
                kwargs["use_cache"] = False  # as the model itself decides in training, but not in the probe
        return PackedCall(args, kwargs, tokens, segments, self.ids)

    def _segments_of(self, tokens: Tensor) -> Tensor | None:
        """If these are the batch's ids or embeddings, return each one's segment.

        A module may have cut off the last token, taken some of the rows, joined them, or masked some ids.
        """
        if tokens.ndim != (3 if tokens.is_floating_point() else 2) or tokens.dtype == torch.bool:
            return None
        rows, width = tokens.shape[:2]
        for ids, segments in ((self.ids, self.segments), (self.ids.view(1, -1), self.segments.view(1, -1))):
            if ids.shape[1] - width not in (0, 1) or not 0 < rows <= len(ids):
                continue
            ids, segments = ids[:, :width].to(tokens.device), segments[:, :width].to(tokens.device)
            if tokens.is_floating_point():
                # Embeddings that are one short could lack either end, unless the ids were seen to lack the last.
                is_known = width == self.ids.shape[1] or (rows, width) in self._shapes_of_ids
                return segments if rows == len(ids) and is_known else None
            likeness = torch.stack([(row == ids).float().mean(dim=1) for row in tokens])
            if rows == len(ids) and likeness.diagonal().mean() > 0.5:
                self._shapes_of_ids.add((rows, width))
                return segments
            if (likeness.amax(dim=1) == 1).all():
                return segments[likeness.argmax(dim=1)]
        return None
