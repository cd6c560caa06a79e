"""Any image file, opened by the reader that its suffix names, and only once something is asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from paracount_storage.errors import InputError, reading
from paracount_storage.images.axes import with_axes
from paracount_storage.images.formats import Reader, format_of
from paracount_storage.images.names import file_stem
from paracount_storage.images.sources import Image, Source, require_content


def _import_reader(reader: Reader) -> Callable[[Path], list[Image]]:
    """Late, since each reader's library is slow to load, and some are optional."""
    match reader:
        case "tiff":
            from paracount_storage.images.files.tiff import images
        case "ome_tiff":
            from paracount_storage.images.files.ome_tiff import images
        case "pictures":
            from paracount_storage.images.files.pictures import images
        case "cellomics":
            from paracount_storage.images.files.cellomics import images
        case "zeiss":
            from paracount_storage.images.files.zeiss import images
        case "nikon":
            from paracount_storage.images.files.nikon import images
        case "leica":
            from paracount_storage.images.files.leica import images
    return images


@dataclass(frozen=True)
class ImageFile:
    """`axes` names those that the file does not."""

    path: Path
    axes: str | None = None

    @cached_property
    def stem(self) -> str:
        return file_stem(self.path.name)

    @property
    def is_container(self) -> bool:
        return format_of(self.path.name).container

    @cached_property
    def _images_in_metadata(self) -> list[Image]:
        name, kind = self.path.name, format_of(self.path.name)
        require_content(self.path)
        try:
            read_images = _import_reader(kind.reader)
        except ModuleNotFoundError as error:
            if not kind.package:
                raise
            raise InputError(f"{name} needs a further reader: pip install {kind.package}") from error
        with reading(name):
            found = read_images(self.path)
        if not found:
            raise InputError(f"{name} holds no image")
        return found

    def images(self) -> list[Image]:
        """All that it describes. Those of an OME-TIFF can lie partly in other files."""
        return [replace(image, source=with_axes(image.source, self.axes)) for image in self._images_in_metadata]

    @cached_property
    def source(self) -> Source:
        """The one image in it, for a file whose name says what it is."""
        sources = [image.source for image in self._images_in_metadata if self.path in image.source.files()]
        if len(sources) != 1:
            raise InputError(f"{self.path.name} holds {len(sources)} images, where one was expected")
        return with_axes(sources[0].within(self.path), self.axes)
