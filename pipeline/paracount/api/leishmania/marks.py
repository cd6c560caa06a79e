"""Which marked points are hosts and which are parasites."""

import re

import numpy as np

from paracount.training.examples import in_subpixels
from paracount_kernels.backend import Array
from paracount_storage.annotations import Annotation
from paracount_storage.errors import InputError

_WORDS = {"parasites": r"parasit|amastigot|leishmania|cruzi", "hosts": r"host|macrophag|^cells?$|^nucle"}


def marker_types(annotations: list[Annotation], named: dict[str, str | None]) -> dict[str, set[str]]:
    """For `hosts` and `parasites`, the marker types that the user named, or whose own names say what they are."""
    present = sorted({annotation.kind.casefold() for annotation in annotations if "x" in annotation.values})
    types: dict[str, set[str]] = {}
    chosen = {name.casefold() for name in named.values() if name}
    for objects, words in _WORDS.items():
        name = named.get(objects)
        if name and name.casefold() not in present:
            raise InputError(f"there are no marks of type {name}. The types are {', '.join(present) or 'none'}")
        taken = chosen.union(*types.values())
        types[objects] = {name.casefold()} if name else {kind for kind in present if re.search(words, kind)} - taken
    if set(present) - types["hosts"] - types["parasites"] and not any(named.values()):
        # For training, a single type can only be the parasites.
        if present != [""] and (len(present) > 1 or "hosts" in named):
            raise InputError(f"the marks are of types {', '.join(present)}: say which is which, with --parasite-type")
        types["parasites"] = set(present)
    return {objects: kinds for objects, kinds in types.items() if kinds}


def marked_points(annotations: list[Annotation], kinds: set[str], shape: tuple[int, int]) -> Array:
    """(y, x) in 1/256 px."""
    marks = [mark for mark in annotations if "x" in mark.values and mark.kind.casefold() in kinds]
    for mark in marks:
        if not (-1 <= mark.values["y"] <= shape[0] and -1 <= mark.values["x"] <= shape[1]):
            raise InputError(f"{mark.place}: a point lies outside the image, which is {shape[1]} x {shape[0]} pixels")
    return in_subpixels(np.array([(mark.values["y"], mark.values["x"]) for mark in marks]))
