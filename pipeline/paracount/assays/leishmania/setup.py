"""What an analysis of one plate works with, and the first steps that every method shares."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from paracount.assays.leishmania.channels import Channel, Range
from paracount.assays.leishmania.nuclei import NucleusScale, nucleus_candidates, select_nuclei
from paracount.assays.leishmania.parameters import USUAL_PARASITE_UM, Parameters
from paracount.assays.leishmania.parasites import ParasiteScale, parasite_candidates, select_parasites
from paracount.imaging.ellipses import diameters
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount_kernels.backend import Array, Backend

NUCLEI_SVM, DNA_PARASITES_SVM, STAINED_PARASITES_SVM = "nuclei", "parasites_in_dna", "parasites_in_stain"
_SMALLEST_NUCLEUS = 0.95  # in parasite diameters


@dataclass(frozen=True)
class Staining:
    """Which of the images has each role. The first is always the DNA, and one image can have two roles."""

    parasites: int | None = None
    cytoplasm: int | None = None


@dataclass(frozen=True)
class Calibration:
    pixel_um: float
    pixel_size_from: str  # option, file or estimate
    nucleus_diameter_px: float
    nuclei_measured: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Channels:
    dna: Channel
    stain: Channel | None
    cytoplasm: Channel | None


@dataclass(frozen=True)
class Setup:
    backend: Backend
    model: Model
    parameters: Parameters
    staining: Staining
    calibration: Calibration

    @cached_property
    def nucleus_scale(self) -> NucleusScale:
        return NucleusScale(self.calibration.nucleus_diameter_px)

    @cached_property
    def parasite_scale(self) -> ParasiteScale:
        return ParasiteScale(self.calibration.pixel_um * USUAL_PARASITE_UM / self.parameters.parasite_diameter_um)

    @property
    def parasite_svm(self) -> str:
        return DNA_PARASITES_SVM if self.staining.parasites is None else STAINED_PARASITES_SVM

    @property
    def alignment_px(self) -> int:
        return math.lcm(self.nucleus_scale.alignment_px, self.parasite_scale.alignment_px)

    def upload(self, images: list[Array], ranges: list[Range]) -> Channels:
        channels = [Channel.upload(self.backend, *pair) for pair in zip(images, ranges, strict=True)]
        roles = self.staining.parasites, self.staining.cytoplasm
        return Channels(channels[0], *(None if index is None else channels[index] for index in roles))

    def find_nuclei(self, dna: Channel) -> Array:
        # Beside small nuclei, only its size tells a parasite's DNA from a host's.
        smallest_px = _SMALLEST_NUCLEUS * self.parameters.parasite_diameter_um / self.calibration.pixel_um
        return find_nuclei(dna, self.nucleus_scale, self.model, self.parameters.host_threshold, smallest_px)

    def parasite_candidates(self, channels: Channels, nuclei: Array) -> Candidates:
        return parasite_candidates(channels.dna, channels.stain, nuclei, self.parasite_scale, self.nucleus_scale)

    def score_parasites(self, candidates: Candidates) -> Candidates:
        return candidates.scored(self.model.svms[self.parasite_svm], self.backend, self.parameters.parasite_threshold)

    def find_parasites(self, channels: Channels, nuclei: Array) -> Array:
        scored = self.score_parasites(self.parasite_candidates(channels, nuclei))
        return select_parasites(scored.table, self.parasite_scale)


def find_nuclei(
    dna: Channel,
    scale: NucleusScale,
    model: Model,
    threshold: float = Parameters.host_threshold,
    smallest_px: float = 0.0,
) -> Array:
    candidates = nucleus_candidates(dna, scale).scored(model.svms[NUCLEI_SVM], dna.backend, threshold).table
    return select_nuclei(candidates.compress(diameters(candidates["axes"]) >= smallest_px), scale)
