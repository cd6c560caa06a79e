"""What one more field costs, through the command line: the difference between a long run and a short one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DISTINCT_FIELDS, REPEATS = 24, 3
STAINS = ["--nuclei", "ch1", "--cytoplasm", "ch2", "--parasites", "ch3"]
CASES = {
    "three channels": (STAINS, 264),
    "three channels, one worker": ([*STAINS, "--workers", "1"], 264),
    "DNA alone": (STAINS[:2], 264),
    "published": ([*STAINS, "--method", "published"], 48),
}
LEAST_RATIO, MOST_MEGABYTES, MOST_PUBLISHED_SECONDS = 30, 1000, 1.0
PARACOUNT = [sys.executable, "-m", "paracount"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(command):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def plate_of(scratch, count):
    """`count` fields, as further sites of the simulated wells."""
    folder = scratch / f"plate{count}"
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            site, well = divmod(number, DISTINCT_FIELDS)
            for file in (scratch / "simulated").glob(f"P1_A{well + 1:02}_*"):
                (folder / file.name.replace("_s1_", f"_s{site + 1}_")).hardlink_to(file)
    return folder


def marginal(commands, further):
    """The median cost of each of the second command's `further` fields, and its peak memory."""
    measure(commands[0])  # Compiles, and warms the file cache.
    pairs = [list(map(measure, commands)) for _ in range(REPEATS)]
    cpu, wall = (statistics.median((long[k] - short[k]) / further for short, long in pairs) for k in (0, 1))
    return Cost(cpu, wall, max(long.megabytes for _, long in pairs))


def time_cellprofiler(peers, home, scratch):
    if not (home / "cellprofiler").exists():
        subprocess.run(["bash", peers / "install-cellprofiler.sh", home], check=True)
    command = [home.resolve() / "cellprofiler", "-c", "-r", "-p", peers / "infection-fast.cppipe"]
    return marginal([[*command, "-i", plate_of(scratch, count), "-o", scratch / "peer"] for count in (2, 12)], 10)


def compare(peers, cellprofiler_home, device):
    """Prints a table, and returns the targets that were missed."""
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure([*PARACOUNT, "simulate", "leishmania", "-o", scratch / "simulated", "--wells", str(DISTINCT_FIELDS)])
        peer = time_cellprofiler(peers, cellprofiler_home, scratch) if peers else None
        print(f"{'each further field':30}{'CPU ms':>9}{'wall ms':>9}{'peak MB':>9}{'times less CPU':>16}")
        if peer:
            print(
                f"{'CellProfiler, infection-fast':30}{peer.cpu * 1e3:9.0f}{peer.wall * 1e3:9.0f}{peer.megabytes:9.0f}"
            )
        for name, (options, many) in CASES.items():
            command = [*PARACOUNT, "leishmania", *options, "--device", device, "--overwrite", "-o", scratch / "out"]
            cost = marginal([[*command, plate_of(scratch, count)] for count in (12, many)], many - 12)
            ratio = f"{peer.cpu / cost.cpu:16.1f}" if peer else ""
            print(f"{name:30}{cost.cpu * 1e3:9.1f}{cost.wall * 1e3:9.1f}{cost.megabytes:9.0f}{ratio}", flush=True)
            if name == "published" and cost.cpu > MOST_PUBLISHED_SECONDS:
                missed.append(f"{name} under {MOST_PUBLISHED_SECONDS} s a field")
            if name != "published" and peer and peer.cpu / cost.cpu < LEAST_RATIO:
                missed.append(f"{name} {LEAST_RATIO} times cheaper than CellProfiler")
            if device == "cpu" and cost.megabytes > MOST_MEGABYTES:
                missed.append(f"{name} under {MOST_MEGABYTES} MB")
    return missed
