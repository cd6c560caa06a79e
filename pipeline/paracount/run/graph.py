"""The tasks that analyse one field: one per tile and pass, or just one if the field is a single tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from paracount.run.packing import pack, unpack
from paracount.run.windows import Failure, Task
from paracount.tiling import Analysis, Pass, Tile, UnusableFieldError, Window, WrongImageError, split
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.results.journal import SavedTiles

__all__ = ["Failure", "FieldRun", "Job", "WrongImage", "failure_from"]

# Below this a window is mostly halo, and halving the tile frees little.
_SMALLEST_RETRY_PX = 256


class _OutOfMemory(Failure):
    pass


class WrongImage(Failure):
    """The field is no image of this assay."""


def failure_from(error: Exception) -> Failure:
    return (WrongImage if isinstance(error, WrongImageError) else Failure)(str(error))


@dataclass(frozen=True)
class Job:
    """`finish` turns the last pass's findings into the result, in the worker; it may write files."""

    field: Field
    channels: tuple[str, ...]
    analysis: Analysis
    finish: Callable[[Any], Any] = lambda findings: findings

    @property
    def shape(self) -> tuple[int, int]:
        return self.field.shape(self.channels)

    def tiles(self, tile_px: int, halo_px: int = 0) -> list[Tile]:
        return split(self.shape, tile_px, halo_px, self.analysis.alignment_px)


@dataclass
class FieldRun:
    """A job on its way. `done` gets its result or `Failure`, and `advance` hears of progress, in fields.

    With `saved`, each tile's report is kept there as it arrives, and none that is there already is made again.
    """

    job: Job
    tile_px: int
    done: Callable[[Any], None]
    advance: Callable[[float], None]
    saved: SavedTiles | None = None
    _progress: float = 0.0
    _reports: dict[int, Any] = field(default_factory=dict)

    def start(self) -> list[Task]:
        tiles = self.job.tiles(self.tile_px)
        if len(tiles) == 1:
            return [Task(partial(_guarded, _analyse_whole, self.job, tiles[0]), self._end, _pixels(tiles[0].window))]
        return self._begin_pass(0, None)

    def _begin_pass(self, stage: int, known: Any) -> list[Task]:
        if isinstance(known, Failure) or stage == len(self.job.analysis.passes):
            return self._end(known)
        step = self.job.analysis.passes[stage]
        tiles = self.job.tiles(self.tile_px, step.halo_px)
        self._reports = self.saved.reports(self.tile_px, stage) if self.saved else {}
        share = 1 / len(tiles) / len(self.job.analysis.passes)
        self._advance(share * len(self._reports))

        def pooling() -> list[Task]:
            if len(self._reports) < len(tiles):
                return []
            reports = [self._reports.pop(number) for number in range(len(tiles))]
            if failures := [report for report in reports if isinstance(report, Failure)]:
                return self._end(failures[0])
            finish = self.job.finish if stage == len(self.job.analysis.passes) - 1 else None
            call = partial(_guarded, _pool, step, reports, known, finish, bool(self.saved))
            return [Task(call, partial(self._begin_pass, stage + 1))]

        def note(number: int, report: Any) -> list[Task]:
            if self.saved and not isinstance(report, Failure):
                self.saved.add(self.tile_px, stage, number, report)
            self._reports[number] = report
            self._advance(share)
            return pooling()

        look = partial(_guarded, _look, self.job.field, self.job.channels, step, known, bool(self.saved))
        return [
            Task(partial(look, tile), partial(note, number), _pixels(tile.window))
            for number, tile in enumerate(tiles)
            if number not in self._reports
        ] or pooling()

    def _end(self, result: Any) -> list[Task]:
        if isinstance(result, _OutOfMemory):
            self.tile_px = min(self.tile_px, max(self.job.shape)) // 2
            if self.tile_px >= _SMALLEST_RETRY_PX:
                self._advance(-self._progress)
                return self.start()
        self.done(result)
        self._advance(1 - self._progress)
        return []

    def _advance(self, amount: float) -> None:
        self._progress += amount
        self.advance(amount)


def _pixels(window: Window) -> int:
    return math.prod(part.stop - part.start for part in window)


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except UnusableFieldError as error:
        return failure_from(error)
    except MemoryError as error:  # CuPy's OutOfMemoryError is one.
        return _OutOfMemory(f"out of memory, even in small tiles: {error}")


def _analyse_whole(job: Job, tile: Tile) -> Any:
    try:
        images = job.field.read(job.channels, tile.window)
    except InputError as error:
        return Failure(str(error))
    known = None
    for step in job.analysis.passes:
        known = step.resolve([_report(step, images, tile, known)], known)
    return job.finish(known)


def _report(step: Pass, images: Any, tile: Tile, known: Any) -> Any:
    detected = step.detect(images, tile, known)
    return step.score(detected, tile, known) if step.score else detected


def _look(source: Field, channels: tuple[str, ...], step: Pass, known: Any, packed: bool, tile: Tile) -> Any:
    try:
        images = source.read(channels, tile.window)
    except InputError as error:
        return Failure(str(error))
    report = _report(step, images, tile, known)
    return pack(report) if packed else report


def _pool(step: Pass, reports: list[Any], known: Any, finish: Callable[[Any], Any] | None, packed: bool) -> Any:
    known = step.resolve(list(map(unpack, reports)) if packed else reports, known)
    return finish(known) if finish else known
