"""Time whole commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

PARACOUNT = [sys.executable, "-m", "paracount"]
STAINS = ["--nuclei", "ch1", "--cytoplasm", "ch2", "--parasites", "ch3"]
MOST_MEGABYTES = 1000


class Cost(NamedTuple):
    """`cpu` includes worker processes. `megabytes` is the largest process's, and at least this one's."""

    cpu: float
    wall: float
    megabytes: float


def measure(command, **options):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def marginal(commands, further, *, repeats=3, warm=False, **options):
    """The median cost of each of the second command's `further` fields, and its peak memory."""
    if not warm:
        measure(commands[0], **options)  # Compiles, and fills the file cache.
    pairs = [[measure(command, **options) for command in commands] for _ in range(repeats)]
    cpu, wall = (statistics.median((long[k] - short[k]) / further for short, long in pairs) for k in (0, 1))
    return Cost(cpu, wall, max(long.megabytes for _, long in pairs))
