"""A plate with an active, a toxic and an inactive compound."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.assays.leishmania.simulation.drugs import COMPOUNDS, drug_plate
from paracount.assays.leishmania.simulation.plate import write_plate
from paracount.counter import Mapper
from paracount.imaging.truth import begin_demo


def write_demo(folder: Path, seed: int, mapper: Mapper) -> dict[str, Any]:
    wells = drug_plate()
    rows = [(well.name, well.role, well.compound, well.dose_um) for well in wells]
    plate_map = pd.DataFrame(rows, columns=["well", "role", "compound", "concentration (uM)"])
    begin_demo(folder, {"potencies.csv": pd.DataFrame(map(asdict, COMPOUNDS)), "plate_map.csv": plate_map})
    write_plate(folder, {well.name: well.scene for well in wells}, 1, seed, mapper, overwrite=True)
    return {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3", "plate_map": folder / "plate_map.csv"}
