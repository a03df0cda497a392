"""The `litfeed inspect` command: its arguments and its output."""

import argparse
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from litfeed.cli.arguments import Parser
from litfeed.cli.outputs import check_writable
from litfeed.errors import DataError, printable

if TYPE_CHECKING:
    from litfeed.inspection import Report


def run(arguments: list[str]) -> None:
    options, settings = _parse(arguments)
    from litfeed.cli.audit import audit  # it imports torch, which --help and a usage error should not wait for

    report = audit(options, settings)
    _show(report, options)
    if options.html:
        _write_page(report, options.html)
    if options.strict and not report.ok:
        sys.exit(1)


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the command's own options, and the settings that change the config."""
    parser = Parser("inspect", "Audit all the data of a config, or of a file. No model is loaded.", takes_settings=True)
    parser.usage = "litfeed inspect --config FILE [options]\n       litfeed inspect SOURCE --tokenizer NAME [options]"
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="a file, folder, glob, URL or Hub id")
    parser.add_argument("-t", "--tokenizer", metavar="NAME", help="a model name or a folder")
    parser.add_argument(
        "-c", "--config", action="append", default=[], metavar="FILE", help="the config that litfeed fit takes"
    )
    parser.add_argument("--devices", type=int, metavar="N", help="plan for this many devices, and not the config's")
    parser.add_argument("--row", type=int, action="append", default=[], metavar="N", help="show just this row, from 0")
    parser.add_argument("--examples", type=int, default=2, metavar="N", help="how many examples to show (2)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the report as one page")
    parser.add_argument("--strict", action="store_true", help="exit with status 1 on any error or warning")
    options, settings = parser.parse(arguments[1:])
    if options.source and options.source.endswith((".yaml", ".yml")) and not options.config:
        options.config, options.source = [options.source], None
    if not (options.config or options.source or settings):
        parser.error("give --config FILE, or a source and --tokenizer.")
    if options.html:
        try:
            check_writable("--html", options.html)
        except DataError as error:
            parser.error(str(error))
    if options.html and options.html.exists() and options.html.resolve().suffix.lower() not in (".html", ".htm"):
        parser.error(f"--html would overwrite {options.html}. Give it a name such as report.html.")
    return options, settings


def _show(report: "Report", options: argparse.Namespace) -> None:
    from litfeed.inspection import terminal

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack characters that the data has
    if options.json:
        print(report.to_json())
    else:
        terminal.show(terminal.render_examples(report.examples) if options.row else report)


def _write_page(report: "Report", path: Path) -> None:
    try:
        path.write_text(report.to_html(), encoding="utf-8")
    except OSError as error:
        raise DataError(f"{path} could not be written: {error.strerror}. Give --html another path.") from error
    print(printable(f"litfeed: wrote {path}"), file=sys.stderr)
