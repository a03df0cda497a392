"""Reading the data of a training config, with no model or Trainer made."""

from typing import Any

from jsonargparse import ArgumentParser, Namespace, set_parsing_settings
from lightning.pytorch import LightningDataModule

from litfeed.cli.arguments import TRAINING_SECTIONS, TRAINING_VALUES
from litfeed.datamodules import DataModule
from litfeed.errors import DataError

_ACCEPTED = "Accepted, so that a training config can be read."

set_parsing_settings(docstring_parse_attribute_docstrings=True)


def data_parser(command: str, description: str = "") -> ArgumentParser:
    """It raises `ArgumentError`, which `main` puts into a few words."""
    parser = ArgumentParser(prog=f"litfeed {command}", description=description, exit_on_error=False)
    parser.add_argument("-c", "--config", action="config", help="The config that `litfeed fit` takes.")
    parser.add_subclass_arguments(LightningDataModule, "data", required=False)
    # The classes in these sections need not be installed, nor the devices present.
    parser.add_argument("--trainer", type=dict[str, Any] | None, enable_path=True, help=_ACCEPTED)
    for name in (*TRAINING_SECTIONS, *TRAINING_VALUES):
        if name != "trainer":
            parser.add_argument(f"--{name}", type=Any, help=_ACCEPTED)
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
