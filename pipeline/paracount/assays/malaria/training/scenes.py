"""Random smears that span what laboratories produce, and more."""

import math

import numpy as np

from paracount.assays.malaria.simulation.scene import Smear

_FIELD_UM = 76


def random_smear(rng: np.random.Generator) -> Smear:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(math.log(low), math.log(high))))

    def seldom(chance: float, high: float, usual: float) -> float:
        return float(rng.uniform(usual, high) if rng.random() < chance else rng.uniform(0, usual))

    pixel_um = between(0.11, 0.26)
    side = round(_FIELD_UM / pixel_um)
    species = str(rng.choice(["falciparum", "vivax", "ovale", "malariae"], p=[0.54, 0.26, 0.1, 0.1]))
    cell_density = between(0.13, 0.75) if rng.random() < 0.84 else between(0.75, 2)
    chromatin = between(0.4, 1.7)
    pure = 0.5 if cell_density > 0.9 else 1.0  # Only eosin stains cells that deeply.
    lamp = rng.uniform(0.55, 1.02) * np.exp(-rng.exponential(0.1, 3))
    return Smear(
        height_px=side,
        width_px=side,
        pixel_um=pixel_um,
        optical_circle=rng.uniform(1, 1.35) if rng.random() < 0.2 else 0,
        cover=rng.uniform(0.2, 0.95),
        overlapping_share=seldom(0.35, 0.6, 0.12),
        overlap_darkening=rng.uniform(0.05, 0.9),
        squeeze=rng.uniform(0, 1),
        size_spread=rng.uniform(0.04, 0.1),
        elongation=between(0.04, 0.4),
        pallor=rng.uniform(0, 1),
        pallor_width=rng.uniform(0.25, 0.62),
        crenated_share=seldom(0.15, 1, 0.03),
        flawed_share=seldom(0.35, 0.7, 0.08),
        dense_share=seldom(0.25, 0.3, 0.03),
        species=species,
        parasitaemia=rng.uniform(6, 20),
        mature_share=seldom(0.4, 0.9, 0.1) if species == "falciparum" else rng.uniform(0.4, 0.9),
        gametocyte_share=0.05 if species == "falciparum" else 0.3,
        ring_um=rng.uniform(1.6, 2.7),
        platelets=rng.uniform(3, 25),
        leukocytes=rng.uniform(0, 6),
        deposits=seldom(0.2, 8, 1),
        specks=between(10, 200),
        dust=seldom(0.3, 30, 6),
        cell_density=cell_density,
        cell_red=(rng.uniform(0.12, 0.75) if rng.random() < 0.8 else rng.uniform(0.75, 1.3)) * pure,
        cell_blue=rng.uniform(0.15, 1.2) * pure,
        chromatin=chromatin,
        cytoplasm=chromatin * between(0.2, 0.65),
        stain_red=rng.uniform(0.2, 1.15),
        stain_blue=rng.uniform(0.1, 0.5),
        stippling=cell_density**0.7 * between(0.1, 0.8),
        blur_um=between(0.09, 0.3) if rng.random() < 0.9 else between(0.3, 0.45),
        refraction=seldom(0.35, 0.35, 0.06),
        colour_fringe=float(np.clip(rng.normal(0.1, 0.2), -0.5, 0.7)),
        sharpening=seldom(0.3, 1, 0.1),
        shading=rng.uniform(0, 0.35),
        lamp_red=lamp[0],
        lamp_green=lamp[1],
        lamp_blue=lamp[2],
        noise=between(0.4, 3),
    )
