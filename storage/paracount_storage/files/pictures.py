"""PNG and JPEG files, turned upright by their EXIF tag."""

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
from paracount_storage.sources import FileSource, Header, Image, Index, Pixels, Window, whole

_GREY_TYPES = {"1": "bool", "L": "uint8", "LA": "uint8", "I": "int32", "I;16": "uint16", "F": "float32"}
# By EXIF orientation: whether rows and columns swap, and then the step along each.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
_UNTURNED = (0, 1, 1)
_FLIP_CODES = {(-1, 1): 0, (1, -1): 1, (-1, -1): -1}
_END_OF_JPEG = b"\xff\xd9"


def images(path: Path) -> list[Image]:
    return [Image(PictureSource(path))]


class PictureSource(FileSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with reading(self.name), PIL.Image.open(path) as picture:
            width, height = picture.size
            shape = (width, height) if _turn(picture)[0] else (height, width)
            orientation = picture.getexif().get(ExifTags.Base.Orientation) if _turn(picture) != _UNTURNED else 1
            deep = _is_deep_png(picture)
            colour = picture.mode not in _GREY_TYPES and not (deep and "LA" in str(picture.tile[0].args))
            dtype = "uint16" if deep else _GREY_TYPES.get(picture.mode, "uint8")
        self.header = Header(shape, {}, colour, dtype=dtype, orientation=orientation or 1).checked(self.name)

    def read(self, index: Index, window: Window) -> Pixels:
        with reading(self.name):
            if window == whole(self.header.shape):
                return _decode(self.path)
            part = _shared_decoding(self.path, self.path.stat().st_mtime_ns).pixels()[window]
        # Colours are copied in any case, when they are split.
        return part if self.header.colour else part.copy()


def _turn(picture: PIL.Image.Image) -> tuple[int, int, int]:
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1
    return _UPRIGHT.get(orientation, _UNTURNED)


def _is_deep_png(picture: PIL.ImageFile.ImageFile) -> bool:
    """Of these, Pillow would keep only the high bytes."""
    return picture.format == "PNG" and picture.mode != "I;16" and ";16" in str(picture.tile[0].args)


def _decode(path: Path) -> Pixels:
    data = path.read_bytes()
    with PIL.Image.open(file := BytesIO(data)) as picture:
        header_bytes = file.tell()
        turn = _turn(picture)
        if picture.format in ("JPEG", "MPO") and picture.mode in ("L", "RGB"):
            # Pillow takes over twice as long to give an array. This decoder, though, fills in a cut file with grey.
            if data.rfind(_END_OF_JPEG, header_bytes) < 0:
                raise InputError(f"{path.name} is truncated")
            pixels = imagecodecs.jpeg8_decode(data)
        elif _is_deep_png(picture):
            pixels = imagecodecs.png_decode(data)
            pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
        elif picture.mode == "LA":
            pixels = np.asarray(picture.getchannel("L"))
        else:
            pixels = np.asarray(picture if picture.mode in (*_GREY_TYPES, "RGB") else picture.convert("RGB"))
    return _upright(pixels, *turn)


def _upright(pixels: Pixels, swapped: int, down: int, across: int) -> Pixels:
    if pixels.ndim == 2 or (swapped, down, across) == _UNTURNED:
        return (pixels.T if swapped else pixels)[::down, ::across]
    import cv2  # NumPy moves three-byte pixels several times more slowly.

    pixels = cv2.transpose(pixels) if swapped else pixels
    return pixels if down == across == 1 else cv2.flip(pixels, _FLIP_CODES[down, across])


class _Decoding:
    """These formats cannot be decoded in part, so the tiles of one picture share a decoding, even across threads."""

    def __init__(self, path: Path) -> None:
        self.decode, self.lock = cache(partial(_decode, path)), Lock()

    def pixels(self) -> Pixels:
        with self.lock:
            return self.decode()


@lru_cache(maxsize=6)
def _shared_decoding(path: Path, modified_ns: int) -> _Decoding:
    return _Decoding(path)
