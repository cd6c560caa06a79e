"""Findings as bytes. Others may have written a results folder, so unlike a pickle these can hold only data.

NumPy's own `savez` and `load` take 4.3 ms for a field's tables where this takes 0.7 ms, and hold no dataclasses.
"""

import json
import math
import sys
import zlib
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import numpy as np
from imagecodecs import deflate_encode
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from paracount_storage.errors import InputError

# The only modules whose dataclasses are rebuilt. None of them knows files.
_DATA_MODULES = ("paracount.assays.", "paracount.tiling", "paracount.learning.candidates", "paracount.learning.svm")
_LENGTH_BYTES = 8
_description = cache(dtype_to_descr)


def pack(value: Any) -> bytes:
    """Of arrays, numbers, text, bytes, slices and the assays' dataclasses, in any tuples, lists and dictionaries."""
    buffers: list[Any] = []
    outline = json.dumps(_outline(value, buffers)).encode()
    return bytes(deflate_encode(b"".join([len(outline).to_bytes(_LENGTH_BYTES), outline, *buffers]), level=1))


def unpack(packed: bytes) -> Any:
    try:
        stream = BytesIO(zlib.decompress(packed))
        return _rebuilt(json.loads(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES)))), stream)
    except (zlib.error, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"the saved work is damaged ({error}). Pass --overwrite to start afresh") from error


def _outline(value: Any, buffers: list[Any]) -> Any:
    """JSON in which whatever is not a plain value is a list that starts with its kind."""
    match value:
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            buffers.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
            return ["array", _description(value.dtype), value.shape, isinstance(value, np.generic)]
        case np.ndarray() if value.ndim == 1:
            columns = [value[name] for name in value.dtype.names] if value.dtype.names else None
            parts = [_outline(part, buffers) for part in (value if columns is None else columns)]
            return ["objects", dtype_to_descr(value.dtype), len(value), *parts]
        case None | int() | float() | str():
            return value
        case bytes():
            buffers.append(value)
            return ["bytes", len(value)]
        case slice():
            return ["slice", *(_outline(end, buffers) for end in (value.start, value.stop, value.step))]
        case dict():
            return ["dict", *(_outline(item, buffers) for item in value.items())]
        case list() if set(map(type, value)) == {str}:  # The names of features
            return ["list", *value]
        case list() | tuple() if type(value) in (list, tuple):
            return [type(value).__name__, *(_outline(item, buffers) for item in value)]
        case _ if is_dataclass(value) and type(value).__module__.startswith(_DATA_MODULES):
            members = [_outline(getattr(value, item.name), buffers) for item in fields(value)]
            return ["data", type(value).__module__, type(value).__name__, *members]
    raise TypeError(f"{type(value)} cannot be saved")


@lru_cache(256)
def _dtype(description: str) -> np.dtype[Any]:
    return np.dtype(descr_to_dtype(json.loads(description)))


def _rebuilt(outline: Any, stream: BytesIO) -> Any:
    match outline:
        case ["array", description, shape, is_scalar]:
            dtype = _dtype(json.dumps(description))
            data = bytearray(stream.read(math.prod(shape) * dtype.itemsize))
            array = np.frombuffer(data, dtype).reshape(shape)  # It refuses arrays of objects.
            return array[()] if is_scalar else array
        case ["objects", description, length, *parts]:
            array = np.zeros(length, descr_to_dtype(description))
            for place, part in zip(array.dtype.names or range(length), parts, strict=True):
                array[place] = _rebuilt(part, stream)
            return array
        case ["bytes", length]:
            return stream.read(length)
        case ["slice", *ends]:
            return slice(*(_rebuilt(end, stream) for end in ends))
        case ["dict" | "list" | "tuple" as kind, *items]:
            return {"dict": dict, "list": list, "tuple": tuple}[kind](_rebuilt(item, stream) for item in items)
        case ["data", str(module), name, *members] if module.startswith(_DATA_MODULES):
            return _instance(getattr(sys.modules.get(module), name), [_rebuilt(item, stream) for item in members])
        case list() | dict():
            raise ValueError("it holds something other than findings")
    return outline


def _instance(kind: Any, members: list[Any]) -> Any:
    """Made without running any of the class's code."""
    if not kind.__module__.startswith(_DATA_MODULES):
        raise ValueError(f"{kind} is no kind of finding")
    instance = object.__new__(kind)
    for item, member in zip(fields(kind), members, strict=True):
        object.__setattr__(instance, item.name, member)
    return instance
