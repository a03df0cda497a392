"""Running a recipe over many chunks on all cores, with the results in order and few of them in memory."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain
from typing import Any

from litfeed.errors import DataError
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.sources import Chunk
from litfeed.store import Shard

Task = list[Chunk]
Result = tuple[Shard, list[int]]

# Forking and warming up a worker costs about this much, so less work than this stays in the process.
_WORTH_FORKING_SECONDS = 0.5
_MOST_WORKERS = 32

_recipe: ChunkEncoder


def in_order(submit: Callable[[Task], Future[Result]], tasks: Iterable[Task], ahead: int) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for task in tasks:
        pending.append(submit(task))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def run_locally(recipe: ChunkEncoder, tasks: Iterable[Task], size: int | None, workers: int | None) -> Iterator[Result]:
    """Start in this process, and fork once the pace shows that `size` bytes will take a while."""
    workers = min(_count_cores(), _MOST_WORKERS) if workers is None else workers
    # Only a fork hands over a lambda or a loaded engine, and only on Linux is it safe.
    can_fork = workers > 1 and sys.platform == "linux" and not multiprocessing.current_process().daemon
    tasks = iter(tasks)
    done, spent, timed = 0, 0.0, 0
    for index, task in enumerate(tasks):
        expected = spent if size is None else spent / max(timed, 1) * (size - done)
        if can_fork and expected > _WORTH_FORKING_SECONDS:
            yield from _run_forked(recipe, chain([task], tasks), workers)
            return
        started = time.perf_counter()
        result = recipe(task)
        done += (weight := sum(chunk.size for chunk in task))
        if index:  # the first task also pays for loading the engine
            spent, timed = spent + time.perf_counter() - started, timed + weight
        yield result


def _run_forked(recipe: ChunkEncoder, tasks: Iterable[Task], workers: int) -> Iterator[Result]:
    recipe.engine.is_fast  # noqa: B018 - a load still under way would never finish in a child
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (recipe,))
    try:
        yield from in_order(lambda task: pool.submit(_work, task), tasks, ahead=2 * workers)
    except BrokenProcessPool as error:
        raise DataError(
            "A worker process died while preparing the data, most often for lack of memory. "
            "Run again, with a lower prepare_workers if it recurs; finished shards are kept."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(recipe: ChunkEncoder) -> None:
    global _recipe
    _recipe = recipe
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, args=(multiprocessing.parent_process(),), daemon=True).start()


def _follow_parent(parent: Any) -> None:
    """An orphan would hold the entry's lock for ever."""
    parent.join()
    os._exit(1)


def _work(task: Task) -> Result:
    return _recipe(task)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
