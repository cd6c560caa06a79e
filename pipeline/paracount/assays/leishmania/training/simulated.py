"""Examples from random simulated fields, which keep a model general."""

from dataclasses import replace

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.nuclei import NucleusScale, nucleus_candidates
from paracount.assays.leishmania.parasites import ParasiteScale, parasite_candidates
from paracount.assays.leishmania.setup import find_nuclei
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.assays.leishmania.training.examples import in_subpixels, nucleus_examples, parasite_examples
from paracount.assays.leishmania.training.scenes import random_scene
from paracount.learning.candidates import Candidates
from paracount.learning.fitting import Examples
from paracount.learning.model import Model
from paracount_kernels.backend import Array, Backend

# Calibration and estimated pixel sizes are never exact, so the examples' are not either.
SCALE_SPREAD = 0.13
_MARGIN_PX = 16
# Under a low magnification, a reporter shows parasites whose DNA is not seen at all.
_UNSEEN_DNA_SHARE = 0.3
# Without DNA, nothing tells a smaller one from a speck of stain.
_SMALLEST_UNSEEN_UM = 2.3
# Empty wells whose noise was smoothed into blobs, as by denoising or deconvolution.
_EMPTY_SHARE = 0.1


def candidates_of(
    backend: Backend, model: Model, dna: Array, stain: Array | None, pixel_um: float, diameter_px: float
) -> Candidates:
    channel, scale, nucleus_scale = Channel.whole(backend, dna), ParasiteScale(pixel_um), NucleusScale(diameter_px)
    nuclei = find_nuclei(channel, nucleus_scale, model)
    stained = None if stain is None else Channel.whole(backend, stain)
    return parasite_candidates(channel, stained, nuclei, scale, nucleus_scale)


def _scene(rng: np.random.Generator) -> Scene:
    scene = random_scene(rng)
    if rng.random() > _EMPTY_SHARE:
        return scene
    side, smear_px = int(rng.integers(120, 220)), rng.uniform(0.7, 3.5)
    return replace(
        scene, height_px=side, width_px=side, hosts=0, free_parasites=0, debris=0, smear_px=smear_px, gain=30
    )


def simulated_nuclei(backend: Backend, seed: int) -> Examples:
    rng = np.random.default_rng([seed, 1])
    field = simulate_field(_scene(rng), seed)
    # Cropping leaves slivers of nuclei at the edges.
    crop = np.s_[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    scale = NucleusScale(field.scene.nucleus_um / field.scene.pixel_um * rng.lognormal(0, SCALE_SPREAD))
    if not field.scene.hosts:  # Calibration takes the blobs for nuclei, if the SVM lets it.
        scale = NucleusScale(max(6, field.scene.smear_px * rng.uniform(3, 8)))
    return nucleus_examples(
        nucleus_candidates(Channel.whole(backend, field.dna[crop]), scale), field.nucleus_labels[crop]
    )


def simulated_parasites(backend: Backend, model: Model, seed: int, *, stained: bool) -> Examples:
    rng = np.random.default_rng([seed, 2])
    scene = _scene(rng)
    if stained and rng.random() < _UNSEEN_DNA_SHARE:
        scene = replace(
            scene, kinetoplast=0, parasite_nucleus=0, parasite_um=max(scene.parasite_um, _SMALLEST_UNSEEN_UM)
        )
    field = simulate_field(scene, seed)
    pixel_um, diameter_px = scene.pixel_um * rng.lognormal(0, SCALE_SPREAD / 2), scene.nucleus_um / scene.pixel_um
    candidates = candidates_of(backend, model, field.dna, field.stain if stained else None, pixel_um, diameter_px)
    return parasite_examples(candidates, ParasiteScale(pixel_um), in_subpixels(field.parasites)).thinned(rng)
