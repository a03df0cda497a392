"""`litfeed cache`"""

import argparse
import dataclasses
import json
import sys
import time
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from litfeed.cli.arguments import Parser, suggestion
from litfeed.errors import DataError, printable
from litfeed.store import Cache
from litfeed.store.inventory import Listing, find_damage, list_entries, remove

_DAY = 86_400


def run(arguments: list[str]) -> None:
    parser = Parser("cache", "List, verify or remove cached data. Whatever is removed is built again when needed.")
    parser.add_argument("action", nargs="?", default="list", choices=("list", "verify", "remove"))
    parser.add_argument("entries", nargs="*", metavar="ENTRY", help="an id from the list, or a source")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-c", "--config", metavar="FILE", help="use the cache_dir of this config")
    where.add_argument("--dir", metavar="FOLDER", help="by default $LITFEED_CACHE, or the platform's cache folder")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="only entries not used for this long")
    parser.add_argument("--damaged", action="store_true", help="only entries that do not verify")
    parser.add_argument("--all", action="store_true", help="let remove take every entry")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    options, _ = parser.parse(arguments[1:])
    is_chosen = options.entries or options.older_than is not None or options.damaged
    if options.action == "remove" and not (is_chosen or options.all):
        parser.error("say what to remove: ids or sources, --older-than DAYS, --damaged or --all.")
    cache = _open(options)
    try:
        entries = _choose(cache, options)
        if options.action == "list":
            _list(cache, entries, options.json)
        elif not (_verify if options.action == "verify" else _remove)(cache, entries):
            sys.exit(1)
    except OSError as error:
        raise DataError(
            f"{error.filename or cache.folder}: {error.strerror}. Check the cache's permissions."
        ) from error


def _open(options: argparse.Namespace) -> Cache:
    if options.config:
        from litfeed.cli.config import data_parser

        config = data_parser("cache").parse_args(["--config", options.config])
        return Cache(config.get("data.init_args.cache_dir"))
    if options.dir and not Path(options.dir).expanduser().is_dir():
        from litfeed.sources.local import suggest_similar_paths

        raise DataError(f"{options.dir} is not a folder. {suggest_similar_paths(options.dir)}".strip())
    return Cache(options.dir)


def _choose(cache: Cache, options: argparse.Namespace) -> list[Listing]:
    entries = list_entries(cache)
    for wanted in options.entries:
        if not any(wanted in _names(entry) for entry in entries):
            advice = suggestion(wanted, [name for entry in entries for name in _names(entry)])
            raise DataError(f'No entry in {cache.folder} is called "{wanted}".{advice or " See litfeed cache list."}')
    if options.entries:
        entries = [entry for entry in entries if set(options.entries) & _names(entry)]
    if options.older_than is not None:
        entries = [entry for entry in entries if time.time() - entry.last_used > options.older_than * _DAY]
    return [entry for entry in entries if not options.damaged or (entry.is_finished and find_damage(cache, entry))]


def _id(entry: Listing) -> str:
    """The start of each half of the key, since entries often share one half."""
    return "-".join(half[:6] for half in entry.key.split("-")) + entry.name.removeprefix(entry.key)


def _names(entry: Listing) -> set[str]:
    return {_id(entry), entry.name, *([entry.source, Path(entry.source).name] if entry.source else [])}


def _list(cache: Cache, entries: list[Listing], as_json: bool) -> None:
    if as_json:
        print(json.dumps([{"id": _id(entry)} | dataclasses.asdict(entry) for entry in entries], indent=2))
        return
    table = Table(box=None, header_style="dim", pad_edge=False)
    for name in ("id", "source", "rows", "size", "last used"):
        justify = "right" if name in ("rows", "size") else "left"
        table.add_column(name, justify=justify, no_wrap=name != "source", overflow="fold")  # type: ignore[arg-type]
    for entry in entries:
        used = f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}"
        source = Text(printable(entry.source or "(unreadable)"))
        table.add_row(_id(entry), source, "" if entry.rows is None else f"{entry.rows:,}", decimal(entry.size), used)
    if entries:
        Console(width=None if sys.stdout.isatty() else 1000).print(table)
    print(printable(f"{_total(entries)} in {cache.folder}"))


def _verify(cache: Cache, entries: list[Listing]) -> bool:
    damaged = 0
    for entry in entries:
        damage = find_damage(cache, entry) if entry.is_finished else None
        damaged += damage is not None
        _say(entry, f"damaged: {damage}" if damage else "sound" if entry.is_finished else "unfinished")
    advice = " A run builds such an entry again; litfeed cache remove --damaged frees the space now." * bool(damaged)
    print(f"Verified {_total(entries)}: {damaged or 'none'} damaged.{advice}")
    return not damaged


def _remove(cache: Cache, entries: list[Listing]) -> bool:
    removed = []
    for entry in entries:
        why_kept = remove(cache, entry)
        _say(entry, f"kept: {why_kept}" if why_kept else "removed")
        if not why_kept:
            removed.append(entry)
    print(f"Removed {_total(removed)}.")
    return len(removed) == len(entries)


def _say(entry: Listing, verdict: str) -> None:
    print(printable(f"{_id(entry)}  {entry.source or '(unreadable)'}  {verdict}"), flush=True)


def _total(entries: list[Listing]) -> str:
    count = "1 entry" if len(entries) == 1 else f"{len(entries):,} entries"
    return f"{count} ({decimal(sum(entry.size for entry in entries))})"
