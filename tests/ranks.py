"""Real gloo ranks, forked so that they import nothing."""

import datetime
import pickle
import tempfile
from pathlib import Path

import torch


def on_ranks(function, world_size=2):
    """What `function(rank)` returns on each rank."""
    with tempfile.TemporaryDirectory() as folder:

        def run(rank):
            torch.set_num_threads(1)
            place = {"rank": rank, "world_size": world_size, "timeout": datetime.timedelta(seconds=60)}
            torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", **place)
            Path(folder, str(rank)).write_bytes(pickle.dumps(function(rank)))
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()

        torch.multiprocessing.start_processes(run, nprocs=world_size, start_method="fork")
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(world_size)]
