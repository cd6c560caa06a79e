"""One small overlay per well, for the report. It is drawn from the pixels that counting has already read."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from PIL import Image

from paracount.api.overlays import middle_window
from paracount.api.plans import Plan
from paracount.engine.graph import Failure, Job
from paracount.tiling import Pass, Tile, Window
from paracount_kernels.backend import Array

_LARGEST_PX, _SMALLEST_PX = 400, 144
# Previews shrink as wells grow in number, to keep the report small and a screen quick.
_PIXELS_IN_ALL = 30_000_000
_Piece = tuple[Window, list[Array]]


@runtime_checkable
class Previewing(Plan, Protocol):
    def draw(self, images: list[Array], findings: Any, window: Window) -> Array:
        """As `overlay`, given the window's pixels."""


@dataclass(frozen=True)
class _Previewed:
    outcome: Any
    jpeg: bytes


@dataclass(frozen=True)
class _Passes:
    passes: Sequence[Pass]
    alignment_px: int


def preview_windows(plans: Sequence[Plan]) -> list[Window | None]:
    """The middle of each well's first field, and None for the other fields."""
    if not plans or not isinstance(plans[0], Previewing):
        return [None] * len(plans)
    firsts = {(plan.field.plate, plan.field.well): plan for plan in reversed(plans)}
    side_px = int(np.clip(math.sqrt(_PIXELS_IN_ALL / len(firsts)), _SMALLEST_PX, _LARGEST_PX))
    return [
        middle_window(plan, side_px) if firsts[plan.field.plate, plan.field.well] is plan else None for plan in plans
    ]


def previewing_job(plan: Plan, window: Window | None, finish: Callable[[Any], Any]) -> Job:
    """With a window, the analysis's last pass also keeps those pixels."""
    analysis = plan.analysis
    if window is None:
        return Job(plan.field, plan.channels, analysis, finish)
    *earlier, last = analysis.passes
    keeping = Pass(partial(_look, last, window), partial(_pool, last), last.halo_px)
    passes = _Passes([*earlier, keeping], analysis.alignment_px)
    return Job(plan.field, plan.channels, passes, partial(_finish, plan, window, finish))


def split_previews(plans: Sequence[Plan], finished: Sequence[Any | Failure]) -> tuple[list[Any], pd.DataFrame | None]:
    """Each plan's outcome, and the table of previews if there are any."""
    rows = [
        (plan.field.plate, plan.field.well, plan.field.name, result.jpeg)
        for plan, result in zip(plans, finished, strict=True)
        if isinstance(result, _Previewed)
    ]
    keys = dict.fromkeys(("plate", "well", "field"), "string")
    table = pd.DataFrame(rows, columns=[*keys, "jpeg"]).astype(keys) if rows else None
    return [result.outcome if isinstance(result, _Previewed) else result for result in finished], table


def _within(part: Window, whole: Window) -> Window:
    rows, columns = (
        slice(own.start - outer.start, own.stop - outer.start) for own, outer in zip(part, whole, strict=True)
    )
    return rows, columns


def _look(step: Pass, window: Window, images: list[Array], tile: Tile, known: Any) -> tuple[Any, list[_Piece]]:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, tile.core, strict=True))
    overlap = [(rows, columns)] if rows.start < rows.stop and columns.start < columns.stop else []
    pieces = [(part, [image[_within(part, tile.window)].copy() for image in images]) for part in overlap]
    return step.look(images, tile, known), pieces


def _pool(step: Pass, reports: list[tuple[Any, list[_Piece]]], known: Any) -> tuple[Any, list[_Piece]]:
    return step.pool([report for report, _ in reports], known), [piece for _, pieces in reports for piece in pieces]


def _finish(plan: Any, window: Window, finish: Callable[[Any], Any], known: tuple[Any, list[_Piece]]) -> _Previewed:
    findings, pieces = known
    images = [np.empty([part.stop - part.start for part in window], image.dtype) for image in pieces[0][1]]
    for part, own in pieces:
        for image, pixels in zip(images, own, strict=True):
            image[_within(part, window)] = pixels
    jpeg = io.BytesIO()
    Image.fromarray(plan.draw(images, plan.counted(findings), window)).save(jpeg, "jpeg", quality=75)
    return _Previewed(finish(findings), jpeg.getvalue())
