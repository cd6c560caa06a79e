"""Read the XML and text that describe images, none of which is trusted."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from paracount_storage.errors import InputError, reading

LARGEST_INDEX_BYTES = 512 * 2**20


class _PrologEnded(Exception):
    pass


def check_index_size(name: str, size_bytes: int) -> None:
    if size_bytes > LARGEST_INDEX_BYTES:
        raise InputError(f"{name} holds {size_bytes:,} bytes; the limit for an index is 512 MiB")


def open_index(path: Path) -> BinaryIO:
    check_index_size(path.name, path.stat().st_size)
    return path.open("rb")


def _without_entities(file: BinaryIO, name: str) -> BinaryIO:
    """Entities can only be declared before the first element, so the fast parser is safe once that part is clean."""

    def refuse(*_: object) -> NoReturn:
        raise InputError(f"{name} declares a DOCTYPE or XML entities, which no instrument writes")

    def stop(*_: object) -> NoReturn:
        raise _PrologEnded

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = refuse, stop
    with suppress(_PrologEnded):
        while piece := file.read(2**20):
            parser.Parse(piece)
    file.seek(0)
    return file


def parse_xml(xml: str | Path, name: str) -> Element:
    """Text, or a file."""
    with reading(name), BytesIO(xml.encode()) if isinstance(xml, str) else open_index(xml) as file:
        return ElementTree.parse(_without_entities(file, name)).getroot()


def elements(path: Path, tags: Collection[str]) -> Iterator[tuple[str, Element]]:
    """Each element with one of these local names, once. It is then emptied, so a large file is never held whole."""
    with reading(path.name), open_index(path) as file:
        wanted: dict[str, str | None] = {}
        for _, element in ElementTree.iterparse(_without_entities(file, path.name)):
            if element.tag not in wanted:
                wanted[element.tag] = local_name(element.tag) if local_name(element.tag) in tags else None
            if tag := wanted[element.tag]:
                yield tag, element
                element.clear()


def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def attributes(element: Element) -> dict[str, str]:
    return {local_name(name): value for name, value in element.items()}


def inner_path(text: str, index_name: str) -> PurePosixPath:
    """A path that an index gives, which must lead down from its own folder."""
    path = PureWindowsPath(text)
    if path.anchor or ".." in path.parts or ":" in text:
        raise InputError(f"{index_name} points outside its folder, at a file called {path.name}")
    return PurePosixPath(*path.parts)
