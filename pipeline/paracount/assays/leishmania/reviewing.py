"""The infection assay's part in `review`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import require_fields

from paracount.assays.leishmania.assignment import FRAME_DIAMETERS, with_enough_evidence
from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.counter import InfectionCounter
from paracount.assays.leishmania.overlay import channel_shades
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.setup import Calibration, Setup
from paracount.assays.leishmania.spots import counted_parasites, spots_of
from paracount.imaging.overlay import Shade
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount.reporting.notices import Run
from paracount.review_steps import FIND, ReviewSteps, members_in
from paracount_kernels.backend import Array, Backend
from paracount_storage.images.fields import Field


class InfectionReviewSteps(ReviewSteps):
    context_um = 44.0

    def __init__(self, run: Run) -> None:
        settings, self._calibrations = run["settings"], run["calibration"]
        self._parameters = Parameters(**members_in(settings, Parameters))
        self._choice = ChannelChoice(**settings["channels"])
        self.counter, self.subject = (
            InfectionCounter(self._choice, self._parameters),
            self._choice.staining.parasite_svm,
        )

    def _calibration(self, row: "pd.Series[Any]") -> Calibration:
        entries = [entry for entry in self._calibrations if entry["plate"] == row["plate"]] or self._calibrations
        entry = min(entries, key=lambda entry: abs(entry["pixel_um"] - row["pixel_um"]))
        return Calibration(**members_in(entry, Calibration))

    def channels(self, field: Field) -> dict[str, str]:
        staining = self._choice.staining
        roles = {staining.cytoplasm: "cell stain", staining.parasites: "parasite stain", 0: "DNA"}
        return {name: f"{roles[number]} ({name})" for number, name in enumerate(self._choice.of(field))}

    def shades(self, images: Sequence[Array], row: "pd.Series[Any]") -> list[Shade]:
        return channel_shades(images, self._choice.staining, self._calibration(row))

    def frame_px(self, row: "pd.Series[Any]") -> float:
        dropped = self._parameters.border == "drop" and self._parameters.method == "default"
        return FRAME_DIAMETERS * self._calibration(row).nucleus_diameter_px * dropped

    def finds(self, scored: Candidates, row: "pd.Series[Any]", model: Model, backend: Backend) -> Array:
        staining, shape = self._choice.staining, (row["height_px"], row["width_px"])
        scale = Setup(backend, model, self._parameters, staining, self._calibration(row)).parasite_scale
        blur_um = 0.0 if pd.isna(row["blur_um"]) else row["blur_um"]
        spots = spots_of(scored.table, scale)
        parasites = counted_parasites(spots, scale, shape, stained=staining.parasites is not None, blur_um=blur_um)
        return np.asarray(require_fields(with_enough_evidence(parasites, self._parameters.infection_evidence), FIND))
