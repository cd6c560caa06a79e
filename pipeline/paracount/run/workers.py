"""Run jobs on this machine's cores, or on the workers of a cluster."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from dask.system import CPU_COUNT

from paracount.run.graph import FieldRun, Job
from paracount.run.processes import as_worker, prepare_process
from paracount.run.windows import Failure, Task, Workers, feed
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

Item = TypeVar("Item")
Result = TypeVar("Result")

# An ordinary camera field fits in one tile.
DEFAULT_TILE_PX = 2560
_SMALLEST_TILE_PX = 32
# The Python between kernels holds the GIL, so more threads than this only slow each other down.
_MOST_THREADS = 5
# Processes have no such limit, but take seconds to start. This much work repays that.
_PIXELS_WORTH_PROCESSES = 250_000_000
# Even two threads lose a sixth to the GIL, which over this many fields costs more than starting processes.
_FIELDS_WORTH_PROCESSES = 500
# Idle processes end by themselves, in case the one that started them was killed.
_IDLE_PROCESS_SECONDS = 120


@dataclass(frozen=True)
class Engine:
    pool: Workers
    workers: int
    tile_px: int

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        results: dict[int, Result] = {}

        def note(number: int, result: tuple[Result] | Failure) -> list[Task]:
            if isinstance(result, Failure):
                raise InputError(result.cause)
            results[number] = result[0]
            return []

        calls = (partial(_boxed, function, item) for item in items)
        feed(self.pool, (Task(call, partial(note, number)) for number, call in enumerate(calls)))
        return [results[number] for number in range(len(results))]

    def run(self, jobs: Sequence[Job], advance: Callable[[float], None] = lambda fields: None) -> list[Any]:
        """Each job's result or `Failure`, in order. `advance` hears of progress, in fields."""
        results: list[Any] = [None] * len(jobs)
        runs = (
            FieldRun(job, self.tile_px, partial(results.__setitem__, number), advance)
            for number, job in enumerate(jobs)
        )
        self.complete(runs, [job.field for job in jobs])
        return results

    def complete(self, runs: Iterable[FieldRun], fields: Sequence[Field]) -> None:
        """Each is taken from `runs` only when a worker is about to need it. They are of `fields`, or of some."""
        rest = iter(runs)
        first = list(islice(rest, 1))
        tasks = (task for run in chain(first, rest) for task in run.start())
        if first and self._processes_repay(fields, math.prod(first[0].job.shape)):
            if len(first[0].job.tiles(first[0].tile_px)) == 1:
                feed(self.pool, islice(tasks, 1))  # What it compiles, the processes then find on disk.
            with _processes(self.workers) as processes:
                feed(processes, tasks)
        else:
            feed(self.pool, tasks)

    def _processes_repay(self, fields: Sequence[Field], pixels_each: int) -> bool:
        if self.pool.remote or self.workers == 1 or any(field.in_memory for field in fields):
            return False
        beyond_threads = self.workers > _MOST_THREADS and len(fields) * pixels_each > _PIXELS_WORTH_PROCESSES
        return beyond_threads or len(fields) >= _FIELDS_WORTH_PROCESSES


def _boxed(function: Callable[[Item], Result], item: Item) -> tuple[Result]:
    """So that a `Failure` that the function returns is not taken for the loss of its worker."""
    return (function(item),)


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        count, timeout=_IDLE_PROCESS_SECONDS, initializer=prepare_process, env={"OMP_NUM_THREADS": "1"}
    )
    try:
        yield Workers(pool.submit, lambda: count, remote=True)
    except BrokenExecutor as error:
        raise InputError("a worker process was killed. If memory ran out, use fewer --workers") from error
    finally:
        pool.shutdown(kill_workers=True)


def worker_count(asked: int | None) -> int:
    if asked is not None and asked < 1:
        raise InputError(f"workers must be at least 1, not {asked}")
    return int(asked or CPU_COUNT)


def tile_size(asked: int | None) -> int:
    if asked is not None and asked < _SMALLEST_TILE_PX:
        raise InputError(f"the tile size must be at least {_SMALLEST_TILE_PX} px, not {asked}")
    return asked or DEFAULT_TILE_PX


@contextmanager
def start_engine(workers: int | None = None, tile_px: int | None = None) -> Iterator[Engine]:
    """On this machine. `map` then runs in threads, so its function may share state."""
    workers, tile_px = worker_count(workers), tile_size(tile_px)
    count = min(workers, _MOST_THREADS)
    threads = ThreadPoolExecutor(count, "paracount")
    try:
        with as_worker():
            yield Engine(Workers(threads.submit, lambda: count), workers, tile_px)
    except Exception:
        threads.shutdown(cancel_futures=True)
        raise
    finally:
        # An interrupt does not wait for tasks, which can take minutes to write a slide's labels.
        threads.shutdown(wait=False, cancel_futures=True)
