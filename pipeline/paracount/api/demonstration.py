"""`paracount.demo`."""

import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from paracount.api.infection import leishmania
from paracount.api.resources import PathLike
from paracount.api.results import Results
from paracount.api.simulation import write_plate
from paracount.simulation.drugs import COMPOUNDS, Well, drug_plate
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
    _write_images(wells, images, seed)
    channels: dict[str, Any] = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
    return leishmania(images, output, plate_map=images / "plate_map.csv", overlays=True, progress=progress, **channels)


def _save(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        write_csv(table, temporary)


def _write_images(wells: list[Well], images: Path, seed: int) -> None:
    """`write_plate` fills wells in reading order, so its files are then renamed for the wells of the map."""
    with TemporaryDirectory(prefix=".", dir=images) as scratch:
        truth = write_plate(Path(scratch), [well.scene for well in wells], fields=1, seed=seed, overwrite=False)
        names = dict(zip(truth.counts["field"], (f"P1_{well.name}_s1" for well in wells), strict=True))
        for file in Path(scratch).glob("*.tif"):
            field, _, channel = file.name.rpartition("_")
            file.replace(images / f"{names[field]}_{channel}")
    for name, table in (("truth.csv", truth.points), ("counts.csv", truth.counts)):
        _save(table.assign(field=table["field"].map(names)), images / name)
