"""A progress bar with rate and time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:.3g} fields/s" if speed else "")


@contextmanager
def progress_bar(fields: int, *, shown: bool) -> Iterator[Callable[[float], None]]:
    """Yields the function that advances the bar, in fields. It is drawn on standard error."""
    columns = BarColumn(), TextColumn("{task.completed:.0f}/{task.total} fields"), _RateColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown, refresh_per_second=4) as progress:
        task = progress.add_task("", total=fields)
        yield lambda amount: progress.advance(task, amount)
