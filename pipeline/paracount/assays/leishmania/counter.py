"""Calibrate a plate, and give each of its fields a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Self

from paracount.assays.leishmania.bright_field import refuse_bright_field
from paracount.assays.leishmania.calibration import ENOUGH_NUCLEI, calibrate, measure_nuclei
from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.exposure import thumbnail_step
from paracount.assays.leishmania.options import InfectionCounting
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.assays.leishmania.setup import Setup
from paracount.assays.leishmania.tables import FIELD_COLUMNS, OBJECT_TABLES
from paracount.counter import Counter, Failure, Mapper
from paracount.imaging.sampling import SAMPLE_WINDOW_PX, plan_in_groups, sample_windows
from paracount.learning.model import Model
from paracount.options import InputOptions
from paracount.settings import configured
from paracount.tiling import Window, split, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_images
from paracount_storage.images.fields import GREY, Field
from paracount_storage.images.layouts.assembly import Found

_SAMPLED_AT_ONCE, _MOST_SAMPLED = 4, 64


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
        """The fields of a plate share a calibration, unless their pixel sizes differ."""
        choice, parameters = self.choice, self.parameters

        def group_of(field: Field) -> tuple[str, float | None]:
            field.shape(choice.of(field))
            return field.plate, parameters.pixel_size_um or field.pixel_um(choice.of(field)[0])

        def plan_group(group: tuple[str, float | None], members: list[Field]) -> list[InfectionPlan | Failure]:
            _, pixel_um = group

            def diameters(field: Field, window: Window) -> Array:
                return measure_nuclei(_read_dna(field, choice, window), pixel_um, backend, model)

            is_stated = pixel_um and parameters.nucleus_diameter_um
            windows = () if is_stated else islice(_spread_windows(members, choice), _MOST_SAMPLED)
            sample = sample_windows(diameters, windows, _has_enough_nuclei, _SAMPLED_AT_ONCE, mapper)
            calibration = calibrate(sample.measurements, pixel_um, parameters)
            setup = Setup(backend, model, parameters, choice.staining, calibration)
            return [sample.failure(field) or InfectionPlan(field, choice.of(field), setup) for field in members]

        return plan_in_groups(fields, group_of, plan_group)


def _has_enough_nuclei(diameters: list[Array]) -> bool:
    return sum(map(len, diameters)) >= ENOUGH_NUCLEI


def _read_dna(field: Field, choice: ChannelChoice, window: Window) -> Array:
    """A Giemsa picture is refused as such, rather than with the advice to name one of its colours."""
    try:
        return field.read(choice.of(field)[:1], window)[0]
    except InputError:
        if choice.of(field) == (GREY,):
            green = field.read(["green"], window)[0]
            step = thumbnail_step(green.shape)
            refuse_bright_field(green[::step, ::step])
        raise


def _spread_windows(fields: list[Field], choice: ChannelChoice) -> Iterator[tuple[Field, Window]]:
    """Spread over the plate, then over each field."""
    sampled = [fields[number] for number in spread_order(len(fields))[:_MOST_SAMPLED]]
    windows = []
    for place, field in enumerate(sampled):
        tiles = split(field.shape(choice.of(field)), SAMPLE_WINDOW_PX)
        windows += [(turn, place, tiles[number].core) for turn, number in enumerate(spread_order(len(tiles)))]
    return ((sampled[place], window) for _, place, window in sorted(windows, key=lambda entry: entry[:2]))
