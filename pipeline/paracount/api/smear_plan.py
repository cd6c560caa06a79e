"""Before any counting: that each field is in colour, and each slide's calibration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from paracount.api.plans import Painter
from paracount.assays.malaria.analysis import LARGEST_PICTURE_PX, SmearAnalysis
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.densities import gain_for
from paracount.assays.malaria.findings import Findings
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.published.method import PublishedMethod
from paracount.assays.malaria.setup import Calibration, Setup
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.assays.malaria.survey import Survey, survey_picture, typical
from paracount.engine.graph import Failure
from paracount.engine.running import Engine
from paracount.learning.model import Model
from paracount.reporting.smear_overlay import smear_overlay
from paracount.tiling import Analysis, Window, split, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.fields import COLOURS, Field
from paracount_storage.sources import whole

_SURVEY_WINDOW_PX = 1536
_SURVEY_BATCH, _SURVEY_BATCHES, _ENOUGH_SUPPORT = 2, 100, 25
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
    plans: dict[int, PlannedSmear | Failure] = {}
    groups: dict[tuple[str, int, float | None], list[int]] = defaultdict(list)
    for number, field in enumerate(fields):
        try:
            if not field.problem and not set(COLOURS) <= set(map(str.casefold, field.channels)):
                raise InputError(f"a smear must be in colour, but this field has {', '.join(field.channels)}")
            if (depths := len(field.plane(COLOURS[1]).indices())) > 1:
                # The projection by maximum that suits fluorescence would wipe out dark parasites.
                raise InputError(f"this smear has {depths} planes in depth. Choose the sharpest with --z-plane")
            pixel_um = parameters.pixel_size_um or field.pixel_um(COLOURS[1])
            groups[field.plate, max(field.shape(COLOURS)), pixel_um].append(number)
        except InputError as error:
            plans[number] = Failure(str(error))
    for (*_, pixel_um), numbers in groups.items():
        gain, red_cells, unread = _survey_slide([fields[number] for number in numbers], pixel_um, backend, engine)
        source = "option" if parameters.pixel_size_um else "file" if pixel_um else "estimate"
        pixel_um = pixel_um or (round(RED_CELL_UM / red_cells.diameter_px, 4) if red_cells else _USUAL_PIXEL_UM)
        setup = Setup(backend, model, parameters, Calibration(pixel_um, source, gain, red_cells))
        plans |= {number: unread.get(id(fields[number])) or PlannedSmear(fields[number], setup) for number in numbers}
    return [plans[number] for number in range(len(fields))]


def _survey_slide(
    fields: list[Field], pixel_um: float | None, backend: Backend, engine: Engine
) -> tuple[float, Survey | None, dict[int, Failure]]:
    """The gain, the typical red cell, and by `id` the fields that could not be read.

    Those fail even if they can be read later, since the calibration was made without them.
    """

    def look(place: tuple[Field, Window]) -> tuple[float, Survey | None] | Failure:
        try:
            images = place[0].read(COLOURS, place[1])
        except InputError as error:
            return Failure(str(error))
        gain = gain_for(images)
        return gain, survey_picture(backend, images, gain, pixel_um and RED_CELL_UM / pixel_um)

    seen: list[tuple[float, Survey | None]] = []
    unread: dict[int, Failure] = {}
    places = _survey_windows(fields)
    while batch := list(islice(places, _SURVEY_BATCH)):
        for (field, _), found in zip(batch, engine.map(look, batch), strict=True):
            if isinstance(found, Failure):
                unread.setdefault(id(field), found)
            else:
                seen.append(found)
        if sum(own.support for _, own in seen if own) >= _ENOUGH_SUPPORT:
            break
    best = typical([own for _, own in seen if own])
    return next((gain for gain, own in seen if own is best), 1.0), best, unread


def _survey_windows(fields: list[Field]) -> Iterator[tuple[Field, Window]]:
    """Whole pictures, or parts of a scan, spread over the slide."""
    most = _SURVEY_BATCH * _SURVEY_BATCHES
    for field in (fields[number] for number in spread_order(len(fields))[:12]):
        height, width = shape = field.shape(COLOURS)
        if height * width <= LARGEST_PICTURE_PX:
            yield field, whole(shape)
        else:
            tiles = split(shape, _SURVEY_WINDOW_PX)
            yield from ((field, tiles[number].core) for number in spread_order(len(tiles))[:most])
