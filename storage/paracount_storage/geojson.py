"""Outlines of labelled objects as GeoJSON, in the form that QuPath imports."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from paracount_storage.results import replacing
from paracount_storage.sources import Painter, Pixels, Window, blocks

_BLOCK_PX, _MARGIN_PX = 4096, 256


def write_geojson(path: Path, shape: tuple[int, int], painters: Mapping[str, Painter]) -> None:
    """Each painter's objects are a class. Coordinates are corners of pixels, so an outline holds whole pixels."""
    features = (
        _feature(name, number, geometry)
        for name, paint in painters.items()
        for number, geometry in outlines(paint, shape)
    )
    with replacing(path) as temporary, temporary.open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [\n')
        file.writelines(",\n" * bool(place) + json.dumps(feature) for place, feature in enumerate(features))
        file.write("\n]}\n")


def _feature(kind: str, number: int, geometry: dict[str, Any]) -> dict[str, Any]:
    properties = {"objectType": "detection", "classification": {"name": kind}, "measurements": {"number": number}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def outlines(paint: Painter, shape: tuple[int, int], block_px: int = _BLOCK_PX) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object once and whole, from the first block that it touches."""
    done = {0}
    for core in blocks(shape, block_px):
        margin, wanted = min(_MARGIN_PX, block_px), None
        while wanted is None or wanted:
            rows, columns = (
                slice(max(part.start - margin, 0), min(part.stop + margin, side))
                for part, side in zip(core, shape, strict=True)
            )
            labels = paint((rows, columns))
            if wanted is None:
                own = labels[core[0].start - rows.start : core[0].stop - rows.start]
                own = own[:, core[1].start - columns.start : core[1].stop - columns.start]
                run_starts = own[:, 0], own[:, 1:][own[:, 1:] != own[:, :-1]]
                wanted = set(np.unique(np.concatenate(run_starts)).tolist()) - done
            for number, box in _boxes(labels, wanted):
                if not _is_cut(box, (rows, columns), shape):
                    yield (
                        number,
                        _geometry(labels[box] == number, columns.start + box[1].start, rows.start + box[0].start),
                    )
                    done.add(number)
            wanted, margin = wanted - done, 2 * margin


def _boxes(labels: Pixels, wanted: set[int]) -> list[tuple[int, Window]]:
    if not wanted:
        return []
    # The objects of a slide have large numbers, and SciPy keeps a place for every one below them.
    below = min(wanted) - 1
    boxes = find_objects(np.maximum(labels, below) - below if below else labels, max(wanted) - below)
    return [(number, boxes[number - below - 1]) for number in sorted(wanted)]


def _is_cut(box: Window, window: Window, shape: tuple[int, int]) -> bool:
    return any(
        (own.start == 0 and part.start > 0) or (part.start + own.stop == part.stop < side)
        for own, part, side in zip(box, window, shape, strict=True)
    )


def _geometry(mask: Pixels, left: int, top: int) -> dict[str, Any]:
    # Pieces that meet only at a corner must be polygons of their own.
    count, pieces = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    polygons = [_rings(pieces == piece, left, top) for piece in range(1, count)]
    return (
        {"type": "Polygon", "coordinates": polygons[0]}
        if count == 2
        else {"type": "MultiPolygon", "coordinates": polygons}
    )


def _rings(mask: Pixels, left: int, top: int) -> list[list[list[int]]]:
    """The outline, then any holes. At twice the size, each border pixel lies beside one corner of the original's."""
    doubled = mask.repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = []
    for number in np.argsort(hierarchy[0, :, 3]):
        corners = (contours[number][::-1, 0] + 1) // 2 + (left, top)
        ring = corners[(corners != corners[np.arange(-1, len(corners) - 1)]).any(axis=1)].tolist()
        rings.append([*ring, ring[0]])
    return rings
