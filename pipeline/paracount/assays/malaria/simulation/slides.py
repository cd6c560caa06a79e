"""Simulated slides, for `paracount.simulate` and the demo."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from paracount.assays.malaria.findings import GAMETOCYTE
from paracount.assays.malaria.options import SmearSimulation
from paracount.assays.malaria.simulation.field import SimulatedSmear, simulate_smear
from paracount.assays.malaria.simulation.film import CELL_RADIUS_UM
from paracount.assays.malaria.simulation.scene import Smear
from paracount.counter import Mapper
from paracount.imaging.truth import Truth, check_size, write_fields
from paracount.settings import configured
from paracount_storage.results.folder import replacing


def simulate(folder: Path, options: SmearSimulation, mapper: Mapper) -> Truth:
    """Write a folder of JPEG files for each slide. The parameters are those of `Smear`."""
    check_size(options.slides, "slides", options.fields, options.seed)
    names = (f"slide{number + 1}" for number in range(options.slides))
    scenes = dict.fromkeys(names, configured(Smear(), options.config, options.settings))
    return write_slides(folder, scenes, options.fields, options.seed, mapper, overwrite=options.overwrite)


def write_slides(
    folder: Path, scenes: Mapping[str, Smear], fields: int, seed: int, mapper: Mapper, *, overwrite: bool
) -> Truth:
    jobs = [(place, slide, f"field{site + 1}", site) for place, slide in enumerate(scenes) for site in range(fields)]

    def draw(job: tuple[int, str, str, int]) -> tuple[pd.DataFrame, dict[str, Any]]:
        place, slide, name, site = job
        smear, key = simulate_smear(scenes[slide], (seed, place, site)), {"slide": slide, "field": name}
        with replacing(folder / slide / f"{name}.jpg") as temporary:
            Image.fromarray(smear.image).save(temporary, quality=93)
        infected = {host for host, stage in zip(smear.hosts, smear.stages, strict=True) if stage != GAMETOCYTE} - {0}
        counts = {"red_cells": len(smear.cells), "infected_red_cells": len(infected), "parasites": len(smear.hosts)}
        return pd.DataFrame(key | _boxes(smear, scenes[slide])), key | counts

    return write_fields(
        folder, [f"{slide}/{name}.jpg" for _, slide, name, _ in jobs], draw, jobs, mapper, overwrite=overwrite
    )


def _boxes(smear: SimulatedSmear, scene: Smear) -> dict[str, Any]:
    cells, parasites = len(smear.cells), len(smear.parasites)
    centres = np.concatenate([smear.cells, smear.parasites])
    radii = np.concatenate([np.full(cells, CELL_RADIUS_UM / scene.pixel_um), smear.radii_px])[:, None]
    (top, left), (bottom, right) = ((centres + side * radii).clip(0, scene.shape).round(1).T for side in (-1, 1))
    return {
        **{"x_min": left, "y_min": top, "x_max": right, "y_max": bottom},
        "label": ["red_cell"] * cells + ["parasite"] * parasites,
        "species": [None] * cells + [scene.species] * parasites,
        "stage": [None] * cells + smear.stages,
    }
