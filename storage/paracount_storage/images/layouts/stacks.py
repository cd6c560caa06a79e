"""A channel whose planes in depth are separate files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.sources import Header, Index, Pixels, Source, Window, check_piece, require_content


@dataclass(frozen=True)
class ChannelMetadata:
    """What an index says of a channel. By default its pixel size, even if unknown, overrides that of the files."""

    name: str = ""
    shape: tuple[int, int] | None = None
    pixel_um: float | None = None
    use_file_pixel_size: bool = False


class FileStack(Source):
    """Each of `depths` is a file, or says why there is none."""

    def __init__(self, name: str, depths: Sequence[ImageFile | str], metadata: ChannelMetadata | None) -> None:
        self.depths, self.metadata = depths, metadata
        self.present = [depth for depth in depths if isinstance(depth, ImageFile)]
        self.name = self.present[0].path.name if self.present else name

    @property
    def _first(self) -> Source:
        return (self.present[0] if self.present else self._file({})).source

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        if self.metadata and self.metadata.shape:
            header = Header(self.metadata.shape, {}).checked(self.name)
            check_piece(self.name, header.shape[0] * header.shape[1])
        else:
            header = self._first.header
        if len(self.depths) > 1:
            if header.sizes.get("Z", 1) > 1:
                raise InputError(f"{self.name} is a stack in depth, but its name makes it one plane of a stack")
            header = replace(header, sizes={**header.sizes, "Z": len(self.depths)})
        return (
            replace(header, pixel_um=self.metadata.pixel_um)
            if self.metadata and not self.metadata.use_file_pixel_size
            else header
        )

    def _file(self, index: Index) -> ImageFile:
        file = self.depths[index.get("Z", 0) if len(self.depths) > 1 else 0]
        if isinstance(file, str):
            raise InputError(file)
        return file

    def require(self, index: Index) -> None:
        file = self._file(index)
        if len(self.depths) == 1 and not (self.metadata and self.metadata.shape):
            file.source.require(index)
        else:
            require_content(file.path)

    def require_files(self) -> None:
        """Less than `require` finds, but without opening any."""
        for depth in range(len(self.depths)):
            require_content(self._file({"Z": depth}).path)

    def read(self, index: Index, window: Window) -> Pixels:
        file = self._file(index)
        # Only the first file's header is kept, since a plate of stacks has hundreds of thousands.
        source = self._first if file is self.present[0] else replace(file).source
        file_header = source.header
        if len(self.depths) > 1 or (self.metadata and self.metadata.shape):
            found, expected = (
                {axis: n for axis, n in header.sizes.items() if n > 1} for header in (file_header, self.header)
            )
            expected.pop("Z", None)
            if (file_header.shape, file_header.colour, found) != (self.header.shape, self.header.colour, expected):
                height, width = self.header.shape
                raise InputError(f"{source.name} is not one {width} x {height} plane like the rest of its channel")
            index = {**index, "Z": 0}
        return source.read(index, window)

    def pixel_type(self) -> str:
        return self._first.pixel_type()

    def files(self) -> Sequence[Path]:
        return [file.path for file in self.present]
