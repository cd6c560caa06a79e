"""Boxes round malaria parasites, from CSV, COCO or YOLO files."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paracount_storage.annotations.class_names import PARASITE, Meaning, smear_meaning
from paracount_storage.annotations.mark_files import (
    IMAGE_HEADINGS,
    JSON_VALUES,
    LINES,
    MICROMETRES,
    check_no_unread_classes,
    check_size,
)
from paracount_storage.annotations.points import Annotation
from paracount_storage.errors import InputError, reading
from paracount_storage.phrases import some
from paracount_storage.typed_tables import Row, decimal_mark, is_blank, read_rows, read_text

CORNERS = ("y_min", "x_min", "y_max", "x_max")
_COLUMNS = {
    "field": IMAGE_HEADINGS,
    "slide": ("patient",),
    **{corner: (corner.replace("_", ""), f"{corner[0]}{1 if 'min' in corner else 2}") for corner in CORNERS},
    **dict.fromkeys(("height", "width"), ()),
    **{f"image_{side}": (f"img_{side}",) for side in ("height", "width")},
    "label": ("class", "category", "kind", "type"),
    "class_name": ("category_name", "label_name", "classification", "cell_type", "parasite_type"),
    "species": (),
    "stage": (),
}
_NOT_STATED = ("none", "unknown", "undetermined")
# MP-IDB's. A letter stands for a stage only in a column of stages, or after a species.
_STAGE_LETTERS = {"r": "ring", "t": "trophozoite", "s": "schizont", "g": "gametocyte"}
_MEANINGS = "parasite, a stage or species, red cell, leukocyte, platelet, artefact or ignore"


@dataclass(frozen=True)
class Box(Annotation):
    """`values` has `CORNERS`, or nothing if the image is only named. `species` and `stage` are a table's cells."""

    species: str = ""
    stage: str = ""
    image_shape: tuple[float, float] | None = None
    """The height and width of the picture that the box was drawn on, if the file gives them."""


def read_boxes(path: Path) -> list[Box]:
    """A CSV file, a COCO JSON file, or a folder of YOLO files with its classes.txt."""
    read = _yolo if path.is_dir() else _coco if path.suffix.lower() == ".json" else _table
    if not (boxes := read(path)):
        raise InputError(f"{path} names no images")
    for box in boxes:
        top, left, bottom, right = (box.values.get(corner, math.inf if "max" in corner else 0) for corner in CORNERS)
        if not (top < bottom and left < right):
            raise InputError(f"{box.place}: the box has no width or no height")
    return boxes


def check_classes(boxes: Sequence[Box], classes: Mapping[str, str]) -> None:
    """Refuse all the names that are not understood at once. `classes` gives the user's meanings, by name."""
    for name, meant in classes.items():
        if not smear_meaning(meant):
            raise InputError(f"--classes {name}={meant}: the meaning must be {_MEANINGS}")
    drawn = [box for box in boxes if box.values]
    if unclear := [box for box in drawn if _understood(box.kind, classes) is None and box.kind]:
        raise _unclear(unclear[0], list(dict.fromkeys(box.kind for box in unclear)))
    if any(box.kind for box in drawn) and (
        bare := [box for box in drawn if not (box.kind or box.stage or box.species)]
    ):
        raise InputError(f"{bare[0].place}: the box has no class, though others have. Give it one")


def meaning(box: Box, classes: Mapping[str, str]) -> Meaning:
    """A box with no class at all holds a parasite."""
    stage = _STAGE_LETTERS.get(box.stage.casefold(), box.stage)
    # A species beside a red cell is that of the slide.
    named = [_understood(cell, classes) for cell in (box.kind, stage) if cell]
    species = box.species if not named or any(part and part.role == PARASITE for part in named) else ""
    cells = [cell for cell in (box.kind, species, stage) if cell]
    if unclear := [cell for cell in cells if not _understood(cell, classes)]:
        raise _unclear(box, unclear)
    if not (meant := smear_meaning(" ".join(_translated(cell, classes) for cell in cells) or PARASITE)):
        raise InputError(f"{box.place}: {' and '.join(map(repr, cells))} contradict each other")
    return meant


def _translated(name: str, classes: Mapping[str, str]) -> str:
    for given, meant in classes.items():
        if given.strip().casefold() == name.casefold():
            return meant
    match = re.fullmatch(r"(.+)[ _-]([rtsg])", name.casefold())
    if match and (start := smear_meaning(match[1])) and start.species:
        return f"{match[1]} {_STAGE_LETTERS[match[2]]}"
    return name


def _understood(name: str, classes: Mapping[str, str]) -> Meaning | None:
    return smear_meaning(_translated(name, classes))


def _unclear(box: Box, names: Sequence[str]) -> InputError:
    listed = some((repr(name[:60]) for name in names), 5)
    return InputError(
        f"{box.place}: {listed} {'is not a class' if len(names) == 1 else 'are not classes'} that paracount "
        f"understands. Say what each means with --classes 'NAME=MEANING', where the meaning is {_MEANINGS}"
    )


