"""Compiled code is made once, announced, and shared safely between processes."""

import os
import subprocess
import sys

import pytest

FILTER = """
import sys
import numpy as np
from paracount_kernels import filters
from paracount_kernels.devices import select_backend

spot = np.pad(np.full((1, 1), 60000, np.uint16), 9)
print(*(np.count_nonzero(filters.gaussian(select_backend("cpu"), spot, float(sigma))[9]) for sigma in sys.argv[1:]))
"""
LOOPS = """
from constants import FACTOR
from paracount_kernels.jit import compiled
""" + "".join(f"@compiled\ndef {name}(x): return FACTOR * x\n" for name in "abc")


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


def run_loops(folder, factor, **environment):
    """Three compiled functions that use a number from another file. Returns their answer and the notice."""
    (folder / "constants.py").write_text(f"FACTOR = {factor}")
    if not (folder / "paracount_loops.py").exists():
        (folder / "paracount_loops.py").write_text(LOOPS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, "-B", "-c", "import paracount_loops as m; print(m.a(1) + m.b(1) + m.c(1))"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    return int(done.stdout), done.stderr


def test_code_is_compiled_again_if_an_imported_number_changes_or_its_files_are_damaged(tmp_path):
    assert run_loops(tmp_path, 1)[0] == 3
    assert run_loops(tmp_path, 2)[0] == 6
    for pattern in ("*.a-*.nbi", "*.b-*.nbc", "*.c-*.nb?"):
        for file in tmp_path.rglob(pattern):
            file.write_bytes(file.read_bytes()[:30])
    answer, notice = run_loops(tmp_path, 2)
    assert answer == 6 and "the first time" in notice
    assert run_loops(tmp_path, 2) == (6, "")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take the cache folder from the environment")
def test_with_nowhere_to_keep_code_it_still_runs_and_names_the_remedy(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # A file in the way stops even root.
    answer, notice = run_loops(tmp_path, 1, NUMBA_CACHE_DIR="", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert answer == 3 and "Set NUMBA_CACHE_DIR" in notice
