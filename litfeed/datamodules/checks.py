"""Checks of the options that every DataModule takes."""

from collections.abc import Mapping, Sequence

import numpy as np

from litfeed.collators import Collator
from litfeed.errors import DataError, excerpt
from litfeed.samplers import Sampler

OTHER_LIGHTNING = (
    "If you use `pytorch_lightning`, write `import lightning.pytorch as pl` instead, or give the Trainer "
    "data.train_dataloader() and data.val_dataloader()."
)
# Collators and loaders add these to a batch.
_BATCH_KEYS = (
    *("labels", "attention_mask", "row_id", "source_id", "num_items_in_batch"),
    *("position_ids", "seq_idx", "use_cache", "preference"),
)
_HOOKS_OF_0_1 = {
    "make_parts": "make_sources",
    "make_catalog": "make_sources",
    "make_prompt_collator": "collator_for",
    "wrap_collator": "collator_for",
    "check_store": "its Encoder's check_cached",
}


def check_sizes(sizes: Mapping[str, object]) -> None:
    for option, size in sizes.items():
        is_count = type(size) is int and size >= 0
        is_fraction = type(size) is float and 0 <= size < 1
        if not (size is None or is_count or is_fraction):
            raise DataError(f"{option} is {excerpt(size)}; expected a count of rows, or a fraction below 1.")
    if sizes["train_size"] == 0:
        raise DataError("train_size is 0, which leaves nothing to train on. Leave it unset to use every row.")


def check_subset(subset: Sequence[int] | None) -> None:
    if subset is not None:
        rows = np.asarray(subset)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0:
            raise DataError(f"subset is {excerpt(subset)}; expected a list of row numbers, from 0.")


def check_kept(names: Sequence[str] | None) -> None:
    if names is None:
        return
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise DataError(f'keep_columns is {excerpt(names)}; expected a list of names, such as ["answer"].')
    if len(set(names)) < len(names):
        raise DataError(f"keep_columns is {excerpt(names)}; expected each name once.")
    for name in names:
        if name in _BATCH_KEYS:
            raise DataError(
                f'keep_columns names "{name}", which a batch uses for something else. '
                "Copy the column to another name with `transform`, and keep that."
            )


def check_weights(weights: Sequence[float | None], epoch_tokens: int | None) -> None:
    if any(weights) and not all(weights):
        raise DataError("Only some sources of the mixture have a weight. Give one to each, or to none.")
    if epoch_tokens and not any(weights):
        raise DataError("epoch_tokens sizes the epoch of a weighted mixture. Give each source a weight.")


def check_samplers(max_tokens: int | None, batch_size: int | None, sampler: object, eval_sampler: object) -> None:
    ways = {"max_tokens": max_tokens, "batch_size": batch_size, "sampler": sampler}
    given = [option for option, value in ways.items() if value is not None]
    if len(given) > 1:
        raise DataError(
            f"{' and '.join(given)} each say how batches are formed. Set only one of them, and the other to null."
        )
    for option, value in (("sampler", sampler), ("eval_sampler", eval_sampler)):
        if not isinstance(value, Sampler | None):
            raise DataError(f"{option} is {excerpt(value)}; expected a litfeed.samplers.Sampler object.")


def check_collator(collator: Collator, sampler: Sampler, is_causal: bool, task: str) -> None:
    """Refuse a user's collator that does not suit the task or the sampler."""
    name = type(collator).__name__
    if collator.causal_only and not is_causal:
        raise DataError(f"{name} is for next-token labels, which {task} does not have. Leave collator unset.")
    collator.check(sampler)
    if sampler.packs and not collator.packs:
        raise DataError(
            f"{type(sampler).__name__} lays examples end to end, which {name} does not. "
            "Leave collator unset, or use PackingCollator."
        )


def refuse_other_lightning(trainer: object) -> None:
    """The package `pytorch_lightning` has classes of its own, and would fail later with "Expected a parent"."""
    if any(base.__module__.startswith("pytorch_lightning.") for base in type(trainer).__mro__):
        raise DataError(f"litfeed's DataModules are lightning.pytorch's, and this Trainer is not. {OTHER_LIGHTNING}")


def refuse_unused_hooks(task: type) -> None:
    """A method that litfeed 0.1 called, and that nothing calls now, would be passed over in silence."""
    for name, instead in _HOOKS_OF_0_1.items():
        if name in vars(task):
            raise DataError(f"{task.__name__} defines {name}, which is never called. Move its work to {instead}.")
