"""Which marked points are hosts and which are parasites, and where they lie in the image."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from paracount.assays.leishmania.training.examples import in_subpixels
from paracount.options import as_list
from paracount_kernels.backend import Array
from paracount_storage.annotations.class_names import HOST, PARASITE, culture_role
from paracount_storage.annotations.points import Annotation
from paracount_storage.errors import InputError
from paracount_storage.phrases import some

MarkerTypes = str | int | Sequence[str | int] | None
_ROLES = {"hosts": HOST, "parasites": PARASITE}
# Names that say nothing of what is marked.
_UNNAMED, _NUMBERED = r"(spot|point|dot|mark|marker)s?|", r"(type )?[0-9]+"


def marker_types(annotations: list[Annotation], named: Mapping[str, MarkerTypes]) -> dict[str, set[str]]:
    """For each of `hosts` and `parasites` in `named`, the user's types, or those whose names say what they are."""
    roles = {mark.kind.casefold(): culture_role(mark.kind) for mark in annotations if "x" in mark.values}
    listed = some((kind[:60] or "(blank)" for kind in sorted(roles)), 12) or "none"
    chosen = {
        objects: {str(name).strip().casefold() for name in as_list(names)}
        for objects, names in named.items()
        if names not in (None, "", [], ())
    }
    taken = [name for names in chosen.values() for name in sorted(names)]
    for name in taken:
        if name not in roles:
            raise InputError(f"there are no marks of type {name}. The types are {listed}")
        if taken.count(name) > 1:
            raise InputError(f"type {name} is given as both hosts and parasites")
    # For training, a single numbered type can only be the parasites.
    sole = _UNNAMED if "hosts" in named else f"{_UNNAMED}|{_NUMBERED}"
    if not chosen and len(roles) == 1 and re.fullmatch(sole, min(roles)):
        return {"parasites": set(roles)}
    by_name = {
        objects: kinds
        for objects in named
        if objects not in chosen
        and (kinds := {kind for kind, role in roles.items() if role == _ROLES[objects] and kind not in taken})
    }
    # A type that is not understood could be more of whichever objects the user has not listed.
    if (by_name or not chosen) and any(role is None and kind not in taken for kind, role in roles.items()):
        options = " and ".join(f"--{_ROLES[objects]}-type" for objects in named if objects not in chosen)
        raise InputError(f"the marks are of types {listed}: say which is which, with {options}, once for each type")
    return chosen | by_name


def marked_points(
    annotations: list[Annotation], kinds: set[str], shape: tuple[int, int], pixel_um: float | None
) -> Array:
    """(y, x) in 1/256 px. `pixel_um` is None if it could only be estimated."""
    marks = [mark for mark in annotations if "x" in mark.values and mark.kind.casefold() in kinds]
    points = np.reshape([(mark.values["y"], mark.values["x"]) for mark in marks], (-1, 2))
    if marks and marks[0].unit == "um":
        if pixel_um is None:
            raise InputError(f"{marks[0].place}: the points are in micrometres, so the run needs --pixel-size")
        points = points / pixel_um
    for row in np.flatnonzero(~((points >= -1) & (points <= shape)).all(axis=1))[:1]:
        raise InputError(f"{marks[row].place}: a point lies outside the image, which is {shape[1]} x {shape[0]} pixels")
    if marks and points.max() <= 1 and (points % 1).any():
        raise InputError(f"{marks[0].place}: the points are shares of the image's sides. Give them in pixels")
    return in_subpixels(points)
