"""A field's Dask graph: read, calibrate, detect, score, resolve and tabulate.

Stages that pass a window's pixels to each other are fused into one task, whose name lists them, so those stay put.
A field that is one tile is thus one task. A `Failure` takes the place of a result, and flows on to the last stage.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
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
    """

    job: Job
    tile_px: int
    done: Callable[[Any], None]
    advance: Callable[[float], None]
    saved: SavedTiles | None = None
    progress: float = 0.0

    @property
    def pixels_a_task(self) -> int:
        return min(math.prod(self.job.shape), self.tile_px**2)

    def move(self, fields: float) -> None:
        self.progress += fields
        self.advance(fields)


def new_token() -> str:
    """It keeps apart the keys of runs that share a cluster. The dashboard leaves it out of a task's name."""
    return f"0{uuid4().hex[:11]}"


def add_field(graph: Graph, run: FieldRun, token: str, number: int, done: Callable[[Any], None]) -> None:
    """`number` orders the fields, and `done` gets the result."""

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
    if len(tiles) == 1:
        # Building, fusing and sending a task for each stage would cost a small field a tenth of its time.
        graph.add([Task((f"{_ALL_STAGES}-{token}", number), _whole_field, run.job, tiles[0])], done)
        return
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


def _whole_field(job: Job, tile: Tile) -> Any:
    images, prior = _unless_failed(_read, job, tile), None
    for step, chosen in enumerate(job.analysis.passes):
        report = _unless_failed(_detect, job, step, images, tile, prior)
        report = _unless_failed(_score, job, step, report, tile, prior) if chosen.score else report
        prior = _unless_failed(_resolve, job, step, [report], prior)
    return _unless_failed(_tabulate, job, prior)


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
    return job.analysis.passes[step].detect(images, tile, prior)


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
