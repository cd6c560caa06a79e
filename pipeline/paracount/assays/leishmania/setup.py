"""What an analysis of one plate works with, and the first steps that every method shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from paracount.assays.leishmania.blob_candidates import blob_candidates, blob_reach_px
from paracount.assays.leishmania.channels import Channel, Range
from paracount.assays.leishmania.density import NetworkView, density_reach_px, network_of
from paracount.assays.leishmania.density_candidates import beside_nuclei, density_spots
from paracount.assays.leishmania.glass import Occupied
from paracount.assays.leishmania.network_input import NetworkGrid
from paracount.assays.leishmania.nuclei import (
    NucleusScale,
    distinct_nuclei,
    nucleus_candidates,
    outshine_haze,
)
from paracount.assays.leishmania.parameters import USUAL_PARASITE_UM, Parameters
from paracount.assays.leishmania.parasites import NEAREST_HOST, ParasiteScale, select_parasites
from paracount.imaging.drawn_marks import MARK_REACH_PX
from paracount.imaging.ellipses import diameters
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount.learning.network import Network
from paracount.tiling import Tile
from paracount_kernels.backend import Array, Backend, Table
from paracount_kernels.grids import containing_pixels

NUCLEI_SVM, DNA_PARASITES_SVM, STAINED_PARASITES_SVM = "nuclei", "parasites_in_dna", "parasites_in_stain"
# With a network, another SVM judges nuclei once the scale is known.
HOSTS_SVM = "hosts"
_SMALLEST_NUCLEUS = 0.95  # in parasite diameters
# The SVMs that a network informs score higher than those without, for which the thresholds were set.
_HOST_MARGIN, _PARASITE_MARGIN, _SPECKLE_MARGIN = 0.2, 0.25, 0.4
# One laboratory's specks are as bright as another's parasites. So a spot gains the plate's `score_bonus` only if it has
# the second share of the brightness of the plate's parasites, and none of it below the first.
_UNLIKE, _ALIKE = 0.35, 0.7


@dataclass(frozen=True)
class Staining:
    """Which of the images has each role. The first is always the DNA, and one image can have two roles."""

    parasites: int | None = None
    cytoplasm: int | None = None

    @property
    def parasite_svm(self) -> str:
        return DNA_PARASITES_SVM if self.parasites is None else STAINED_PARASITES_SVM


@dataclass(frozen=True)
class Calibration:
    pixel_um: float
    pixel_size_from: str  # option, file or estimate
    nucleus_diameter_px: float
    nuclei_measured: int = field(default=0, compare=False)
    apparent_pixel_um: float | None = None
    """What the cells and parasites show, if that contradicts a stated size. They are then sought at this one."""
    parasite_dna_visible: bool = True
    parasite_brightness: float | None = None
    """That of the plate's clear parasites, if it has enough."""
    score_bonus: float = 0.0
    least_score: float = 0.0
    least_brightness: float = 0.0
    """Below these two lie the specks that the plate's uninfected wells hold."""

    @property
    def search_pixel_um(self) -> float:
        return self.apparent_pixel_um or self.pixel_um


@dataclass(frozen=True)
class Channels:
    dna: Channel
    stain: Channel | None
    cytoplasm: Channel | None
    view: NetworkView | None = None
    wanted: Array | None = None
    """In a scan, which of the network's answers are of more than glass, and can matter to the tile's core."""

    @classmethod
    def stacked(cls, fields: Sequence["Channels"]) -> "Channels":
        """Of one plate, and not yet viewed."""
        if len(fields) == 1:
            return fields[0]
        stains, cytoplasms = (
            [one.stain for one in fields if one.stain],
            [one.cytoplasm for one in fields if one.cytoplasm],
        )
        stain, cytoplasm = (Channel.stacked(parts) if parts else None for parts in (stains, cytoplasms))
        return cls(Channel.stacked([one.dna for one in fields]), stain, cytoplasm)


