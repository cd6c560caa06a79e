"""A file of boxes as the marks of each field."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from paracount.assays.malaria.training.marks import Marks
from paracount.learning.training_marks import Key
from paracount.options import PathLike
from paracount_kernels.backend import Array
from paracount_storage.annotations.boxes import CORNERS, Box, check_classes, meaning, read_boxes
from paracount_storage.annotations.class_names import DOUBTFUL, OTHER, PARASITE
from paracount_storage.annotations.points import by_field
from paracount_storage.errors import InputError

Classes = Mapping[str, str] | None
# Matching compares every find with every box of its image.
_MOST_PARASITES_IN_AN_IMAGE = 20_000


def read_marks(
    path: PathLike, keys: Iterable[Key], shape_of: Callable[[Key], tuple[int, int] | None], classes: Classes = None
) -> dict[Key, Marks]:
    """For the fields that the file names, unless they have no shape. `classes` says what names mean."""
    boxes = read_boxes(Path(path))
    check_classes(boxes, classes or {})
    # An image that is given a stage but no box is not empty, and nothing says where its parasites are.
    named = {
        key: listed
        for key, listed in by_field(boxes, keys).items()
        if any(box.values for box in listed) or not any(box.stage for box in listed)
    }
    if not named:
        raise InputError(f"{Path(path).name} gives the stage in each image, but no boxes. Draw one round each parasite")
    return {key: marks_of(listed, shape, classes) for key, listed in named.items() if (shape := shape_of(key))}


def marks_of(boxes: list[Box], shape: tuple[int, int], classes: Classes = None) -> Marks:
    by_role: dict[str, dict[tuple[float, ...], tuple[str, str]]] = {PARASITE: {}, DOUBTFUL: {}, OTHER: {}}
    for box in (box for box in boxes if box.values):
        role, stage, species = meaning(box, classes or {})
        by_role[role][tuple(_in_pixels(box, shape))] = stage, species
    if len(by_role[PARASITE]) + len(by_role[DOUBTFUL]) > _MOST_PARASITES_IN_AN_IMAGE:
        raise InputError(
            f"{boxes[0].field} has more than the limit of {_MOST_PARASITES_IN_AN_IMAGE:,} parasites marked"
        )
    parasites, doubtful, others = (np.reshape(list(corners), (-1, 4)) for corners in by_role.values())
    stages, names = zip(*by_role[PARASITE].values(), strict=True) if len(parasites) else ((), ())
    return Marks(parasites, stages, names, doubtful, others)


def _in_pixels(box: Box, shape: tuple[int, int]) -> Array:
    sides = np.tile(shape, 2)
    corners = np.array([box.values[corner] for corner in CORNERS])
    if box.unit == "px" and (corners[2:] - corners[:2]).max() < 1:
        raise InputError(f"{box.place}: the box is under a pixel wide. Give its sides in pixels")
    corners = corners * (sides if box.unit == "share" else np.tile(_zoom(box, shape), 2))
    if not (
        (corners[:2] < shape).all() and (corners[2:] > 0).all() and (abs(corners - sides / 2) <= 0.6 * sides).all()
    ):
        raise InputError(f"{box.place}: the box lies outside the image, which is {shape[1]} x {shape[0]} pixels")
    return np.asarray(corners)


def _zoom(box: Box, shape: tuple[int, int]) -> Array:
    """From the picture that the box was drawn on to the image. A copy of other proportions may be cropped or padded."""
    height, width = drawn_on = box.image_shape or shape
    # Each side of a resized copy is rounded to a whole pixel.
    if not abs(height * shape[1] - width * shape[0]) <= sum(shape):
        turned = abs(height * shape[0] - width * shape[1]) <= sum(shape)
        raise InputError(
            f"{box.place}: the box was drawn on a picture of {width:g} x {height:g} pixels, but {box.field} is "
            f"{shape[1]} x {shape[0]}. "
            + (
                "paracount turns a picture upright by its EXIF tag: draw the boxes on the upright picture"
                if turned
                else "Draw the boxes on the whole image, or on a copy of the same proportions"
            )
        )
    return np.asarray(np.divide(shape, drawn_on))
