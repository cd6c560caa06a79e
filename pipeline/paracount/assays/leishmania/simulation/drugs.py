"""What simulated compounds do to a culture, and a plate that tests three of them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from paracount.assays.leishmania.simulation.scene import Scene
from paracount_storage.plate_maps.words import INFECTED, SAMPLE, UNINFECTED


@dataclass(frozen=True)
class Compound:
    """It cures infected cells with `ec50_um`, and kills cells with `cc50_um`."""

    name: str
    ec50_um: float = math.inf
    cc50_um: float = math.inf
    slope: float = 2.0

    def treated(self, scene: Scene, dose_um: float) -> Scene:
        infected, alive = (1 / (1 + (dose_um / half) ** self.slope) for half in (self.ec50_um, self.cc50_um))
        return replace(
            scene,
            hosts=round(scene.hosts * alive),
            infected_share=scene.infected_share * infected,
            free_parasites=round(scene.free_parasites * infected),
        )


# The toxic compound clears parasites too, and so would pass for a hit if hosts were not counted.
COMPOUNDS = (Compound("Active", ec50_um=1.2), Compound("Toxic", ec50_um=3.0, cc50_um=4.0), Compound("Inactive"))
_DOSES_UM = [float(f"{30 / 2.5**step:.3g}") for step in range(8)]
_CULTURE = Scene(
    height_px=560,
    width_px=700,
    pixel_um=0.65,
    hosts=170,
    infected_share=0.85,
    parasites_per_infected=3,
    free_parasites=4,
    debris=1,
)


class Well(NamedTuple):
    name: str
    role: str
    compound: str | None
    dose_um: float | None
    scene: Scene


def drug_plate() -> list[Well]:
    """The inner 60 wells of a 96-well plate: two rows for each compound, between two columns of controls."""
    wells = []
    for row, compound in zip("BCDEFG", [compound for compound in COMPOUNDS for _ in range(2)], strict=True):
        wells.append(Well(f"{row}02", INFECTED, None, None, _CULTURE))
        for column, dose in enumerate(_DOSES_UM, 3):
            wells.append(Well(f"{row}{column:02}", SAMPLE, compound.name, dose, compound.treated(_CULTURE, dose)))
        wells.append(Well(f"{row}11", UNINFECTED, None, None, replace(_CULTURE, infected_share=0, free_parasites=0)))
    return wells
