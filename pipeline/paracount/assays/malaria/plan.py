"""Before any counting: that each field is in colour, and each slide's calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from paracount.assays.malaria.analysis import LARGEST_PICTURE_PX, SmearAnalysis
from paracount.assays.malaria.calibration import RedCellMeasures, measure_red_cells, typical
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.densities import gain_for
from paracount.assays.malaria.findings import Findings
from paracount.assays.malaria.overlay import smear_overlay
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.published.method import PublishedMethod
from paracount.assays.malaria.setup import Calibration, Setup
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.learning.model import Model
from paracount.run.graph import Failure
from paracount.run.planning import SURVEY_WINDOW_PX, Sampling, plan_in_groups
from paracount.run.plans import Painter
from paracount.run.workers import Engine
from paracount.tiling import Analysis, Window, split, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS, Field
from paracount_storage.images.sources import whole

_SURVEYED_AT_ONCE, _MOST_FIELDS_SURVEYED, _MOST_PARTS_SURVEYED, _ENOUGH_SUPPORT = 2, 12, 200, 25
_USUAL_PIXEL_UM = 0.1


@dataclass(frozen=True)
class PlannedSmear:
    field: Field
    setup: Setup
    channels: tuple[str, ...] = COLOURS

    @property
    def calibration(self) -> Calibration:
        return self.setup.calibration

    @property
    def analysis(self) -> Analysis:
        method = PublishedMethod if self.setup.parameters.method == "published" else DefaultMethod
        return SmearAnalysis(self.setup, method(self.setup), self.field.shape(COLOURS))

    def counted(self, findings: Findings) -> Findings:
        return findings

    def painters(self, findings: Findings) -> dict[str, Painter]:
        return {"cells": findings.cell_labels, "parasites": findings.parasite_labels}

    def overlay(self, findings: Findings, window: Window) -> Array:
        return smear_overlay(self.field.read(COLOURS, window), window, self.calibration.gain, findings)

    def outcome(self, findings: Findings) -> Findings:
        parasites = findings.parasites.copy()
        parasites["cytoplasm"] = parasites["chromatin"] = None
        return replace(findings, parasites=parasites)


def plan_smears(
    fields: Sequence[Field], parameters: Parameters, model: Model, backend: Backend, engine: Engine
) -> list[PlannedSmear | Failure]:
    """One entry per field. The fields of a slide share a calibration, unless their sizes or pixel sizes differ."""

    def group_of(field: Field) -> tuple[str, int, float | None]:
        if not field.problem and not set(COLOURS) <= set(map(str.casefold, field.in_colour().channels)):
            raise InputError(f"a smear must be in colour, but this field has {', '.join(field.channels)}")
        if (depths := len(field.plane(COLOURS[1]).indices())) > 1:
            # The projection by maximum that suits fluorescence would wipe out dark parasites.
            raise InputError(f"this smear has {depths} planes in depth. Choose the sharpest with --z-plane")
        return field.plate, max(field.shape(COLOURS)), parameters.pixel_size_um or field.pixel_um(COLOURS[1])

    def plan_group(group: tuple[str, int, float | None], members: list[Field]) -> list[PlannedSmear | Failure]:
        pixel_um = group[2]

        def look(field: Field, window: Window) -> tuple[float, RedCellMeasures | None]:
            gain = gain_for(images := field.read(COLOURS, window))
            return gain, measure_red_cells(backend, images, gain, pixel_um and RED_CELL_UM / pixel_um)

        sampling = Sampling(engine, look)
        sampling.go_on(_survey_windows(members), _SURVEYED_AT_ONCE, _enough)
        red_cells = typical([own for _, own in sampling.seen if own])
        gain = next((gain for gain, own in sampling.seen if own is red_cells), 1.0)
        source = "option" if parameters.pixel_size_um else "file" if pixel_um else "estimate"
        estimate = round(RED_CELL_UM / red_cells.diameter_px, 4) if red_cells else _USUAL_PIXEL_UM
        setup = Setup(backend, model, parameters, Calibration(pixel_um or estimate, source, gain, red_cells))
        return [sampling.failure(field) or PlannedSmear(field, setup) for field in members]

    return plan_in_groups(fields, group_of, plan_group)


def _enough(seen: list[tuple[float, RedCellMeasures | None]]) -> bool:
    return sum(own.support for _, own in seen if own) >= _ENOUGH_SUPPORT


def _survey_windows(fields: list[Field]) -> Iterator[tuple[Field, Window]]:
    """Whole pictures, or parts of a scan, spread over the slide."""
    for field in (fields[number] for number in spread_order(len(fields))[:_MOST_FIELDS_SURVEYED]):
        height, width = shape = field.shape(COLOURS)
        if height * width <= LARGEST_PICTURE_PX:
            yield field, whole(shape)
        else:
            tiles = split(shape, SURVEY_WINDOW_PX)
            yield from ((field, tiles[number].core) for number in spread_order(len(tiles))[:_MOST_PARTS_SURVEYED])
