"""Running a build's jobs on a Ray cluster.

Where every node sees the source and the cache, workers read and write them. Otherwise the calling process sends chunks
out and writes the shards that come back.
"""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from litfeed.digests import stamp
from litfeed.errors import DataError
from litfeed.preparation.jobs import Job, Work
from litfeed.preparation.shard_writer import JobResult, ShardWriter
from litfeed.preparation.workers import in_order
from litfeed.store.manifest import DRAFT, read_manifest
from litfeed.tokenization import EngineMismatch

_writers: dict[Any, ShardWriter] = {}
"""In a worker: the writer of the build that it last served."""


def run_on_ray(writer: ShardWriter, work: Work, address: str) -> Iterator[JobResult]:
    """Ray runs a dead worker's job again by itself."""
    try:
        import ray
    except ImportError as error:
        raise DataError('ray_address needs Ray. Install litfeed with its "ray" extra.') from error
    running: list[Any] = []
    try:
        if not ray.is_initialized():
            ray.init(address)
        can_read, can_write = _probe_nodes(writer, work)
        # Inside a list the reference reaches a worker as it is, and the worker fetches the writer only once.
        shared_writer = [ray.put(writer if can_write else dataclasses.replace(writer, folder=None))]
        remote_work = cast(Any, ray.remote(_work))

        def submit(job: Job) -> Any:
            running.append(remote_work.remote(shared_writer, job))
            return running[-1].future()

        cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        for outcome in in_order(submit, work.jobs(cores, can_read), ahead=2 * cores):
            del running[0]
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
    except (ConnectionError, ray.exceptions.RayError) as error:
        running.clear()
        raise DataError(
            f"Preparing on the Ray cluster at {address} failed: {error}\n"
            "Check that it is running and that its nodes can import litfeed and your transform; "
            "finished shards are kept."
        ) from error
    finally:
        for reference in running:
            ray.cancel(reference)


def _probe_nodes(writer: ShardWriter, work: Work) -> tuple[bool, bool]:
    """Return whether every node that has cores sees the source's files, and whether all can write to the cache."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    stamps = {path: stamp(path) for part in work.parts.values() for path in part.local_files()}
    probe, answers = cast(Any, ray.remote(_probe)), []
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            on_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answers.append(probe.options(scheduling_strategy=on_node).remote(stamps, writer.folder, writer.build))
    found = ray.get(answers) or [(False, False)]  # a cluster that has yet to start its nodes
    return all(reads for reads, _ in found), all(writes for _, writes in found)


def _probe(stamps: dict[Path, list[int]], folder: Path, build: str) -> tuple[bool, bool]:
    try:
        reads = all(stamp(path) == expected and os.access(path, os.R_OK) for path, expected in stamps.items())
    except OSError:
        reads = False
    draft = read_manifest(folder / DRAFT) if os.access(folder, os.R_OK | os.W_OK | os.X_OK) else None
    return reads, draft is not None and draft.build == build


def _work(shared_writer: list[Any], job: Job) -> JobResult | Exception:
    import ray

    [reference] = shared_writer
    if reference not in _writers:
        _writers.clear()
        _writers[reference] = ray.get(reference)
    try:
        return _writers[reference].run(job)
    except (DataError, EngineMismatch, OSError) as error:  # raised, Ray would wrap them in a traceback
        return error
