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
#include <utility>
#define __global__
#define __device__
struct Index { unsigned x; };
static thread_local Index blockIdx;
static const Index blockDim = {1}, threadIdx = {0};
template <class T> T atomicAdd(T* target, T amount) { T before = *target; *target += amount; return before; }
extern "C" void launch(void (*kernel)(...), long threads, long* a) {
    for (blockIdx.x = 0; blockIdx.x < threads + 3; blockIdx.x++)
        kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14]);
}
"""
POINTER_TYPES = {
    **{"u8": "uint8", "u16": "uint16", "u32": "uint32", "u64": "int64"},
    **{"signed char": "int8", "short": "int16", "int": "int32", "i64": "int64"},
}
# What may be asked of a device array, and of `xp`. Add a name only once CuPy is known to treat it as NumPy does.
METHODS = {"astype", "clip", "copy", "fill", "max", "min", "ravel", "repeat", "reshape", "sum", "view"}
FUNCTIONS = {
    *("ascontiguousarray", "copyto", "empty", "empty_like", "full", "maximum", "minimum", "ones", "pad", "stack"),
    *("subtract", "where", "zeros"),
}


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used on the device without `upload`")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.memory if isinstance(value, DeviceArray) else value


def _on_device(function, *arguments, **options):
    result = function(*_unwrapped(arguments), **{name: _unwrapped(value) for name, value in options.items()})
    # CuPy has no scalars: a sum or a single element stays on the device.
    return DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


class DeviceArray(NDArrayOperatorsMixin):
    """Like CuPy's, it neither becomes a NumPy array nor combines with one."""

    def __init__(self, memory):
        self.memory = memory

    def __array__(self, *arguments, **options):
        raise TypeError("a device array was used on the host without `download`")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        assert method == "__call__" and "where" not in options
        return _on_device(ufunc, *arguments, **options)

    def __getattr__(self, name):
        if name in ("dtype", "itemsize", "ndim", "shape", "size"):
            return getattr(self.memory, name)
        if name in METHODS:
            return partial(_on_device, getattr(self.memory, name))
        raise AttributeError(name)

    def __getitem__(self, key):
        return _on_device(self.memory.__getitem__, key)

    def __setitem__(self, key, value):
        _on_device(self.memory.__setitem__, key, value)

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
        command = ["g++", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / "kernels.so"]
        subprocess.run(command, input=RUNNER + kernel_source(), text=True, check=True)
        self.library = ctypes.CDLL(str(folder / "kernels.so"))
        self.parameters = {
            name: re.sub(r"\b(const|volatile) ", "", listed).split(",")
            for name, listed in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", kernel_source(), re.MULTILINE)
        }
        self.traffic = Counter()
        super().__init__(DeviceModule(), self.launch, self.download_all)

    def upload(self, array):
        self.traffic.update(uploads=1, bytes_up=array.nbytes)
        return super().upload(array)

    def download_all(self, images):
        self.traffic.update(waits=1, bytes_down=sum(image.memory.nbytes for image in images))
        return [image.memory.copy() for image in images]

    def launch(self, name, threads, arguments):
        self.traffic.update(launches=1)
        slots = [_slot(*pair) for pair in zip(self.parameters[name], arguments, strict=True)]
        self.library.launch(getattr(self.library, name), ctypes.c_long(threads), (ctypes.c_long * 15)(*slots))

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
