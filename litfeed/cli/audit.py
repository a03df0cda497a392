"""From the arguments of `litfeed inspect` to a report."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import torch

from litfeed.cli.config import data_parser, make_data
from litfeed.datamodules import DataModule
from litfeed.errors import DataError, excerpt
from litfeed.inspection import Report, inspect
from litfeed.inspection.recognition import recognise

_COUNTED = ("accumulate_grad_batches", "limit_train_batches", "max_epochs", "max_steps")
_READING_OPTIONS = ("source", "tokenizer", "columns", "ignore_columns", "transform", "cache_dir")


def audit(options: argparse.Namespace, settings: list[str]) -> Report:
    named = {"source": options.source, "tokenizer": options.tokenizer}
    settings = [*settings, *(f"--data.{name}={value}" for name, value in named.items() if value)]
    if not options.config and not any(name.partition("=")[0] in ("--data", "--data.help") for name in settings):
        settings.insert(0, f"--data={_recognise(settings)}")
    parser = data_parser("inspect")
    config = parser.parse_args([*(f"--config={path}" for path in options.config), *settings])
    trainer = config["trainer"].as_dict()
    run = {name: trainer[name] for name in _COUNTED if trainer.get(name) is not None}
    if trainer.get("overfit_batches"):
        run["limit_train_batches"] = trainer["overfit_batches"]
    if batches := int(trainer.get("fast_dev_run") or 0):
        run |= {"limit_train_batches": batches, "max_steps": batches, "max_epochs": 1}
    devices = _count_replicas(trainer) if options.devices is None else options.devices
    return inspect(make_data(parser, config), devices=devices, examples=options.examples, rows=options.row, **run)


def _recognise(settings: list[str]) -> str:
    """The task, from those settings that every task has and that decide which columns there are."""
    pairs, rest = [], iter(settings)
    for argument in rest:
        pairs.append(argument if "=" in argument else f"{argument}={next(rest, '')}")
    reading = [pair for pair in pairs if pair.startswith(tuple(f"--data.{name}" for name in _READING_OPTIONS))]
    parser = data_parser("inspect")
    task = recognise(make_data(parser, parser.parse_args([f"--data={_path(DataModule)}", *reading])))
    print(f"litfeed: the columns are those of {task.__name__}; --data CLASS names another task.", file=sys.stderr)
    return _path(task)


def _path(task: type) -> str:
    return f"{task.__module__}.{task.__name__}"


def _count_replicas(trainer: Mapping[str, Any]) -> int:
    """As Lightning counts them, but without needing the devices: data is audited on a laptop too."""
    devices, nodes = trainer.get("devices", "auto"), trainer.get("num_nodes", 1)
    if devices in ("auto", -1, "-1"):
        devices = max(torch.cuda.device_count(), 1) if trainer.get("accelerator") != "cpu" else 1
    elif isinstance(devices, str) and devices.replace(",", "").replace(" ", "").isdecimal():
        devices = len(devices.replace(",", " ").split()) if "," in devices else int(devices)
    elif isinstance(devices, list):
        devices = len(devices)
    elif isinstance(devices, str):
        raise DataError(f"trainer.devices is {excerpt(devices)}; expected a count, a list or auto.")
    strategy = trainer.get("strategy")
    if isinstance(strategy, Mapping) and str(strategy.get("class_path")).endswith("ModelParallelStrategy"):
        replicas = strategy.get("init_args", {}).get("data_parallel_size", "auto")
        return nodes if replicas == "auto" else replicas
    return devices * nodes
