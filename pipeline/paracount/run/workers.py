"""Give Dask the graphs of a run, a bounded batch at a time, on this machine's threads or processes or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain, islice
from typing import Any, Protocol, TypeVar

from dask.system import CPU_COUNT
from dask.task_spec import Task

from paracount.counter import Failure, Mapper
from paracount.run.graph import FieldRun, Graph, Job, OutOfMemory, WorkersDied, add_batch, in_batches, new_token
from paracount.run.local_scheduler import LocalScheduler, process_scheduler
from paracount.run.processes import as_worker
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

Item = TypeVar("Item")
Result = TypeVar("Result")

# An ordinary camera field fits in one tile.
DEFAULT_TILE_PX = 2560
_SMALLEST_TILE_PX = 32
# Below this a window is mostly halo, and halving the tile frees little.
_SMALLEST_RETRY_PX = 256
# The Python between kernels holds the GIL, so more threads than this only slow each other down.
_MOST_THREADS = 5
# Processes have no such limit, but take seconds to start. This much work repays that.
_PIXELS_WORTH_PROCESSES = 250_000_000
# Even two threads lose a sixth to the GIL, which over this many fields costs more than starting processes.
_FIELDS_WORTH_PROCESSES = 500
# A second or two of work, beside which the cost of sending it to a process is small.
_PIXELS_A_MESSAGE, _MOST_TASKS_A_MESSAGE = 24_000_000, 32
_HEADERS_A_TASK = 64


class Scheduler(Protocol):
    @property
    def remote(self) -> bool: ...

    @property
    def threads(self) -> int:
        """It is asked often, because a cluster's workers come and go."""

    @property
    def batch_tasks(self) -> int:
        """How many tasks to put in one graph. A field is never divided, so a slide's graph can have more."""

    def bundling(self, tasks_a_message: int) -> "Scheduler":
        """One that sends up to so many tasks to a worker at once, if sending costs anything."""

    def compute(self, graphs: Iterable[Graph]) -> None:
        """A listener gets `WorkersDied` if every worker that tried its task died."""


