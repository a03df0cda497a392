"""Checking the loss that a `transformers` model gives a LightningModule, and making it use `num_items_in_batch`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.model_checks.hooks import Args, Kwargs, StepHooks
from litfeed.model_checks.next_token import Behaviour, observe
from litfeed.probing import model_name


def is_language_model(model: Any) -> bool:
    """Whether a `transformers` model has the kind of head that is trained to predict the next token."""
    classes = [kind.__name__ for part in model.modules() if hasattr(part, "config") for kind in type(part).__mro__]
    if any(name.endswith("ForCausalLM") for name in classes):
        return True
    return "GenerationMixin" in classes and not getattr(model.config, "is_encoder_decoder", False)


class LanguageModel:
    """A language model in the LightningModule, and what has been found out about it in this run."""

    def __init__(self, path: str, model: nn.Module) -> None:
        self.name, self.model = f"{model_name(model)} ({path})", model
        self.is_observed = False
        self.behaviour: Behaviour | None = None
        self.rescaler: Rescaler | None = None

    @property
    def needs_watching(self) -> bool:
        return not self.is_observed or (self.behaviour is not None and not self.behaviour.is_faultless)


class LossWatcher(StepHooks):
    """For one training step, refuses a language model whose loss or logits would train it wrongly.

    The error comes when a gradient reaches them, before any weight has changed. Until then nothing is wrong: a module
    may well pass `labels`, and then compute a loss of its own.

    Args:
        found: The model. It is observed just before its first call, when even a sharded one is ready to run.
        batch: The step's batch.
    """

    def __init__(self, found: LanguageModel, batch: Mapping[str, Any]) -> None:
        super().__init__()
        self.found = found
        # The module may mask or shift these in place.
        self.batch = {**batch, "input_ids": batch["input_ids"].clone(), "labels": batch["labels"].clone()}
        self.handles += [
            found.model.register_forward_pre_hook(self._before_call, with_kwargs=True, prepend=True),
            found.model.register_forward_hook(self._after_call, with_kwargs=True),
        ]

    def _before_call(self, model: nn.Module, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if not self.is_watching() or self.found.is_observed:
            return None
        if not torch.is_grad_enabled() and "labels" not in kwargs:  # a teacher or a reference
            return None
        found = self.found
        found.is_observed, found.behaviour = True, observe(model, self.batch["input_ids"])
        if found.behaviour is None or found.behaviour.num_items == "used":
            return None
        found.rescaler = Rescaler(model, shifts_labels=found.behaviour.has_next_token_loss)
        return found.rescaler.before_call(model, args, kwargs)  # its hook has come too late for this call

    def _after_call(self, model: nn.Module, args: Args, kwargs: Kwargs, output: Any) -> None:
        if not self.is_watching() or (behaviour := self.found.behaviour) is None or behaviour.is_faultless:
            return
        inputs = {"input_ids": args[0]} if args else {}
        inputs |= {name: value for name, value in kwargs.items() if value is not None}
        error = None if self._sets_own_attention(inputs) else behaviour.refusal(self.found.name, inputs)
        if (error is None and behaviour.has_next_token_loss) or not self._is_next_token_call(inputs):
            return
        if error is not None:
            _raise_in_backward(_output_of(output, "logits", int("labels" in inputs)), error)
        if _starts(self.batch["labels"], inputs.get("labels")):
            _raise_in_backward(_output_of(output, "loss", 0), error or _wrong_loss(self.found.name))

    def _sets_own_attention(self, inputs: Kwargs) -> bool:
        """Whether the call has inputs that may change what a token sees, which the probe's plain call did not have."""
        ranks = {name: value.ndim for name, value in inputs.items() if torch.is_tensor(value) and value.ndim > 1}
        added = ranks.keys() - self.batch.keys() - {"attention_mask", "position_ids"}
        return bool(added) or "token_type_ids" in ranks or ranks.get("attention_mask", 2) > 2

    def _is_next_token_call(self, inputs: Kwargs) -> bool:
        """Whether the model is given the very tokens that the batch's labels are, and not masked ones."""
        ids, labels = self.batch["input_ids"], self.batch["labels"]
        if not _starts(ids, inputs.get("input_ids")) or labels.shape != ids.shape:
            return False
        scored = labels != IGNORE
        # A user's collator may have masked the ids or shifted the labels, but then there is no num_items_in_batch.
        return bool(scored.any()) and ("num_items_in_batch" in self.batch or torch.equal(labels[scored], ids[scored]))


class Rescaler:
    """Hooks that divide a model's loss by `num_items_in_batch`, for a model that ignores or rejects that argument.

    Args:
        model: A model whose loss is the mean over its labels.
        shifts_labels: Whether it leaves out each row's first label.
    """

    def __init__(self, model: nn.Module, shifts_labels: bool) -> None:
        self.shifts_labels = shifts_labels
        self.divisor: Tensor | float | None = None
        self.handles: list[RemovableHandle] = [
            model.register_forward_pre_hook(self.before_call, with_kwargs=True),
            model.register_forward_hook(self.after_call, with_kwargs=True),
        ]

    def before_call(self, model: nn.Module, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        kwargs = dict(kwargs)
        self.divisor = kwargs.pop("num_items_in_batch", None)
        return args, kwargs

    def after_call(self, model: nn.Module, args: Args, kwargs: Kwargs, output: Any) -> Any:
        labels, loss = kwargs.get("labels"), _output_of(output, "loss", 0)
        if self.divisor is None or labels is None or loss is None:
            return None
        count = (labels[..., int(self.shifts_labels) :] != IGNORE).sum().to(loss.device)
        loss = torch.where(count > 0, loss, 0) * count / self.divisor  # the mean over no labels is NaN
        if isinstance(output, tuple):
            return (loss, *output[1:])
        output.loss = loss
        return output

    def close(self) -> None:
        for handle in self.handles:
            handle.remove()


def _output_of(output: Any, name: str, index: int) -> Tensor | None:
    """Return an output by its name or, with `return_dict=False`, by its place."""
    return output[index] if isinstance(output, tuple) else getattr(output, name, None)


def _starts(whole: Tensor, part: Tensor | None) -> bool:
    """Whether `part` is `whole`, with or without its last column."""
    if part is None or part.ndim != 2 or whole.shape[1] - part.shape[1] not in (0, 1):
        return False
    return torch.equal(whole[:, : part.shape[1]], part.to(whole))


def _raise_in_backward(output: Tensor | None, error: DataError) -> None:
    def refuse(gradient: Tensor) -> None:
        raise error

    if output is not None and output.requires_grad:
        output.register_hook(refuse)


def _wrong_loss(name: str) -> DataError:
    return DataError(
        f"The loss that {name} returns is not the next-token loss of unshifted labels. Use litfeed.models.CausalLM, or "
        "compute it from the logits: cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), "
        'reduction="sum") / batch["num_items_in_batch"].',
        "wrong_loss",
    )
