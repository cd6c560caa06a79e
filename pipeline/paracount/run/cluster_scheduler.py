"""Compute graphs on a Dask cluster."""

import pickle
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef
from distributed import KilledWorker, as_completed
from distributed.protocol.pickle import dumps

from paracount import __version__
from paracount.counter import Failure
from paracount.run.graph import Graph, WorkersDied, tell_each
from paracount.run.processes import prepare_process
from paracount.run.workers import Workers
from paracount_storage.errors import InputError

_LOST = "the connection to the scheduler was lost"
_DIED = WorkersDied("every worker that tried it died. If memory ran out, lower --tile-size")
_TASKS_A_THREAD, _BUNDLES_A_THREAD = 8, 3


def cluster_workers(client: Any, tile_px: int) -> Workers:
    scheduler = _ClusterScheduler(client)
    return Workers(scheduler, scheduler.threads, tile_px)


class _ClusterScheduler:
    remote = True

    def __init__(self, client: Any) -> None:
        self._client, self._threads, self._asked, self._tasks_a_message = client, 1, -1, 1

    def bundling(self, tasks_a_message: int) -> "_ClusterScheduler":
        (bundling := copy(self))._tasks_a_message = tasks_a_message
        return bundling

    @property
    def threads(self) -> int:
        if self._asked != (second := int(time.monotonic())):
            with self._reaching_scheduler():
                self._threads, self._asked = max(sum(self._client.nthreads().values()), 1), second
        return self._threads

    @property
    def batch_tasks(self) -> int:
        return max(_TASKS_A_THREAD, _BUNDLES_A_THREAD * self._tasks_a_message) * self.threads

    def compute(self, graphs: Iterable[Graph]) -> None:
        """The next graph is submitted while the last is still running, so no worker waits for it."""
        rest, listeners = iter(graphs), dict[Hashable, Callable[[Any], None]]()
        finished = as_completed(loop=self._client.loop, with_results=True, raise_errors=False)
        try:
            while True:
                while len(listeners) < _BUNDLES_A_THREAD * self.threads and (graph := next(rest, None)):
                    _bundle(graph, min(self._tasks_a_message, len(graph.tasks) // (_BUNDLES_A_THREAD * self.threads)))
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


def _bundle(graph: Graph, size: int) -> None:
    """Join fields that are one task each. A task costs the scheduler a fifth of the time that counts a camera field."""
    needed = set().union(*(task.dependencies for task in graph.tasks.values()))
    whole = [key for key in graph.listeners if key not in needed and not graph.tasks[key].dependencies]
    for start in range(0, len(whole), size) if size > 1 else ():
        keys = whole[start : start + size]
        tasks, listeners = [graph.tasks.pop(key) for key in keys], [graph.listeners.pop(key) for key in keys]
        graph.tasks[keys[0]] = Task(keys[0], partial(_run_each, tasks))
        graph.listeners[keys[0]] = partial(tell_each, listeners)


def _run_each(tasks: list[Any]) -> list[Any]:
    return [task() for task in tasks]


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
    return Task(key, _run_sealed, __version__, dumps((task, needed)), *map(TaskRef, needed))


def _run_sealed(version: str, pickled: bytes, *inputs: Any) -> Any:
    if version != __version__:  # Dask compares only the versions of its own packages.
        raise InputError(f"a worker has paracount {__version__}, not {version}. Install one version everywhere")
    prepare_process()
    task, needed = pickle.loads(pickled)
    return task(dict(zip(needed, inputs, strict=True)))
