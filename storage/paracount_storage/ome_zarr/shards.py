"""Write Zarr 3 arrays a shard at a time.

A shard is its compressed chunks and then a table of them, streamed from the calling thread a plane at a time.
zarr-python 3.1 needs the whole shard at once. For three 16-bit channels of 1080 px with their coarser levels, it took
50 ms of CPU and 18 MB against 23 ms and 2 MB here. At 2160 px it took 142 ms and 63 MB against 85 ms and 4 MB.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import imagecodecs
import numpy as np

from paracount_storage.images.sources import Pixels
from paracount_storage.results.folder import replacing

ABSENT_CHUNK = 2**64 - 1
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
# By compressor, its level and shuffle. On real images, higher levels cost twice the time to save 1% of the room.
_BLOSC = {"zstd": (1, "bitshuffle"), "lz4": (5, "shuffle")}


def write_node(folder: Path, kind: str, **metadata: Any) -> None:
    with replacing(folder / "zarr.json") as temporary:
        temporary.write_text(json.dumps({"zarr_format": 3, "node_type": kind, **metadata}))


def write_group(folder: Path, ome: Mapping[str, Any] | None = None, **attributes: Any) -> None:
    write_node(folder, "group", attributes=({"ome": {"version": "0.5", **ome}} if ome else {}) | attributes)


def compress(chunk: Pixels, compressor: str) -> bytes:
    level, shuffle = _BLOSC[compressor]
    options: dict[str, Any] = {"shuffle": 2 if shuffle == "bitshuffle" else 1, "typesize": chunk.itemsize}
    return bytes(imagecodecs.blosc_encode(cast(bytes, chunk), level, compressor=compressor, numthreads=1, **options))


@dataclass(frozen=True)
class ShardedArray:
    """A shard holds a rectangle of every plane. `planes` gives the axes before rows and columns, with their sizes."""

    folder: Path
    planes: Mapping[str, int]
    shape: tuple[int, int]
    chunk: tuple[int, int]
    shard: tuple[int, int]
    dtype: np.dtype[Any]
    compressor: str

    def describe(self) -> None:
        level, shuffle = _BLOSC[self.compressor]
        blosc = {"cname": self.compressor, "clevel": level, "shuffle": shuffle, "typesize": self.dtype.itemsize}
        sharding = {
            "chunk_shape": [*[1] * len(self.planes), *self.chunk],
            "codecs": [_LITTLE_ENDIAN, {"name": "blosc", "configuration": {**blosc, "blocksize": 0}}],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        write_node(
            self.folder,
            "array",
            shape=[*self.planes.values(), *self.shape],
            data_type=self.dtype.name,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": [*self.planes.values(), *self.shard]}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
            fill_value=0,
            codecs=[{"name": "sharding_indexed", "configuration": sharding}],
            dimension_names=[*self.planes, "y", "x"],
        )

    def shard_path(self, place: Sequence[int]) -> Path:
        return self.folder / shard_key(len(self.planes), place)

    @contextmanager
    def writing(self, place: Sequence[int]) -> Iterator[Callable[[tuple[int, ...], Pixels], None]]:
        """Yields what adds a plane to the shard at a row and column. The shard appears once it is whole."""
        from numcodecs import CRC32C  # type: ignore[import-untyped]

        counts = [shard // chunk for shard, chunk in zip(self.shard, self.chunk, strict=True)]
        table = np.full((*self.planes.values(), *counts, 2), ABSENT_CHUNK, "<u8")
        height, width = self.chunk
        with replacing(self.shard_path(place)) as temporary, temporary.open("wb") as file:

            def add(position: tuple[int, ...], plane: Pixels) -> None:
                for down, across in np.ndindex(-(-plane.shape[0] // height), -(-plane.shape[1] // width)):
                    part = plane[down * height :, across * width :][:height, :width]
                    chunk = (np.empty if part.shape == self.chunk else np.zeros)(
                        self.chunk, self.dtype.newbyteorder("<")
                    )
                    chunk[: part.shape[0], : part.shape[1]] = part
                    table[*position, down, across] = file.tell(), file.write(compress(chunk, self.compressor))

            yield add
            file.write(CRC32C(location="end").encode(table))


def shard_key(outer_axes: int, place: Sequence[int] = (0, 0)) -> str:
    """Dots, where slashes would make four folders for each file."""
    return ".".join(map(str, ["c", *[0] * outer_axes, *place]))
