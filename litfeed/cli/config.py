"""Making the DataModule of a training config, without making its model or Trainer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jsonargparse import ArgumentParser, Namespace, set_parsing_settings
from lightning.pytorch import LightningDataModule, Trainer

from litfeed.cli.arguments import TRAINING_SECTIONS, TRAINING_VALUES
from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.sources.settings import mask_secrets

_TRAINER_OBJECTS = ("callbacks", "logger", "plugins", "profiler", "strategy")

set_parsing_settings(docstring_parse_attribute_docstrings=True)


class MaskingParser(ArgumentParser):
    """A parser that leaves the secrets of the data's URLs out of a command's config when it saves or prints it."""

    def dump(self, namespace: Namespace, *args: Any, **kwargs: Any) -> str:
        namespace = namespace.clone()
        if "data" in namespace:
            namespace["data"] = mask_secrets(namespace["data"])
        return super().dump(namespace, *args, **kwargs)


def data_parser(command: str, description: str = "") -> ArgumentParser:
    """Return a parser of training configs. On a mistake it raises `ArgumentError`, which `main` reports."""
    parser = MaskingParser(prog=f"litfeed {command}", description=description, exit_on_error=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="config", help="The config that `litfeed fit` takes.")
    parser.add_subclass_arguments(LightningDataModule, "data", required=False)
    parser.add_class_arguments(Trainer, "trainer", skip=set(_TRAINER_OBJECTS), instantiate=False)
    # These are not checked, so the classes that they name need not be installed.
    for name in (*TRAINING_SECTIONS, *TRAINING_VALUES, *(f"trainer.{option}" for option in _TRAINER_OBJECTS)):
        if name != "trainer":
            parser.add_argument(f"--{name}", type=Any, help="Accepted, so that a training config can be read.")
    return parser


def make_data(parser: ArgumentParser, config: Namespace) -> DataModule:
    with unwrap_data_errors():
        data = parser.instantiate_classes(Namespace(data=config.get("data"))).get("data")
    if not isinstance(data, DataModule):
        raise DataError("No litfeed DataModule was named. Give --config FILE, or --data with a class name.")
    return data


@contextmanager
def unwrap_data_errors() -> Iterator[None]:
    """Raise a constructor's `DataError` itself, and not the `ValueError` in which jsonargparse wraps it."""
    try:
        yield
    except ValueError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, DataError):
            cause = cause.__cause__ or cause.__context__
        raise (cause or error) from None
