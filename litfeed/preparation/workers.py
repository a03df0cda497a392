"""Running a build's tasks in this process, in forked ones or on Ray. The results come in the order of the tasks."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from litfeed.errors import DataError
from litfeed.preparation.shard_writer import ShardWriter, TaskResult
from litfeed.preparation.tasks import Task, Work

# Forking and warming up a worker costs about this much, so less work than this stays in the process.
_WORTH_FORKING_SECONDS = 0.5
_SURELY_WORTH_FORKING_BYTES = 64 << 20
_MOST_WORKERS = 32

# Set in each forked worker.
_writer: ShardWriter
_cancelled: Any


@dataclass(frozen=True)
class Workers:
    """Where a source is encoded.

    Args:
        count: How many processes. With None, one a core, but only for a source that is worth starting them.
        ray_address: Use this Ray cluster instead.
    """

    count: int | None = None
    ray_address: str | None = None

    def run(self, writer: ShardWriter, work: Work) -> Generator[TaskResult, None, None]:
        if self.ray_address is not None:
            from litfeed.preparation.ray_workers import run_on_ray

            yield from run_on_ray(writer, work, self.ray_address)
            return
        # Only a fork hands over a lambda or a loaded tokenizer, and only on Linux is it safe.
        can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
        count = (self.count or min(len(os.sched_getaffinity(0)), _MOST_WORKERS)) if can_fork else 1
        tasks = work.tasks(count, workers_can_read=True)
        if count == 1:
            yield from map(writer.run, tasks)
            return
        if self.count is None and (work.size or 0) < _SURELY_WORTH_FORKING_BYTES:
            yield from _run_while_quick(writer, tasks, work.size)
        first_two = list(islice(tasks, 2))
        if len(first_two) < 2:
            yield from map(writer.run, first_two)
        else:
            yield from _run_forked(writer, chain(first_two, tasks), count)


def in_order(submit: Callable[[Task], Future[Any]], tasks: Iterable[Task], ahead: int) -> Iterator[Any]:
    """Yield the tasks' results in their order, with no more than `ahead` others submitted meanwhile."""
    pending: deque[Future[Any]] = deque()
    for task in tasks:
        pending.append(submit(task))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _run_while_quick(writer: ShardWriter, tasks: Iterator[Task], total_size: int | None) -> Iterator[TaskResult]:
    """Run tasks here, and stop once the pace shows that the rest will take a while."""
    done_size, timed_size, seconds = 0, 0, 0.0
    for index, task in enumerate(tasks):
        started = time.perf_counter()
        result = writer.run(task)
        done_size += result.size
        if index:  # the first task also pays for loading the fast tokenizer
            seconds += time.perf_counter() - started
            timed_size += result.size
        yield result
        expected = seconds if total_size is None else seconds / max(timed_size, 1) * (total_size - done_size)
        if expected > _WORTH_FORKING_SECONDS:
            return


def _run_forked(writer: ShardWriter, tasks: Iterable[Task], count: int) -> Iterator[TaskResult]:
    writer.chunk_encoder.engine.is_fast  # noqa: B018 - a load still under way would never finish in a child
    context = multiprocessing.get_context("fork")
    cancelled = context.RawValue("b", False)  # an Event has a lock, which a killed worker could leave held
    pool = ProcessPoolExecutor(count, context, _start_worker, (writer, cancelled))
    try:
        yield from in_order(lambda task: pool.submit(_work, task), tasks, ahead=2 * count)
    except BrokenProcessPool as error:
        raise DataError(
            "A worker process died while preparing the data, most often for lack of memory. "
            "Run again, with a lower prepare_workers if it recurs; finished shards are kept."
        ) from error
    finally:
        cancelled.value = True
        pool.shutdown(cancel_futures=True)


def _start_worker(writer: ShardWriter, cancelled: Any) -> None:
    global _writer, _cancelled
    _writer, _cancelled = writer, cancelled
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, args=(multiprocessing.parent_process(),), daemon=True).start()


def _exit_with_parent(parent: Any) -> None:
    """An orphan would hold the entry's lock for ever."""
    parent.join()
    os._exit(1)


def _work(task: Task) -> TaskResult:
    return _writer.run(task, is_cancelled=lambda: _cancelled.value)
