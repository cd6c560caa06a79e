"""One field of a calibrated plate: how it is analysed, tabulated and drawn."""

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


@dataclass(frozen=True)
class InfectionPlan(Plan):
    setup: Setup

    @property
    def calibration(self) -> Calibration:
        return self.setup.calibration

    @property
    def analysis(self) -> Analysis:
        return (PublishedMethod if self.setup.parameters.method == "published" else DefaultMethod)(self.setup)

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
