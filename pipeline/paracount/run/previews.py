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

from paracount.run.graph import Failure, Job, _report
from paracount.run.overlays import middle_window
from paracount.run.plans import Plan
from paracount.tiling import Pass, Tile, Window
from paracount_kernels.backend import Array
from paracount_storage.images.fields import Field

_LARGEST_PX, _SMALLEST_PX = 400, 144
# Previews shrink as wells grow in number, to keep the report small and a screen quick.
_PIXELS_IN_ALL = 30_000_000
_Piece = tuple[Window, list[Array]]
_Finish = Callable[[Any, bytes | None], Any]


@runtime_checkable
class Previewing(Plan, Protocol):
    def draw(self, images: list[Array], findings: Any, window: Window) -> Array:
        """As `overlay`, given the window's pixels."""


@dataclass(frozen=True)
class _Passes:
    passes: Sequence[Pass]
    alignment_px: int


def preview_side_px(fields: Sequence[Field]) -> int:
    wells = len({(field.plate, field.well) for field in fields})
    return int(np.clip(math.sqrt(_PIXELS_IN_ALL / wells), _SMALLEST_PX, _LARGEST_PX))


def preview_windows(plans: Sequence[Plan | Failure], side_px: int | None) -> list[Window | None]:
    """Of one plate: the middle of each well's first field, and None for the other fields."""
    ready = [(number, plan) for number, plan in enumerate(plans) if not isinstance(plan, Failure)]
    firsts = {plan.field.well: number for number, plan in reversed(ready)}
    windows: list[Window | None] = [None] * len(plans)
    for number in firsts.values():
        if side_px and isinstance(plan := plans[number], Previewing):
            windows[number] = middle_window(plan, side_px)
    return windows


def previewing_job(plan: Plan, window: Window | None, finish: _Finish) -> Job:
    """With a window, the analysis's last pass also keeps those pixels, and `finish` is given their JPEG."""
    analysis = plan.analysis
    if window is None:
        return Job(plan.field, plan.channels, analysis, lambda findings: finish(findings, None))
    *earlier, last = analysis.passes
    keeping = Pass(partial(_look, last, window), partial(_pool, last), last.halo_px)
    passes = _Passes([*earlier, keeping], analysis.alignment_px)
    return Job(plan.field, plan.channels, passes, partial(_finish, plan, window, finish))


def preview_table(fields: Sequence[Field], jpegs: Sequence[bytes | None]) -> dict[str, pd.DataFrame]:
    """The table `previews`, if there are any."""
    rows = [(field.plate, field.well, field.name, jpeg) for field, jpeg in zip(fields, jpegs, strict=True) if jpeg]
    keys = dict.fromkeys(("plate", "well", "field"), "string")
    return {"previews": pd.DataFrame(rows, columns=[*keys, "jpeg"]).astype(keys)} if rows else {}


def _within(part: Window, whole: Window) -> Window:
    rows, columns = (
        slice(own.start - outer.start, own.stop - outer.start) for own, outer in zip(part, whole, strict=True)
    )
    return rows, columns


def _look(step: Pass, window: Window, images: list[Array], tile: Tile, known: Any) -> tuple[Any, list[_Piece]]:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, tile.core, strict=True))
    overlap = [(rows, columns)] if rows.start < rows.stop and columns.start < columns.stop else []
    pieces = [(part, [image[_within(part, tile.window)].copy() for image in images]) for part in overlap]
    return _report(step, images, tile, known), pieces


def _pool(step: Pass, reports: list[tuple[Any, list[_Piece]]], known: Any) -> tuple[Any, list[_Piece]]:
    return step.resolve([report for report, _ in reports], known), [piece for _, pieces in reports for piece in pieces]


def _finish(plan: Any, window: Window, finish: _Finish, known: tuple[Any, list[_Piece]]) -> Any:
    findings, pieces = known
    images = [np.empty([part.stop - part.start for part in window], image.dtype) for image in pieces[0][1]]
    for part, own in pieces:
        for image, pixels in zip(images, own, strict=True):
            image[_within(part, window)] = pixels
    jpeg = io.BytesIO()
    Image.fromarray(plan.draw(images, plan.counted(findings), window)).save(jpeg, "jpeg", quality=75)
    return finish(findings, jpeg.getvalue())
