"""The callback that decides which steps to check."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import move_data_to_device

from litfeed.collators.isolation import attention_windows, refuse_known_leaks
from litfeed.model_checks.hooks import compiles_calls, transformers_models
from litfeed.model_checks.loss import LanguageModel, LossWatcher, is_language_model
from litfeed.model_checks.packing import PackingWatcher
from litfeed.probing import is_sharded, on_any_rank

Batch = Mapping[str, Any]

_STEPS_TO_WAIT_FOR_A_CALL = 4


class ModelGuard(Callback):
    """Refuses a model, or a call of it, that would train or be evaluated wrongly on litfeed's batches.

    litfeed adds it to the Trainer by itself. It looks at the first packed batch of each loop, and at the first causal
    training batch, from hooks on the models that the step calls.
    """

    def __init__(self) -> None:
        self.causal = False
        """Whether training batches are a causal LM's even if they have no `num_items_in_batch`."""
        self._start_afresh()

    def note_served(self, batch: Any) -> None:
        """Remember a batch as the loader gave it. A user's code may take it apart before the step gets it."""
        self._served: Sequence[Batch] = [dict(each) for each in _token_batches(batch)]

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._watch(pl_module, batch, "train")

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._watch(pl_module, batch, f"evaluation {dataloader_idx}")  # a run has only one kind of evaluation

    on_test_batch_start = on_predict_batch_start = on_validation_batch_start

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._step.close()

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = on_train_batch_end

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        self._step.close()
        for found in self._language_models or ():
            if found.rescaler is not None:
                found.rescaler.close()
        self._start_afresh()

    on_exception = teardown

    def __getstate__(self) -> dict[str, Any]:
        return {"causal": self.causal}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.causal = state["causal"]
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._step = ExitStack()
        self._packed_loops: dict[str, _PackedLoop] = {}
        self._language_models: list[LanguageModel] | None = None
        self._is_compiled = False
        self._served = []

    def _watch(self, module: LightningModule, batches: Any, loop: str) -> None:
        self._step.close()  # a module can end a step in a way that calls no hook
        for index, batch in enumerate(self._batches_to_watch(module, batches)):
            # A pre-hook that is added later runs earlier, and a leak is the more useful error.
            if loop == "train" and torch.is_tensor(batch.get("labels")):
                self._watch_loss(module, batch)
            if _is_packed(batch):
                self._watch_packing(module, batch, f"{loop} {index}")

    def _batches_to_watch(self, module: LightningModule, batches: Any) -> list[Batch]:
        """Return the step's batches; or the one that was served, if it has lost its form or its boundaries since."""
        found, served, self._served = list(_token_batches(batches)), self._served, []
        if served and (not found or (_is_packed(served[0]) and not any(map(_is_packed, found)))):
            return move_data_to_device(served, module.device)
        return found

    def _watch_loss(self, module: LightningModule, batch: Batch) -> None:
        if not self.causal and "num_items_in_batch" not in batch:
            return
        if self._language_models is None:
            models = {model: path for path, model in transformers_models(module) if is_language_model(model)}
            self._language_models = [LanguageModel(path, model) for model, path in models.items()]
            self._is_compiled = bool(models) and self._run_eagerly_if_compiled(module)
        elif self._is_compiled:  # new hooks would have it compiled again
            return
        for found in self._language_models:
            if found.needs_watching:
                self._step.callback(LossWatcher(found, batch).close)

    def _watch_packing(self, module: LightningModule, batch: Batch, loop: str) -> None:
        if loop not in self._packed_loops:
            refuse_known_leaks(module)
            windows = {window for _, model in transformers_models(module) for window in attention_windows(model)}
            self._packed_loops[loop] = _PackedLoop(windows, is_sharded(module))
        state = self._packed_loops[loop]
        if not state.should_check(batch):
            return
        self._run_eagerly_if_compiled(module)
        watcher = PackingWatcher(module, batch)
        self._step.callback(watcher.close)
        sizes = state.sizes(batch)  # now, since the step may take keys out of the batch
        self._step.callback(lambda: state.note(*sizes, watcher.has_checked))

    def _run_eagerly_if_compiled(self, module: LightningModule) -> bool:
        if is_compiled := compiles_calls(module):
            self._step.enter_context(torch.compiler.set_stance("force_eager"))
        return is_compiled


@dataclass
class _PackedLoop:
    """Which packed batches of one loop have been checked. A longer one may reach a window that hid a fault so far."""

    windows: set[int]
    is_sharded: bool
    widest_row: int = 0
    longest_segment: int = 0
    steps_without_a_call: int = 0

    def should_check(self, batch: Batch) -> bool:
        if self.steps_without_a_call >= _STEPS_TO_WAIT_FOR_A_CALL:
            return False
        width, longest = self.sizes(batch)
        is_new = self._is_longer(width, self.widest_row) or self._is_longer(longest, self.longest_segment)
        return on_any_rank(is_new, batch["input_ids"].device) if self.is_sharded else is_new

    def note(self, width: int, longest: int, was_checked: bool) -> None:
        if not was_checked:
            self.steps_without_a_call += 1
            return
        self.widest_row, self.longest_segment = max(width, self.widest_row), max(longest, self.longest_segment)

    def _is_longer(self, length: int, checked: int) -> bool:
        return length > 1.5 * checked or any(checked <= window < length for window in self.windows)

    @staticmethod
    def sizes(batch: Batch) -> tuple[int, int]:
        """Return the rows' width and the longest segment; zeros if no row has two segments, so that none can leak."""
        rows, width = batch["input_ids"].shape
        return (width, int(batch.get("max_length_q", width))) if len(batch["cu_seq_lens_q"]) - 1 > rows else (0, 0)


def _is_packed(batch: Batch) -> bool:
    return "cu_seq_lens_q" in batch


def _token_batches(batch: Any) -> Iterator[Batch]:
    """Yield the batch, or the batches that Lightning has combined from several loaders."""
    if isinstance(batch, Mapping) and "input_ids" in batch:
        if torch.is_tensor(batch["input_ids"]) and batch["input_ids"].ndim == 2:
            yield batch
    elif isinstance(batch, Mapping | list | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _token_batches(part)
