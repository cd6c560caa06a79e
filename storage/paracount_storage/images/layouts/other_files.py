"""Files that no reader opens: pictures that cannot be read, and everything else."""

import mimetypes
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.images.files.opening import ImageFile

_CAMERA_RAW = "arw cr2 cr3 dng heic heif nef orf raf rw2"
_MICROSCOPES = (
    "1sc bif dcm dm3 dm4 dv ets flex ics ids ims ipl isyntax lim lof lsm mrxs oib oif oir qptiff r3d scn sld stk"
)
_MICROSCOPES += " vms vmu vsi zvi"
# Binary files that instruments and analysis programs keep beside images.
_SIDECARS = "bcf cpproj db gci ilp ktl lifext lnk lut mat mdb npy npz parquet pkl pzfx prism qpdata roi sqlite xpt"
_OTHER_KINDS = mimetypes.MimeTypes()
_SMALLEST_PICTURE_BYTES, _LARGEST_THUMBNAIL_PX = 16_384, 400
_THUMBNAIL = re.compile(r"(?<![a-z])thumb(nail)?(?P<guid>[0-9a-f]{8}-.*)?$|^thumbnail", re.IGNORECASE)


def is_picture(path: Path) -> bool:
    """Any sizeable binary file of an unknown kind is taken for one, so that no microscope's format is passed over."""
    suffix = path.suffix[1:].lower()
    kind, compression = _OTHER_KINDS.guess_type(path.name, strict=False)
    if suffix in f"{_CAMERA_RAW} {_MICROSCOPES}".split() or (kind or "").startswith("image/"):
        return suffix not in ("svg", "ico", "emf", "wmf")
    if suffix in _SIDECARS.split() or (kind and kind != "application/octet-stream") or compression:
        return False
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SMALLEST_PICTURE_BYTES)
        is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
        return len(start) == _SMALLEST_PICTURE_BYTES and not is_text and not start.startswith(b"PK")
    return False


def has_readable_copy(path: Path, stems: Collection[str]) -> bool:
    """A camera saves its raw file beside the JPEG, and Olympus an index beside a folder of TIFFs."""
    is_raw = path.suffix[1:].lower() in _CAMERA_RAW.split() and path.stem.casefold() in stems
    return is_raw or path.with_name(f"{path.name}.files").is_dir()


def is_thumbnail(file: ImageFile, stems: Collection[str]) -> bool:
    """A smear may come from a thumb, so the word alone is not enough."""
    if not (match := _THUMBNAIL.search(file.stem)):
        return False
    if match["guid"] or file.stem[: match.start()].rstrip("_- ").casefold() in stems:
        return True
    try:
        return max(file.source.header.shape) <= _LARGEST_THUMBNAIL_PX
    except InputError:
        return True
