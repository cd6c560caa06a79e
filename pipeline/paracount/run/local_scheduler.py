"""Compute graphs on this machine's threads or processes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from dask.callbacks import Callback
from dask.local import get_async

from paracount.run.graph import Graph
from paracount.run.processes import prepare_process
from paracount_storage.errors import InputError

# Idle processes end by themselves, in case the one that started them was killed.
_IDLE_PROCESS_SECONDS = 120
# Workers idle while a batch's last tasks end, which is then a hundredth of its time.
_MESSAGES_A_WORKER = 64


@dataclass(frozen=True)
class LocalScheduler:
    pool: Executor
    threads: int
    tasks_a_message: int = 1
    remote: bool = False

    @property
    def batch_tasks(self) -> int:
        return self.threads * max(_MESSAGES_A_WORKER, 16 * self.tasks_a_message)

    def bundling(self, tasks_a_message: int) -> "LocalScheduler":
        return self

    def compute(self, graphs: Iterable[Graph]) -> None:
        for graph in graphs:
            self._get(graph, partial(_tell, graph))

    def _get(self, graph: Graph, hear: Callable[[Any, Any], None]) -> None:
        needed = set().union(*(task.dependencies for task in graph.tasks.values()))
        listening = None, None, None, lambda key, result, *state: hear(key, result), None
        get_async(
            self.pool.submit,
            # A second task waits behind each, so that no worker waits while a checkpoint is written.
            2 * self.threads,
            graph.tasks,
            [key for key in graph.tasks if key not in needed],
            callbacks=[*Callback.active, listening],
            chunksize=min(self.tasks_a_message, len(graph.tasks) // (8 * self.threads) + 1),
        )


class _ProcessScheduler(LocalScheduler):
    def bundling(self, tasks_a_message: int) -> LocalScheduler:
        return replace(self, tasks_a_message=tasks_a_message)

    def compute(self, graphs: Iterable[Graph]) -> None:
        """A thread feeds the processes, so that they do not wait while this one reads the next batch's headers."""
        feeder, news, running = ThreadPoolExecutor(1, "paracount"), SimpleQueue[Callable[[], Any] | Future[None]](), 0

        def report(graph: Graph, key: Any, result: Any) -> None:
            news.put(partial(_tell, graph, key, result))

        def hear_a_graph() -> None:
            while not isinstance(item := news.get(), Future):
                item()
            item.result()

        try:
            for running, graph in enumerate(graphs, 1):
                feeder.submit(self._get, graph, partial(report, graph)).add_done_callback(news.put)
                if running > 1:
                    hear_a_graph()
            if running:
                hear_a_graph()
        finally:
            feeder.shutdown(wait=False, cancel_futures=True)


def _tell(graph: Graph, key: Any, result: Any) -> None:
    if listener := graph.listeners.pop(key, None):
        listener(result)


@contextmanager
def process_scheduler(count: int) -> Iterator[LocalScheduler]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        count, timeout=_IDLE_PROCESS_SECONDS, initializer=prepare_process, env={"OMP_NUM_THREADS": "1"}
    )
    try:
        yield _ProcessScheduler(pool, count)
    except BrokenExecutor as error:
        raise InputError("a worker process was killed. If memory ran out, use fewer --workers") from error
    finally:
        pool.shutdown(kill_workers=True)
