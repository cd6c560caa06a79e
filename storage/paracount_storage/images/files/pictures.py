"""JPEG, PNG and the other everyday formats that Pillow reads, turned upright by their EXIF tag."""

from functools import cache, lru_cache, partial
from io import BytesIO
from pathlib import Path
from threading import Lock

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageFile
from PIL import ExifTags

from paracount_storage.errors import InputError, reading
from paracount_storage.images.files.jpeg import decode_jpeg, require_sound
from paracount_storage.images.files.orientation import upright, upright_shape, valid_orientation
from paracount_storage.images.sources import FileSource, Header, Image, Index, Pixels, Window, check_piece, whole
from paracount_storage.images.versions import file_status

# A suffix can be wrong, so any of these is tried. Some of Pillow's others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000", "TIFF")
# The further pictures of an MPO file are a phone's previews and depth maps.
_JPEG = ("JPEG", "MPO")
_GREY_TYPES = {"1": "bool", "L": "uint8", "LA": "uint8", "I": "int32", "I;16": "uint16", "F": "float32"}


def images(path: Path) -> list[Image]:
    return [Image(PictureSource(path))]


class PictureSource(FileSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with reading(self.name), _open(path, self.name) as picture:
            if picture.format not in _JPEG and getattr(picture, "is_animated", False):
                raise InputError(f"{self.name} holds several frames. Save each in a file of its own")
            orientation = _orientation(picture)
            shape = upright_shape((picture.height, picture.width), orientation)
            deep = _is_deep_png(picture)
            colour = picture.mode not in _GREY_TYPES and not (deep and "LA" in str(picture.tile[0].args))
            dtype = "uint16" if deep else _GREY_TYPES.get(picture.mode, "uint8")
            check_piece(self.name, shape[0] * shape[1] * len(picture.getbands()) * np.dtype(dtype).itemsize)
        self.header = Header(shape, {}, colour, dtype=dtype, orientation=orientation).checked(self.name)

    def read(self, index: Index, window: Window) -> Pixels:
        with reading(self.name):
            if window == whole(self.header.shape):
                return _decode(self.path)
            part = _shared_decoding(self.path, file_status(self.path)).pixels()[window]
        # Colours are copied in any case, when they are split.
        return part if self.header.colour else part.copy()


def _open(file: Path | BytesIO, name: str) -> PIL.ImageFile.ImageFile:
    try:
        return PIL.Image.open(file, formats=_FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large to decode in one piece. Save it as a tiled TIFF. {error}") from error


def _orientation(picture: PIL.Image.Image) -> int:
    return valid_orientation(picture.getexif().get(ExifTags.Base.Orientation)) if "exif" in picture.info else 1


def _is_deep_png(picture: PIL.ImageFile.ImageFile) -> bool:
    """Of these, Pillow would keep only the high bytes."""
    return picture.format == "PNG" and picture.mode != "I;16" and ";16" in str(picture.tile[0].args)


def _decode(path: Path) -> Pixels:
    data = path.read_bytes()
    with _open(BytesIO(data), path.name) as picture:
        orientation = _orientation(picture)
        if picture.format in _JPEG and picture.mode in ("L", "RGB"):
            return upright(decode_jpeg(data, path.name, picture.mode == "RGB"), orientation)
        if picture.format in _JPEG:
            require_sound(data, path.name)
        elif picture.format == "PNG":  # Decoding skips the checksums of the pixels.
            _open(BytesIO(data), path.name).verify()
        if _is_deep_png(picture):
            pixels = imagecodecs.png_decode(data)
            pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
        elif picture.mode == "LA":
            pixels = np.asarray(picture.getchannel("L"))
        else:
            pixels = np.asarray(picture if picture.mode in (*_GREY_TYPES, "RGB") else picture.convert("RGB"))
    return upright(pixels, orientation)


class _Decoding:
    """These formats cannot be decoded in part, so the tiles of one picture share a decoding, even across threads."""

    def __init__(self, path: Path) -> None:
        self.decode, self.lock = cache(partial(_decode, path)), Lock()

    def pixels(self) -> Pixels:
        with self.lock:
            return self.decode()


@lru_cache(maxsize=6)
def _shared_decoding(path: Path, status: object) -> _Decoding:
    return _Decoding(path)
