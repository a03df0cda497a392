"""Reading the data of a training config, with no model or Trainer made."""

from typing import Any

from jsonargparse import ArgumentParser, Namespace, set_parsing_settings
from lightning.pytorch import LightningDataModule

from litfeed.datamodules import DataModule
from litfeed.errors import DataError

_TRAINING_SECTIONS = ("model", "trainer", "optimizer", "lr_scheduler", "seed_everything", "ckpt_path", "output")

set_parsing_settings(docstring_parse_attribute_docstrings=True)


def data_parser(command: str, description: str) -> ArgumentParser:
    parser = ArgumentParser(prog=f"litfeed {command}", description=description)
    parser.add_argument("-c", "--config", action="config", help="The config that `litfeed fit` takes.")
    parser.add_subclass_arguments(LightningDataModule, "data", required=False)
    for section in _TRAINING_SECTIONS:
        parser.add_argument(f"--{section}", type=Any, help="Accepted, so that a training config can be read.")
    return parser


def make_data(parser: ArgumentParser, config: Namespace) -> DataModule:
    data = instantiate(lambda: parser.instantiate_classes(Namespace(data=config.get("data"))).get("data"))
    if not isinstance(data, DataModule):
        raise DataError("No litfeed DataModule was named. Give --config FILE, or --data with a class name.")
    return data


def instantiate(make: Any) -> Any:
    """jsonargparse wraps what a constructor raises; a `DataError` is worth more bare."""
    try:
        return make()
    except ValueError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, DataError):
            cause = cause.__cause__ or cause.__context__
        raise (cause or error) from None
