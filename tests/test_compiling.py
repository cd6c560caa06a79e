"""Compiled code is made once, announced, and shared safely between processes."""

import os
import subprocess
import sys

FILTER = """
import sys
import numpy as np
from paracount_kernels import filters
from paracount_kernels.backend import select_backend

spot = np.pad(np.full((1, 1), 60000, np.uint16), 9)
print(*(np.count_nonzero(filters.gaussian(select_backend("cpu"), spot, float(sigma))[9]) for sigma in sys.argv[1:]))
"""


def start(cache, *sigmas):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", FILTER, *sigmas]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_processes_that_compile_at_once_leave_a_cache_that_serves_the_next(tmp_path):
    first, second = start(tmp_path, "0.7", "1", "1.3"), start(tmp_path, "1.7")
    widths, notice = first.communicate()
    assert (widths, second.communicate()[0]) == ("5 7 9\n", "11\n")
    assert notice.count("is compiling") == 1
    # Numba's own names count from 1 in each process, and so could collide.
    stored = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*convolve*.nbc")}
    assert [file.suffixes[-2] for file in stored] == [".1"] * 4
    assert start(tmp_path, "1.7", "1.3", "1", "0.7").communicate() == ("11 9 7 5\n", "")
    assert stored == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*convolve*.nbc")}
