"""The patches that the malaria network learns from: where they lie, what they show, and how they are varied."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.malaria.densities import GLASS, GREEN, UNIT
from paracount.assays.malaria.findings import RING, STAGES
from paracount.assays.malaria.second_look import PATCH_PX, SPACING_UM, USUAL_DENSITY, network_planes
from paracount.assays.malaria.training.marks import MARGIN_UM
from paracount.learning.metrics import within_boxes
from paracount_kernels.grids import SUBPIXELS

# A patch's label is the number of its stage, or one of these.
NOTHING, UNSTAGED, LONE_DOT = -1, len(STAGES), len(STAGES) + 1
SPOT = np.dtype(
    [("picture", int), ("place", float, 2), ("label", int), ("weight", float), ("error", float), ("doubt", float)]
)
OFFSETS_UM = (np.mgrid[:PATCH_PX, :PATCH_PX] - (PATCH_PX - 1) / 2).astype(np.float32) * np.float32(SPACING_UM)
_DISTANCES_UM = np.hypot(*OFFSETS_UM)
_WHOLE_CELL_UM, _CUT_UM, _CLEAR_OF_EDGE_UM = 6, 2.5, 5
# The first look's score of a drawn ring, and of a mature form.
_PLAIN_TO_SEE = 1.1, 0.5


def label_of(stage):
    return NOTHING if stage is None else STAGES.index(stage) if stage else UNSTAGED


@dataclass(frozen=True)
class Picture:
    """`levels` are the red, green and blue of `Densities`. `free_cells` are places on them of uninfected red cells."""

    levels: np.ndarray
    px_per_um: float
    cell_colour: np.ndarray
    free_cells: np.ndarray

    @classmethod
    def of(cls, levels, step, cell_colour, labels):
        cells = labels.cells["centre"] / SUBPIXELS
        free = cells[~labels.marks.near(cells, 6 * labels.scale.px_per_um)]
        from_edge_px = np.minimum(free, np.multiply(levels.shape[:2], step) - free).min(axis=1, initial=np.inf)
        free = free[from_edge_px > _CLEAR_OF_EDGE_UM * labels.scale.px_per_um]
        return cls(levels, labels.scale.px_per_um / step, np.array(cell_colour, np.float32), (free + 0.5) / step - 0.5)


def spots_of(sample, scores, step, shape):
    """A `SPOT` row for each candidate that is plainly a parasite or plainly none. `scores` are the first look's.

    Which of the candidates in a box lie on its parasite is model-labelled.
    """
    table, marks, px_per_um = sample.candidates.table, sample.labels.marks, sample.labels.scale.px_per_um
    points = table["centre"] / SUBPIXELS
    # People leave a parasite unmarked when the edge cuts its cell, and elsewhere now and then.
    from_edge_um = np.minimum(points, np.multiply(shape, step) - points).min(axis=1, initial=np.inf) / px_per_um
    clear = ~marks.near(points, MARGIN_UM * px_per_um) & (from_edge_um > (_CUT_UM if len(marks.boxes) else 0))
    rows = [
        (0, point, NOTHING, 1, 0.03 * np.exp(1.5 * min(score + 1, 2)), 1 + 4 * np.clip(score, 0, 1))
        for point, score in zip(points[clear], scores[clear], strict=True)
    ]
    for box, stage in zip(marks.boxes, marks.stages, strict=True):
        middle, side_px = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).min()
        inside = np.flatnonzero(within_boxes(points, box[None], 1)[:, 0])
        inside = inside[np.argsort(-scores[inside], kind="stable")]
        mature, whole_cell = stage not in ("", RING), side_px > _WHOLE_CELL_UM * px_per_um
        # A drawn parasite can be too faint for any eye, and would teach the network to guess.
        if sample.labels.simulated and scores[inside].max(initial=-1) < _PLAIN_TO_SEE[mature]:
            continue
        if mature:
            central = np.hypot(*(points[inside] - middle).T) < 0.33 * side_px
            places = [middle, *points[inside[central]], *points[inside[:1]]]
        else:
            dots = inside[table["size_um"][inside] < 1] if whole_cell else inside
            places = [*points[dots[:1]], *points[dots[1:3][scores[dots[1:3]] > (0.3 if whole_cell else -1)]]]
            places += [] if whole_cell else [middle]
        rows += [
            (0, place, label_of(stage), (0.3 if sample.labels.simulated and not mature else 1) / len(places), 0.3, 1)
            for place in places
        ]
    spots = np.array(rows, SPOT)
    spots["place"] = (spots["place"] + 0.5) / step - 0.5
    return spots


def _turned(image, place, px_per_um, rng, border):
    """A patch about `place`, turned, mirrored and a little stretched."""
    angle, (zoom, stretch) = rng.uniform(0, 2 * np.pi), np.exp(rng.normal(0, (0.11, 0.04)))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * (stretch * rng.choice([-1, 1]), 1 / stretch) * (zoom * px_per_um * SPACING_UM)
    corner = place[::-1] + rng.normal(0, 0.18 * px_per_um, 2) - matrix.sum(axis=1) * (PATCH_PX - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, np.column_stack([matrix, corner]), (PATCH_PX,) * 2, flags=flags, borderMode=border)


def cut(picture, place, rng, shrinking=1.0):
    levels = _turned(picture.levels, place, shrinking * picture.px_per_um, rng, cv2.BORDER_REPLICATE)
    return (levels - np.float32(GLASS)) * np.float32(1 / UNIT)


def _haemoglobin(densities, colour):
    """How many red cells' worth each pixel holds. What is darker than a cell, or of another colour, is stain."""
    shares = np.array([[1, -colour[0] / colour[1], 0], [0, -colour[2] / colour[1], 1]])
    red, blue = cv2.split(np.abs(cv2.transform(densities, shares)))
    return ((densities[..., GREEN] - red - blue) / colour[GREEN]).clip(0, 1.3)[..., None]


