"""Three thin smears."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from paracount.assays.malaria.counter import malaria
from paracount.assays.malaria.simulation.scene import Smear
from paracount.assays.malaria.simulation.slides import write_slides
from paracount.demonstration import begin_images
from paracount.run.resources import PathLike
from paracount.run.results import Results

_SLIDES = {
    "falciparum": Smear(parasitaemia=5, mature_share=0.05),
    "vivax": Smear(species="vivax", parasitaemia=2, mature_share=0.7, gametocyte_share=0.2, cell_red=0.55),
    "uninfected": Smear(parasitaemia=0, cell_blue=0.95),
}


def demo(images: Path, output: PathLike, seed: int, progress: bool) -> Results:
    scenes = pd.DataFrame({"slide": name, **asdict(scene)} for name, scene in _SLIDES.items())
    begin_images(images, {"scenes.csv": scenes})
    write_slides(images, _SLIDES, fields=4, seed=seed, overwrite=True)
    return malaria(images, output, overlays=True, progress=progress)
