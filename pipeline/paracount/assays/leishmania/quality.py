"""Signs that a field's counts cannot be trusted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.leishmania.cell_bodies import nest_mask, nucleus_labels
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.focus import edge_widths_px, focus_reach_px
from paracount.assays.leishmania.glass import Occupied
from paracount.assays.leishmania.setup import Channels, Setup, Staining
from paracount.imaging.ellipses import areas
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
from paracount.tiling import Tile, UnusableFieldError
from paracount_kernels.backend import Array, Image, Table
from paracount_kernels.columns import table_like
from paracount_kernels.grids import shrunk_shape

_BACKGROUND_DIAMETERS = 3
_NUCLEUS_MARGIN = 1.45
_HISTOGRAM_SHIFT = 4
# Brightness in the DNA channel as a multiple of the field's median nucleus.
_CLUMP_LEVEL, _DEBRIS_LEVEL, _DEBRIS_NUCLEUS_LEVEL, _HAZE_LEVEL = 0.6, 3.0, 8.0, 0.04
_LEAST_NUCLEI_FOR_A_MEDIAN = 5

FLAGS = ("out_of_focus", "saturated", "debris", "clumps", "low_resolution", "free_parasites", "too_few_cells")
# Beyond this blur the network no longer counts parasites rightly. Without a network, only edges tell of the focus.
_MOST_BLUR_UM, _WIDEST_EDGE_UM = 0.9, 3.8
# The share of a pixel's width that counts as blur, and is no fault of the focus.
_PIXEL_BLUR = 0.45
_FEW_HOSTS = 10
# Parasites of a clear score: more than the specks and dying nuclei of uninfected cells give.
_CLEAR_SCORE, _LEAST_UNSTAINED, _LEAST_UNSTAINED_PER_NUCLEUS = 0.5, 15, 0.5
_SHARPNESS = np.dtype([("edge_width_px", np.float64), ("blur_px", np.float64)])


@dataclass(frozen=True)
class QualitySigns:
    """What the tally needs of a core's pixels: the DNA above its background, and how sharp each nucleus is.

    If the parasite channel holds only noise, `dna_spots` are those that the DNA alone shows.
    """

    level: Image
    sharpness: Table
    dna_spots: Candidates | None

    def of_nuclei(self, chosen: Array) -> "QualitySigns":
        return replace(self, sharpness=self.sharpness[chosen])


@dataclass(frozen=True)
class QualityTally:
    """Of a tile's core: a histogram of the DNA that no object explains, and how sharp each nucleus is.

    If the parasite channel holds only noise, `unstained` is how many more parasites the DNA alone shows.
    """

    unexplained: Array
    sharpness: Array
    unstained: int


@dataclass(frozen=True)
class Quality:
    """Values are NaN where a field has no nucleus to measure by, and `blur_um` if the model has no network."""

    edge_width_um: float
    percent_saturated: float
    percent_debris: float
    percent_clumped: float
    pixel_um: float
    blur_um: float
    percent_infected_by_chance: float

    def flags(self, hosts: int) -> dict[str, bool | None]:
        def above(value: float, limit: float) -> bool | None:
            return None if math.isnan(value) else value > limit

        blurred = above(self.blur_um, _MOST_BLUR_UM)
        return {
            "out_of_focus": above(self.edge_width_um, _WIDEST_EDGE_UM) if blurred is None else blurred,
            "saturated": above(self.percent_saturated, 0.5),
            "debris": above(self.percent_debris, 0.1),
            "clumps": above(self.percent_clumped, 20),
            "low_resolution": above(self.pixel_um, 1),
            "free_parasites": above(self.percent_infected_by_chance, 2),
            "too_few_cells": hosts < _FEW_HOSTS,
        }


def signs_reach_px(setup: Setup) -> float:
    """That of nuclei takes in their own size, and the background."""
    return setup.pixels_reach_px + focus_reach_px(setup.parasite_scale)


def tally_reach_px(setup: Setup) -> float:
    """That of parasites takes in the nuclei around them, with their margins."""
    return setup.tables_reach_px + 4 * setup.nucleus_scale.blob_step


def quality_signs(
    setup: Setup, channels: Channels, nuclei: Table, tile: Tile, occupied: Occupied | None = None
) -> QualitySigns:
    """On the device."""
    backend, step = channels.dna.backend, 2 * setup.nucleus_scale.blob_step
    coarse = channels.dna.shrunk(step)
    radius = round(_BACKGROUND_DIAMETERS * setup.nucleus_scale.diameter_px / step)
    level = (coarse - backend.extreme(coarse, radius, largest=False))[..., *tile.local_core(step)].copy()
    if occupied:  # A tile of nothing but glass has no tally, so no other may count its glass.
        level *= backend.upload(occupied.at(*(np.arange(part.start, part.stop, step) for part in tile.core)))
    dna_spots = None
    if channels.stain and channels.stain.only_noise:
        dna_spots = setup.spots(setup.viewed(replace(channels, stain=None), tile), nuclei)
    in_core = nuclei.compress(tile.in_core(nuclei))
    edges = edge_widths_px(channels.dna, in_core, setup.parasite_scale)
    blurs = channels.view.blurs_px(in_core) if channels.view else math.nan
    return QualitySigns(level, table_like(in_core, _SHARPNESS, edge_width_px=edges, blur_px=blurs), dna_spots)


def tally_quality(setup: Setup, signs: QualitySigns, nuclei: Array, parasites: Array, tile: Tile) -> QualityTally:
    backend, step = setup.backend.host, 2 * setup.nucleus_scale.blob_step
    shape = shrunk_shape(tile.window_shape, step)
    explained = nucleus_labels(nuclei, shape, step, _NUCLEUS_MARGIN) > 0
    explained |= nest_mask(backend, parasites, shape, step, 1)
    unexplained = backend.histogram(signs.level * ~explained[tile.local_core(step)], _HISTOGRAM_SHIFT)
    unstained = 0
    if signs.dna_spots is not None:
        # The plate's levels of brightness are those of the stain.
        calibration = replace(setup.calibration, parasite_brightness=None, least_brightness=0.0)
        in_dna = replace(setup, staining=Staining(), calibration=calibration).parasites_among(signs.dna_spots, nuclei)
        unstained = len(rows_in_core(in_dna[in_dna["score"] > _CLEAR_SCORE], tile)) - len(rows_in_core(parasites, tile))
    return QualityTally(unexplained, signs.sharpness, unstained)


def _usual_brightness(nuclei: Array) -> Array | float:
    """NaN, which nothing is above or below, if there are too few to tell."""
    return np.median(nuclei["brightness"]) if len(nuclei) >= _LEAST_NUCLEI_FOR_A_MEDIAN else math.nan


def is_debris(nuclei: Array) -> Array:
    """Which of a field's nuclei are far too bright to be one."""
    return np.asarray(nuclei["brightness"] > _DEBRIS_NUCLEUS_LEVEL * _usual_brightness(nuclei))


