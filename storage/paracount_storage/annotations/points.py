"""What people marked or counted in images: CSV tables and ImageJ Cell Counter files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar
from xml.etree import ElementTree

from paracount_storage.annotations.class_names import culture_role
from paracount_storage.annotations.mark_files import (
    IMAGE_HEADINGS,
    LINES,
    MICROMETRES,
    XML_TAGS,
    check_no_unread_classes,
    check_size,
)
from paracount_storage.errors import InputError, reading
from paracount_storage.images.names import file_stem, split_last_token
from paracount_storage.sheets import WORKBOOK_SUFFIXES
from paracount_storage.typed_tables import Row, decimal_mark, read_bytes, read_rows, read_text

COUNT_COLUMNS = ("hosts", "infected_hosts", "parasites", "percent_infected")
_HEAD_CHARACTERS = 20_000
_COLUMNS = {
    "field": IMAGE_HEADINGS,
    "plate": (),
    **{axis: (f"{axis}_px", f"{axis}_pixels") for axis in "xy"},
    **{f"{axis}_um": (f"{axis}_μm", f"{axis}_microns") for axis in "xy"},
    "kind": ("type", "class", "counter"),
    "label": ("category", "classification"),
    "hosts": ("cells", "macrophages"),
    "infected_hosts": ("infected", "infected_cells", "infected_macrophages"),
    "parasites": ("amastigotes",),
    "percent_infected": ("infected_percent",),
}


@dataclass(frozen=True)
class Annotation:
    """One marked point (`x`, `y`), or one field's counts. With no values, it only says that the field was examined."""

    plate: str
    field: str
    kind: str
    values: dict[str, float]
    place: str
    unit: str = "px"
    """Or `um`, or `share` of the image's side."""


class _Placed(Protocol):
    @property
    def plate(self) -> str: ...
    @property
    def field(self) -> str: ...
    @property
    def place(self) -> str: ...


Marked = TypeVar("Marked", bound=_Placed)


def read_annotations(path: Path) -> list[Annotation]:
    """A CSV of points or of counts, a Cell Counter XML file, or a folder of those XML files."""
    if path.is_dir() or path.suffix.lower() == ".xml":
        files = sorted(path.rglob("[!.]*.[xX][mM][lL]")) if path.is_dir() else [path]
        check_size(path, files, XML_TAGS)
        annotations = [annotation for file in files for annotation in _cell_counter(file)]
    else:
        annotations = _table(path)
    if not annotations:
        raise InputError(f"{path} holds no marks or counts")
    return annotations


def has_positions(path: Path) -> bool:
    """Whether it marks points, as Cell Counter's files do and a table does that has a column x."""
    if path.is_dir() or path.suffix.lower() == ".xml":
        return True
    check_size(path, [path], LINES)
    is_text = path.suffix.lower() not in WORKBOOK_SUFFIXES
    return is_text and bool(
        re.search(
            r"(?im)(^|[,;\t|])[ \"]*x([ _(\[]+\w+[)\]]?)?[ \"]*([,;\t|]|\r?$)", read_text(path)[:_HEAD_CHARACTERS]
        )
    )


def _table(path: Path) -> list[Annotation]:
    check_size(path, [path], LINES)
    rows = read_rows(path, _COLUMNS, "field")
    headings = {heading for row in rows for heading in row.cells}
    axes = ("x_um", "y_um") if "x_um" in headings and "x" not in headings else ("x", "y")
    in_um = axes[0] == "x_um" or any(re.fullmatch(MICROMETRES, row.text("x").casefold()) for row in rows[:1])
    mark = decimal_mark(rows, axes)
    annotations = [_typed(row, axes, mark, "um" if in_um else "px") for row in rows if not _is_remark(row)]
    if axes[0] in headings and not headings & {"kind", "label"}:
        images = {annotation.field for annotation in annotations}
        marks = (row for row in rows if row.text("field") in images)
        check_no_unread_classes(path, marks, lambda cell: cell not in images and culture_role(cell) is not None, "kind")
    return annotations


def _is_remark(row: Row) -> bool:
    """A row of totals, or one of units under the header."""
    name = row.text("field").casefold().rstrip(":")
    return name in ("total", "sum", "mean", "average") or not (name or re.search("[0-9]", "".join(row.cells.values())))


def _typed(row: Row, axes: tuple[str, str], mark: str, unit: str) -> Annotation:
    values = {"x": row.number(axes[0], mark), "y": row.number(axes[1], mark)}
    if math.isnan(values["x"]) != math.isnan(values["y"]):
        raise InputError(f"{row.place} has only one of x and y")
    if math.isnan(values["x"]):
        values = {name: row.number(name, ".,", whole=name != "percent_infected") for name in COUNT_COLUMNS}
    given = {name: value for name, value in values.items() if not math.isnan(value)}
    # ImageJ's column Label repeats the image's name.
    label = "" if file_stem(row.text("label").split(":")[0]) == file_stem(row.text("field")) else row.text("label")
    kind = row.text("kind") if "kind" in row.cells else label
    return Annotation(row.text("plate"), row.text("field"), kind, given, row.place, unit)


class _PlainXml(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        """Cell Counter writes none, and the entities in one can expand a small file past any limit."""
        raise ValueError("it declares a document type")


def _cell_counter(path: Path) -> list[Annotation]:
    with reading(path.name):
        root = ElementTree.fromstring(read_bytes(path), ElementTree.XMLParser(target=_PlainXml()))
        image = root.findtext("Image_Properties/Image_Filename")
        if not image:
            raise InputError(f"{path.name} is not a Cell Counter file")
        annotations = [Annotation("", image, "", {}, path.name)]
        for group in root.iter("Marker_Type"):
            kind = re.sub(r"^Type ", "", group.findtext("Name") or group.findtext("Type", ""))
            for marker in group.iter("Marker"):
                point = {axis: float(marker.findtext(f"Marker{axis.upper()}", "")) for axis in "xy"}
                annotations.append(Annotation("", image, kind, point, path.name))
    return annotations


def by_field[Marked: _Placed](
    annotations: list[Marked], fields: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], list[Marked]]:
    """Sort annotations to (plate, field) keys. They may name a field by any of its files, in any letter case."""
    keys: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key in fields:
        keys[key[1].casefold()].append(key)
    sorted_out: dict[tuple[str, str], list[Marked]] = defaultdict(list)
    for annotation in annotations:
        stem = file_stem(re.split(r"[\\/]", annotation.field)[-1]).casefold()
        named = keys.get(stem) or keys.get(split_last_token(stem)[0], [])
        matches = [key for key in named if annotation.plate.casefold() in ("", key[0].casefold())]
        matches = matches or [key for key in named if key[0].casefold().endswith(f"/{annotation.plate.casefold()}")]
        folders = re.split(r"[\\/]", annotation.field.casefold())[:-1]
        matches = [key for key in matches if key[0].casefold().split("/")[-1] in folders] or matches
        if not matches:
            example = next(iter(keys.values()))[0][1]
            raise InputError(
                f"{annotation.place}: there is no field {annotation.field!r}. Fields have names like {example}"
            )
        if len(matches) > 1:
            raise InputError(
                f"{annotation.place}: several folders have a field {annotation.field}. Add a plate or slide column"
            )
        sorted_out[matches[0]].append(annotation)
    return sorted_out
