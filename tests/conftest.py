import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from campaigns import campaign, plates, slides  # noqa: F401
from hypothesis import HealthCheck, settings

from paracount_kernels.backend import select_backend
from paracount_kernels.cuda import CudaBackend, kernel_source

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Runs CUDA kernels one thread at a time. Every argument is passed in a 64-bit slot.
EMULATOR = """
#include <utility>
#define __global__
#define __device__
struct Index { unsigned x; };
static thread_local Index blockIdx;
static const Index blockDim = {1}, threadIdx = {0};
template <class T> T atomicAdd(T* target, T amount) { T before = *target; *target += amount; return before; }
extern "C" void launch(void (*kernel)(...), long threads, long* a) {
    for (blockIdx.x = 0; blockIdx.x < threads + 3; blockIdx.x++)
        kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}
"""


@pytest.fixture(scope="session")
def cpu():
    return select_backend("cpu")


@pytest.fixture(scope="session")
def cuda():
    """Raises, and so fails the test, if there is no GPU."""
    return select_backend("cuda")


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    """The CUDA back end with its kernels compiled for this processor. It checks arithmetic, not a GPU."""
    if not shutil.which("g++") or os.uname().sysname != "Linux":
        assert not os.environ.get("CI"), "CI needs g++"
        pytest.skip("emulating the CUDA kernels needs g++ on Linux")
    path = tmp_path_factory.mktemp("cuda") / "kernels.so"
    command = ["g++", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=EMULATOR + kernel_source(), text=True, check=True)
    library = ctypes.CDLL(str(path))

    def launch(name, threads, arguments):
        assert all(value.flags.c_contiguous for value in arguments if isinstance(value, np.ndarray))
        slots = [value.ctypes.data if isinstance(value, np.ndarray) else int(value) for value in arguments]
        library.launch(getattr(library, name), ctypes.c_long(threads), (ctypes.c_long * 12)(*slots))

    return CudaBackend(np, launch, np.asarray)


@pytest.fixture(scope="session", params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PARACOUNT_DATA"):
        pytest.skip("set PARACOUNT_DATA to the folder of real images")
    return Path(os.environ["PARACOUNT_DATA"])