def is_haze(nuclei: Array) -> Array:
    """Which are far too faint, as ripples on empty glass are. Nearby, there is nothing to compare those with."""
    return np.asarray(nuclei["brightness"] < _HAZE_LEVEL * _usual_brightness(nuclei))


def assess(
    setup: Setup, ranges: list[Range], tallies: list[QualityTally], nuclei: Array, field_shape: tuple[int, int]
) -> Quality:
    unstained = sum(tally.unstained for tally in tallies)
    if len(nuclei) and unstained >= max(_LEAST_UNSTAINED, _LEAST_UNSTAINED_PER_NUCLEUS * len(nuclei)):
        raise UnusableFieldError(
            f"the parasite channel holds only camera noise, though the DNA shows about {unstained} parasites. "
            "Check its light and filter, or leave out --parasites to count them from their DNA"
        )
    field_px, pixel_um = math.prod(field_shape), setup.calibration.pixel_um
    counted = ranges[0], ranges[setup.staining.parasites or 0]
    saturated = 100 * max(limits.at_high for limits in counted) / field_px
    if not len(nuclei):
        return Quality(math.nan, saturated, math.nan, math.nan, pixel_um, math.nan, math.nan)
    unexplained = np.sum([tally.unexplained for tally in tallies], axis=0) * (2 * setup.nucleus_scale.blob_step) ** 2
    typical = float(np.median(nuclei["brightness"]))
    clump_bin, debris_bin = (1 + (int(level * typical) >> _HISTOGRAM_SHIFT) for level in (_CLUMP_LEVEL, _DEBRIS_LEVEL))
    nucleus_areas = areas(nuclei["axes"])
    debris = is_debris(nuclei)
    clumped = float(unexplained[clump_bin:debris_bin].sum())
    sharpness = np.concatenate([tally.sharpness for tally in tallies])
    blur_px = np.median(sharpness["blur_px"])
    return Quality(
        edge_width_um=float(np.median(sharpness["edge_width_px"])) * pixel_um,
        percent_saturated=saturated,
        percent_debris=100 * float(unexplained[debris_bin:].sum() + nucleus_areas[debris].sum()) / field_px,
        percent_clumped=100 * clumped / (clumped + float(nucleus_areas[~debris].sum())),
        pixel_um=pixel_um,
        blur_um=round(float(np.sqrt(np.maximum(blur_px**2 - _PIXEL_BLUR**2, 0))) * setup.parasite_scale.pixel_um, 3),
        percent_infected_by_chance=0.0,
    )
