"""Outlines of labelled objects as GeoJSON, in the form that QuPath imports."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from paracount_storage.images.fields import Plane
from paracount_storage.images.files.orientation import stored_outline
from paracount_storage.images.layouts.stacks import FileStack
from paracount_storage.images.sources import Header, Painter, Pixels, Window, blocks, within
from paracount_storage.results.folder import replacing

_BLOCK_PX, _MARGIN_PX = 4096, 256


def write_geojson(path: Path, plane: Plane, painters: Mapping[str, Painter]) -> None:
    """Each painter's objects are a class. Coordinates are corners of pixels, so an outline holds whole pixels."""
    header, position = plane.source.header, _position(plane)
    features = (
        _feature(name, number, _as_stored(geometry, header) | position)
        for name, paint in painters.items()
        for number, geometry in outlines(paint, header.shape)
    )
    with replacing(path) as temporary, temporary.open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [\n')
        file.writelines(",\n" * bool(place) + json.dumps(feature) for place, feature in enumerate(features))
        file.write("\n]}\n")


def _position(plane: Plane) -> dict[str, Any]:
    """QuPath's member of a geometry. Channel -1 is all of them, and a projection's objects go on the middle plane."""
    indices = plane.indices()
    index = indices[len(indices) // 2]
    # Planes that are separate files open as separate images.
    in_files = isinstance(plane.source, FileStack) and len(plane.source.depths) > 1
    depth, time = 0 if in_files else index.get("Z", 0), index.get("T", 0)
    return {"plane": {"c": -1, "z": depth, "t": time}} if depth or time else {}


def _as_stored(geometry: dict[str, Any], header: Header) -> dict[str, Any]:
    """QuPath shows the pixels as they are stored, whatever their EXIF orientation."""
    if header.orientation == 1:
        return geometry

    def moved(part: list[Any]) -> list[Any]:
        if isinstance(part[0][0], list):
            return list(map(moved, part))
        return stored_outline(part, header.shape, header.orientation)

    return geometry | {"coordinates": moved(geometry["coordinates"])}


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
                in_core = labels[within(core, (rows, columns))]
                run_starts = in_core[:, 0], in_core[:, 1:][in_core[:, 1:] != in_core[:, :-1]]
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
        (extent.start == 0 and part.start > 0) or (part.start + extent.stop == part.stop < side)
        for extent, part, side in zip(box, window, shape, strict=True)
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
    *_, parents = hierarchy[0].T
    for number in np.argsort(parents):
        corners = (contours[number][::-1, 0] + 1) // 2 + (left, top)
        ring = corners[(corners != corners[np.arange(-1, len(corners) - 1)]).any(axis=1)].tolist()
        rings.append([*ring, ring[0]])
    return rings
