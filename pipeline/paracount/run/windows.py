"""Hand tasks to an executor a window at a time, so that nothing grows with their number."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from paracount_storage.images.names import valid_text

# A few tenths of a second of work, beside which the cost of sending it to another process is small.
_BUNDLE_PIXELS, _BUNDLE_TASKS = 12_000_000, 32


@dataclass(frozen=True)
class Failure:
    """Why a field has no result."""

    cause: str

    @property
    def line(self) -> str:
        """The cause as a table can hold it, whatever the names of files in it."""
        return " ".join(valid_text(self.cause).split())


class WorkersDiedError(Exception):
    """Every worker that tried a task died."""


@dataclass(frozen=True)
class Task:
    """`call` runs in a worker. `then` runs here with its result, and gives the tasks that can now start.

    A task that does not say how many `pixels` it reads travels alone.
    """

    call: Callable[[], Any]
    then: Callable[[Any], Iterable["Task"]]
    pixels: int = _BUNDLE_PIXELS


@dataclass(frozen=True)
class Workers:
    """`count` is asked often, because a cluster's workers come and go."""

    submit: Callable[[Callable[[], Any]], Future[Any]]
    count: Callable[[], int]
    remote: bool = False
    result: Callable[[Future[Any]], Any] = Future.result


def feed(workers: Workers, tasks: Iterable[Task]) -> None:
    """Tasks that follow from others go first, so that few fields are open at once."""
    fresh, following = iter(tasks), deque[Task]()
    running: dict[Future[Any], list[Task]] = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    submitted = 0
    try:
        while True:
            window = (3 if workers.remote else 2) * workers.count()
            # Bundles start small, so that a short job still reaches every worker.
            most = min(1 + submitted // window, _BUNDLE_TASKS) if workers.remote else 1
            if len(running) < window and finished.empty() and (bundle := _next_bundle(following, fresh, most)):
                future = workers.submit(partial(_call_each, [task.call for task in bundle]))
                running[future], submitted = bundle, submitted + 1
                future.add_done_callback(finished.put)
            elif running:
                future = finished.get()
                following += _conclude(running.pop(future), partial(workers.result, future))
            else:
                return
    finally:
        for future in running:
            future.cancel()


def _next_bundle(following: deque[Task], fresh: Iterator[Task], most: int) -> list[Task]:
    bundle: list[Task] = []
    while len(bundle) < most and (task := following.popleft() if following else next(fresh, None)):
        if bundle and task.pixels + sum(other.pixels for other in bundle) > _BUNDLE_PIXELS:
            following.appendleft(task)
            break
        bundle.append(task)
    return bundle


def _call_each(calls: list[Callable[[], Any]]) -> list[Any]:
    return [call() for call in calls]


def _conclude(bundle: list[Task], fetch: Callable[[], list[Any]]) -> list[Task]:
    try:
        results = fetch()
    except WorkersDiedError as error:
        if len(bundle) > 1:  # Alone, only the task that kills its workers fails.
            return [replace(task, pixels=_BUNDLE_PIXELS) for task in bundle]
        results = [Failure(str(error))]
    return [later for task, result in zip(bundle, results, strict=True) for later in task.then(result)]
