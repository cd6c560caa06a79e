"""Tell whether a file has changed, without reading all of it."""

import zlib
from pathlib import Path

_SAMPLE_BYTES = 16384


def file_status(path: Path) -> tuple[int, int, int]:
    """Any program can set a file's date. Its change time is set by the system, at each write and each renaming."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_version(path: Path) -> tuple[int, ...]:
    """Windows and memory cards keep no change time, so a sample from the middle of the file counts too."""
    size, *_ = status = file_status(path)
    if not path.is_file():
        return status
    with path.open("rb") as file:
        file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
        return *status, zlib.crc32(file.read(_SAMPLE_BYTES))
