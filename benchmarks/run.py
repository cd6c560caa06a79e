"""Time paracount beside CellProfiler on the same files, and each kernel beside its fastest library equivalent.

    python benchmarks/run.py [--peers FOLDER] [--device cpu|cuda] [--only fields|smears|kernels]

FOLDER holds install-cellprofiler.sh and infection-fast.cppipe. Exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import fields
import kernels
import smears


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=Path, help="without it, paracount is timed alone")
    parser.add_argument("--cellprofiler", type=Path, default=Path(".peers"), help="where it is, or will be, installed")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", choices=["fields", "smears", "kernels"])
    options = parser.parse_args()
    missed = []
    if options.only in (None, "fields"):
        missed += fields.compare(options.peers, options.cellprofiler, options.device)
    if options.only in (None, "smears"):
        missed += smears.compare(None, options.device)
    if options.only in (None, "kernels"):
        kernels.compare(options.device)
    for target in missed:
        print(f"MISSED: {target}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
