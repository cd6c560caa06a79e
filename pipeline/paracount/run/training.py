"""The workers and the progress bar, in the form that the trainer uses them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from paracount.counter import Plan
from paracount.learning.trainer import Runner
from paracount.run.graph import Job
from paracount.run.progress import progress_bar
from paracount.run.workers import Workers
from paracount.tiling import Analysis
from paracount_kernels.backend import Backend


def training_runner(workers: Workers, backend: Backend, *, progress: bool) -> Runner:
    """The workers must be this machine's, whose threads can share the bar."""

    def map_fields(function: Callable[[Any], Any], fields: Iterable[Any]) -> list[Any]:
        def counted(field: Any) -> Any:
            result = function(field)
            advance(1)
            return result

        with progress_bar(len(listed := list(fields)), shown=progress) as advance:
            return workers.map("train", counted, listed)

    def analyse(plans: Sequence[Plan], analyses: Sequence[Analysis]) -> list[Any]:
        jobs = [Job(plan.field, plan.channels, analysis) for plan, analysis in zip(plans, analyses, strict=True)]
        with progress_bar(len(jobs), shown=progress) as advance:
            return workers.analyse(jobs, advance)

    return Runner(backend, workers.mapper, map_fields, analyse)
