"""Names, from the user, for the axes that a file leaves unnamed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.images.sources import Index, Pixels, Source, Window

_NAMED = ("C", "Z", "T")


def unnamed_axes(sizes: Mapping[str, int]) -> list[str]:
    return [axis for axis, size in sizes.items() if size > 1 and axis not in _NAMED]


def with_axes(source: Source, axes: str | None) -> Source:
    """`axes` has a letter for each unnamed axis, or for every axis. It never overrules what a file does name."""
    if not axes or not (unnamed := unnamed_axes(sizes := source.header.sizes)):
        return source
    letters = [letter for letter in axes.upper() if letter in _NAMED]
    present = [axis for axis, size in sizes.items() if size > 1]
    names = dict(zip(present if len(letters) == len(present) else unnamed, letters, strict=False))
    named_by_file = [axis for axis in present if axis not in unnamed]
    if (
        len(letters) not in (len(unnamed), len(present))
        or len({names.get(axis, axis) for axis in present}) < len(present)
        or any(names.get(axis, axis) != axis for axis in named_by_file)
    ):
        found = ", ".join(
            f"{sizes[axis]} along {axis if axis in named_by_file else 'an unnamed axis'}" for axis in present
        )
        raise InputError(f"--axes {axes} does not fit {source.name}, which has {found}")
    return _Renamed(source, {names.get(axis, axis): axis for axis in present})


class _Renamed(Source):
    def __init__(self, source: Source, originals: Mapping[str, str]) -> None:
        self.source, self.originals, self.name = source, originals, source.name
        self.header = replace(source.header, sizes={new: source.header.sizes[old] for new, old in originals.items()})

    def _original(self, index: Index) -> Index:
        return {old: index.get(new, 0) for new, old in self.originals.items()}

    def read(self, index: Index, window: Window) -> Pixels:
        return self.source.read(self._original(index), window)

    def require(self, index: Index) -> None:
        self.source.require(self._original(index))

    def version(self) -> object:
        return self.source.version()

    def files(self) -> Sequence[Path]:
        return self.source.files()
