"""Running a build's jobs in this process, in forked ones or on Ray. The results come in the order of the jobs."""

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
from litfeed.preparation.jobs import Job, Work
from litfeed.preparation.shard_writer import JobResult, ShardWriter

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

    def run(self, writer: ShardWriter, work: Work) -> Generator[JobResult, None, None]:
        if self.ray_address is not None:
            from litfeed.preparation.ray_workers import run_on_ray

            yield from run_on_ray(writer, work, self.ray_address)
            return
        # Only a fork hands over a lambda or a loaded tokenizer, and only on Linux is it safe.
        can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
        count = (self.count or min(len(os.sched_getaffinity(0)), _MOST_WORKERS)) if can_fork else 1
        jobs = work.jobs(count, workers_can_read=True)
        if count == 1:
            yield from map(writer.run, jobs)
            return
        if self.count is None and (work.size or 0) < _SURELY_WORTH_FORKING_BYTES:
            yield from _run_while_quick(writer, jobs, work.size)
        first_two = list(islice(jobs, 2))
        if len(first_two) < 2:
            yield from map(writer.run, first_two)
        else:
            yield from _run_forked(writer, chain(first_two, jobs), count)


def in_order(submit: Callable[[Job], Future[Any]], jobs: Iterable[Job], ahead: int) -> Iterator[Any]:
    """Yield the jobs' results in their order, with no more than `ahead` others submitted meanwhile."""
    pending: deque[Future[Any]] = deque()
    for job in jobs:
        pending.append(submit(job))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _run_while_quick(writer: ShardWriter, jobs: Iterator[Job], total_size: int | None) -> Iterator[JobResult]:
    """Run jobs here, and stop once the pace shows that the rest will take a while."""
    done_size, timed_size, seconds = 0, 0, 0.0
    for index, job in enumerate(jobs):
        started = time.perf_counter()
        result = writer.run(job)
        done_size += result.size
        if index:  # the first job also pays for loading the fast tokenizer
            seconds += time.perf_counter() - started
            timed_size += result.size
        yield result
        expected = seconds if total_size is None else seconds / max(timed_size, 1) * (total_size - done_size)
        if expected > _WORTH_FORKING_SECONDS:
            return


def _run_forked(writer: ShardWriter, jobs: Iterable[Job], count: int) -> Iterator[JobResult]:
    writer.chunk_encoder.engine.wait_until_loaded()  # a load still under way would never finish in a child
    context = multiprocessing.get_context("fork")
    cancelled = context.RawValue("b", False)  # an Event has a lock, which a killed worker could leave held
    pool = ProcessPoolExecutor(count, context, _start_worker, (writer, cancelled))
    try:
        yield from in_order(lambda job: pool.submit(_work, job), jobs, ahead=2 * count)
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


def _work(job: Job) -> JobResult:
    return _writer.run(job, is_cancelled=lambda: _cancelled.value)
