"""The `litfeed` command. Nothing slow is imported until a subcommand needs it."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from litfeed.cli.arguments import refuse, settings_help, suggestion
from litfeed.errors import DataError


class _Command(NamedTuple):
    module: str
    """The module of `litfeed.cli` whose `run` carries the command out."""
    summary: str


_COMMANDS = {
    "inspect": _Command("inspect", "Audit the data: what is trained, what is lost, how many steps. Needs no model."),
    "prepare": _Command("prepare", "Download, tokenize and cache the data of a config. Needs no model."),
    "fit": _Command("trainer", "Train a model."),
    "validate": _Command("trainer", "Evaluate a model on the validation split."),
    "test": _Command("trainer", "Evaluate a model on the test split."),
    "predict": _Command("trainer", "Write a model's predictions as JSONL, in source order, to --output FILE."),
    "cache": _Command("cache", "List, verify or remove cached data."),
}
_HELP = ("-h", "--help")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line. A usage mistake exits with status 2, and a `DataError` with status 1."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    if not argv or argv[0] in _HELP:
        commands = "\n".join(f"  {name:<9} {command.summary}" for name, command in _COMMANDS.items())
        print(f"usage: litfeed COMMAND [--config FILE] [options]\n\n{commands}\n")
        print("litfeed COMMAND --help lists a command's options, and litfeed --version gives the version.")
    elif argv[0] == "--version":
        print(f"litfeed {version('litfeed')}")
    elif argv[0] not in _COMMANDS:
        advice = suggestion(argv[0], [*_COMMANDS, "--help", "--version"])
        refuse("litfeed", f'there is no command "{argv[0]}".{advice} The commands are {", ".join(_COMMANDS)}.')
    elif set(argv) & set(_HELP) and _COMMANDS[argv[0]].module in ("trainer", "prepare"):
        _print_short_help(argv[0])
    else:
        _run(["--help" if argument == "--help-all" else argument for argument in argv])


def _print_short_help(command: str) -> None:
    """Print a fixed help text. The full one is made from the classes, which take seconds to import."""
    module, summary = _COMMANDS[command]
    print(f"usage: litfeed {command} --config FILE [options]\n\n{summary}\n")
    print(settings_help(trains=module == "trainer"))
    print(f"\nlitfeed {command} --help-all lists every option.")


def _run(argv: list[str]) -> None:
    sys.path.append(str(Path.cwd()))  # so that a config can name the user's own modules
    try:
        importlib.import_module(f"litfeed.cli.{_COMMANDS[argv[0]].module}").run(argv)
        sys.stdout.flush()
    except DataError as error:
        sys.exit(f"DataError: {error}")
    except argparse.ArgumentError as error:
        from litfeed.cli.settings import find_wrong_setting

        refuse(f"litfeed {argv[0]}", find_wrong_setting(argv[1:]) or str(error))
    except BrokenPipeError:  # the reader has gone, as with `| head`; silence the flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
