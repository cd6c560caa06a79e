"""The tasks that analyse one field: one per tile and pass, or just one if the field is a single tile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from paracount.tiling import Analysis, Pass, Tile, split
from paracount_storage.errors import InputError
from paracount_storage.fields import Field

Graph = dict[tuple[Any, ...], tuple[Any, ...]]
TILE_TASK = "tile"


@dataclass(frozen=True)
class Failure:
    """Why a field has no result."""

    cause: str


@dataclass(frozen=True)
class Job:
    """`finish` turns the last pass's findings into the result, in the worker; it may write files."""

    field: Field
    channels: tuple[str, ...]
    analysis: Analysis
    finish: Callable[[Any], Any] = lambda findings: findings

    def tiles(self, tile_px: int, halo_px: int = 0) -> list[Tile]:
        return split(self.field.shape(self.channels), tile_px, halo_px, self.analysis.alignment_px)


def field_graph(job: Job, number: int, tile_px: int) -> tuple[Graph, tuple[Any, ...]]:
    """The graph, and the key of the job's result. A tile task's key ends with the share of the field's work it is."""
    tiles = job.tiles(tile_px)
    key: tuple[Any, ...]
    if len(tiles) == 1:
        key = (TILE_TASK, number, 1.0)
        return {key: (partial(_analyse_whole, job, tiles[0]),)}, key
    graph: Graph = {}
    known: Any = None
    for stage, step in enumerate(job.analysis.passes):
        share = 1 / len(tiles) / len(job.analysis.passes)
        looks: Graph = {
            (TILE_TASK, number, stage, position, share): (partial(_look, job, step, tile), known)
            for position, tile in enumerate(job.tiles(tile_px, step.halo_px))
        }
        graph |= looks
        graph["pool", number, stage] = partial(_pool, step), list(looks), known
        known = ("pool", number, stage)
    key = ("finish", number)
    return graph | {key: (partial(_finish, job), known)}, key


def _analyse_whole(job: Job, tile: Tile) -> Any:
    try:
        images = job.field.read(job.channels, tile.window)
    except InputError as error:
        return Failure(str(error))
    known = None
    for step in job.analysis.passes:
        known = step.pool([step.look(images, tile, known)], known)
    return job.finish(known)


def _look(job: Job, step: Pass, tile: Tile, known: Any) -> Any:
    if isinstance(known, Failure):
        return known
    try:
        images = job.field.read(job.channels, tile.window)
    except InputError as error:
        return Failure(str(error))
    return step.look(images, tile, known)


def _pool(step: Pass, reports: list[Any], known: Any) -> Any:
    failures = [report for report in reports if isinstance(report, Failure)]
    return failures[0] if failures else step.pool(reports, known)


def _finish(job: Job, known: Any) -> Any:
    return known if isinstance(known, Failure) else job.finish(known)
