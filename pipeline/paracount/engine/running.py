"""Run graphs on this machine's cores."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import cv2
from dask.local import get_async
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from paracount.engine.graph import TILE_TASK, Graph, Job, field_graph
from paracount.engine.memory import reusing_memory
from paracount_storage.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# An ordinary camera field fits in one tile.
DEFAULT_TILE_PX = 2560
_SMALLEST_TILE_PX = 32
# Graphs of about this many tasks a worker keep the scheduler's memory flat and its idle tail short.
_TASKS_PER_WORKER = 64
# The Python between kernels holds the GIL, so more threads than this only slow each other down.
_MOST_THREADS = 5
# Processes have no such limit, but take seconds to start. This much work repays that.
_PIXELS_WORTH_PROCESSES = 250_000_000

_process_setup = ExitStack()


@dataclass(frozen=True)
class Engine:
    threads: Executor
    workers: int
    tile_px: int

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        graph: Graph = {("item", number): (partial(function, item),) for number, item in enumerate(items)}
        return list(self._compute(self.threads, graph, list(graph), lambda share: None))

    def run(self, jobs: Sequence[Job], advance: Callable[[float], None] = lambda fields: None) -> list[Any]:
        """Each job's result or `Failure`, in order. `advance` hears of progress, in fields."""
        graph: Graph = {}
        keys = []
        results: list[Any] = []
        with self._executor(jobs) as executor:
            for number, job in enumerate(jobs):
                tasks, key = field_graph(job, number, self.tile_px)
                graph |= tasks
                keys.append(key)
                if len(graph) >= _TASKS_PER_WORKER * self.workers or number == len(jobs) - 1:
                    results += self._compute(executor, graph, keys, advance)
                    graph, keys = {}, []
        return results

    @contextmanager
    def _executor(self, jobs: Sequence[Job]) -> Iterator[Executor]:
        pixels = sum(math.prod(job.field.shape(job.channels)) for job in jobs)
        in_memory = any(plane.source.in_memory for job in jobs for plane in job.field.channels.values())
        if self.workers <= _MOST_THREADS or pixels < _PIXELS_WORTH_PROCESSES or in_memory:
            yield self.threads
            return
        # Unlike multiprocessing, loky does not run the user's script again in each worker.
        from loky import ProcessPoolExecutor

        with ProcessPoolExecutor(self.workers, initializer=_prepare_process, env={"OMP_NUM_THREADS": "1"}) as processes:
            yield processes

    def _compute(
        self, executor: Executor, graph: Graph, keys: list[Any], advance: Callable[[float], None]
    ) -> list[Any]:
        def after_task(key: tuple[Any, ...], *_: Any) -> None:
            if key[0] == TILE_TASK:
                advance(key[-1])

        callbacks = [(None, None, None, after_task, None)]
        return list(get_async(executor.submit, 2 * self.workers, graph, keys, callbacks=callbacks, chunksize=1))


@contextmanager
def _as_worker() -> Iterator[None]:
    """There is a worker for each core, so libraries' own threads would only compete."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1), reusing_memory():
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


def _prepare_process() -> None:
    _process_setup.enter_context(_as_worker())


def worker_count(asked: int | None) -> int:
    if asked is not None and asked < 1:
        raise InputError(f"workers must be at least 1, not {asked}")
    return int(asked or CPU_COUNT)


@contextmanager
def start_engine(workers: int | None = None, tile_px: int | None = None) -> Iterator[Engine]:
    workers, tile_px = worker_count(workers), DEFAULT_TILE_PX if tile_px is None else tile_px
    if tile_px < _SMALLEST_TILE_PX:
        raise InputError(f"the tile size must be at least {_SMALLEST_TILE_PX} px, not {tile_px}")
    with _as_worker(), ThreadPoolExecutor(min(workers, _MOST_THREADS), "paracount") as threads:
        yield Engine(threads, workers, tile_px)
