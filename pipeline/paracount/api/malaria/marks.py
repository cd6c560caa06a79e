"""A file of boxes as the marks of each field."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from paracount.runs.resources import PathLike
from paracount.training.smears.marks import Marks
from paracount_storage.annotations import Annotation, by_field
from paracount_storage.boxes import CORNERS, meaning, read_boxes
from paracount_storage.errors import InputError

Key = tuple[str, str]


def read_marks(
    path: PathLike, keys: Iterable[Key], shape_of: Callable[[Key], tuple[int, int] | None]
) -> dict[Key, Marks]:
    """For the fields that the file names, unless their shape is not known."""
    named = by_field(read_boxes(Path(path)), keys)
    return {key: marks_of(boxes, shape) for key, boxes in named.items() if (shape := shape_of(key))}


def marks_of(annotations: list[Annotation], shape: tuple[int, int]) -> Marks:
    sides, parasites, doubtful = np.tile(shape, 2), {}, []
    for annotation in (annotation for annotation in annotations if annotation.values):
        role, stage, species = meaning(annotation)
        box = np.array([annotation.values[corner] for corner in CORNERS]) * (
            sides if "relative" in annotation.values else 1
        )
        if not (box[:2] < shape).all() or not (box[2:] > 0).all() or (np.abs(box - sides / 2) > 0.6 * sides).any():
            raise InputError(
                f"{annotation.place}: the box lies outside the image, which is {shape[1]} x {shape[0]} pixels"
            )
        if (box[2:] - box[:2]).max() < 1:
            raise InputError(f"{annotation.place}: the box is under a pixel wide. Give its sides in pixels")
        if role == "parasite":
            parasites[tuple(box)] = stage, species
        elif role == "doubtful":
            doubtful.append(box)
    stages, names = zip(*parasites.values(), strict=True) if parasites else ((), ())
    return Marks(np.reshape(list(parasites), (-1, 4)), stages, names, np.reshape(doubtful, (-1, 4)))
