"""Finding the wrong setting on a command line that jsonargparse has refused.

Its own message lists every type that the value might have had, and suggests nothing.
"""

import contextlib
import pkgutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Trainer

from litfeed import collators, datamodules, models, samplers
from litfeed.cli.arguments import suggestion
from litfeed.sources.local import suggest_similar_paths

_CLASS_SETTINGS = ("data", "model", "data.sampler", "data.eval_sampler", "data.collator")
_OUR_CLASSES = {
    name: getattr(module, name) for module in (collators, datamodules, models, samplers) for name in module.__all__
}


def find_wrong_setting(arguments: list[str]) -> str | None:
    """Return a one-line message for the first setting that the classes' signatures rule out, or None."""
    classes: dict[str, Any] = {"trainer": Trainer}
    for key, value in _read_settings(arguments):
        section = key.rpartition(".")[0]
        if key == "config" and not Path(value).exists():
            return f"{value} does not exist. {suggest_similar_paths(value)}".strip()
        if key in _CLASS_SETTINGS and isinstance(value, str) and value != "null":
            classes[key] = _OUR_CLASSES.get(value)
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                classes[key] = pkgutil.resolve_name(value)
            package, _, name = value.rpartition(".")
            if classes[key] is None and package.partition(".")[0] in ("", "litfeed"):
                return f"there is no class {value}.{suggestion(name, _OUR_CLASSES) or ' Give its full import path.'}"
        elif isinstance(classes.get(section), type) and (fault := _check_option(classes[section], key, value)):
            return fault
    return None


def _check_option(cls: type, key: str, value: Any) -> str | None:
    option = key.rpartition(".")[2]
    parser = ArgumentParser(exit_on_error=False)
    known = parser.add_class_arguments(cls, fail_untyped=False)
    if option not in (*known, "dict_kwargs"):
        return f"{cls.__name__} has no option {option}.{suggestion(option, known)}"
    try:
        if isinstance(value, str | int | float):
            parser.validate(Namespace({option: value}), skip_required=True)
    except TypeError as error:
        first_cause: BaseException = error
        while first_cause.__cause__:
            first_cause = first_cause.__cause__
        return f"{key}: {first_cause}"
    return None


def _read_settings(arguments: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each setting of the command line and its config files, in order, as `("data.max_length", 512)`."""
    for argument, following in pairwise([*arguments, ""]):
        name, equals, value = argument.partition("=")
        value = value if equals else following
        if name in ("-c", "--config"):
            yield "config", value
            with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
                yield from _flatten("", yaml.safe_load(Path(value).read_text()))
        elif name.startswith("--") and not value.startswith("{"):
            yield from _flatten(name.removeprefix("--").removesuffix("+"), value)


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    key = key.replace(".init_args", "").removesuffix(".class_path")
    if isinstance(value, dict) and key in ("", "trainer", *_CLASS_SETTINGS):
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}".removeprefix("."), inner)
    else:
        yield key, value
