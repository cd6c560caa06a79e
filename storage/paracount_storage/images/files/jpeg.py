"""JPEG data, decoded so that damage is an error.

libjpeg only warns of damage, and makes up the pixels. Pillow, OpenCV and imagecodecs drop its warnings, and simplejpeg
raises the first. Sound files from cameras draw some warnings too, so those must be told apart.
"""

import re
from contextlib import suppress

import imagecodecs
import simplejpeg  # type: ignore[import-untyped]

from paracount_storage.errors import InputError
from paracount_storage.images.sources import Pixels

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_SCAN, _JFIF = 0xDA, 0xE0
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAME = (0xC0, 0xC1), 0xC2
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_ALL_COEFFICIENTS = b"\x00\x3f\x00"
# An Adobe segment which says that the components are red, green and blue already.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_DAMAGE = re.compile("Corrupt JPEG|Premature end|Inconsistent progression")
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(d[0-79])")
# Cameras leave a few bytes unused. More are left when damage has put the decoder out of step.
_MOST_SPARE_AT_END, _MOST_SPARE_AT_RESTART = 64, 4
_ZEROED_SECTOR = bytes(512)
_MADE_UP_GREY = 128


def decode_jpeg(data: bytes, name: str, colour: bool) -> Pixels:
    with suppress(ValueError):
        pixels = _decode_strictly(data, colour)
        return pixels if colour else pixels[..., 0]
    require_sound(data, name)
    pixels = imagecodecs.jpeg_decode(data)
    # What is left when the data run out, which a harmless first warning would hide.
    if (pixels[-1, -4:] == _MADE_UP_GREY).all():
        raise InputError(f"{name} is damaged: part of its picture is missing")
    return pixels


def require_sound(data: bytes, name: str) -> None:
    segments, scan_start = _header(data)
    if (end := data.find(_END, scan_start)) < 0:
        raise InputError(f"{name} is truncated")
    try:
        _decode_strictly(tidy := _without_quirks(segments, data[scan_start:end]), colour=True)
    except ValueError as warning:
        if spare := _SPARE_BYTES.search(str(warning)):
            progressive = any(segment[1] == _PROGRESSIVE_FRAME for segment in segments)
            most = _MOST_SPARE_AT_END if spare[2] == "d9" else 0 if progressive else _MOST_SPARE_AT_RESTART
            if int(spare[1]) <= most and _ZEROED_SECTOR not in tidy:
                return
        if _DAMAGE.search(str(warning)):
            raise InputError(f"{name} is damaged ({warning}). Copy it again from the original") from warning


def jpeg_shape(data: bytes) -> tuple[int, int]:
    frame = next((segment for segment in _header(data)[0] if segment[1] in _FRAMES), b"")
    return int.from_bytes(frame[5:7]), int.from_bytes(frame[7:9])


def whole_jpeg(tile: bytes, tables: bytes | None, stored_as_rgb: bool) -> bytes:
    """A TIFF keeps the tables and the colour space of its tiles apart from them."""
    shared = (tables or b"").removeprefix(_START).rpartition(_END)[0]
    return b"".join([_START, _STORED_AS_RGB * stored_as_rgb, shared, tile.removeprefix(_START)])


def _decode_strictly(data: bytes, colour: bool) -> Pixels:
    pixels: Pixels = simplejpeg.decode_jpeg(data, "RGB" if colour else "GRAY", strict=True)
    return pixels


def _header(data: bytes) -> tuple[list[bytes], int]:
    """The segments up to the first scan's, without any bytes between them, and where that scan's data begin."""
    segments, position = [], 0
    while found := _SEGMENT.search(data, position):
        position = found.start(2) + max(int.from_bytes(found[2]), 2)
        segments.append(data[found.start() : position])
        if found[1][0] == _SCAN:
            break
    return segments, position


def _without_quirks(segments: list[bytes], scans: bytes) -> bytes:
    """Without metadata, padding or the wrong scan parameters of some phones, whose warnings would come first."""
    kept = [segment for segment in segments if segment[1] < _JFIF]
    if any(segment[1] in _SEQUENTIAL_FRAMES for segment in kept):
        kept[-1] = kept[-1][: -len(_ALL_COEFFICIENTS)] + _ALL_COEFFICIENTS
    # The data themselves can end in a few zeros.
    return b"".join([_START, *kept, scans[: len(scans.rstrip(b"\x00")) + 8], _END])
