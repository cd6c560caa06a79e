"""`paracount.leishmania`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import ChannelChoice, Planned, plan_fields
from paracount.assays.leishmania.tables import infection_tables
from paracount.learning.model import Model
from paracount.readouts.wells.infection import FORMULAS
from paracount.run.driver import RunOptions, run_assay
from paracount.run.graph import Failure
from paracount.run.inputs import InputOptions
from paracount.run.resources import PathLike
from paracount.run.results import Results
from paracount.run.summaries import Review
from paracount.run.workers import Engine
from paracount.settings import configured
from paracount_kernels.backend import Backend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found


def leishmania(
    inputs: Any,
    output: PathLike | None = None,
    *,
    nuclei: str | None = None,
    parasites: str | None = None,
    cytoplasm: str | None = None,
    border: str | None = None,
    min_parasites: int | None = None,
    pixel_size: float | None = None,
    method: str | None = None,
    plate_map: PathLike | None = None,
    map_column: str | Sequence[str] | Mapping[str, str] | None = None,
    measure: str | None = None,
    min_inhibition: float | None = None,
    min_viability: float | None = None,
    min_selectivity: float | None = None,
    min_z_prime: float | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Count host cells and their amastigotes and, given a plate map, judge the plates and compounds.

    `inputs` is a path, an array whose `axes` are named (such as "CYX"), a mapping from channel names to 2-D arrays,
    or a list of those. The other arguments are the command's options; `settings` is its `--set`, and `RunOptions`
    lists those that every assay has. Without `output`, nothing is written. A field that cannot be read is reported
    in `Results.fields`; anything else that the caller can mend raises `InputError`.
    """
    if map_column and plate_map is None:
        raise InputError("--map-column describes a plate map, so give one with --plate-map")
    review = Review.of(plate_map, locals())
    given = {"border": border, "min_parasites": min_parasites, "pixel_size_um": pixel_size, "method": method}
    assay = _Infection(ChannelChoice(nuclei, parasites, cytoplasm), configured(Parameters(), config, settings, **given))
    return run_assay(assay, inputs, output, RunOptions(**options), review)


@dataclass
class _Infection:
    choice: ChannelChoice
    parameters: Parameters
    name: str = "leishmania"
    table_files: tuple[str, ...] = ("fields.csv", "wells.csv", "hosts.parquet", "parasites.parquet")
    whole_field_px: int = 0

    @property
    def formulas(self) -> Mapping[str, str]:
        return FORMULAS

    @property
    def settings(self) -> dict[str, Any]:
        channels = {role: name and name.casefold() for role, name in asdict(self.choice).items()}
        return {"channels": channels, **asdict(self.parameters)}

    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        found = options.find_fields(sources, self.choice.named)
        self.choice.check(found.fields)
        return found

    def plan(self, fields: Sequence[Field], model: Model, backend: Backend, engine: Engine) -> list[Planned | Failure]:
        return plan_fields(fields, self.choice, self.parameters, model, backend, engine)

    def tables(
        self, fields: Sequence[Field], plans: Sequence[Planned | Failure], outcomes: Sequence[Findings | Failure]
    ) -> dict[str, pd.DataFrame]:
        return infection_tables(fields, plans, outcomes, self.parameters)
