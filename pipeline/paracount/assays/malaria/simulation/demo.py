"""Three thin smears."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.assays.malaria.simulation.scene import Smear
from paracount.assays.malaria.simulation.slides import write_slides
from paracount.counter import Mapper
from paracount.imaging.truth import begin_demo

_SLIDES = {
    "falciparum": Smear(parasitaemia=5, mature_share=0.05),
    "vivax": Smear(species="vivax", parasitaemia=2, mature_share=0.7, gametocyte_share=0.2, cell_red=0.55),
    "uninfected": Smear(parasitaemia=0, cell_blue=0.95),
}


def write_demo(folder: Path, seed: int, mapper: Mapper) -> dict[str, Any]:
    begin_demo(
        folder, {"scenes.csv": pd.DataFrame({"slide": name, **asdict(scene)} for name, scene in _SLIDES.items())}
    )
    write_slides(folder, _SLIDES, 4, seed, mapper, overwrite=True)
    return {}
