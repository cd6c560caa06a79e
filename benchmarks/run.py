"""Time paracount beside CellProfiler on the same files, and each kernel beside its fastest library equivalent.

    python benchmarks/run.py [--peers FOLDER] [--data FOLDER] [--only fields|smears|startup|kernels]

--peers holds install-cellprofiler.sh and infection-fast.cppipe, and --data the real images. Exits with 1 if a target
is missed.
"""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=Path, help="without it, paracount is timed alone")
    parser.add_argument("--cellprofiler", type=Path, default=Path(".peers"), help="where it is, or will be, installed")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("PARACOUNT_DATA"), help="without it, all is simulated"
    )
    parser.add_argument("--only", choices=["fields", "smears", "startup", "kernels"])
    given = parser.parse_args()
    parts = {
        "fields": (given.peers, given.cellprofiler, given.data),
        "smears": (given.data and given.data / "smears/mpidb/images",),
        "startup": (),
        "kernels": (),
    }
    missed = []
    for name in [given.only] if given.only else parts:
        missed += import_module(name).compare(
            *parts[name]
        )  # Late, since this process's memory counts in its children's.
    for target in missed:
        print(f"MISSED: {target}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
