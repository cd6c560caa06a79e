"""The metadata that makes images into a plate or a series."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

from paracount_storage.images.fields import Field
from paracount_storage.ome_zarr.copies import Copy
from paracount_storage.ome_zarr.shards import write_group
from paracount_storage.results.folder import replacing
from paracount_storage.wells import parse_well, plate_shape, row_name, well_position

_OME_TYPES = {"float32": "float", "float64": "double"}


def in_well(field: Field) -> bool:
    return parse_well(field.well or "") is not None


def image_paths(fields: Sequence[Field]) -> list[str]:
    """Where each lies in its plate or series. A field that has no image keeps its number, for when it has one."""
    if not all(map(in_well, fields)):
        return [str(number) for number in range(len(fields))] if len(fields) > 1 else [""]
    seen: Counter[str | None] = Counter()
    paths = []
    for field in fields:
        paths.append(f"{_well_path(field)}/{seen[field.well]}")
        seen[field.well] += 1
    return paths


def _position(field: Field) -> tuple[int, int]:
    return well_position(field.well or "") or (0, 0)


def _well_path(field: Field) -> str:
    row, column = _position(field)
    return f"{row_name(row)}/{column}"


def describe_plate(folder: Path, copies: Sequence[Copy]) -> dict[str, Any]:
    """Writes the rows and wells, and returns the plate's own metadata. Time points are acquisitions."""
    wells: dict[tuple[int, int], list[Copy]] = defaultdict(list)
    for copy in copies:
        wells[_position(copy.field)].append(copy)
    times = sorted({copy.field.time or 0 for copy in copies})
    for row in {row for row, _ in wells}:
        write_group(folder / row_name(row))
    for members in wells.values():
        images = [
            {"path": copy.path.rpartition("/")[2]} | ({"acquisition": copy.field.time or 0} if len(times) > 1 else {})
            for copy in members
        ]
        write_group(folder / _well_path(members[0].field), {"well": {"images": images}})
    rows, columns = plate_shape(*map(max, zip(*wells, strict=True)))
    plate = {
        "name": copies[0].field.physical_plate,
        "rows": [{"name": row_name(row)} for row in range(1, rows + 1)],
        "columns": [{"name": str(column)} for column in range(1, columns + 1)],
        "wells": [
            {"path": _well_path(members[0].field), "rowIndex": row - 1, "columnIndex": column - 1}
            for (row, column), members in sorted(wells.items())
        ],
        "field_count": max(map(len, wells.values())),
    }
    acquisitions = {"acquisitions": [{"id": time, "name": f"t{time}"} for time in times]} if len(times) > 1 else {}
    return {"plate": plate | acquisitions}


def describe_series(folder: Path, copies: Sequence[Copy]) -> dict[str, Any]:
    """Images with no well are laid out as bioformats2raw does, which viewers know."""
    root = Element("OME", xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06")
    for copy in copies:
        image = copy.pyramid
        sizes = {"X": image.shape[1], "Y": image.shape[0], "Z": image.depths, "C": len(image.channels), "T": 1}
        pixels = SubElement(
            SubElement(root, "Image", ID=f"Image:{copy.path}", Name=image.name),
            "Pixels",
            {f"Size{axis}": str(size) for axis, size in sizes.items()},
            ID=f"Pixels:{copy.path}",
            DimensionOrder="XYZCT",
            Type=_OME_TYPES.get(image.dtype.name, image.dtype.name),
        )
        SubElement(pixels, "MetadataOnly")
    write_group(folder / "OME", {"series": [copy.path for copy in copies]})
    with replacing(folder / "OME" / "METADATA.ome.xml") as temporary:
        ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)
    return {"bioformats2raw.layout": 3}
