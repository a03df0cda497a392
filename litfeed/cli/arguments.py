"""Argument parsing and usage errors that need no slow import."""

import argparse
import difflib
import sys
from collections.abc import Iterable
from itertools import islice
from typing import NoReturn

from litfeed.errors import printable

_DATA_HELP = """\
A config's settings can be given or changed on the command line:
  --data CLASS             the task, such as ChatDataModule
  --data.OPTION VALUE      one of its options, such as --data.max_length 512
  --data.help CLASS        list a task's options"""
_TRAINING_HELP = """
  --model CLASS            the LightningModule, such as CausalLM
  --model.OPTION VALUE     one of its options, such as --model.learning_rate 1e-4
  --model.help CLASS       list a module's options
  --trainer.OPTION VALUE   an option of the Trainer, such as --trainer.max_epochs 3
  --ckpt_path FILE         start from this checkpoint
  --print_config           print the whole config, and stop"""

# The top-level keys of a training config, other than `data`: those that hold further options, and the plain values.
TRAINING_SECTIONS = ("model", "trainer", "optimizer", "lr_scheduler")
TRAINING_VALUES = ("seed_everything", "ckpt_path", "weights_only", "output")


def settings_help(trains: bool) -> str:
    return _DATA_HELP + _TRAINING_HELP if trains else _DATA_HELP


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?" with the closest known word, or "" if none is close."""
    matches = difflib.get_close_matches(word, known, n=1, cutoff=0.7)
    return f" Did you mean {matches[0]}?" if matches else ""


def refuse(command: str, message: str) -> NoReturn:
    """Print a usage error and exit with status 2."""
    if "://" in message:
        from litfeed.sources.urls import redact_urls_in  # a slow import

        message = redact_urls_in(message)
    print(printable(f"{command}: {message}\nSee {command} --help."), file=sys.stderr)
    sys.exit(2)


class Parser(argparse.ArgumentParser):
    """The parser of a subcommand's own options.

    Args:
        command: The subcommand's name.
        description: The text at the top of its help.
        takes_settings: Also accept a config's settings, such as `--data.max_length 512`, and leave them unparsed.
    """

    def __init__(self, command: str, description: str, *, takes_settings: bool = False) -> None:
        super().__init__(
            f"litfeed {command}",
            description=description,
            epilog=_DATA_HELP if takes_settings else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sections = ("data", *TRAINING_SECTIONS, *TRAINING_VALUES) if takes_settings else ()
        self.sections = [f"--{name}" for name in sections]

    def error(self, message: str) -> NoReturn:
        refuse(self.prog, message)

    def parse(self, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
        """Return the subcommand's parsed options, and the arguments that change a config's settings."""
        known = ["--", *self._option_string_actions]
        own, settings = [], []
        rest = iter(arguments)
        for argument in rest:
            name = argument.partition("=")[0]
            if name.partition(".")[0] in self.sections:
                settings += [argument] if "=" in argument else [argument, *islice(rest, 1)]
            elif name.startswith("--") and name not in known:
                advice = suggestion(name, known + self.sections)
                if self.sections and not advice:
                    advice = f" An option of the data is written --data.{name[2:].replace('-', '_')}."
                self.error(f"there is no option {name}.{advice}")
            else:
                own.append(argument)
        return self.parse_intermixed_args(own), settings
