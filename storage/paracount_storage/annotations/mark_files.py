"""Checks that every file of points, counts or boxes passes before its marks are read."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from paracount_storage.errors import InputError, reading
from paracount_storage.typed_tables import LARGEST_TYPED_FILE_BYTES, Row, read_bytes

IMAGE_HEADINGS = ("image", "file", "filename", "file_name", "image_name")
MICROMETRES = r"[\[(]?([uµμ]m|microns?|micromet(er|re)s?)[\])]?"
# What takes memory once it is parsed, the signs that count it, and the most that are read.
LINES, XML_TAGS, JSON_VALUES = ("lines", b"\n\r", 10**6), ("tags", b"<", 5 * 10**6), ("values", b",[{", 10**7)


def check_size(path: Path, files: Sequence[Path], limit: tuple[str, bytes, int]) -> None:
    """The files of a folder count together."""
    with reading(path.name):
        if sum(file.stat().st_size for file in files) > LARGEST_TYPED_FILE_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 256 MiB")
    parts, signs, most = limit
    if sum(max(map(data.count, signs)) for data in map(read_bytes, files)) > most:
        raise InputError(f"{path.name} holds more than the limit of {most:,} {parts}. Use the marks of fewer images")


def check_no_unread_classes(path: Path, rows: Iterable[Row], is_class: Callable[[str], bool], heading: str) -> None:
    """With no column of classes every mark is a parasite, which is wrong if only the heading was not understood."""
    for cell in dict.fromkeys(cell for row in rows for cell in row.other_cells):
        if re.search(r"[^\W\d]", cell) and is_class(cell):
            raise InputError(f"{path.name} has {cell!r} in a column that is not read. Name it {heading}")
