"""The whole GPU check and benchmark, as one short table. A step that fails does not stop the rest.

    python benchmarks/gpu.py [--log FILE] [--device cpu] [STEP...]

The steps are identity, kernels, speed, limits and sanitizer. PARACOUNT_DATA adds the real images to the first.
`--device cpu` rehearses the benchmarks without a GPU. Exits with 1 unless every target holds.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import patch

import kernels
import smears
from fields import plate_of, simulated_fields
from timing import PARACOUNT, STAINS, marginal

import paracount
from paracount.assays.leishmania.simulation.scene import Scene
from paracount_kernels.backend import Backend, ObjectPrimitives
from paracount_kernels.devices import select_backend

LEAST_OVER_CUCIM, LEAST_OVER_CPU, LEAST_OVER_ALL_CORES = 5, 10, 2
GPU_TESTS = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
TESTS = Path(__file__).parent.parent / "tests"
# Only the files with a test for the GPU, because the others need test tools that a GPU machine may lack.
GPU_TEST = re.compile(r"mark\.gpu\b|def test_\w+\([^)]*\bbackend\b")
TEST_FILES = [file for file in sorted(TESTS.rglob("test_*.py")) if GPU_TEST.search(file.read_text("utf-8"))]


def passes(name, command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    return name, done.stdout.strip().splitlines()[-1], done.returncode == 0


def identity(device, scratch):
    yield passes("primitives and tables equal the CPU's", [*GPU_TESTS, *TEST_FILES])
    if not os.environ.get("PARACOUNT_DATA"):
        yield "the same on real images", "not run: PARACOUNT_DATA is not set", False


def sanitizer(device, scratch):
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    for tool in ("memcheck", "initcheck"):
        checked = [program, "--tool", tool, "--error-exitcode", "1"]
        yield passes(f"compute-sanitizer {tool}", [*checked, *GPU_TESTS, TESTS / "kernels/test_primitives.py"])


def time_kernels(device, scratch):
    for peer, ratio in kernels.ratios(device)[kernels.BLOBS].items():
        yield f"LoG with peaks, {LEAST_OVER_CUCIM} times {peer}", f"{ratio:.1f} times", ratio >= LEAST_OVER_CUCIM


def speed(device, scratch):
    cores, fields = sorted(os.sched_getaffinity(0)), simulated_fields(scratch)
    pictures = smears.simulated_smears(scratch)
    jobs = {
        "plate": (["leishmania", *STAINS], partial(plate_of, fields, scratch), 240, Scene().shape),
        "slide": (["malaria"], partial(smears.slide_of, pictures, scratch), 120, smears.SHAPE),
    }

    def seconds_each(job, where, cores, counts, **environment):
        assay, folder_of, *_ = jobs[job]
        command = [*PARACOUNT, *assay, "--device", where, "--overwrite", "-o", scratch / "out"]
        options = {"preexec_fn": partial(os.sched_setaffinity, 0, cores), "env": os.environ | environment}
        commands = [[*command, folder_of(count)] for count in counts]
        return marginal(commands, counts[1] - counts[0], repeats=1, **options).wall

    for job, (*_, many, (height, width)) in jobs.items():
        on_cpu, on_device = (seconds_each(job, where, cores[:2], (8, many)) for where in ("cpu", device))
        figure = f"{on_cpu / on_device:.2f} times: {on_device * 1e3:.1f} ms a field against {on_cpu * 1e3:.1f}"
        yield f"{job} on two cores, {LEAST_OVER_CPU} times the CPU", figure, on_cpu / on_device >= LEAST_OVER_CPU
        apart = seconds_each(job, device, cores[:2], (8, many), CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1")
        yield "  with a stream for each thread", f"{apart * 1e3:.1f} ms a field", None
        on_cpu, on_device = (
            height * width / 1e9 / seconds_each(job, where, cores, (504, 504 + 4 * many)) for where in ("cpu", device)
        )
        figure = f"{on_device:.2f} gigapixels a second; the CPU alone {on_cpu:.2f}"
        yield (
            f"{job} on {len(cores)} cores, {LEAST_OVER_ALL_CORES} times the CPU",
            figure,
            on_device >= LEAST_OVER_ALL_CORES * on_cpu,
        )


def limits(device, scratch):
    """Where one worker's time goes. `at_once` launches the work on objects, and `fetch` waits for the device."""
    backend, spent = select_backend(device), Counter()
    members = vars(Backend) | vars(ObjectPrimitives)
    primitives = [name for name, member in members.items() if callable(member) and not name.startswith("_")]

    def timed(name, primitive, *arguments, **options):
        start, before = time.perf_counter(), spent.total()
        result = primitive(*arguments, **options)
        spent[name] += time.perf_counter() - start - (spent.total() - before)
        return result

    plate = plate_of(simulated_fields(scratch), scratch, 120)
    count = partial(
        paracount.leishmania, plate, nuclei="ch1", cytoplasm="ch2", parasites="ch3", device=device, workers=1
    )
    count()
    with patch.multiple(backend, **{name: partial(timed, name, getattr(backend, name)) for name in primitives}):
        start = time.perf_counter()
        count()
        spent["the rest, on the host"] = time.perf_counter() - start - spent.total()
    yield "ms of a field", ", ".join(f"{name} {seconds / 0.12:.1f}" for name, seconds in spent.most_common(4)), None


STEPS = {"identity": identity, "kernels": time_kernels, "speed": speed, "limits": limits, "sanitizer": sanitizer}


def rows(step, device):
    try:
        with tempfile.TemporaryDirectory() as scratch:
            yield from STEPS[step](device, Path(scratch))
    except (Exception, SystemExit) as error:
        print(traceback.format_exc())
        yield step, f"failed: {str(error).strip().rpartition(chr(10))[2]}", False


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--log", type=Path, default=Path("build/gpu.log"))
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("steps", nargs="*", default=list(STEPS), metavar="STEP")
    given, table, failed = parser.parse_args(), sys.stdout, False
    try:
        select_backend(given.device)
    except RuntimeError as error:
        sys.exit(str(error))
    given.log.parent.mkdir(parents=True, exist_ok=True)
    with given.log.open("w", buffering=1) as log, redirect_stdout(log):
        for name, figure, holds in (row for step in given.steps for row in rows(step, given.device)):
            print(f"{'' if holds is None else 'ok' if holds else 'MISSED':8}{name:44}{figure}", file=table, flush=True)
            failed |= holds is not None and not holds
    print(f"Details: {given.log}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