def _table(path: Path) -> list[Box]:
    check_size(path, [path], LINES)
    rows = read_rows(path, _COLUMNS, "field")
    headings = {heading for row in rows for heading in row.cells}
    if rows and headings.isdisjoint(CORNERS):
        raise InputError(f"{path.name} has no columns x_min, y_min, x_max and y_max")
    if rows and re.fullmatch(MICROMETRES, rows[0].text("x_min").casefold()):
        raise InputError(f"{rows[0].place} says that the boxes are in micrometres. Give their sides in pixels")
    mark = decimal_mark(rows, CORNERS)
    boxes = [_typed(row, mark) for row in rows if row.text("field") or re.search("[0-9]", row.text("x_min"))]
    if headings.isdisjoint({"label", "class_name"}):
        read = {cell for box in boxes for cell in (box.field, box.species, box.stage, box.plate)}
        marks = (row for row in rows if row.text("field"))
        check_no_unread_classes(path, marks, lambda cell: cell not in read and bool(smear_meaning(cell)), "label")
    return boxes


def _typed(row: Row, mark: str) -> Box:
    corners = {corner: value for corner in CORNERS if not math.isnan(value := row.number(corner, mark))}
    if 0 < len(corners) < len(CORNERS):
        raise InputError(f"{row.place} has only some of a box's four sides")
    species, stage = (
        "" if is_blank(cell) or cell.casefold() in _NOT_STATED else cell for cell in map(row.text, ("species", "stage"))
    )
    kind, shape = row.text("class_name") or row.text("label"), _stated_shape(row, corners, mark) if corners else None
    return Box(row.text("slide"), row.text("field"), kind, corners, row.place, "px", species, stage, shape)


def _stated_shape(row: Row, corners: Mapping[str, float], mark: str) -> tuple[float, float] | None:
    """Columns `width` and `height` are the image's in some tools' tables, and the box's in others."""
    height, width = (row.number(f"image_{side}", mark) for side in ("height", "width"))
    if math.isnan(height + width):
        height, width = (row.number(side, mark) for side in ("height", "width"))
        sides = corners["y_max"] - corners["y_min"], corners["x_max"] - corners["x_min"]
        if height < 2 * sides[0] + 2 and width < 2 * sides[1] + 2:
            return None
    return (height, width) if height > 0 and width > 0 else None


def _coco(path: Path) -> list[Box]:
    check_size(path, [path], JSON_VALUES)
    with reading(path.name):
        data = json.loads(read_text(path))
        if not (isinstance(data, dict) and {"images", "categories", "annotations"} <= set(data)):
            raise InputError(f"{path.name} is not a COCO file, which has images, categories and annotations")
        images, categories = (_by_id(data[part], f"{path.name}: two {part}") for part in ("images", "categories"))
        boxes = [Box("", str(image["file_name"]), "", {}, path.name) for image in images.values()]
        for number, item in enumerate(data["annotations"], 1):
            place = f"{path.name} annotation {number}"
            if item["image_id"] not in images or item["category_id"] not in categories:
                raise InputError(f"{place} is of an image or a category that the file does not list")
            x, y, width, height = map(float, item["bbox"])
            corners = dict(zip(CORNERS, (y, x, y + height, x + width), strict=True))
            doubtful = any(int(item.get(flag) or 0) for flag in ("iscrowd", "ignore"))
            kind = "ignore" if doubtful else str(categories[item["category_id"]]["name"]).strip()
            image = images[item["image_id"]]
            shape = float(image.get("height") or 0), float(image.get("width") or 0)
            boxes.append(
                Box("", str(image["file_name"]), kind, corners, place, image_shape=shape if all(shape) else None)
            )
    return boxes


def _by_id(items: list[dict[str, Any]], subject: str) -> dict[object, dict[str, Any]]:
    by_id: dict[object, dict[str, Any]] = {}
    for item in items:
        if by_id.setdefault(item["id"], item) != item:
            raise InputError(f"{subject} have the id {item['id']}")
    return by_id


def _yolo(folder: Path) -> list[Box]:
    files = sorted(folder.rglob("[!.]*.[tT][xX][tT]"))
    check_size(folder, files, LINES)
    listings = {_class_list(file) for file in files if file.name.lower() == "classes.txt"}
    if not listings:
        raise InputError(f"{folder} has no classes.txt, which names the YOLO classes, one a line")
    if len(listings) > 1:
        raise InputError(f"{folder} has files named classes.txt that differ. Number the classes alike in every folder")
    classes, boxes = dict(enumerate(listings.pop())), []
    for file in (file for file in files if file.name.lower() != "classes.txt"):
        name = file.relative_to(folder).with_suffix("").as_posix()
        boxes.append(Box("", name, "", {}, file.name))
        lines = enumerate(read_text(file).splitlines(), 1)
        boxes += [
            _yolo_box(name, line, classes, f"{file.name} line {number}") for number, line in lines if line.strip()
        ]
    return boxes


def _class_list(file: Path) -> tuple[str, ...]:
    names = tuple(map(str.strip, read_text(file).strip().splitlines()))
    if not all(names):
        raise InputError(f"{file.name} has an empty line among its classes, which leaves their numbers in doubt")
    return names


def _yolo_box(image: str, line: str, classes: Mapping[int, str], place: str) -> Box:
    try:
        number, x, y, width, height = map(float, line.split())
    except ValueError:
        raise InputError(f"{place} is not five numbers: a class, then a box's x, y, width and height") from None
    if number not in classes:
        raise InputError(f"{place} is of class {number:g}, which classes.txt does not name. Its first line is 0")
    sides = y - height / 2, x - width / 2, y + height / 2, x + width / 2
    return Box("", image, classes[int(number)], dict(zip(CORNERS, sides, strict=True)), place, "share")
