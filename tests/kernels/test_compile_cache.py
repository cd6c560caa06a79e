"""Compiled code is made once, announced, and shared safely between processes."""

import os
import subprocess
import sys
from enum import IntEnum
from types import ModuleType

import numba
import numpy as np
import pytest

from paracount_kernels.jit import compiled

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
from paracount_kernels.jit import compiled, in_place

@compiled
def a(x): return FACTOR * x
@compiled
def b(x): return FACTOR * x
@in_place
def c(x): return FACTOR * x
"""
# Each takes away an undocumented name that we use.
NUMBA_CHANGES = {
    "_cache": "rename_cache()",
    "_nrt": "del numba.core.cpu.CPUTargetOptions.__mro__[1]._nrt",
    "FunctionCache": "numba.njit(lambda: 0)(); del numba.core.caching.FunctionCache",
}
RENAME = """
import inspect, numba

def rename_cache():
    for _, method in inspect.getmembers(numba.core.dispatcher.Dispatcher, inspect.isfunction):
        names = tuple("_renamed" if name == "_cache" else name for name in method.__code__.co_names)
        method.__code__ = method.__code__.replace(co_names=names)
"""


def start(cache, *sigmas):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", FILTER, *sigmas]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_processes_that_compile_at_once_leave_a_cache_that_serves_the_next(tmp_path):
    first, second = start(tmp_path, "0.7", "1", "1.3"), start(tmp_path, "1.7")
    widths, notice = first.communicate()
    assert (widths, second.communicate()[0]) == ("5 7 9\n", "11\n")
    assert notice.count("is compiling") == 1
    # Numba's names count from 1 in each process, and so could collide.
    stored = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*convolve*.nbc")}
    assert [file.suffixes[-2] for file in stored] == [".1"] * 4
    assert start(tmp_path, "1.7", "1.3", "1", "0.7").communicate() == ("11 9 7 5\n", "")
    assert stored == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*convolve*.nbc")}


def run_loops(folder, factor, prelude="", **environment):
    """Three compiled functions that use a number from another file. Returns their answer and the notice."""
    (folder / "constants.py").write_text(f"FACTOR = {factor}")
    if not (folder / "paracount_loops.py").exists():
        (folder / "paracount_loops.py").write_text(LOOPS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, "-B", "-c", f"{prelude}\nimport paracount_loops as m; print(m.a(1) + m.b(1) + m.c(1))"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    return int(done.stdout), done.stderr


@pytest.mark.slow
def test_code_is_compiled_again_if_an_imported_number_changes_or_its_files_are_damaged(tmp_path):
    assert run_loops(tmp_path, 1)[0] == 3
    assert run_loops(tmp_path, 2)[0] == 6
    for pattern in ("*.a.*.nbi", "*.b.*.nbc", "*.c.*.nb?"):
        assert any(tmp_path.rglob(pattern))
        for file in tmp_path.rglob(pattern):
            file.write_bytes(file.read_bytes()[:30])
    answer, notice = run_loops(tmp_path, 2)
    assert answer == 6 and "the first time" in notice
    assert run_loops(tmp_path, 2) == (6, "")


@pytest.mark.parametrize("name", NUMBA_CHANGES)
@pytest.mark.slow
def test_a_change_in_numba_costs_only_speed(tmp_path, name):
    assert run_loops(tmp_path, 1, RENAME + NUMBA_CHANGES[name])[0] == 3
    answer, notice = run_loops(tmp_path, 2, RENAME + NUMBA_CHANGES[name])
    assert answer == 6
    assert ("in this installation" in notice) == (name == "_cache")
    assert any(tmp_path.rglob("*.nbc")) == (name == "_nrt")


@pytest.mark.parametrize(
    ("constant", "use"),
    [("(0, {})", "VALUE[1]"), ("np.full(2000, {})", "VALUE[1]"), ("IntEnum('E', dict(A={}))", "VALUE.A.value")],
)
def test_tuples_arrays_and_enums_from_another_file_are_never_stale(tmp_path, monkeypatch, constant, use):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (source := tmp_path / "loop.py").write_text(f"def loop(): return {use}")
    for number, loaded in ((1, False), (2, False), (1, True)):
        monkeypatch.setitem(sys.modules, "loop", module := ModuleType("loop"))
        module.VALUE = eval(constant.format(number), {"np": np, "IntEnum": IntEnum})
        exec(compile(source.read_text(), source, "exec"), vars(module))
        loop = compiled(module.loop)
        assert (loop(), bool(loop.stats.cache_hits)) == (number, loaded)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take the cache folder from the environment")
def test_with_nowhere_to_keep_code_it_still_runs_and_names_the_remedy(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # A file in the way stops even root.
    answer, notice = run_loops(tmp_path, 1, NUMBA_CACHE_DIR="", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert answer == 3 and "Set NUMBA_CACHE_DIR" in notice
