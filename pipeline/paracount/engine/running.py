"""Run graphs on this machine's cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
DEFAULT_TILE_PX = 3072
_SMALLEST_TILE_PX = 32
# Graphs of about this many tasks a worker keep the scheduler's memory flat and its idle tail short.
_TASKS_PER_WORKER = 64


@dataclass(frozen=True)
class Engine:
    pool: ThreadPoolExecutor
    workers: int
    tile_px: int

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        graph: Graph = {("item", number): (partial(function, item),) for number, item in enumerate(items)}
        return list(self._compute(graph, list(graph), lambda share: None))

    def run(self, jobs: Sequence[Job], advance: Callable[[float], None] = lambda fields: None) -> Iterator[Any]:
        """Each job's result or `Failure`, in order. `advance` hears of progress, in fields."""
        graph: Graph = {}
        keys = []
        for number, job in enumerate(jobs):
            tasks, key = field_graph(job, number, self.tile_px)
            graph |= tasks
            keys.append(key)
            if len(graph) >= _TASKS_PER_WORKER * self.workers or number == len(jobs) - 1:
                yield from self._compute(graph, keys, advance)
                graph, keys = {}, []

    def _compute(self, graph: Graph, keys: list[Any], advance: Callable[[float], None]) -> Sequence[Any]:
        def after_task(key: tuple[Any, ...], *_: Any) -> None:
            if key[0] == TILE_TASK:
                advance(key[-1])

        callbacks = [(None, None, None, after_task, None)]
        return tuple(get_async(self.pool.submit, self.workers, graph, keys, callbacks=callbacks, chunksize=1))


@contextmanager
def start_engine(workers: int | None = None, tile_px: int | None = None) -> Iterator[Engine]:
    """Threads, by default one a core. The kernels release the GIL, so libraries' own threads would only compete."""
    workers, tile_px = CPU_COUNT if workers is None else workers, DEFAULT_TILE_PX if tile_px is None else tile_px
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    if tile_px < _SMALLEST_TILE_PX:
        raise InputError(f"the tile size must be at least {_SMALLEST_TILE_PX} px, not {tile_px}")
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1), reusing_memory(), ThreadPoolExecutor(workers, "paracount") as pool:
            yield Engine(pool, workers, tile_px)
    finally:
        cv2.setNumThreads(opencv_threads)
