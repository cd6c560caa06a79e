"""`paracount.simulate`."""

from typing import Any

from paracount.dispatch import for_assay
from paracount.imaging.truth import Truth
from paracount.run.resources import PathLike


def simulate(assay: str, output: PathLike, **options: Any) -> Truth:
    """Write images, truth.csv and counts.csv. The `options` are the command's, and `settings` is its `--set`."""
    truth: Truth = for_assay(assay, "simulation", "simulate", options)(output)
    return truth
