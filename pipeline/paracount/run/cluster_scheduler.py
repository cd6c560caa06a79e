"""Compute graphs on a Dask cluster."""

import pickle
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import cloudpickle
from dask.task_spec import Task, TaskRef
from distributed import KilledWorker, as_completed

from paracount import __version__
from paracount.counter import Failure
from paracount.run.graph import Graph, WorkersDied
from paracount.run.processes import prepare_process
from paracount.run.workers import Workers
from paracount_storage.errors import InputError

_LOST = "the connection to the scheduler was lost"
_DIED = WorkersDied("every worker that tried it died. If memory ran out, lower --tile-size")
_TASKS_A_THREAD = 8


def cluster_workers(client: Any, tile_px: int) -> Workers:
    scheduler = _ClusterScheduler(client)
    return Workers(scheduler, scheduler.threads, tile_px)


class _ClusterScheduler:
    remote = True

    def __init__(self, client: Any) -> None:
        self._client, self._threads, self._asked = client, 1, -1

    @property
    def threads(self) -> int:
        if self._asked != (second := int(time.monotonic())):
            with self._reaching_scheduler():
                self._threads, self._asked = max(sum(self._client.nthreads().values()), 1), second
        return self._threads

    @property
    def batch_tasks(self) -> int:
        return _TASKS_A_THREAD * self.threads

    def compute(self, graphs: Iterable[Graph]) -> None:
        """The next graph is submitted while the last is still running, so no worker waits for it."""
        rest, listeners = iter(graphs), dict[Hashable, Callable[[Any], None]]()
        finished = as_completed(loop=self._client.loop, with_results=True, raise_errors=False)
        try:
            while True:
                while len(listeners) < self.batch_tasks and (graph := next(rest, None)):
                    listeners |= graph.listeners
                    finished.update(self._submit(graph))
                if not listeners:
                    return
                future, result = next(finished)
                listeners.pop(future.key)(result if future.status == "finished" else _failure(future))
        finally:
            finished.clear()  # Dask cancels the tasks whose futures are dropped.

    def _submit(self, graph: Graph) -> list[Any]:
        tasks = {key: _sealed(key, task) for key, task in graph.tasks.items()}
        with self._reaching_scheduler(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # It is the model, which cannot be read from disk.
            return list(self._client.get(tasks, list(graph.listeners), sync=False))

    @contextmanager
    def _reaching_scheduler(self) -> Iterator[None]:
        if self._client.status != "running":
            raise InputError(_LOST)
        try:
            yield
        except OSError as error:
            raise InputError(_LOST) from error


def _failure(future: Any) -> Failure:
    try:
        future.result()
    except KilledWorker:
        return _DIED
    except CancelledError as error:
        raise InputError(_LOST) from error
    raise InputError(_LOST)


def _sealed(key: Hashable, task: Any) -> Any:
    """With the same name and dependencies. Its arguments go as bytes, or the scheduler would open their device."""
    needed = list(task.dependencies)
    return Task(key, _run_sealed, __version__, cloudpickle.dumps((task, needed)), *map(TaskRef, needed))


def _run_sealed(version: str, pickled: bytes, *inputs: Any) -> Any:
    if version != __version__:  # Dask compares only the versions of its own packages.
        raise InputError(f"a worker has paracount {__version__}, not {version}. Install one version everywhere")
    prepare_process()
    task, needed = pickle.loads(pickled)
    return task(dict(zip(needed, inputs, strict=True)))
