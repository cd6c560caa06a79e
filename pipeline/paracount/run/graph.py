"""A field's Dask graph: read, calibrate, detect, score, resolve and tabulate.

Stages that pass a window's pixels to each other are fused into one task, whose name lists them, so those stay put.
A field that is one tile is thus one task, and so is a batch of them for a device.
A `Failure` takes the place of a result, and flows on to the last stage.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import batched, groupby
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, List, Task

from paracount.counter import Failure
from paracount.run.packing import pack, unpack
from paracount.run.processes import release_memory
from paracount.tiling import Analysis, Tile, UnusableFieldError, neighbours, split
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.results.journal import SavedTiles

Key = tuple[Any, ...]
_ALL_STAGES = "read-calibrate-detect-score-resolve-tabulate"


class OutOfMemory(Failure):
    """Smaller tiles may still do."""


class WorkersDied(Failure):
    """Dask blames every task that a dying worker held, so this one may do well alone."""


@dataclass
class Graph:
    """Each of `listeners` is called, in the submitting process, with the result of its task as soon as there is one."""

    tasks: dict[Hashable, Any] = field(default_factory=dict)
    listeners: dict[Hashable, Callable[[Any], None]] = field(default_factory=dict)
    # Whether to keep the stages apart, as a drawing does.
    fused: bool = True

    def add(self, stages: Sequence[Any], listener: Callable[[Any], None] | None = None) -> Any:
        """Add tasks that lead to the last, and return a reference to its result."""
        names, (last, *place) = [task.key[0].partition("-")[0] for task in stages], stages[-1].key
        if self.fused and len(stages) > 1:
            name = "-".join(names) + last.removeprefix(names[-1])
            stages = [Task.fuse(*stages, key=(name, *place))]
        self.tasks |= {task.key: task for task in stages}
        self.listeners |= {stages[-1].key: listener} if listener else {}
        return stages[-1].ref()


@dataclass(frozen=True)
class Job:
    """What the workers need to know of a field. `tabulate` turns its findings into the result, and may write files."""

    field: Field
    channels: tuple[str, ...]
    analysis: Analysis
    tabulate: Callable[[Any], Any] = lambda findings: findings

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.field.shape(self.channels)

    def tiles(self, tile_px: int, halo_px: int = 0) -> list[Tile]:
        return split(self.shape, tile_px, halo_px, self.analysis.alignment_px)


@dataclass
class FieldRun:
    """`done` gets the job's result or `Failure`, and `advance` hears of progress, in fields.

    With `saved`, each tile's report is kept there as it arrives, and none that is there already is made again.
    Up to `fields_a_batch` fields of one tile, in a row and with one shape and `calibration`, share a task.
    """

    job: Job
    tile_px: int
    done: Callable[[Any], None]
    advance: Callable[[float], None]
    saved: SavedTiles | None = None
    fields_a_batch: int = 1
    calibration: Any = None
    progress: float = 0.0

    @property
    def pixels_a_task(self) -> int:
        return min(math.prod(self.job.shape), self.tile_px**2) * self.fields_a_batch

    def move(self, fields: float) -> None:
        self.progress += fields
        self.advance(fields)


def new_token() -> str:
    """It keeps apart the keys of runs that share a cluster. The dashboard leaves it out of a task's name."""
    return f"0{uuid4().hex[:11]}"


def in_batches(runs: Iterable[FieldRun]) -> Iterator[Sequence[FieldRun]]:
    def kind(run: FieldRun) -> tuple[Any, ...]:
        together = run.fields_a_batch > 1 and max(run.job.shape) <= run.tile_px
        return (run.fields_a_batch, run.job.shape, run.calibration) if together else (1,)

    for (most, *_), alike in groupby(runs, kind):
        yield from batched(alike, most)


def add_batch(
    graph: Graph, runs: Sequence[FieldRun], token: str, number: int, done: Callable[[FieldRun, Any], None]
) -> None:
    """One from `in_batches`. `number` orders the batches, and `done` gets each field's result."""
    first, listeners = runs[0], [partial(done, run) for run in runs]
    if len(tiles := first.job.tiles(first.tile_px)) > 1:
        add_field(graph, first, token, number, listeners[0])
        return
    # Building, fusing and sending a task for each stage would cost a small field a tenth of its time.
    task = Task((f"{_ALL_STAGES}-{token}", number), _whole_fields, [run.job for run in runs], tiles[0])
    graph.add([task], partial(tell_each, listeners))


def tell_each(listeners: Sequence[Callable[[Any], None]], results: list[Any] | Failure) -> None:
    for number, listener in enumerate(listeners):
        listener(results if isinstance(results, Failure) else results[number])


