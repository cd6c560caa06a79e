"""The run's own pixels, as tiles for the viewer and as crops about single objects."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
import pandas as pd

from paracount.imaging.overlay import Shade, blend
from paracount.imaging.sampling import SAMPLE_WINDOW_PX
from paracount.options import InputOptions
from paracount.reporting.notices import Run
from paracount.review_steps import ReviewSteps
from paracount.tiling import middle
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.images.sources import Window, whole

TILE_PX = 512
# A camera's picture is read whole, since most can only be decoded so. A slide is read by window.
_LARGEST_WHOLE_PX, _WHOLE_IN_MEMORY = 40_000_000, 3
# A tile that is coarser than this is made from so many samples a side, since it would take minutes to read it all.
_COARSEST_STEP, _SAMPLES, _SAMPLE_PX = 8, 12, 48
Row = Any


class ImagesMissingError(InputError):
    """The page asks where they are."""


class Pictures:
    def __init__(self, steps: ReviewSteps, run: Run, sources: Sequence[str]) -> None:
        self._steps, self._sources, self._lock = steps, list(sources), Lock()
        self._options = InputOptions(**{name: run["settings"].get(name) for name in InputOptions().for_reading})
        self._by_name: dict[str, list[Field]] | None = None
        self._whole: Callable[[str, str], list[Array]] = lru_cache(_WHOLE_IN_MEMORY)(self._read_whole)
        self._chosen: dict[tuple[str, str], Field] = {}
        self._shades: dict[tuple[str, str], list[Shade]] = {}

    def find(self) -> dict[str, list[Field]]:
        with self._lock:
            if self._by_name is None:
                try:
                    found = self._steps.counter.find_fields(self._sources, self._options).fields
                except InputError as error:
                    raise ImagesMissingError(f"the images cannot be found: {error}") from error
                self._by_name = {}
                for field in found:
                    self._by_name.setdefault(field.name, []).append(field)
            return self._by_name

    def field(self, row: Row) -> Field:
        """A folder that was moved may have been renamed, and a merged run puts a name before a plate's."""
        if (key := (row.iloc[0], row["field"])) not in self._chosen:
            named = self.find().get(row["field"], [])
            exact = [one for one in named if one.plate == key[0]]
            found = exact or [
                one for one in named if key[0].endswith(f"/{one.plate}") or one.plate.endswith(f"/{key[0]}")
            ]
            if len(found := found or named) != 1:
                raise ImagesMissingError(
                    f"field {row['field']} is not in {', '.join(Path(one).name for one in self._sources)}"
                )
            if found[0].shape(list(self._steps.channels(found[0]))) != (row["height_px"], row["width_px"]):
                raise ImagesMissingError(f"the image of field {row['field']} is not of the size that was counted")
            self._chosen[key] = found[0]
        return self._chosen[key]

    def captions(self, row: Row) -> list[str]:
        return list(self._steps.channels(self.field(row)).values())

    def _read_whole(self, plate: str, name: str) -> list[Array]:
        channels = list(self._steps.channels(field := self._chosen[plate, name]))
        return field.read(channels, whole(field.shape(channels)))

    def _read(self, row: Row, window: Window) -> list[Array]:
        field = self.field(row)
        if row["height_px"] * row["width_px"] > _LARGEST_WHOLE_PX:
            return field.read(list(self._steps.channels(field)), window)
        with self._lock:
            return [image[window] for image in self._whole(row.iloc[0], row["field"])]

    def _shown(self, row: Row, images: Sequence[Array], gains: Sequence[float]) -> Array:
        """A channel with a gain of 0 is hidden."""
        if (key := (row.iloc[0], row["field"])) not in self._shades:
            window = middle((int(row["height_px"]), int(row["width_px"])), SAMPLE_WINDOW_PX)
            self._shades[key] = self._steps.shades(self._read(row, window), row)
        shades = self._shades[key]
        return blend(
            images, [shade.with_gain(gain) for shade, gain in zip(shades, gains or [1] * len(shades), strict=True)]
        )

    def tile(self, row: Row, level: int, top: int, left: int, gains: Sequence[float]) -> bytes:
        """`top` and `left` count tiles, whose pixels are `2 ** level` of the image's."""
        step, sides = 2**level, (int(row["height_px"]), int(row["width_px"]))
        rows, columns = (
            slice(n * TILE_PX * step, min((n + 1) * TILE_PX * step, side))
            for n, side in zip((top, left), sides, strict=True)
        )
        if min(top, left) < 0 or rows.start >= rows.stop or columns.start >= columns.stop:
            raise InputError("that tile lies outside the field")
        size = [math.ceil((part.stop - part.start) / step) for part in (columns, rows)]
        if step > _COARSEST_STEP and math.prod(sides) > _LARGEST_WHOLE_PX:
            images = self._sampled(row, rows, columns)
        else:
            images = self._read(row, (rows, columns))
        plain = (image if image.dtype in (np.uint8, np.uint16) else image.astype(np.float32) for image in images)
        return _encoded(
            self._shown(row, [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in plain], gains)
        )

    def _sampled(self, row: Row, rows: slice, columns: slice) -> list[Array]:
        downs, acrosses = (
            [
                slice(start, min(start + _SAMPLE_PX, part.stop))
                for start in (
                    part.start + (2 * np.arange(_SAMPLES) + 1) * (part.stop - part.start) // (2 * _SAMPLES)
                ).tolist()
            ]
            for part in (rows, columns)
        )
        means = [[[image.mean() for image in self._read(row, (down, across))] for across in acrosses] for down in downs]
        return list(np.ascontiguousarray(np.array(means, np.float32).transpose(2, 0, 1)))

    def crop(self, row: Row, x: float, y: float) -> bytes:
        """With that point in its middle. Beyond the field it is black."""
        half = max(round(self._steps.context_um / 2 / (row["pixel_um"] if pd.notna(row["pixel_um"]) else 0.2)), 8)
        centre, sides = (round(y), round(x)), (int(row["height_px"]), int(row["width_px"]))
        if not all(-1 <= place <= side for place, side in zip(centre, sides, strict=True)):
            raise InputError("that point lies outside the field")
        rows, columns = (
            slice(max(place - half, 0), min(place + half + 1, side)) for place, side in zip(centre, sides, strict=True)
        )
        margins = [
            (part.start - place + half, place + half + 1 - part.stop)
            for part, place in zip((rows, columns), centre, strict=True)
        ]
        return _encoded(np.pad(self._shown(row, self._read(row, (rows, columns)), ()), [*margins, (0, 0)]))


def _encoded(picture: Array) -> bytes:
    """Without loss, since a parasite can be three pixels wide."""
    return bytes(cv2.imencode(".png", picture[..., ::-1], (cv2.IMWRITE_PNG_COMPRESSION, 0))[1].tobytes())
