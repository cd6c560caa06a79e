"""`paracount.malaria`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from paracount.assays.malaria.findings import Findings
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.plan import PlannedSmear, plan_smears
from paracount.assays.malaria.tables import smear_tables
from paracount.learning.model import Model
from paracount.readouts.slides.parasitaemia import FORMULAS
from paracount.run.driver import RunOptions, run_assay
from paracount.run.graph import Failure
from paracount.run.inputs import InputOptions
from paracount.run.resources import PathLike
from paracount.run.results import Results
from paracount.run.workers import Engine
from paracount.settings import configured
from paracount_kernels.backend import Backend
from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found


def malaria(
    inputs: Any,
    output: PathLike | None = None,
    *,
    pixel_size: float | None = None,
    method: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Count red cells and parasites in stained thin smears. For research, not diagnosis.

    `inputs` is a path, an RGB array with `axes="YXS"`, or a list of those. Each folder is one slide. The other
    arguments are as for `leishmania`.
    """
    parameters = configured(Parameters(), config, settings, pixel_size_um=pixel_size, method=method)
    return run_assay(_Smears(parameters), inputs, output, RunOptions(**options))


@dataclass
class _Smears:
    parameters: Parameters
    name: str = "malaria"
    table_files: tuple[str, ...] = ("fields.csv", "slides.csv", "cells.parquet", "parasites.parquet", "gallery.parquet")
    # A phone's 5312 x 2988 JPEG cannot be decoded in part, so tiles would only add their halos.
    whole_field_px: int = 16_500_000

    @property
    def formulas(self) -> Mapping[str, str]:
        return FORMULAS

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.parameters)

    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        return options.find_fields(sources, smears=True)

    def plan(
        self, fields: Sequence[Field], model: Model, backend: Backend, engine: Engine
    ) -> list[PlannedSmear | Failure]:
        return plan_smears(fields, self.parameters, model, backend, engine)

    def tables(
        self, fields: Sequence[Field], plans: Sequence[PlannedSmear | Failure], outcomes: Sequence[Findings | Failure]
    ) -> dict[str, pd.DataFrame]:
        return smear_tables(fields, plans, outcomes)
