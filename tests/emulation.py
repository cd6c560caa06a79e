"""The CUDA back end without a GPU. It checks arithmetic, and what CuPy would refuse or misread, but not races."""

import ctypes
import re
import subprocess
from collections import Counter
from functools import partial

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from paracount_kernels.cuda import CudaBackend, kernel_source
from paracount_kernels.devices import select_backend

# Runs CUDA kernels one thread at a time. Every argument is passed in a 64-bit slot.
RUNNER = """
#include <math.h>
#define __global__
#define __device__
struct Index { unsigned x, y; };
static thread_local Index blockIdx;
static const Index blockDim = {1}, threadIdx = {0};
template <class T> T atomicAdd(T* target, T amount) { T before = *target; *target += amount; return before; }
extern "C" void launch(void (*kernel)(...), long threads, long fields, long* a) {
    for (blockIdx.y = 0; blockIdx.y < fields; blockIdx.y++) for (blockIdx.x = 0; blockIdx.x < threads + 3; blockIdx.x++)
        kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14]);
}
"""
POINTER_TYPES = {
    **{"u8": "uint8", "u16": "uint16", "u32": "uint32", "u64": "int64"},
    **{"signed char": "int8", "short": "int16", "int": "int32", "i64": "int64"},
    **{"bool": "bool", "float": "float32", "double": "float64"},
}
# What may be asked of a device array, and of `xp`. Add a name only once CuPy is known to treat it as NumPy does.
# None of these waits for the device, and each rounds as NumPy does.
METHODS = {
    *("all", "argmax", "astype", "clip", "copy", "fill", "max", "min", "ravel", "repeat", "reshape", "sum"),
    *("transpose", "view"),
}
FUNCTIONS = {
    *("append", "arange", "argsort", "ascontiguousarray", "broadcast_to", "concatenate", "copyto", "cumsum", "empty"),
    *("empty_like", "full", "maximum", "minimum", "ones", "pad", "sort", "stack", "subtract", "where", "zeros"),
}
OPERATORS = {
    *("absolute", "add", "bitwise_and", "bitwise_or", "divide", "equal", "floor_divide", "greater", "greater_equal"),
    *("invert", "left_shift", "less", "less_equal", "maximum", "minimum", "multiply", "negative", "not_equal"),
    *("remainder", "right_shift", "rint", "sign", "sqrt", "square", "subtract"),
}
TRAFFIC = Counter()


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used on the device without `upload`")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.memory if isinstance(value, DeviceArray) else value


def _on_device(function, *arguments, **options):
    with np.errstate(all="ignore"):  # Spare rows may hold anything.
        result = function(*_unwrapped(arguments), **{name: _unwrapped(value) for name, value in options.items()})
    if function.__name__ in ("sum", "cumsum") and result.dtype.kind == "f":
        raise TypeError("a GPU adds floats in another order")
    if function.__name__ in ("empty", "empty_like"):
        result.view(np.uint8).fill(0xAB)
    elif function.__name__ not in ("ravel", "reshape", "transpose", "view", "__getitem__"):
        TRAFFIC.update(launches=1)
    # CuPy has no scalars: a sum or a single element stays on the device.
    return DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


def _checked_key(key):
    for part in key if isinstance(key, tuple) else [key]:
        if isinstance(part, DeviceArray) and part.dtype == bool:
            raise TypeError("a mask as an index waits for the device")
        TRAFFIC.update(launches=isinstance(part, DeviceArray | list))
    return key


class DeviceArray(NDArrayOperatorsMixin):
    """Like CuPy's, it neither becomes a NumPy array nor combines with one."""

    def __init__(self, memory):
        self.memory = memory

    def __array__(self, *arguments, **options):
        raise TypeError("a device array was used on the host without `download`")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        if method != "__call__" or "where" in options or ufunc.__name__ not in OPERATORS:
            return NotImplemented
        return _on_device(ufunc, *arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        return _on_device(function, *arguments, **options) if function.__name__ in FUNCTIONS else NotImplemented

    @property
    def T(self):
        return self.transpose()

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __getattr__(self, name):
        if name in ("dtype", "itemsize", "ndim", "shape", "size"):
            return getattr(self.memory, name)
        if name in METHODS:
            return partial(_on_device, getattr(self.memory, name))
        raise AttributeError(name)

    def __getitem__(self, key):
        return _on_device(self.memory.__getitem__, _checked_key(key))

    def __setitem__(self, key, value):
        _on_device(self.memory.__setitem__, _checked_key(key), value)

    def __len__(self):
        return len(self.memory)

    def __bool__(self):
        raise TypeError("a device array was read without `download`")

    __int__ = __bool__


class DeviceModule:
    ndarray = DeviceArray

    def asarray(self, array):
        return DeviceArray(np.array(array))

    def __getattr__(self, name):
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return partial(_on_device, getattr(np, name))


class EmulatedBackend(CudaBackend):
    def __init__(self, folder):
        command = ["g++", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / "kernels.so"]
        subprocess.run(command, input=RUNNER + kernel_source(), text=True, check=True)
        self.library = ctypes.CDLL(str(folder / "kernels.so"))
        self.parameters = {
            name: re.sub(r"\b(const|volatile) ", "", listed).split(",")
            for name, listed in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", kernel_source(), re.MULTILINE)
        }
        self.traffic = TRAFFIC
        super().__init__(DeviceModule(), self.launch, self.download_all)

    def upload(self, array):
        self.traffic.update(uploads=1, bytes_up=array.nbytes)
        return super().upload(array)

    def download_all(self, images):
        self.traffic.update(waits=1, bytes_down=sum(image.memory.nbytes for image in images))
        return [image.memory.copy() for image in images]

    def launch(self, name, threads, fields, arguments):
        self.traffic.update(launches=1)
        slots = [_slot(*pair) for pair in zip(self.parameters[name], arguments, strict=True)]
        self.library.launch(
            getattr(self.library, name), *map(ctypes.c_long, (threads, fields)), (ctypes.c_long * 15)(*slots)
        )

    def label(self, mask):
        """cuCIM labels on CUDA, so there is no kernel of ours to emulate."""
        labels, count = select_backend("cpu").label(self.download(mask))
        return self.upload(labels), count


def _slot(parameter, value):
    """CuPy hands a raw kernel an address or a number's bytes, whatever the kernel declares."""
    kind, is_pointer, _ = parameter.strip().partition("*")
    if not is_pointer:
        if not isinstance(value, int | np.integer):
            raise TypeError(f"{parameter} was given {value!r}")
        return int(np.int32(int(value)))
    if not (isinstance(value, DeviceArray) and value.dtype == POINTER_TYPES[kind] and value.memory.flags.c_contiguous):
        raise TypeError(f"{parameter} needs a contiguous device array of {POINTER_TYPES[kind]}")
    return value.memory.ctypes.data
