"""Sections 5.3.2 to 5.3.5: the candidates of each stage, by adaptive thresholds and by merging their masks."""

from dataclasses import dataclass

import numpy as np
import scipy  # Its parts load on first use, which the default method never makes.

from paracount.assays.malaria.densities import BLUE, GREEN, RED
from paracount.assays.malaria.findings import GAMETOCYTE, RING, SCHIZONT, TROPHOZOITE
from paracount.assays.malaria.published.preparation import Prepared
from paracount_kernels.backend import Array, Image
from paracount_kernels.filters import closing
from paracount_kernels.thresholds import local_threshold
from paracount_storage.images.sources import Window, intersection, within

# No parasite is this long. The limit keeps a region within a tile's halo.
LONGEST_SHARE = 0.1
_RED_CELL_WINDOW, _CYTOPLASM_WINDOW, _RING_WINDOW, _DOT_WINDOW = 0.15, 0.1, 0.02, 0.007
REACH_SHARE = _RED_CELL_WINDOW + _CYTOPLASM_WINDOW + 2 * LONGEST_SHARE
_MARGIN_PX = 2


@dataclass(frozen=True)
class Region:
    """`mask` covers `window`, which has a margin where the picture allows."""

    window: Window
    mask: Array

    def overlap(self, other: "Region") -> float:
        """The overlap coefficient: the shared area over the smaller one."""
        if not (shared := intersection(self.window, other.window)):
            return 0.0
        first, second = (region.mask[within(shared, region.window)] for region in (self, other))
        return float((first & second).sum() / min(self.mask.sum(), other.mask.sum()))


@dataclass(frozen=True)
class Candidate:
    """`stage` is `ring` for a trophozoite that only the ring mask found."""

    stage: str
    cytoplasm: Region
    chromatin: list[Region]


def find_candidates(prepared: Prepared) -> dict[str, list[Candidate]]:
    """By the paper's three stages."""
    backend, grid, sharpened = prepared.backend, prepared.grid, prepared.sharpened

    def darker(share: float, offset: int) -> Image:
        return local_threshold(backend, 255 - sharpened[GREEN], grid.radius(share), offset - 1) & prepared.circle

    def brighter(image: Image, share: float, offset: int) -> Image:
        return local_threshold(backend, image, grid.radius(share), offset) & prepared.circle

    def regions(mask: Image, least: float, most: float) -> list[Region]:
        return _regions(prepared, mask, grid.area(least), grid.area(most))

    cells = closing(backend, darker(_RED_CELL_WINDOW, 3).astype(np.uint16), 1)
    tint = backend.mix((sharpened[BLUE], sharpened[GREEN]), (256, -256), 0)
    # Scaled up, so that the means keep their fractions.
    sums = (backend.box(image * np.uint16(64), grid.radius(_CYTOPLASM_WINDOW)) for image in (tint * cells, cells))
    usual = (next(sums) // backend.xp.maximum(next(sums), 1)).clip(0, 255)
    in_rings, in_mature = (
        backend.xp.where(mask, tint, usual) for mask in (darker(_RING_WINDOW, 25), darker(_CYTOPLASM_WINDOW, 3))
    )
    rings = regions(brighter(in_rings, _CYTOPLASM_WINDOW, 30), 0.02, 0.5)
    large = [_filled(region) for region in regions(brighter(in_mature, _CYTOPLASM_WINDOW, 40), 0.1, 3)]
    mature = [region for region in large if region.mask.sum() <= grid.area(1)]
    gametocytes = map(_filled, regions(brighter(in_mature, _CYTOPLASM_WINDOW, 20), 0.4, 4))

    details = [backend.mix((backend.median(one, grid.radius(_DOT_WINDOW)), one), (256, -256), 0) for one in sharpened]
    detail = backend.xp.maximum(backend.xp.maximum(details[RED], details[GREEN]), details[BLUE])
    dots = _Dots(regions(brighter(detail, _DOT_WINDOW, 14), 0.009, 0.08))
    merozoites = _Dots(regions(brighter(detail, _DOT_WINDOW, 5), 0.009, 0.13))

    cell_mask = backend.download(cells) > 0
    rings, mature = (
        [region for region in kind if cell_mask[region.window][region.mask].mean() > 0.5 and dots.inside(region)]
        for kind in (rings, mature)
    )
    summed, grown = np.zeros(cell_mask.shape, bool), np.zeros(cell_mask.shape, bool)
    for target, kind in ((summed, rings + mature), (grown, mature)):
        for region in kind:
            target[region.window] |= region.mask
    trophozoites = [
        Candidate(TROPHOZOITE if grown[region.window][region.mask].any() else RING, region, dots.inside(region))
        for region in regions(backend.upload(summed), 0, 4)
    ]
    return {
        GAMETOCYTE: [Candidate(GAMETOCYTE, region, []) for region in gametocytes],
        SCHIZONT: [Candidate(SCHIZONT, region, held) for region in large if (held := merozoites.inside(region))],
        TROPHOZOITE: trophozoites,
    }


class _Dots:
    def __init__(self, regions: list[Region]) -> None:
        self.regions = regions
        insides = [(one.mask.ravel().nonzero()[0], one.mask.shape[1]) for one in regions]
        self.pixels = np.array([divmod(flat[len(flat) // 2], width) for flat, width in insides], int).reshape(-1, 2)
        self.pixels += np.array([[part.start for part in one.window] for one in regions], int).reshape(-1, 2)

    def inside(self, region: Region) -> list[Region]:
        """Those whose middle pixel lies in the region."""
        local = self.pixels - [part.start for part in region.window]
        near = np.flatnonzero(((local >= 0) & (local < region.mask.shape)).all(axis=1))
        return [self.regions[row] for row in near[region.mask[tuple(local[near].T)]]]


def _filled(region: Region) -> Region:
    return Region(region.window, scipy.ndimage.binary_fill_holes(region.mask))


def _regions(prepared: Prepared, mask: Image, least: float, most: float) -> list[Region]:
    backend = prepared.backend
    labels, count = backend.label(mask)
    areas, *_ = backend.object_sums(labels, count, prepared.sharpened[GREEN]).T
    labels, found = backend.download(labels), []
    boxes = scipy.ndimage.find_objects(labels, count) if count else []
    longest_px = LONGEST_SHARE * prepared.grid.circle_px
    for row in np.flatnonzero((areas >= max(least, 3)) & (areas <= most)).tolist():
        if all(part.stop - part.start <= longest_px for part in boxes[row]):
            rows, columns = (
                slice(max(part.start - _MARGIN_PX, 0), min(part.stop + _MARGIN_PX, side))
                for part, side in zip(boxes[row], labels.shape, strict=True)
            )
            found.append(Region((rows, columns), labels[rows, columns] == row + 1))
    return found
