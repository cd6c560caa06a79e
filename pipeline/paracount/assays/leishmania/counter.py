"""The settings of a count: which channels have which role, and the parameters."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from paracount.assays.leishmania.calibrator import Calibrator
from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.options import InfectionCounting
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.assays.leishmania.tables import FIELD_COLUMNS, OBJECT_TABLES
from paracount.counter import Counter, Failure, Mapper, Planner, Roles
from paracount.learning.model import Model
from paracount.options import InputOptions
from paracount.settings import configured
from paracount_kernels.backend import Backend
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_images
from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found


@dataclass(frozen=True)
class InfectionCounter(Counter):
    choice: ChannelChoice
    parameters: Parameters

    field_columns, object_tables = FIELD_COLUMNS, OBJECT_TABLES
    previews = True

    @classmethod
    def of(cls, options: InfectionCounting) -> Self:
        if options.map_column and options.plate_map is None:
            raise InputError("--map-column describes a plate map, so give one with --plate-map")
        parameters = configured(
            Parameters(),
            options.config,
            options.settings,
            border=options.border,
            min_parasites=options.min_parasites,
            pixel_size_um=options.pixel_size,
            method=options.method,
        )
        return cls(ChannelChoice(options.nuclei, options.parasites, options.cytoplasm), parameters)

    @property
    def suits_gpu(self) -> bool:
        return self.parameters.method != "published"

    @property
    def settings(self) -> dict[str, Any]:
        channels = {role: name and name.casefold() for role, name in asdict(self.choice).items()}
        return {"channels": channels, **asdict(self.parameters)}

    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        found = find_images(sources, channels=self.choice.named, **options.for_reading)
        self.choice.check(found.fields)
        return found

    def calibrate(
        self, fields: Sequence[Field], model: Model, backend: Backend, mapper: Mapper
    ) -> list[InfectionPlan | Failure]:
        return Calibrator(self.choice, self.parameters, model, backend, mapper, fields, {}).plans(fields)

    def planner(self, found: Sequence[Field], roles: Roles, model: Model, backend: Backend, mapper: Mapper) -> Planner:
        return Calibrator(self.choice, self.parameters, model, backend, mapper, found, roles).plans
