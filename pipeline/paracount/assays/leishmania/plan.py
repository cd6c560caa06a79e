"""One field of a calibrated plate: how it is analysed, tabulated and drawn."""

import math
from dataclasses import dataclass
from functools import partial

from paracount.assays.leishmania.default_method import DefaultMethod
from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.overlay import infection_overlay, parasite_radius_px
from paracount.assays.leishmania.published.method import PublishedMethod
from paracount.assays.leishmania.setup import Calibration, Setup
from paracount.assays.leishmania.tables import infection_tables
from paracount.counter import FieldTables, Painter, Plan
from paracount.learning.candidates import Candidates
from paracount.tiling import Analysis
from paracount_kernels.backend import Array
from paracount_storage.images.sources import Window

# About two of the usual tiles. The host then launches a hundred kernels for a camera field, not 750.
_PIXELS_A_BATCH, _MOST_FIELDS_A_BATCH = 12_000_000, 32


@dataclass(frozen=True)
class InfectionPlan(Plan):
    setup: Setup

    @property
    def calibration(self) -> Calibration:
        return self.setup.calibration

    @property
    def analysis(self) -> Analysis:
        return (PublishedMethod if self.setup.parameters.method == "published" else DefaultMethod)(self.setup)

    @property
    def fields_a_batch(self) -> int:
        setup = self.setup
        if setup.backend.name == "cpu" or setup.parameters.method == "published" or not setup.network:
            return 1
        return min(_PIXELS_A_BATCH // math.prod(self.field.shape(self.channels)) or 1, _MOST_FIELDS_A_BATCH)

    def counted(self, findings: Findings) -> Findings:
        return findings.without_border_hosts() if self.setup.parameters.border == "drop" else findings

    def tabulate(self, findings: Findings) -> FieldTables:
        return infection_tables(findings, self.field.shape(self.channels), self.setup.parameters)

    def candidates(self, findings: Findings) -> Candidates:
        return findings.candidates

    def painters(self, findings: Findings) -> dict[str, Painter]:
        parasites = partial(findings.parasite_labels, radius_px=parasite_radius_px(self.setup))
        return {"hosts": findings.host_labels, "parasites": parasites}

    def draw(self, images: list[Array], findings: Findings, window: Window) -> Array:
        return infection_overlay(images, window, self.setup, findings)