@dataclass(frozen=True)
class Workers:
    scheduler: Scheduler
    count: int
    tile_px: int

    def map(self, stage: str, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`stage` names the tasks."""
        results: dict[int, Result] = {}
        name = f"{stage}-{new_token()}"

        def done(number: int, result: tuple[Result] | Failure) -> None:
            if isinstance(result, Failure):
                raise InputError(result.cause)
            results[number] = result[0]

        def add(graph: Graph, number: int, item: Item) -> None:
            graph.add([Task((name, number), partial(_boxed, function, item))], partial(done, number))

        self.scheduler.compute(self._graphs(items, add))
        return [results[number] for number in range(len(results))]

    def mapper(self, stage: str) -> Mapper:
        return partial(self.map, stage)

    def opened(self, fields: Sequence[Field]) -> Sequence[Field]:
        """A cluster's workers read the headers and versions, which would be most of the client's work."""
        if not self.scheduler.remote or len(fields) <= _HEADERS_A_TASK:
            return fields
        return list(chain.from_iterable(self.map("open", _opened, batched(fields, _HEADERS_A_TASK))))

    def analyse(self, jobs: Sequence[Job], advance: Callable[[float], None] = lambda fields: None) -> list[Any]:
        """Each job's result or `Failure`, in order. `advance` hears of progress, in fields."""
        results: list[Any] = [None] * len(jobs)
        runs = (
            FieldRun(job, self.tile_px, partial(results.__setitem__, number), advance)
            for number, job in enumerate(jobs)
        )
        self.complete(runs, [job.field for job in jobs])
        return results

    def complete(self, runs: Iterable[FieldRun], fields: Sequence[Field]) -> None:
        """Each is taken from `runs` only for the batch that it is in. They are of `fields`, or of some."""
        rest = iter(runs)
        if not (first := list(islice(rest, 1))):
            return
        tasks_a_message = min(_PIXELS_A_MESSAGE // first[0].pixels_a_task or 1, _MOST_TASKS_A_MESSAGE)
        with ExitStack() as stack:
            scheduler = self.scheduler
            if self._processes_repay(fields, first[0].job.shape):
                if len(first[0].job.tiles(first[0].tile_px)) == 1:
                    self._complete([first.pop()])  # What it compiles, the processes then find on disk.
                scheduler = stack.enter_context(process_scheduler(self.count))
            replace(self, scheduler=scheduler.bundling(tasks_a_message))._complete(chain(first, rest))

    def _complete(self, runs: Iterable[FieldRun], *, alone: bool = False) -> None:
        token, too_large, suspects = new_token(), list[FieldRun](), list[FieldRun]()

        def done(run: FieldRun, result: Any) -> None:
            smaller_px = min(run.tile_px, max(run.job.shape)) // 2 if isinstance(result, OutOfMemory) else 0
            if smaller_px >= _SMALLEST_RETRY_PX:
                run.move(-run.progress)
                too_large.append(replace(run, tile_px=smaller_px))
            elif isinstance(result, WorkersDied) and not alone:
                run.move(-run.progress)
                suspects.append(run)
            else:
                run.done(result)
                run.move(1 - run.progress)

        def add(graph: Graph, number: int, batch: Sequence[FieldRun]) -> None:
            add_batch(graph, batch, token, number, done)

        self.scheduler.compute(self._graphs(in_batches(runs), add))
        if too_large:
            self._complete(too_large, alone=alone)
        for suspect in suspects:
            self._complete([suspect], alone=True)

    def _graphs(self, items: Iterable[Item], add: Callable[[Graph, int, Item], None]) -> Iterator[Graph]:
        graph = Graph()
        for number, item in enumerate(items):
            add(graph, number, item)
            if len(graph.tasks) >= self.scheduler.batch_tasks:
                yield graph
                graph = Graph()
        if graph.tasks:
            yield graph

    def _processes_repay(self, fields: Sequence[Field], shape: tuple[int, int]) -> bool:
        if self.scheduler.remote or self.count == 1 or any(field.in_memory for field in fields):
            return False
        beyond_threads = self.count > _MOST_THREADS and len(fields) * shape[0] * shape[1] > _PIXELS_WORTH_PROCESSES
        return beyond_threads or len(fields) >= _FIELDS_WORTH_PROCESSES


def _opened(fields: Sequence[Field]) -> Sequence[Field]:
    """Their sources keep what they have read. A fault is met again, and reported, when the field is planned."""
    for one in fields:
        for plane in one.channels.values():
            with suppress(InputError):
                plane.require()
                _ = plane.source.first_version
    return fields


def _boxed[Item, Result](function: Callable[[Item], Result], item: Item) -> tuple[Result]:
    """So that a `Failure` that the function returns is not taken for the loss of its worker."""
    return (function(item),)


def worker_count(asked: int | None) -> int:
    if asked is not None and asked < 1:
        raise InputError(f"workers must be at least 1, not {asked}")
    return int(asked or CPU_COUNT)


def tile_size(asked: int | None) -> int:
    if asked is not None and asked < _SMALLEST_TILE_PX:
        raise InputError(f"the tile size must be at least {_SMALLEST_TILE_PX} px, not {asked}")
    return asked or DEFAULT_TILE_PX


@contextmanager
def local_workers(count: int | None = None, tile_px: int | None = None) -> Iterator[Workers]:
    """On this machine. `map` then runs in threads, so its function may share state."""
    count, tile_px = worker_count(count), tile_size(tile_px)
    threads = min(count, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "paracount")
    try:
        with as_worker():
            yield Workers(LocalScheduler(pool, threads), count, tile_px)
    except Exception:
        pool.shutdown(cancel_futures=True)
        raise
    finally:
        # An interrupt does not wait for tasks, which can take minutes to write a slide's labels.
        pool.shutdown(wait=False, cancel_futures=True)
