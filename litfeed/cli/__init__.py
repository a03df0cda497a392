"""The `litfeed` command. Nothing slow is imported until a subcommand needs it."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from litfeed.cli.arguments import refuse, settings_help, suggestion
from litfeed.errors import DataError

_COMMANDS = {
    "inspect": ("inspect", "Audit the data: what is trained, what is lost, how many steps. Needs no model."),
    "prepare": ("prepare", "Download, tokenize and cache the data of a config. Needs no model."),
    "fit": ("trainer", "Train a model."),
    "validate": ("trainer", "Evaluate a model on the validation split."),
    "test": ("trainer", "Evaluate a model on the test split."),
    "predict": ("trainer", "Write a model's predictions as JSONL, in source order, to --output FILE."),
    "cache": ("cache", "List, verify or remove cached data."),
}
_HELP = ("-h", "--help")


def main(arguments: Sequence[str] | None = None) -> None:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if not given or given[0] in _HELP:
        commands = "\n".join(f"  {name:<9} {about}" for name, (_, about) in _COMMANDS.items())
        print(f"usage: litfeed COMMAND [--config FILE] [options]\n\n{commands}\n")
        print("litfeed COMMAND --help lists a command's options, and litfeed --version gives the version.")
    elif given[0] == "--version":
        print(f"litfeed {version('litfeed')}")
    elif given[0] not in _COMMANDS:
        advice = suggestion(given[0], [*_COMMANDS, "--help", "--version"])
        refuse("litfeed", f'there is no command "{given[0]}".{advice} The commands are {", ".join(_COMMANDS)}.')
    elif set(given) & set(_HELP) and _COMMANDS[given[0]][0] in ("trainer", "prepare"):
        _print_short_help(given[0])
    else:
        _run(["--help" if argument == "--help-all" else argument for argument in given])


def _print_short_help(command: str) -> None:
    """The full list of options is made from the classes themselves, and importing those takes seconds."""
    module, about = _COMMANDS[command]
    print(f"usage: litfeed {command} --config FILE [options]\n\n{about}\n\n{settings_help(module == 'trainer')}")
    print(f"\nlitfeed {command} --help-all lists every option.")


def _run(given: list[str]) -> None:
    sys.path.append(str(Path.cwd()))  # so that a config can name the user's own modules
    try:
        importlib.import_module(f"litfeed.cli.{_COMMANDS[given[0]][0]}").run(given)
        sys.stdout.flush()
    except DataError as error:
        sys.exit(f"DataError: {error}")
    except argparse.ArgumentError as error:
        from litfeed.cli.mistakes import explain

        refuse(f"litfeed {given[0]}", explain(str(error)))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
