"""Boxes round malaria parasites, from CSV, COCO or YOLO files."""

import json
import math
import re
from pathlib import Path
from typing import Any

from paracount_storage.annotations import Annotation
from paracount_storage.errors import InputError, reading
from paracount_storage.typed_tables import Row, decimal_mark, read_rows, read_text

CORNERS = ("y_min", "x_min", "y_max", "x_max")
_COLUMNS = {
    "field": ("image", "file", "filename", "file_name", "image_name"),
    "slide": ("patient",),
    **{corner: (corner.replace("_", ""), f"{corner[0]}{1 if 'min' in corner else 2}") for corner in CORNERS},
    "label": ("class", "category", "kind", "type"),
    "species": (),
    "stage": (),
}
_STAGES = {"ring": r"\bring", "trophozoite": r"\btroph", "schizont": r"\bschi", "gametocyte": r"gamet"}
_SPECIES = {
    "falciparum": r"falcip|\bpf\b",
    "vivax": r"vivax|\bpv\b",
    "ovale": r"ovale|\bpo\b",
    "malariae": r"malariae|\bpm\b",
}
_PARASITE = r"(?<!non )(?<!not )\b(parasit|infected|plasmodium|malaria\b)"
_DOUBTFUL = r"ignore|difficult|doubt|uncertain|unsure"
_NO_PARASITE = (
    r"\bred|rbc|erythro|leu[ck]o|white|wbc|platelet|\b(un|non ?|not )(infect|parasit)|normal|healthy|art[ei]fact|debris"
)


def read_boxes(path: Path) -> list[Annotation]:
    """A CSV file, a COCO JSON file, or a folder of YOLO files with its classes.txt.

    `values` has `CORNERS`: in px or, with `relative`, as shares of the image. `meaning` reads `kind`.
    """
    read = _yolo if path.is_dir() else _coco if path.suffix.lower() == ".json" else _table
    if not (annotations := read(path)):
        raise InputError(f"{path} names no images")
    for box in annotations:
        top, left, bottom, right = (box.values.get(corner, math.inf if "max" in corner else 0) for corner in CORNERS)
        if not (top < bottom and left < right):
            raise InputError(f"{box.place}: the box has no width or no height")
    return annotations


def meaning(box: Annotation) -> tuple[str, str, str]:
    """`parasite`, `doubtful` or `other`; then the stage and the species, or empty where the words do not say."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", box.kind).casefold()).strip()
    stage, species = (
        next((name for name, word in kind.items() if re.search(word, words)), "") for kind in (_STAGES, _SPECIES)
    )
    if re.search(_DOUBTFUL, words):
        return "doubtful", "", ""
    # A species beside a red cell is that of the slide.
    other = re.search(_NO_PARASITE, words)
    if stage or re.search(_PARASITE, words) or (not other and (species or not words)):
        return "parasite", stage, species
    if other:
        return "other", "", ""
    raise InputError(
        f"{box.place}: {box.kind!r} is not a class that paracount knows. "
        "Name a stage or species, or use parasite, red cell, leukocyte, platelet, artefact or ignore"
    )


def _table(path: Path) -> list[Annotation]:
    rows = read_rows(path, _COLUMNS, "field")
    if rows and not any(corner in row.cells for row in rows for corner in CORNERS):
        raise InputError(f"{path.name} has no columns x_min, y_min, x_max and y_max")
    mark = decimal_mark(rows, CORNERS)
    return [_typed(row, mark) for row in rows if row.text("field") or re.search("[0-9]", row.text("x_min"))]


def _typed(row: Row, mark: str) -> Annotation:
    corners = {corner: row.number(corner, mark) for corner in CORNERS}
    known = {corner: value for corner, value in corners.items() if not math.isnan(value)}
    if 0 < len(known) < len(CORNERS):
        raise InputError(f"{row.place} has only some of a box's four sides")
    kind = " ".join(row.text(column) for column in ("label", "species", "stage")).strip()
    return Annotation(row.text("slide"), row.text("field"), kind, known, row.place)


def _coco(path: Path) -> list[Annotation]:
    with reading(path.name):
        data: dict[str, Any] = json.loads(read_text(path))
        files, classes = (
            {item["id"]: item[key] for item in data[part]}
            for part, key in (("images", "file_name"), ("categories", "name"))
        )
        boxes = [Annotation("", file, "", {}, path.name) for file in files.values()]
        for number, item in enumerate(data["annotations"], 1):
            x, y, width, height = map(float, item["bbox"])
            kind = "ignore" if item.get("iscrowd") else classes[item["category_id"]]
            corners = dict(zip(CORNERS, (y, x, y + height, x + width), strict=True))
            boxes.append(Annotation("", files[item["image_id"]], kind, corners, f"{path.name} annotation {number}"))
    return boxes


def _yolo(folder: Path) -> list[Annotation]:
    files = sorted(folder.rglob("[!.]*.[tT][xX][tT]"))
    listing = next((file for file in files if file.name.lower() == "classes.txt"), None)
    if not listing:
        raise InputError(f"{folder} has no classes.txt, which names the YOLO classes, one a line")
    classes, boxes = dict(enumerate(read_text(listing).strip().splitlines())), []
    for file in (file for file in files if file.name.lower() != "classes.txt"):
        name = file.relative_to(folder).with_suffix("").as_posix()
        boxes.append(Annotation("", name, "", {}, file.name))
        for number, line in enumerate(read_text(file).splitlines(), 1):
            with reading(place := f"{file.name} line {number}"):
                if line.strip():
                    kind, x, y, width, height = map(float, line.split())
                    sides = y - height / 2, x - width / 2, y + height / 2, x + width / 2
                    corners = dict(zip(CORNERS, sides, strict=True)) | {"relative": 1.0}
                    boxes.append(Annotation("", name, classes[int(kind)], corners, place))
    return boxes
