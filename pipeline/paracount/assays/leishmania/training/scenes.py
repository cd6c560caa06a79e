"""The range of cells and microscopes that the simulated examples cover."""

from dataclasses import replace

import numpy as np

from paracount.assays.leishmania.simulation.scene import Scene

_PLAIN_SHARE = 0.25
_IRREGULARITIES = (
    "nucleus_elongation",
    "nucleus_wobble",
    "nucleus_dome",
    "chromatin",
    "chromocentres",
    "nucleoli",
    "micronucleus_share",
    "dying_share",
    "dna_haze",
    "haze_lumps",
    "haze_grain",
    "dna_specks",
    "stain_haze",
    "stain_specks",
    "stain_hollow",
    "stain_grain",
    "defocus_um",
    "flare",
    "glow",
)


def random_scene(rng: np.random.Generator, side_nuclei: float = 13) -> Scene:
    """A small field from anywhere in the range of cells and microscopes that the models should handle."""

    def between(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    def log_between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(share: float, value: float) -> float:
        return value if rng.random() < share else 0.0

    pixel_um, nucleus_um, cell_per_nucleus = log_between(0.28, 0.95), log_between(5.5, 21), between(1.7, 4)
    side_um, stain_haze = max(130, side_nuclei * nucleus_um), log_between(0.01, 0.45)
    side = round(side_um / pixel_um)
    scene = Scene(
        height_px=side,
        width_px=side,
        pixel_um=pixel_um,
        hosts=round(log_between(0.3, 2) * (side_um / (nucleus_um * cell_per_nucleus)) ** 2),
        nucleus_um=nucleus_um,
        nucleus_size_spread=between(0.08, 0.25),
        nucleus_elongation=between(0.15, 0.7),
        nucleus_wobble=between(0.03, 0.14),
        nucleus_brightness_spread=between(0.15, 0.45),
        cell_per_nucleus=cell_per_nucleus,
        spindle_share=between(0, 0.7),
        touching_share=between(0.1, 0.8),
        touching_distance=between(0.9, 2.0),
        binucleate_share=between(0, 0.1),
        giant_share=sometimes(0.15, between(0, 0.15)),
        dying_share=between(0, 0.06),
        micronucleus_share=between(0, 0.1),
        nucleus_dome=between(0.2, 0.9),
        chromatin=between(0.03, 0.18),
        chromocentres=sometimes(0.6, log_between(0.15, 1.3)),
        nucleoli=sometimes(0.6, between(0.1, 0.6)),
        infected_share=sometimes(0.88, between(0.2, 0.8)),
        parasites_per_infected=log_between(1.2, 25),
        free_parasites=int(rng.integers(0, 5) + sometimes(0.2, between(5, 25))),
        nests=round(sometimes(0.4, between(0.5, 3.5))),
        parasites_per_nest=log_between(30, 400),
        nest_area_um2=log_between(6.5, 20),
        vacuole_share=sometimes(0.15, between(0.3, 1)),
        promastigotes=round(sometimes(0.15, between(1, 8))),
        parasite_um=between(1.4, 4.2) if rng.random() < 0.85 else between(4.2, 5.3),
        parasite_elongation=between(1.0, 1.8),
        kinetoplast=log_between(0.7, 7),
        kinetoplast_um=log_between(0.18, 0.36),
        kinetoplast_elongation=between(1.3, 2.6),
        parasite_nucleus=log_between(0.15, 1.3),
        dna_haze=log_between(0.02, 0.55),
        haze_grain=sometimes(0.6, between(0.03, 0.3)),
        haze_lumps=between(0, 0.45),
        dna_specks=sometimes(0.7, log_between(0.02, 0.18)),
        stain_haze=stain_haze,
        # Far above the cells' own glow, nothing tells a speck from a small parasite.
        stain_specks=sometimes(0.7, min(log_between(0.03, 0.2), 3.5 * stain_haze)),
        stain_hollow=sometimes(0.5, between(0.1, 0.55)),
        stain_dome=sometimes(0.3, between(0.2, 1.3)),
        stain_aggregates=round(sometimes(0.25, between(1, 8))),
        stain_grain=between(0.03, 0.2),
        stain_in_dna=sometimes(0.15, log_between(0.05, 0.6)),
        cytoplasm_in_nucleus=between(0.4, 1.6),
        seam=between(0, 0.6),
        debris=int(rng.integers(0, 5)),
        blur_um=log_between(0.16, 0.6),
        defocus_um=between(0.2, 1.4),
        flare=between(0, 0.7) * rng.random(),
        glow=sometimes(0.4, between(0.05, 0.7)),
        shading=between(0, 0.55),
        background=log_between(0.01, 1),
        dna_photons=log_between(6, 6000),
        cytoplasm_photons=log_between(15, 1000),
        stain_photons=log_between(25, 2000),
        smear_px=sometimes(0.3, between(0.35, 0.7)),
        hot_pixels=round(sometimes(0.3, between(3, 30))),
        read_noise=between(0.5, 3),
        gain=log_between(0.7, 6),
    )
    scene = replace(
        scene,
        parasite_packing=between(0.8, 1.2) * max(1, 2.5 / scene.parasite_um),
        kinetoplast_offset_um=between(0.5, 1) + between(0.1, 0.35) * scene.parasite_um,
        nest_area_um2=max(scene.nest_area_um2, 0.65 * scene.parasite_um**2),
        # Nor does anything tell a speck of DNA from a parasite that is no brighter.
        dna_specks=min(scene.dna_specks, 0.09 * scene.kinetoplast),
        # Dim fields are worth taking only if their parasites are bright.
        kinetoplast=max(scene.kinetoplast, 14 / scene.dna_photons**0.5, 3 * scene.dna_haze),
    )
    if rng.random() > _PLAIN_SHARE:
        return scene
    # An RBF kernel rejects whatever is unlike its examples, even for being too clean: beads, or denoised images.
    plain = {name: sometimes(0.3, getattr(scene, name)) for name in _IRREGULARITIES}
    has_nucleus = rng.random() < 0.6
    return replace(
        scene,
        **plain,  # type: ignore[arg-type]
        blur_um=log_between(0.1, 0.8),
        kinetoplast=sometimes(0.6, log_between(0.5, 4)) if has_nucleus else log_between(0.4, 4),
        kinetoplast_um=log_between(0.22, 0.4 if has_nucleus else 0.8),
        kinetoplast_elongation=between(1, 1.4),
        parasite_nucleus=has_nucleus * log_between(0.4, 3),
        kinetoplast_offset_um=between(0, 1),
        dna_photons=log_between(300, 8000),
        stain_photons=log_between(300, 8000),
        background=log_between(0.002, 0.3),
        gain=1,
    )
