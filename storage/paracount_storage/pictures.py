"""PNG and JPEG files, turned upright by their EXIF tag."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from paracount_storage.errors import InputError, reading
from paracount_storage.sources import Header, Pixels, Window, whole

_GREY_MODES = ("1", "L", "LA", "I", "I;16", "F")
_QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True)
class PictureSource:
    path: Path
    in_memory = False

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def header(self) -> Header:
        with reading(self.name):
            if not self.path.stat().st_size:
                raise InputError(f"{self.name} is empty")
            with Image.open(self.path) as picture:
                width, height = picture.size
                turned = "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
                colour = picture.mode not in _GREY_MODES
        return Header((width, height) if turned else (height, width), {}, colour).checked(self.name)

    def read(self, index: Mapping[str, int], window: Window) -> Pixels:
        with reading(self.name):
            if window == whole(self.header.shape):
                return _decode(self.path)
            return _decode_for_tiles(self.path, self.path.stat().st_mtime_ns)[window].copy()


def _decode(path: Path) -> Pixels:
    with Image.open(path) as picture:
        if picture.format == "PNG" and picture.mode != "I;16" and ";16" in str(picture.tile[0].args):
            import imagecodecs  # Pillow would keep only the high bytes.

            pixels = imagecodecs.png_decode(path.read_bytes())
            return np.asarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0])
        if "exif" in picture.info:
            ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode == "LA":
            return np.asarray(picture.getchannel("L"))
        return np.asarray(picture if picture.mode in (*_GREY_MODES, "RGB") else picture.convert("RGB"))


@lru_cache(maxsize=4)
def _decode_for_tiles(path: Path, modified_ns: int) -> Pixels:
    """These formats cannot be decoded in part, so the tiles of one picture share a decoding."""
    return _decode(path)
