"""Real gloo ranks, forked so that none pays for imports."""

import multiprocessing
import os
import pickle
import socket
import tempfile
import threading
import traceback
from pathlib import Path

import torch
from lightning.pytorch.utilities import rank_zero_only
from tqdm.auto import tqdm

TIMEOUT = 180


def fork(function, *arguments):
    def run():
        tqdm.set_lock(threading.RLock())  # the parent's is shared between processes, and a killed child would keep it
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def finish(process):
    process.join(TIMEOUT)
    hung = process.is_alive()
    process.kill()
    assert not hung, "a process hung"
    return process.exitcode


def outcomes_on_ranks(function, world_size=2, *, as_nodes=False):
    """What `function(rank)` returns or raises on each rank, launched as torchrun would; None for a killed one."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def run(rank, result):
        node, local = (rank, 0) if as_nodes else (0, rank)
        place = {"NODE_RANK": node, "LOCAL_RANK": local, "RANK": rank, "WORLD_SIZE": world_size, "MASTER_PORT": port}
        os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1")
        rank_zero_only.rank = rank
        torch.set_num_threads(1)
        try:
            outcome = function(rank)
        except Exception as error:
            traceback.print_exc()
            outcome = error
        result.write_bytes(pickle.dumps(outcome))

    with tempfile.TemporaryDirectory() as folder:
        results = [Path(folder, str(rank)) for rank in range(world_size)]
        processes = [fork(run, rank, result) for rank, result in enumerate(results)]
        try:
            for process in processes:
                finish(process)
        finally:
            for process in processes:
                process.kill()
        return [pickle.loads(result.read_bytes()) if result.exists() else None for result in results]


def on_ranks(function, world_size=2, **options):
    outcomes = outcomes_on_ranks(function, world_size, **options)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def in_process_group(function):
    """`on_ranks`, for code that expects `torch.distributed` to be running."""

    def run(rank):
        torch.distributed.init_process_group("gloo")
        result = function(rank)
        torch.distributed.barrier()
        return result

    return on_ranks(run)
