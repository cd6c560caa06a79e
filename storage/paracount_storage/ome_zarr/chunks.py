"""Zarr reads an absent chunk as zeros, which would pass for a cured well, so each chunk is checked before it is read.

zarr-python 3.1 has no setting that refuses an absent chunk, whether it is a file or part of a shard.
"""

import asyncio
import math
import os
from collections.abc import Sequence
from functools import cache
from itertools import product, zip_longest
from typing import Any

import numpy as np
from zarr import create_group
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.storage import MemoryStore

from paracount_storage.errors import InputError
from paracount_storage.images.sources import check_piece, spans
from paracount_storage.ome_zarr.shards import ABSENT_CHUNK


class CheckedArray:
    """A Zarr array that refuses to read what is absent."""

    def __init__(self, array: Any, name: str) -> None:
        self.array, self.name = array, name
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        # Zarr reports shards only if they are the one codec, and only the outermost.
        codecs = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())]
        if str(codecs).count("sharding_indexed") > bool(array.shards):
            raise InputError(f"{name} has shards within other codecs, so its chunks cannot be checked. Save it plainly")

    def __getitem__(self, selection: tuple[Any, ...]) -> Any:
        bounds = [_bounds(part, size) for part, size in zip_longest(selection, self.shape)]
        loop = _zarr_event_loop(os.getpid())  # Zarr starts a new one after a fork.
        asyncio.run_coroutine_threadsafe(_require_chunks(self.array, bounds, self.name), loop).result()
        return self.array[selection]


class _LoopRecorder(MemoryStore):  # type: ignore[misc]
    loop: asyncio.AbstractEventLoop

    async def set(self, *_: Any, **__: Any) -> None:
        self.loop = asyncio.get_running_loop()


@cache
def _zarr_event_loop(process: int) -> asyncio.AbstractEventLoop:
    """A remote store's connections belong to it. Zarr has no public name for it, but runs every store's code in it."""
    create_group(recorder := _LoopRecorder())
    return recorder.loop


def _bounds(part: object, size: int) -> slice:
    """A range that holds all that it selects. Dask can pass any kind of index."""
    if isinstance(part, slice) and (chosen := range(size)[part]):
        return slice(min(chosen[0], chosen[-1]), max(chosen[0], chosen[-1]) + 1)
    return slice(part % size, part % size + 1) if isinstance(part, int) else slice(0, size)


async def _require_chunks(array: Any, parts: Sequence[slice], name: str) -> None:
    check_piece(name, math.prod(array.chunks) * array.dtype.itemsize)
    for position in product(*spans(parts, array.shards or array.chunks)):
        key = array.metadata.encode_chunk_key(position)
        file = array.store_path / key
        try:
            size_bytes = await file.store.getsize(file.path)
        except FileNotFoundError:
            raise InputError(f"{name} is incomplete: chunk {key} is absent") from None
        except PermissionError:
            raise InputError(f"{name} is incomplete: chunk {key} is absent or forbidden") from None
        if array.shards:
            await _require_in_shard(array, file, size_bytes, position, parts, f"{name} is incomplete: shard {key}")
        elif size_bytes < await _least_bytes(array, file):
            raise InputError(f"{name} is incomplete: chunk {key} is truncated")


async def _least_bytes(array: Any, file: Any) -> int:
    """Blosc's decoder trusts the length in its header, and reads on past a truncated chunk."""
    if "blosc" not in str(array.compressors[-1:]).lower():
        return 1
    length = await file.get(byte_range=RangeByteRequest(12, 16))
    return max(int.from_bytes(length.to_bytes(), "little"), 16)


async def _require_in_shard(
    array: Any, file: Any, size_bytes: int, position: Sequence[int], parts: Sequence[slice], subject: str
) -> None:
    counts = [shard // chunk for shard, chunk in zip(array.shards, array.chunks, strict=True)]
    sharding = array.metadata.codecs[0].to_dict()["configuration"]
    table_bytes = 16 * math.prod(counts)
    index_bytes = table_bytes + 4 * sum(codec["name"] == "crc32c" for codec in sharding["index_codecs"])
    if size_bytes < index_bytes:
        raise InputError(f"{subject} is truncated")
    at_end = sharding["index_location"] == "end"
    raw = await file.get(byte_range=SuffixByteRequest(index_bytes) if at_end else RangeByteRequest(0, index_bytes))
    wanted = tuple(
        slice(max(span.start - step * count, 0), span.stop - step * count)
        for span, step, count in zip(spans(parts, array.chunks), position, counts, strict=True)
    )
    table = np.frombuffer(raw.to_bytes()[:table_bytes], "<u8").reshape(*counts, 2)
    absent = np.asarray((table == ABSENT_CHUNK).all(axis=-1))
    if table[~absent].sum(axis=-1, dtype=float).max(initial=0) > size_bytes:
        raise InputError(f"{subject} is truncated")
    if absent[wanted].any():
        raise InputError(f"{subject} has a chunk that is absent")