def on_a_cell(picture, rng):
    """A patch whose middle lies somewhere on an uninfected red cell."""
    angle, away_um = (
        rng.uniform(0, 2 * np.pi),
        rng.uniform(3, 3.8) if rng.random() < 0.25 else 3.2 * np.sqrt(rng.random()),
    )
    offset = away_um * picture.px_per_um * np.array([np.sin(angle), np.cos(angle)])
    return cut(picture, rng.choice(picture.free_cells) + offset, rng)


def graft_of_crop(crop, rng):
    return _turned(crop.densities, crop.centre, 1 / SPACING_UM, rng, cv2.BORDER_CONSTANT)


def graft_of_patch(densities, colour, radius_um):
    """The stain near the middle, without its red cell."""
    stain = densities - _haemoglobin(densities, colour) * colour
    return stain * ((radius_um + 0.6 - _DISTANCES_UM) / 0.6).clip(0, 1)[..., None]


def restained(densities, colour, rng):
    """The network's planes, as another laboratory's stain, lens and camera might have given them."""

    def sometimes(share):
        return rng.random() < share

    colour, amount = colour.copy(), _haemoglobin(densities, colour)
    stain, usual = densities - amount * colour, np.float32(np.sqrt(USUAL_DENSITY / colour[GREEN]))
    if sometimes(0.7):
        other = USUAL_DENSITY * rng.lognormal(0, 0.5) * np.array([rng.uniform(0.1, 1.15), 1, rng.uniform(0.2, 1.2)])
        colour += ((other - colour) * rng.random() ** 0.7).astype(np.float32)
    # The stain's depth and hue change apart from the cells'.
    depth = usual * np.sqrt(colour[GREEN] / USUAL_DENSITY) * rng.lognormal(0.08, 0.22)
    if sometimes(0.2):  # A phone's camera gives all stain one hue, and makes small things bolder.
        stain = cv2.transform(stain, np.outer([rng.uniform(0.25, 0.8), 1, rng.uniform(0.2, 0.6)], [0.4, 0.8, 0]))
        stain = cv2.GaussianBlur(stain, (0, 0), rng.uniform(0.5, 1.4)) * np.float32(rng.uniform(1.2, 1.9))
    hue = np.eye(3) + rng.normal(0, 0.1, (3, 3)) * [[1.5], [0.5], [1]]
    densities = amount * colour + cv2.transform(stain, depth * hue)

    mixing = rng.normal(0, 0.09, (3, 3)) + rng.uniform(-0.35, 0.4) * np.eye(3)
    mixing = (mixing + np.eye(3) - mixing.mean(axis=1, keepdims=True)) * rng.lognormal(0, 0.15)
    densities, colour = cv2.transform(densities, mixing), np.maximum(mixing @ colour, 0.03)
    if sometimes(0.2):
        densities = cv2.GaussianBlur(densities, (0, 0), rng.uniform(0.5, 1.4))
    if sometimes(0.6):
        densities += rng.standard_normal((PATCH_PX, PATCH_PX, 1), np.float32) * np.float32(rng.uniform(0, 0.015))
        blotches = rng.standard_normal((int(rng.integers(8, 32)),) * 2 + (3,), np.float32)
        densities += cv2.resize(blotches * np.float32(rng.uniform(0, 0.012)), (PATCH_PX,) * 2)
    if sometimes(0.3):  # JPEG and video smear colour more than brightness.
        grey = cv2.transform(densities, np.tile([0.3, 0.6, 0.1], (3, 1)))
        densities = grey + cv2.GaussianBlur(densities - grey, (0, 0), rng.uniform(0.7, 2))
    if sometimes(0.25):
        densities += np.float32(rng.uniform(0.2, 1.2)) * (
            densities - cv2.GaussianBlur(densities, (0, 0), rng.uniform(1, 2.5))
        )
    if sometimes(0.2):  # A lens puts colour fringes on every edge.
        fringed = rng.choice([0, 2])
        shift = np.column_stack([np.eye(2), rng.normal(0, 0.5, 2)])
        densities[..., fringed] = cv2.warpAffine(
            densities[..., fringed], shift, (PATCH_PX,) * 2, borderMode=cv2.BORDER_REPLICATE
        )
    planes = np.ascontiguousarray(densities.transpose(2, 0, 1))[:, None]
    return network_planes(planes, colour * rng.lognormal(0, 0.05, 3) * rng.lognormal(0, 0.1))[0]
