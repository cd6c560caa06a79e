"""`paracount.demo`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.api.assays import for_assay
from paracount.api.infection import leishmania
from paracount.api.infection_simulation import write_plate
from paracount.api.resources import PathLike
from paracount.api.results import Results
from paracount.api.smear_simulation import write_slides
from paracount.api.smears import malaria
from paracount.simulation.drugs import COMPOUNDS, drug_plate
from paracount.simulation.smears.scene import Smear
from paracount_storage.errors import InputError
from paracount_storage.results import replacing, write_csv

_SLIDES = {
    "falciparum": Smear(parasitaemia=5, mature_share=0.05),
    "vivax": Smear(species="vivax", parasitaemia=2, mature_share=0.7, gametocyte_share=0.2, cell_red=0.55),
    "uninfected": Smear(parasitaemia=0, cell_blue=0.95),
}


def demo(output: PathLike = "demo", *, assay: str = "leishmania", seed: int = 0, progress: bool = False) -> Results:
    """Simulate images in `output`/images, and analyse them.

    They are a plate with an active, a toxic and an inactive compound, or three thin smears.
    """
    run, _ = for_assay(assay, {"leishmania": _plate_demo, "malaria": _smear_demo}, {})
    results: Results = run(Path(output) / "images", output, seed, progress)
    return results


def _claim(images: Path, own_file: str) -> None:
    if not (images / own_file).exists() and any(images.glob("*")):
        raise InputError(f"{images} holds other files than this demo's. Choose another folder, or delete that one")


def _smear_demo(images: Path, output: PathLike, seed: int, progress: bool) -> Results:
    _claim(images, "scenes.csv")
    _save(pd.DataFrame({"slide": name, **asdict(scene)} for name, scene in _SLIDES.items()), images / "scenes.csv")
    write_slides(images, _SLIDES, fields=4, seed=seed, overwrite=True)
    return malaria(images, output, overlays=True, progress=progress)


def _plate_demo(images: Path, output: PathLike, seed: int, progress: bool) -> Results:
    _claim(images, "potencies.csv")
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
