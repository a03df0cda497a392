"""The `litfeed` command. Nothing slow is imported until a subcommand needs it."""

import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from litfeed.errors import DataError, printable

_COMMANDS = {
    "fit": ("trainer", "Train a model."),
    "validate": ("trainer", "Evaluate a model on the validation split."),
    "test": ("trainer", "Evaluate a model on the test split."),
    "predict": ("trainer", "Write a model's predictions as JSONL, in source order."),
    "prepare": ("prepare", "Download, tokenize and cache the data of a config. Needs no model."),
}


def main(arguments: Sequence[str] | None = None) -> None:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if not given or given[0] in ("-h", "--help"):
        commands = "\n".join(f"  {name:<9} {about}" for name, (_, about) in _COMMANDS.items())
        print(
            f"usage: litfeed COMMAND [--config FILE] [options]\n\n{commands}\n\nlitfeed COMMAND --help lists options."
        )
    elif given[0] == "--version":
        print(f"litfeed {version('litfeed')}")
    elif given[0] not in _COMMANDS:
        sys.exit(f'litfeed: there is no command "{printable(given[0])}"; the commands are {", ".join(_COMMANDS)}.')
    else:
        sys.path.append(str(Path.cwd()))  # so that a config can name the user's own modules
        try:
            importlib.import_module(f"litfeed.cli.{_COMMANDS[given[0]][0]}").run(given)
        except DataError as error:
            sys.exit(f"DataError: {error}")
