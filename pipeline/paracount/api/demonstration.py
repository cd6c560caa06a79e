"""`paracount.demo`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.api.infection import leishmania
from paracount.api.resources import PathLike
from paracount.api.results import Results
from paracount.api.simulation import write_plate
from paracount.simulation.drugs import COMPOUNDS, drug_plate
from paracount_storage.errors import InputError
from paracount_storage.results import replacing, write_csv


def demo(output: PathLike = "demo", *, seed: int = 0, progress: bool = False) -> Results:
    """Simulate a plate with an active, a toxic and an inactive compound in `output`/images, and analyse it."""
    images = Path(output) / "images"
    if not (images / "potencies.csv").exists() and any(images.glob("*")):
        raise InputError(f"{images} holds other files than this demo's. Choose another folder, or delete that one")
    _save(pd.DataFrame(map(asdict, COMPOUNDS)), images / "potencies.csv")
    wells = drug_plate()
    rows = [(well.name, well.role, well.compound, well.dose_um) for well in wells]
    _save(pd.DataFrame(rows, columns=["well", "role", "compound", "concentration (uM)"]), images / "plate_map.csv")
    if progress:
        print(f"Simulating {len(wells)} wells in {images}", file=sys.stderr)
    write_plate(images, {well.name: well.scene for well in wells}, fields=1, seed=seed, overwrite=True)
    channels: dict[str, Any] = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
    return leishmania(images, output, plate_map=images / "plate_map.csv", overlays=True, progress=progress, **channels)


def _save(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        write_csv(table, temporary)
