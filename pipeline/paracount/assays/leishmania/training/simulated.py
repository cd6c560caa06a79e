"""Examples from fields whose truth is known. Those of random simulated fields keep a model general."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.nuclei import nucleus_candidates
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.setup import Calibration, Channels, Setup, Staining
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.training.degrading import degraded
from paracount.assays.leishmania.training.examples import in_subpixels, nucleus_examples, parasite_examples
from paracount.assays.leishmania.training.scenes import random_scene
from paracount.learning.fitting import Examples
from paracount.learning.model import Model
from paracount_kernels.backend import Array, Backend

# Calibration and estimated pixel sizes are never exact, so the examples' are not either.
_SCALE_SPREADS = 0.13, 0.2
_MOST_BLUR_UM = 0.85
# Under a low magnification, a reporter shows parasites whose DNA is not seen at all.
_UNSEEN_DNA_SHARE = 0.2
# Empty wells, whose noise may have been smoothed into blobs by denoising or deconvolution.
_EMPTY_SHARE = 0.04


def _no_points() -> Array:
    return np.empty((0, 2))


@dataclass(frozen=True)
class LabelledField:
    """`images` are the DNA and any parasite stain, `nuclei` is a label image, and points are in px."""

    images: Sequence[Array]
    pixel_um: float
    nucleus_diameter_px: float
    nuclei: Array
    parasites: Array = field(default_factory=_no_points)
    free: Array = field(default_factory=_no_points)
    """Those of the parasites that are in no cell."""
    doubtful: Array = field(default_factory=_no_points)
    aggregates: Array = field(default_factory=_no_points)
    """Spots of stain that only their lack of DNA tells from parasites."""
    promastigotes: Array = field(default_factory=_no_points)
    """Only a stain tells them from amastigotes."""
    blur_um: float | None = None
    dna_visible: bool = True

    def degraded(self, rng: np.random.Generator, most_blur_um: float = _MOST_BLUR_UM) -> "LabelledField":
        changed = degraded(rng, self.images, self.pixel_um, most_blur_um)
        points = ("parasites", "free", "doubtful", "aggregates", "promastigotes")
        sides = changed.images[0].shape[::-1]
        return replace(
            self,
            images=changed.images,
            pixel_um=self.pixel_um / changed.zoom,
            nucleus_diameter_px=self.nucleus_diameter_px * changed.zoom,
            nuclei=cv2.resize(self.nuclei.astype(np.uint16), sides, interpolation=cv2.INTER_NEAREST_EXACT),
            blur_um=self.blur_um and math.hypot(self.blur_um, changed.blur_um),
            **{name: changed.moved(getattr(self, name)) for name in points},  # type: ignore[arg-type]
        )

    def uploaded(
        self, backend: Backend, model: Model, rng: np.random.Generator, *, stained: bool
    ) -> tuple[Setup, Channels]:
        """Under a calibration that is a little wrong."""
        pixel_um, diameter_px = rng.lognormal(np.log([self.pixel_um, self.nucleus_diameter_px]), _SCALE_SPREADS)
        needs_dna = self.dna_visible and rng.random() < 0.85
        calibration = Calibration(pixel_um, "option", diameter_px, parasite_dna_visible=needs_dna)
        setup = Setup(backend, model, Parameters(), Staining(1 if stained else None), calibration)
        images = list(self.images[: 1 + stained])
        return setup, setup.viewed(setup.upload(images, list(map(Range.of, images))))

    def nucleus_examples(self, setup: Setup, channels: Channels) -> Examples:
        candidates = setup.backend.fetch(nucleus_candidates(channels.dna, setup.nucleus_scale, channels.view))
        return nucleus_examples(candidates, self.nuclei)

    def parasite_examples(self, setup: Setup, channels: Channels) -> Examples:
        candidates = setup.parasite_candidates(channels, setup.find_nuclei(channels))
        needs_dna = setup.calibration.parasite_dna_visible or not channels.stain
        unclear = _no_points() if needs_dna else self.aggregates
        doubtful = np.concatenate(
            [unclear if channels.stain else self.promastigotes, self.doubtful[: 0 if needs_dna else None]]
        )
        visible = self.parasites if self.dna_visible or channels.stain else _no_points()
        return parasite_examples(candidates, setup.parasite_scale, in_subpixels(visible), in_subpixels(doubtful))


def simulated_field(seed: int, side_nuclei: float = 11) -> LabelledField:
    rng = np.random.default_rng([seed, 5])
    scene = random_scene(rng, side_nuclei)
    if rng.random() < _EMPTY_SHARE:
        scene = replace(scene, hosts=int(rng.integers(2)), nests=0, free_parasites=0, smear_px=rng.uniform(0, 3))
    if not (visible := rng.random() > _UNSEEN_DNA_SHARE):
        scene = replace(scene, kinetoplast=0, parasite_nucleus=0, stain_in_dna=0, stain_aggregates=0)
    drawn = simulate_field(scene, seed)
    return LabelledField(
        [drawn.dna, drawn.stain],
        scene.pixel_um,
        scene.nucleus_um / scene.pixel_um,
        drawn.nucleus_labels,
        drawn.parasites,
        free=drawn.parasites[drawn.parasite_hosts == 0],
        aggregates=drawn.aggregates,
        promastigotes=drawn.promastigotes,
        blur_um=math.hypot(scene.blur_um, 0.3 * scene.defocus_um, math.hypot(0.3, scene.smear_px) * scene.pixel_um),
        dna_visible=visible,
    )


def simulated_parasites(backend: Backend, model: Model, seed: int, *, stained: bool) -> Examples:
    rng = np.random.default_rng([seed, 2])
    labelled = simulated_field(seed).degraded(rng)
    return labelled.parasite_examples(*labelled.uploaded(backend, model, rng, stained=stained)).thinned(rng)
