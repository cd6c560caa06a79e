"""Progress with rate and time left: a bar on a terminal, and otherwise plain lines for a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task
from rich.text import Text

_SECONDS_BETWEEN_LINES = 10


class Advance(Protocol):
    def __call__(self, fields: float, /, *, reused: bool = False) -> None:
        """Work that is `reused` from an earlier run says nothing of the rate."""


class _StatusColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_status(task))


def _status(task: Task) -> str:
    done, total = task.completed + task.fields["reused"], task.fields["count"]
    parts = [f"{int(done + 1e-6)}/{total} fields ({done / total if total else 1:.0%})"]
    if (rate := task.completed / (task.elapsed or 1)) > 0:
        parts += [f"{rate:.3g} fields/s", f"{timedelta(seconds=round(max(total - done, 0) / rate))} left"]
    return ", ".join(parts)


@contextmanager
def progress_bar(fields: int, *, shown: bool) -> Iterator[Advance]:
    """Yields the function that advances it, in fields. It is written to standard error."""
    console = Console(stderr=True)
    drawn = shown and console.is_terminal
    progress = Progress(BarColumn(), _StatusColumn(), console=console, disable=not drawn, refresh_per_second=4)
    number = progress.add_task("", total=fields, count=fields, reused=0)
    task = progress.tasks[0]

    def advance(amount: float, /, *, reused: bool = False) -> None:
        if reused:
            earlier = task.fields["reused"] + amount
            progress.update(number, total=fields - earlier, reused=earlier)
        else:
            progress.advance(number, amount)

    if drawn or not shown:
        with progress:
            yield advance
    else:
        with _logged(task):
            yield advance


@contextmanager
def _logged(task: Task) -> Iterator[None]:
    ended = Event()

    def write_line() -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), _status(task), file=sys.stderr, flush=True)

    def write_lines() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LINES):
            write_line()

    Thread(target=write_lines, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        write_line()
