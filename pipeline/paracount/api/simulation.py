"""`paracount.simulate`."""

from typing import Any

from paracount.api.assays import for_assay
from paracount.api.infection_simulation import simulate_plate
from paracount.api.resources import PathLike
from paracount.api.smear_simulation import simulate_slides
from paracount.api.truth import Truth


def simulate(assay: str, output: PathLike, **options: Any) -> Truth:
    """Write images, truth.csv and counts.csv. `simulate_plate` and `simulate_slides` have the `options`."""
    write, given = for_assay(assay, {"leishmania": simulate_plate, "malaria": simulate_slides}, options)
    truth: Truth = write(output, **given)
    return truth
