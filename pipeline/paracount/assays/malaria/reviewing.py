"""The malaria assay's part in `review`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import require_fields

from paracount.assays.malaria.counter import SmearCounter
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.exposure import Exposure, gain_for
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.setup import TAUGHT_SUBJECT, Calibration, Setup
from paracount.assays.malaria.stains import Scale
from paracount.imaging.overlay import Shade
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount.reporting.notices import Run
from paracount.review_steps import FIND, ReviewSteps, members_in
from paracount_kernels.backend import Array, Backend
from paracount_kernels.devices import select_backend
from paracount_storage.images.fields import COLOURS, Field


class SmearReviewSteps(ReviewSteps):
    subject, context_um = TAUGHT_SUBJECT, 20.0

    def __init__(self, run: Run) -> None:
        self._parameters = Parameters(**members_in(run["settings"], Parameters))
        self.counter = SmearCounter(self._parameters)

    def channels(self, field: Field) -> dict[str, str]:
        return {colour: colour for colour in COLOURS}

    def shades(self, images: Sequence[Array], row: "pd.Series[Any]") -> list[Shade]:
        backend, exposure = select_backend("cpu"), Exposure.of_type(images, gain_for(images))
        black = exposure.refined(backend, exposure.shrunk(backend, images, 4))[0].black
        span = max(float(np.percentile(image[::4, ::4], 99.5)) for image in images) - black
        return [Shade(colour, black, 1.04 * span or 1) for colour in ((255, 0, 0), (0, 255, 0), (0, 0, 255))]

    def finds(self, scored: Candidates, row: "pd.Series[Any]", model: Model, backend: Backend) -> Array:
        method = DefaultMethod(Setup(backend, model, self._parameters, Calibration(row["pixel_um"], "", 1, None)))
        found = method.select(scored, Scale(row["red_cell_px"]))
        finds = require_fields(found[found["score"] > 0], FIND)
        finds["host"] = -1
        return np.asarray(finds)
