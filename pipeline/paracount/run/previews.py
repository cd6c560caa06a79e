"""One small overlay per well, for the report. It is drawn from the pixels that counting has already read."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from paracount.counter import Failure, Plan
from paracount.run.exports import middle_window
from paracount.run.graph import Job
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_storage.images.fields import Field
from paracount_storage.images.sources import Window, intersection, shape_of, within

_LARGEST_PX, _SMALLEST_PX = 400, 144
# Previews shrink as wells grow in number, to keep the report small and a screen quick.
_PIXELS_IN_ALL = 30_000_000
_Piece = tuple[Window, list[Array]]
_Tabulate = Callable[[Any, bytes | None], Any]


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
        if side_px and isinstance(plan := plans[number], Plan):
            windows[number] = middle_window(plan, side_px)
    return windows


def previewing_job(plan: Plan, window: Window | None, tabulate: _Tabulate) -> Job:
    """With a window, the analysis's last pass also keeps those pixels, and `tabulate` is given their JPEG."""
    analysis = plan.analysis
    if window is None:
        return Job(plan.field, plan.channels, analysis, partial(_without_preview, tabulate))
    *earlier, last = analysis.passes
    score = last.score and partial(_score, last.score)
    keeping = replace(
        last,
        keep=partial(_keep, window),
        score=score,
        resolve=partial(_resolve, last),
        needs_pixels=partial(_needs_pixels, last, window),
    )
    passes = _Passes([*earlier, keeping], analysis.alignment_px)
    return Job(plan.field, plan.channels, passes, partial(_tabulate, plan, window, tabulate))


def preview_table(fields: Sequence[Field], jpegs: Sequence[bytes | None]) -> dict[str, pd.DataFrame]:
    """The table `previews`, if there are any."""
    rows = [(field.plate, field.well, field.name, jpeg) for field, jpeg in zip(fields, jpegs, strict=True) if jpeg]
    keys = dict.fromkeys(("plate", "well", "field"), "string")
    return {"previews": pd.DataFrame(rows, columns=[*keys, "jpeg"]).astype(keys)} if rows else {}


def _needs_pixels(step: Pass, window: Window, tile: Tile, prior: Any) -> bool:
    return bool(intersection(window, tile.core)) or step.needs_pixels(tile, prior)


def _keep(window: Window, detected: Any, images: list[Array], tile: Tile) -> tuple[Any, list[_Piece]]:
    part = intersection(window, tile.core)
    pieces = [(part, [image[within(part, tile.window)].copy() for image in images])] if part else []
    return detected, pieces


def _score(
    score: Callable[..., Any], kept: tuple[Any, list[_Piece]], tile: Tile, prior: Any, *others: tuple[Any, list[_Piece]]
) -> tuple[Any, list[_Piece]]:
    detected, pieces = kept
    return score(detected, tile, prior, *(other for other, _ in others)), pieces


def _resolve(step: Pass, reports: list[tuple[Any, list[_Piece]]], prior: Any) -> tuple[Any, list[_Piece]]:
    return step.resolve([report for report, _ in reports], prior), [piece for _, pieces in reports for piece in pieces]


def _without_preview(tabulate: _Tabulate, findings: Any) -> Any:
    """Not a lambda, with which a job would take several times as long to pickle."""
    return tabulate(findings, None)


def _tabulate(plan: Plan, window: Window, tabulate: _Tabulate, resolved: tuple[Any, list[_Piece]]) -> Any:
    findings, pieces = resolved
    images = [np.empty(shape_of(window), image.dtype) for image in pieces[0][1]]
    for part, channels in pieces:
        for image, pixels in zip(images, channels, strict=True):
            image[within(part, window)] = pixels
    jpeg = io.BytesIO()
    Image.fromarray(plan.draw(images, plan.counted(findings), window)).save(jpeg, "jpeg", quality=75)
    return tabulate(findings, jpeg.getvalue())
