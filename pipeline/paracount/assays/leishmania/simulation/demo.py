"""A plate with an active, a toxic and an inactive compound."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.assays.leishmania.counter import leishmania
from paracount.assays.leishmania.simulation.drugs import COMPOUNDS, drug_plate
from paracount.assays.leishmania.simulation.plate import write_plate
from paracount.demonstration import begin_images
from paracount.run.resources import PathLike
from paracount.run.results import Results


def demo(images: Path, output: PathLike, seed: int, progress: bool) -> Results:
    wells = drug_plate()
    rows = [(well.name, well.role, well.compound, well.dose_um) for well in wells]
    plate_map = pd.DataFrame(rows, columns=["well", "role", "compound", "concentration (uM)"])
    begin_images(images, {"potencies.csv": pd.DataFrame(map(asdict, COMPOUNDS)), "plate_map.csv": plate_map})
    if progress:
        print(f"Simulating {len(wells)} wells in {images}", file=sys.stderr)
    write_plate(images, {well.name: well.scene for well in wells}, fields=1, seed=seed, overwrite=True)
    channels: dict[str, Any] = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
    return leishmania(images, output, plate_map=images / "plate_map.csv", overlays=True, progress=progress, **channels)
