"""A toy assay, whole: a spot is a pixel above a fixed level that is the brightest within a few pixels."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from paracount.assay import Assay
from paracount.counter import Counter, ObjectTable, Plan
from paracount.options import RunOptions, option
from paracount.tiling import Pass
from paracount_storage.images.discovery import find_images

REACH_PX = 4


@dataclass(frozen=True, kw_only=True)
class SpotOptions(RunOptions):
    level: int = option(int, "N", "How bright a spot is.", 100)


class Spots(Assay):
    """Count bright spots."""

    name, counting_options = "spots", SpotOptions

    def counter(self, options):
        return SpotCounter(options.level)


@dataclass(frozen=True)
class SpotCounter(Counter):
    level: int

    field_columns = {"spots": "Int64"}  # noqa: RUF012
    object_tables = {"spots": ObjectTable(("plate", "field"), {"y": "int64", "x": "int64"})}  # noqa: RUF012

    @property
    def settings(self):
        return {"level": self.level}

    def find_fields(self, sources, options):
        return find_images(sources, **options.for_reading)

    def calibrate(self, fields, model, backend, mapper):
        return [SpotPlan(field, ("ch1",), self.level) for field in fields]


@dataclass(frozen=True)
class Calibration:
    pixel_um: float = 1.0
    pixel_size_from: str = "option"


@dataclass(frozen=True)
class SpotPlan(Plan):
    level: int

    calibration, alignment_px = Calibration(), 1

    @property
    def analysis(self):
        return self

    @property
    def passes(self):
        return [Pass(self.detect, self.resolve, halo_px=REACH_PX)]

    def detect(self, images, tile, prior):
        peaks = (images[0] > self.level) & (images[0] == maximum_filter(images[0], 2 * REACH_PX + 1))
        return np.argwhere(peaks[tile.local_core()]) + [part.start for part in tile.core]

    def resolve(self, reports, prior):
        return np.unique(np.concatenate(reports), axis=0)

    def tabulate(self, findings):
        y, x = findings.T
        return {"fields": {"spots": len(findings)}, "spots": {"y": y, "x": x}}

    def painters(self, findings):
        return {}

    def draw(self, images, findings, window):
        return np.dstack([np.uint8(255) * (images[0] > self.level)] * 3)
