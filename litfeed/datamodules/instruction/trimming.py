"""Shortening an instruction's input until its example fits."""

from collections.abc import Callable

import numpy as np

from litfeed.datamodules.instruction.styles import Instruction
from litfeed.examples import ROW, Examples
from litfeed.ragged import Array
from litfeed.tokenization import Engine


def longest_examples(examples: Examples, count: int) -> Array:
    """Return, for each of `count` records, the length of its longest example; 0 if it has none."""
    lengths = np.zeros(count, np.int64)
    if len(examples):
        np.maximum.at(lengths, examples.numbers(ROW), examples.ids.lengths)
    return lengths


def trim_inputs(
    engine: Engine,
    encode: Callable[[list[Instruction]], Examples],
    records: list[Instruction],
    excess: Array,
    limit: int,
) -> dict[int, Instruction]:
    """Return position → the record with as much of its input as fits, for those where that is enough."""
    spans = [_input_span(record) for record in records]
    inputs = [text for _, text, _ in spans]
    ids = engine.encode(inputs)

    def keeping(index: int, size: int) -> Instruction:
        before, text, after = spans[index]
        record, kept = records[index], before + text[:size] + after
        return record._replace(prompt=kept) if before else record._replace(input=kept)

    # Taking the excess off the input's own tokens is nearly always right. Bisection settles the rest.
    heads = [head.tolist() for head in ids.cut(stop=(ids.lengths - excess).clip(0))]
    sizes = np.array([len(text.rstrip("\ufffd")) for text in engine.tokenizer.batch_decode(heads)])
    fits, too_long = np.full(len(records), -1), np.array(list(map(len, inputs)))
    while len(open_ := np.flatnonzero(too_long - fits > 1)):
        tried = sizes[open_].clip(fits[open_] + 1, too_long[open_] - 1)
        lengths = longest_examples(encode(list(map(keeping, open_.tolist(), tried.tolist()))), len(open_))
        lengths[lengths == 0] = limit + 1
        fits[open_] = np.where(lengths <= limit, tried, fits[open_])
        too_long[open_] = np.where(lengths < limit, too_long[open_], tried)
        sizes = (fits + too_long) // 2
    return {index: keeping(index, size) for index, size in enumerate(fits.tolist()) if size >= 0}


def _input_span(record: Instruction) -> tuple[str, str, str]:
    """Return the text before the input, the input, and the text after it.

    In a ready-made prompt the last "### Input:" block is the input, since earlier ones are worked examples.
    """
    head, response, tail = record.prompt.rpartition("### Response:")
    before, marker, block = head.rpartition("### Input:")
    if record.input or not marker:
        return "", record.input, ""
    start = len(block) - len(block.lstrip())
    stop = start + len(text := block.strip())
    return before + marker + block[:start], text, block[stop:] + response + tail