@dataclass(frozen=True)
class Setup:
    backend: Backend
    model: Model
    parameters: Parameters
    staining: Staining
    calibration: Calibration

    @cached_property
    def nucleus_scale(self) -> NucleusScale:
        return NucleusScale(self.calibration.nucleus_diameter_px, coarse=self.network is not None)

    @cached_property
    def parasite_scale(self) -> ParasiteScale:
        return ParasiteScale(
            self.calibration.search_pixel_um * USUAL_PARASITE_UM / self.parameters.parasite_diameter_um
        )

    @cached_property
    def network(self) -> Network | None:
        return network_of(self.model)

    @cached_property
    def pixels_reach_px(self) -> float:
        """How far a pixel can matter to one of `likely_nuclei` or of `spots`."""
        scale, nuclei = self.parasite_scale, self.nucleus_scale
        if not self.network:
            return blob_reach_px(scale, nuclei) + MARK_REACH_PX
        grid = NetworkGrid(scale.pixel_um, scale.step, ())
        of_nuclei = nuclei.reach_px(grid.reach_px(self.network)) - nuclei.haze_reach_px
        return max(of_nuclei, density_reach_px(self.network, grid)) + MARK_REACH_PX

    @cached_property
    def tables_reach_px(self) -> float:
        """How far one of those can matter to whether a parasite is found."""
        nuclei = self.nucleus_scale
        return self.parasite_scale.rivals_px + NEAREST_HOST * nuclei.longest_px + nuclei.haze_reach_px

    @property
    def parasite_reach_px(self) -> float:
        return self.pixels_reach_px + self.tables_reach_px

    @property
    def parasite_svm(self) -> str:
        return self.staining.parasite_svm

    @property
    def alignment_px(self) -> int:
        return math.lcm(self.nucleus_scale.alignment_px, self.parasite_scale.alignment_px)

    def upload(self, images: list[Array], ranges: list[Range]) -> Channels:
        """With no network, too little of the work is on pixels to repay a device."""
        backend = self.backend if self.network else self.backend.host
        channels = [Channel.upload(backend, *pair) for pair in zip(images, ranges, strict=True)]
        roles = self.staining.parasites, self.staining.cytoplasm
        stain, cytoplasm = (None if index is None else channels[index] for index in roles)
        return Channels(channels[0], stain, cytoplasm)

    def _grid(self, channels: Channels, tile: Tile | None) -> NetworkGrid:
        scale, origin = self.parasite_scale, tuple(part.start for part in tile.window) if tile else (0, 0)
        return NetworkGrid(scale.pixel_um, scale.step, channels.dna.shape, origin)

    def viewed(self, channels: Channels, tile: Tile | None = None) -> Channels:
        """With what the network sees in them, if the model has one. With no tile, they are a whole field."""
        if not self.network:
            return channels
        arguments = self.network, self._grid(channels, tile), channels.dna, channels.stain
        view = NetworkView.of(*arguments, needs_dna=self.calibration.parasite_dna_visible, wanted=channels.wanted)
        return replace(channels, view=view)

    def viewed_in_scan(self, channels: Channels, tile: Tile, halo_px: int, occupied: Occupied | None) -> Channels:
        """The network skips any glass that is known."""
        if self.network and occupied:
            grid = self._grid(channels, tile)
            pixels = map(containing_pixels, map(np.add, grid.answer_centres(), tile.origin))
            needed = grid.near_core(tile, halo_px - grid.reach_px(self.network) - MARK_REACH_PX)
            channels = replace(channels, wanted=occupied.at(*pixels) & needed)
        return self.viewed(channels, tile)

    def likely_nuclei(self, channels: Channels) -> Table:
        """On the device, as `spots` are. The other tables here are on the host."""
        # Beside small nuclei, only its size tells a parasite's DNA from a host's.
        smallest_px = _SMALLEST_NUCLEUS * self.parameters.parasite_diameter_um / self.calibration.search_pixel_um
        threshold = self.parameters.host_threshold + (_HOST_MARGIN if self.network else 0)
        return likely_nuclei(channels.dna, self.nucleus_scale, self.model, threshold, smallest_px, channels.view)

    def without_haze(self, nuclei: Array) -> Array:
        return np.asarray(nuclei[outshine_haze(nuclei, self.nucleus_scale)])

    def find_nuclei(self, channels: Channels) -> Array:
        return self.without_haze(self.backend.fetch(self.likely_nuclei(channels)))

    def spots(self, channels: Channels, nuclei: Array) -> Candidates:
        """The part of `parasite_candidates` that needs pixels. With a network, it needs no nuclei."""
        if channels.view:
            return density_spots(channels.view, channels.dna, channels.stain, self.parasite_scale)
        return blob_candidates(channels.dna, channels.stain, nuclei, self.parasite_scale, self.nucleus_scale)

    def beside_nuclei(self, spots: Candidates, nuclei: Array) -> Candidates:
        return beside_nuclei(spots, nuclei, self.parasite_scale, self.nucleus_scale) if self.network else spots

    def parasite_candidates(self, channels: Channels, nuclei: Array) -> Candidates:
        return self.beside_nuclei(self.backend.fetch(self.spots(channels, nuclei)), nuclei)

    def score_parasites(self, candidates: Candidates) -> Candidates:
        threshold = self.parameters.parasite_threshold + self.calibration.least_score
        threshold += _PARASITE_MARGIN if self.network else 0
        bright = candidates[candidates.table["brightness"] >= self.calibration.least_brightness]
        scores = bright.taught_scores(self.model.svms, self.parasite_svm, self.backend.host) - threshold
        if self.network:  # Only speckle and grain have no mass.
            scores -= _SPECKLE_MARGIN * (bright.table["mass"] == 0)
        if usual := self.calibration.parasite_brightness:
            scores += self.calibration.score_bonus * (
                (bright.table["brightness"] / usual - _UNLIKE) / (_ALIKE - _UNLIKE)
            ).clip(0, 1)
        return bright.with_scores(scores)

    def parasites_among(self, spots: Candidates, nuclei: Array) -> Array:
        return select_parasites(self.score_parasites(self.beside_nuclei(spots, nuclei)).table, self.parasite_scale)

    def find_parasites(self, channels: Channels, nuclei: Array) -> Array:
        return self.parasites_among(self.backend.fetch(self.spots(channels, nuclei)), nuclei)


def likely_nuclei(
    dna: Channel,
    scale: NucleusScale,
    model: Model,
    threshold: float = Parameters.host_threshold,
    smallest_px: float = 0.0,
    view: NetworkView | None = None,
) -> Table:
    """Some may be haze."""
    svm = model.svms[HOSTS_SVM if view else NUCLEI_SVM]
    candidates = nucleus_candidates(dna, scale, view).scored(svm, dna.backend, threshold).table
    return distinct_nuclei(candidates.compress(diameters(candidates["axes"]) >= smallest_px), scale, view)