def add_field(graph: Graph, run: FieldRun, token: str, number: int, done: Callable[[Any], None]) -> None:
    """With tasks for each tile. `done` gets the result."""

    def task(stage: str, place: tuple[int, ...], function: Callable[..., Any], *inputs: Any) -> Any:
        return Task((f"{stage}-{token}", number, *place), _unless_failed, function, *inputs)

    def judging(job: Any, step: int, prior: Any) -> Callable[[int], list[Any]]:
        """Gives the stages that make a tile's report."""
        chosen = passes[step]
        tiles, sharing = (run.job.tiles(run.tile_px, halo_px) for halo_px in (chosen.halo_px, chosen.shared_px))
        around = list(neighbours(sharing)) if chosen.shared_px else []

        def detecting(place: int) -> list[Any]:
            read = task("read", (step, place), _read_if_needed, job, step, tiles[place], prior)
            name = "calibrate" if chosen.calibrates else "detect"
            return [read, task(name, (step, place), _detect, job, step, read.ref(), tiles[place], prior)]

        def alone(place: int) -> list[Any]:
            stages = detecting(place)
            arguments = job, step, stages[-1].ref(), tiles[place], prior
            return [*stages, task("score", (step, place), _score, *arguments)] if chosen.score else stages

        def among_neighbours(place: int) -> list[Any]:
            own, *others = map(detected, [place, *around[place]])
            return [task("score", (step, place), _score, job, step, own, sharing[place], prior, *others)]

        detected = cache(lambda place: graph.add(detecting(place)))
        return among_neighbours if chosen.shared_px else alone

    tiles = run.job.tiles(run.tile_px)
    passes, prior = run.job.analysis.passes, None
    # A task of its own, so that a cluster sends the model to each worker once and not with every tile.
    job = graph.add([Task((f"plan-{token}", number), _same, run.job)])
    for step in range(len(passes)):
        saved, share = run.saved.reports(run.tile_px, step) if run.saved else {}, 1 / len(tiles) / len(passes)
        run.move(share * len(saved))
        reports, stages_of = [], judging(job, step, prior)
        for place in range(len(tiles)):
            if place in saved:
                reports.append(graph.add([DataNode((f"checkpoint-{token}", number, step, place), saved[place])]))
                continue
            stages = stages_of(place)
            stages += [task("checkpoint", (step, place), pack, stages[-1].ref())] if run.saved else []
            reports.append(graph.add(stages, partial(_tile_done, run, step, place, share)))
        stages = [task("resolve", (step,), _resolve_saved if run.saved else _resolve, job, step, List(*reports), prior)]
        if step == len(passes) - 1:
            graph.add([*stages, task("tabulate", (), _tabulate, job, stages[0].ref())], done)
        else:
            prior = graph.add(stages)


def _tile_done(run: FieldRun, step: int, place: int, share: float, report: Any) -> None:
    if run.saved and not isinstance(report, Failure):
        run.saved.add(run.tile_px, step, place, report)
    run.move(share)


def _unless_failed(function: Callable[..., Any], *inputs: Any) -> Any:
    for value in inputs:
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, Failure):
                return part
    try:
        return function(*inputs)
    except MemoryError as error:  # CuPy's OutOfMemoryError is one.
        return OutOfMemory(f"out of memory, even in small tiles: {error}")
    except UnusableFieldError as error:
        return Failure.of(error)


def _whole_fields(jobs: list[Job], tile: Tile) -> list[Any]:
    images, priors = [_unless_failed(_read, job, tile) for job in jobs], [None] * len(jobs)
    for step, chosen in enumerate(jobs[0].analysis.passes):
        reports = _detect_together(jobs, step, images, tile, priors) if len(jobs) > 1 else {}
        for number, (job, prior) in enumerate(zip(jobs, priors, strict=True)):
            arguments = job, step, images[number], tile, prior
            report = reports[number] if number in reports else _unless_failed(_detect, *arguments)
            report = _unless_failed(_score, job, step, report, tile, prior) if chosen.score else report
            priors[number] = _unless_failed(_resolve, job, step, [report], prior)
    return [_unless_failed(_tabulate, *pair) for pair in zip(jobs, priors, strict=True)]


def _detect_together(jobs: list[Job], step: int, images: list[Any], tile: Tile, priors: list[Any]) -> dict[int, Any]:
    """By number, those that have not failed. It is empty if the pass has no batches, or memory runs out."""
    passes = [job.analysis.passes[step] for job in jobs]
    sound = [n for n in range(len(jobs)) if not isinstance(images[n], Failure) and not isinstance(priors[n], Failure)]
    if sound and (detect := passes[0].detect_together):
        with suppress(MemoryError):
            found = detect([images[n] for n in sound], tile, [priors[n] for n in sound])
            return {n: passes[n].keep(one, images[n], tile) for n, one in zip(sound, found, strict=True)}
    return {}


def _same(job: Job) -> Job:
    return job


def _read_if_needed(job: Job, step: int, tile: Tile, prior: Any) -> list[Array] | Failure:
    return _read(job, tile) if job.analysis.passes[step].needs_pixels(tile, prior) else []


def _read(job: Job, tile: Tile) -> list[Array] | Failure:
    try:
        return job.field.read(job.channels, tile.window)
    except InputError as error:
        return Failure.of(error)


def _detect(job: Job, step: int, images: list[Array], tile: Tile, prior: Any) -> Any:
    chosen = job.analysis.passes[step]
    return chosen.keep(chosen.detect(images, tile, prior), images, tile)


def _score(job: Job, step: int, detected: Any, tile: Tile, prior: Any, *others: Any) -> Any:
    score = job.analysis.passes[step].score
    assert score
    return score(detected, tile, prior, *others)


def _resolve(job: Job, step: int, reports: list[Any], prior: Any) -> Any:
    return job.analysis.passes[step].resolve(reports, prior)


def _resolve_saved(job: Job, step: int, reports: list[bytes], prior: Any) -> Any:
    release_memory()
    resolved = _resolve(job, step, list(map(unpack, reports)), prior)
    release_memory()
    return resolved


def _tabulate(job: Job, findings: Any) -> Any:
    return job.tabulate(findings)
