"""One field of a calibrated slide: how it is analysed, tabulated and drawn."""

from dataclasses import dataclass

from paracount.assays.malaria.analysis import SmearAnalysis
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.findings import Findings
from paracount.assays.malaria.overlay import smear_overlay
from paracount.assays.malaria.published.method import PublishedMethod
from paracount.assays.malaria.setup import Calibration, Setup
from paracount.assays.malaria.tables import smear_tables
from paracount.counter import FieldTables, Painter, Plan
from paracount.learning.candidates import Candidates
from paracount.tiling import Analysis
from paracount_kernels.backend import Array
from paracount_storage.images.sources import Window


@dataclass(frozen=True)
class SmearPlan(Plan):
    setup: Setup

    @property
    def calibration(self) -> Calibration:
        return self.setup.calibration

    @property
    def analysis(self) -> Analysis:
        method = PublishedMethod if self.setup.parameters.method == "published" else DefaultMethod
        return SmearAnalysis(self.setup, method(self.setup), self.field.shape(self.channels))

    def tabulate(self, findings: Findings) -> FieldTables:
        return smear_tables(findings, self.field.shape(self.channels), self.calibration)

    def candidates(self, findings: Findings) -> Candidates:
        return findings.candidates

    def painters(self, findings: Findings) -> dict[str, Painter]:
        return {"cells": findings.cell_labels, "parasites": findings.parasite_labels}

    def draw(self, images: list[Array], findings: Findings, window: Window) -> Array:
        return smear_overlay(images, window, self.calibration.gain, findings)
