"""From the arguments of `litfeed inspect` to a report."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import torch

from litfeed.cli.config import data_parser, make_data
from litfeed.cli.outputs import check_not_an_input
from litfeed.datamodules import DataModule
from litfeed.errors import DataError, excerpt
from litfeed.inspection import Report, inspect
from litfeed.inspection.recognition import READING_OPTIONS, recognise_task

_STEP_OPTIONS = ("accumulate_grad_batches", "limit_train_batches", "max_epochs", "max_steps")


def audit(options: argparse.Namespace, settings: list[str]) -> Report:
    """Return the report for the command's own `options` and its `settings`, such as `--data.max_length=64`."""
    named = {"source": options.source, "tokenizer": options.tokenizer}
    settings = [*settings, *(f"--data.{name}={value}" for name, value in named.items() if value)]
    names_task = any(setting.partition("=")[0] in ("--data", "--data.help") for setting in settings)
    if not options.config and not names_task:
        settings.insert(0, f"--data={_import_path(_task_of(settings))}")
    parser = data_parser("inspect")
    config = parser.parse_args([*(f"--config={path}" for path in options.config), *settings])
    trainer = config["trainer"].as_dict()
    devices = _count_replicas(trainer) if options.devices is None else options.devices
    data = make_data(parser, config)
    if options.html:
        check_not_an_input("--html", options.html, config, [each.source for each in data.sources])
    return inspect(data, devices=devices, examples=options.examples, rows=options.row, **_step_options(trainer))


def _step_options(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Trainer's options that decide its steps, after its debugging options have overridden them."""
    found = {name: trainer[name] for name in _STEP_OPTIONS if trainer.get(name) is not None}
    if trainer.get("overfit_batches"):
        found["limit_train_batches"] = trainer["overfit_batches"]
    if batches := int(trainer.get("fast_dev_run") or 0):
        found |= {"limit_train_batches": batches, "max_steps": batches, "max_epochs": 1}
    return found


def _task_of(settings: list[str]) -> type[DataModule]:
    """Recognise the task. Only the settings that every task has can be parsed before it is known."""
    pairs = []
    rest = iter(settings)
    for argument in rest:  # "--name value" becomes "--name=value"
        pairs.append(argument if "=" in argument else f"{argument}={next(rest, '')}")
    reading = [pair for pair in pairs if pair.startswith(tuple(f"--data.{name}" for name in READING_OPTIONS))]
    parser = data_parser("inspect")
    task = recognise_task(make_data(parser, parser.parse_args([f"--data={_import_path(DataModule)}", *reading])))
    print(f"litfeed: the columns are those of {task.__name__}; --data CLASS names another task.", file=sys.stderr)
    return task


def _import_path(task: type) -> str:
    return f"{task.__module__}.{task.__name__}"


def _count_replicas(trainer: Mapping[str, Any]) -> int:
    """Return the data-parallel devices as Lightning counts them. They need not be present on this machine."""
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
