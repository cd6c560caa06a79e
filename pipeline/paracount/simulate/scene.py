"""What a simulated infection field holds, and how it is imaged."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scene:
    """The defaults are infected macrophages under a 20x objective, at the density of Neves and colleagues' fields.

    Brightness is relative to a host nucleus in the DNA channel, and to a parasite in the parasite stain.
    """

    shape: tuple[int, int] = (1040, 1388)
    pixel_um: float = 0.5

    hosts: int = 270
    nucleus_um: float = 10.0
    nucleus_size_spread: float = 0.13
    nucleus_elongation: float = 0.3
    nucleus_brightness_spread: float = 0.25
    cell_per_nucleus: float = 2.3
    spindle_share: float = 0.4
    touching_share: float = 0.3
    touching_distance: float = 1.8  # between centres, in nucleus diameters
    binucleate_share: float = 0.04
    dying_share: float = 0.015
    micronucleus_share: float = 0.03
    chromatin: float = 0.1
    chromocentres: float = 0.35
    nucleoli: float = 0.3

    infected_share: float = 0.3
    parasites_per_infected: float = 3.6
    free_parasites: int = 12
    parasite_um: float = 3.2
    parasite_elongation: float = 1.4
    parasite_packing: float = 1.0  # between centres, in parasite diameters
    kinetoplast: float = 1.8
    parasite_nucleus: float = 0.7
    kinetoplast_offset_um: float = 1.15

    dna_haze: float = 0.06
    dna_specks: float = 0.05
    stain_haze: float = 0.05
    stain_specks: float = 0.1
    stain_hollow: float = 0.2
    stain_in_dna: float = 0.0
    cytoplasm_in_nucleus: float = 1.0
    seam: float = 0.3
    debris: int = 8

    blur_um: float = 0.35
    defocus_um: float = 0.6
    flare: float = 0.1
    shading: float = 0.3
    background: float = 0.05
    photons: tuple[float, float, float] = (400, 250, 400)  # DNA, cytoplasm, parasite stain
    read_noise: float = 3.0
    gain: float = 4.0
    offset: float = 200.0


def random_scene(rng: np.random.Generator) -> Scene:
    """A small field from anywhere in the range of cells and microscopes that the models should handle."""

    def between(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    def log_between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(share: float, value: float) -> float:
        return value if rng.random() < share else 0.0

    pixel_um, nucleus_um, cell_per_nucleus = log_between(0.28, 0.75), log_between(6.5, 19), between(1.7, 3.4)
    side_um = max(150, 13 * nucleus_um)
    side = round(side_um / pixel_um)
    return Scene(
        shape=(side, side),
        pixel_um=pixel_um,
        hosts=round(log_between(0.25, 1.6) * (side_um / (nucleus_um * cell_per_nucleus)) ** 2),
        nucleus_um=nucleus_um,
        nucleus_size_spread=between(0.08, 0.25),
        nucleus_elongation=between(0.15, 0.55),
        nucleus_brightness_spread=between(0.15, 0.45),
        cell_per_nucleus=cell_per_nucleus,
        spindle_share=between(0, 0.7),
        touching_share=between(0.1, 0.8),
        touching_distance=between(1.0, 2.0),
        binucleate_share=between(0, 0.1),
        dying_share=between(0, 0.06),
        micronucleus_share=between(0, 0.1),
        chromatin=between(0.03, 0.18),
        chromocentres=sometimes(0.6, log_between(0.15, 1.3)),
        nucleoli=sometimes(0.6, between(0.1, 0.6)),
        infected_share=sometimes(0.88, between(0.2, 0.8)),
        parasites_per_infected=log_between(1.3, 25),
        free_parasites=int(rng.integers(0, 5)),
        parasite_um=between(2.5, 4.0),
        parasite_elongation=between(1.2, 1.8),
        parasite_packing=between(0.8, 1.2),
        kinetoplast=log_between(1.0, 7),
        parasite_nucleus=log_between(0.3, 1.2),
        kinetoplast_offset_um=between(0.7, 1.5),
        dna_haze=log_between(0.02, 0.4),
        dna_specks=sometimes(0.7, log_between(0.02, 0.18)),
        stain_haze=log_between(0.01, 0.25),
        stain_specks=sometimes(0.7, log_between(0.03, 0.4)),
        stain_hollow=sometimes(0.7, between(0.1, 0.55)),
        stain_in_dna=sometimes(0.15, log_between(0.05, 0.6)),
        cytoplasm_in_nucleus=between(0.4, 1.6),
        seam=between(0, 0.6),
        debris=int(rng.integers(0, 5)),
        blur_um=log_between(0.18, 0.55),
        defocus_um=between(0.2, 1.1),
        flare=between(0, 0.35),
        shading=between(0, 0.55),
        background=log_between(0.01, 1),
        photons=(log_between(12, 3000), log_between(15, 1000), log_between(20, 2000)),
        read_noise=between(0.5, 3),
        gain=log_between(0.7, 6),
    )
