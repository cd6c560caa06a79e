"""Commands that are over at once: the help, one field, and one field with nothing compiled yet."""

import os
import statistics
import tempfile
from pathlib import Path

from timing import PARACOUNT, STAINS, measure

MOST_HELP_SECONDS, MOST_FIELD_SECONDS, MOST_FIRST_SECONDS = 0.3, 1.5, 30


def compare():
    """Prints a table, and returns the targets that were missed."""
    rows = [("--help", statistics.median(measure([*PARACOUNT, "--help"]).wall for _ in range(5)), MOST_HELP_SECONDS)]
    with tempfile.TemporaryDirectory() as folder:
        for assay, one, options in (("leishmania", "--wells=1", STAINS), ("malaria", "--slides=1", [])):
            images, environment = Path(folder, assay), os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{assay}-code"}
            measure([*PARACOUNT, "simulate", assay, one, "-o", images])
            command = [*PARACOUNT, assay, images, *options, "--overwrite", "-o", Path(folder, "out")]
            first, *later = (measure(command, env=environment).wall for _ in range(6))
            rows.append((f"{assay}, the first time", first, MOST_FIRST_SECONDS))
            rows.append((f"{assay}, one field", statistics.median(later), MOST_FIELD_SECONDS))
    print(f"\n{'start to finish':30}{'s':>9}", *(f"{name:30}{seconds:9.2f}" for name, seconds, _ in rows), sep="\n")
    return [f"{name} in {most} s" for name, seconds, most in rows if seconds > most]
