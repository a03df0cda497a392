"""Refusing an Encoder's `fields` or `outputs` that cannot work, before any row is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from litfeed.columns import can_hold
from litfeed.errors import DataError, check_count, excerpt
from litfeed.examples import STANDARD_KINDS
from litfeed.kinds import Kind, PerToken, Tokens
from litfeed.preparation.encoder import Encoder


def check_declarations(encoder: Encoder) -> None:
    owner = type(encoder).__name__
    fields, outputs = encoder.fields, encoder.outputs
    # ("text") without its comma is a string, each of whose letters would be taken for a name.
    if not isinstance(fields, Mapping) or not all(isinstance(names, tuple | list) for names in fields.values()):
        raise DataError(
            f"{owner}.fields is {excerpt(fields)}; expected each field with a tuple of other names for it, "
            'as in {"text": ("body",), "title": ()}.'
        )
    if not isinstance(outputs, Mapping):
        raise DataError(f'{owner}.outputs is {excerpt(outputs)}; expected a dict, as in {{"query": Tokens()}}.')
    for name, kind in outputs.items():
        _check_output(f'{owner}.outputs: "{name}"', kind, outputs)
    labels = outputs.get("labels")
    if isinstance(labels, Tokens | PerToken) and (labels.pad is None or repr(labels.pad) == "0"):
        raise DataError(f'{owner}.outputs: the padding of "labels" would be trained. Give it pad=-100.')


def _check_output(subject: str, kind: object, outputs: Mapping[str, Kind]) -> None:
    if not isinstance(kind, Kind):
        raise DataError(f"{subject} is {excerpt(kind)}; expected a kind, such as Tokens() or Text().")
    if isinstance(kind, Tokens):
        check_count(f"{subject}: max_length", kind.max_length)
    if isinstance(kind, PerToken) and not isinstance(outputs.get(kind.of, STANDARD_KINDS.get(kind.of)), Tokens):
        raise DataError(f'{subject} runs along "{kind.of}", which is no stream. Declare it as Tokens().')
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(kind, "dtype", None))
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "biuf":
        raise DataError(f'{subject} is {kind}; expected a dtype of NumPy\'s, such as "float16" or "int32".')
    if not can_hold(dtype, getattr(kind, "pad", None) or 0):
        raise DataError(f"{subject} is {kind}, whose dtype cannot hold its pad value. Change one of them.")
