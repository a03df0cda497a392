"""The kinds of column that an example can have. A column's kind decides how it is stored, cut, budgeted and padded.

An Encoder declares them in `outputs`:

    outputs = {"query": Tokens(), "logits": PerToken("query", dtype="float16"), "title": Text()}
"""

import msgspec

IGNORE = -100
"""The label of a token that is not trained."""


class _Kind(msgspec.Struct, frozen=True, kw_only=True, tag=True, tag_field="kind"):
    kept: bool = False
    """Whether the column was copied from the row by `keep_columns`."""


class Tokens(_Kind, frozen=True):
    """A stream of token ids. Every stream counts against a batch's budget, and has its own length and limit.

    Args:
        max_length: The most tokens in this stream. By default the DataModule's `max_length`.
        pad: What pads it. By default the tokenizer's pad token.
        mask: The name of its attention mask in the batch, or False for none. By default `attention_mask` for
            `input_ids`, `query_attention_mask` for `query_input_ids` or `query`, and so on.
    """

    max_length: int | None = None
    pad: int | None = None
    mask: str | bool = True

    def mask_name(self, name: str) -> str | None:
        """Return the batch's key for the attention mask of a stream called `name`."""
        if self.mask is not True:
            return self.mask or None
        prefix = name.removesuffix("input_ids").removesuffix("_")
        return f"{prefix}_attention_mask" if prefix else "attention_mask"


class PerToken(_Kind, frozen=True):
    """A number, or an array of one shape, for each token of a stream: `[T]` or `[T, k]`. It is cut and padded with it.

    Args:
        of: The stream.
        pad: What pads it. Labels want -100.
        dtype: How it is stored, such as "float16". By default as the Encoder gives it.
    """

    of: str = "input_ids"
    pad: int | float = 0
    dtype: str | None = None


class VariableArray(_Kind, frozen=True):
    """Numbers whose first dimension differs between examples. It is never cut, and is padded on the right.

    Args:
        pad: What pads it.
        dtype: How it is stored. By default as the Encoder gives it.
    """

    pad: int | float = 0
    dtype: str | None = None


class FixedArray(_Kind, frozen=True):
    """Numbers of the same shape in every example, such as an embedding.

    Args:
        dtype: How it is stored. By default as the Encoder gives it.
    """

    dtype: str | None = None


class Scalar(_Kind, frozen=True):
    """One number an example.

    Args:
        dtype: How it is stored. By default as the Encoder gives it.
    """

    dtype: str | None = None


class Text(_Kind, frozen=True):
    """One string an example. A batch holds them in a list."""


class Bytes(_Kind, frozen=True):
    """One `bytes` an example. A batch holds them in a list."""


class Object(_Kind, frozen=True):
    """Any value that JSON could hold, or bytes. A batch holds them in a list."""


Kind = Tokens | PerToken | VariableArray | FixedArray | Scalar | Text | Bytes | Object

LISTED_KINDS = (Text, Bytes, Object)
"""The kinds that reach a batch as a list, and not as a tensor."""

LABELS = PerToken(pad=IGNORE)
"""The kind of a causal LM's or a tagger's `labels`."""
