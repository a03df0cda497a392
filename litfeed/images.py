"""Reads the images that rows name, and runs a processor on them. Pillow is imported only when it is needed."""

import base64
import io
import os
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from xxhash import xxh3_64_hexdigest

from litfeed.digests import stamp
from litfeed.errors import DataError, excerpt

_SOURCE_KEYS = ("bytes", "image", "image_url", "url", "path")
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
_REBUILT_KEYS = ("input_ids", "attention_mask", *TOKEN_TYPES)
"""The outputs of a processor that go by the text, and that can be made for any other text."""


class Image(NamedTuple):
    """An image that has been found and checked. It holds no pixels.

    Args:
        source: The file's path, or the file's bytes if the row itself holds the image.
        size: Its width and height, once upright.
        digest: A hash of the file's bytes.
        stamp: The file's `digests.stamp`, which shows cheaply that it has not changed. Empty if there is no file.
    """

    source: str | bytes
    size: tuple[int, int]
    digest: str
    stamp: list[int]


def source_of(value: Any) -> Any:
    """Return the image inside a content part or a `datasets` image, or None for a part that only marks a place."""
    while isinstance(value, dict):
        value = next((value[key] for key in _SOURCE_KEYS if value.get(key) is not None), None)
    return value


def read_image(value: Any, folders: Sequence[Path]) -> Image:
    """Find an image and decode all of it, so that a broken one fails now. A relative path is tried in each folder."""
    source = source_of(value)
    if hasattr(source, "save"):  # a PIL image
        buffer = io.BytesIO()
        open_image(source).save(buffer, "PNG")
        source = buffer.getvalue()
    elif isinstance(source, str) and source.startswith("data:"):
        try:
            source = base64.b64decode(source.partition(",")[2])
        except ValueError as error:
            raise DataError(f"the image {excerpt(source)} is not base64 ({error}).") from None
    if isinstance(source, bytes):
        return Image(source, open_image(source).size, xxh3_64_hexdigest(source), [])
    if not isinstance(source, str | Path) or not source:
        raise DataError(f"an image is {excerpt(value)}; expected a path, bytes or a data URL.")
    path = _find_file(str(source), folders)
    return Image(str(path), open_image(str(path)).size, xxh3_64_hexdigest(path.read_bytes()), stamp(path))


def open_image(source: Any) -> Any:
    """Return a PIL image, upright and in RGB, as `transformers` loads an image for inference."""
    from PIL import Image as pillow
    from transformers.image_utils import load_image

    if not isinstance(source, str | bytes):
        return load_image(source)
    try:
        with pillow.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            return load_image(image)
    except Exception as error:  # each format's decoder has errors of its own
        name = f'"{source}"' if isinstance(source, str) else f"of {len(source):,} bytes"
        cause = "it is in no known format" if isinstance(error, pillow.UnidentifiedImageError) else error
        raise DataError(f"the image {name} cannot be read: {cause}.") from error


def describe_change(path: str, digest: str, stamped: list[int]) -> str | None:
    """Return what has happened to a file since it was read, or None if its bytes are still the same."""
    try:
        same = stamp(Path(path)) == stamped or xxh3_64_hexdigest(Path(path).read_bytes()) == digest
    except OSError:
        return "has gone missing"
    return None if same else "has changed"


def image_token_id(processor: Any) -> int:
    found = getattr(processor, "image_token_id", None)
    return processor.tokenizer.convert_tokens_to_ids(processor.image_token) if found is None else found


def refuse_text_outputs(processor: Any, names: Iterable[str]) -> None:
    """A processor sees only stand-in text here, so whatever it makes for each token would not fit the chat."""
    if names := sorted(set(names) - set(_REBUILT_KEYS)):
        raise DataError(
            f"{type(processor).__name__} makes its own {' and '.join(names)} from the text, so its model needs another "
            "layout than a chat's. Use a vision chat model, or call this processor in a collator of your own."
        )


def process(processor: Any, images: list[list[Any]], options: dict[str, Any], **more: Any) -> dict[str, Any]:
    """Run the processor on a list of images for each example. Image outputs are tensors, and text outputs are lists.

    A processor wants text too, so each example is given one word and a placeholder for each image.
    """
    texts = [" ".join(["a", *[processor.image_token] * len(example_images)]) for example_images in images]
    output = processor(
        text=texts,
        images=images if any(images) else None,
        text_kwargs={"return_tensors": None, "padding": False},
        images_kwargs=options | {"return_tensors": "pt"},
        **more,
    )
    return dict(output)


def expanded_placeholders(processor: Any, sizes: Sequence[tuple[int, int]], options: dict[str, Any]) -> list[str]:
    """Return the text that the processor writes for each image of one example. Only their sizes decide it."""
    from PIL import Image as pillow

    skip_pixel_work = {"do_rescale": False, "do_normalize": False, "resample": pillow.Resampling.NEAREST}
    blanks = [pillow.new("RGB", size) for size in sizes]
    try:
        output = process(processor, [blanks], options | skip_pixel_work, return_text_replacement_offsets=True)
    except (ValueError, TypeError, RuntimeError) as error:
        shapes = ", ".join(f"{width}x{height}" for width, height in sizes)
        raise DataError(f"the processor rejects images of {shapes} pixels: {error}") from error
    replacements = (output.pop("text_replacement_offsets", None) or [[]])[0]
    texts = [each["replacement"] for each in replacements]
    if len(texts) != len(sizes) or "cross_attention_mask" in output:
        raise DataError(f"{type(processor).__name__} does not lay images out as tokens of the text, as is needed here.")
    tokens = len(output["input_ids"][0])
    refuse_text_outputs(processor, [name for name, value in output.items() if _is_per_token(value, tokens)])
    return texts


def _is_per_token(output: Any, tokens: int) -> bool:
    """Whether a processor's output for one example has a value for each of its tokens. Images' outputs are tensors."""
    return isinstance(output, list) and len(output) == 1 and isinstance(output[0], Sized) and len(output[0]) == tokens


def _find_file(name: str, folders: Sequence[Path]) -> Path:
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://"))
    if "://" in name:
        raise DataError(f"the image {excerpt(name)} is a URL. Download it, and give its path.")
    paths = list(dict.fromkeys(folder / Path(name).expanduser() for folder in folders))
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        places = " or ".join(excerpt(str(path), 200) for path in paths)
        raise DataError(f"the image {excerpt(name)} is missing: there is no {places}. Set image_root to its folder.")
    return path
