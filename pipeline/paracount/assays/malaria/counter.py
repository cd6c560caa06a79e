"""Calibrate a slide, and give each of its fields a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from paracount.assays.malaria.analysis import LARGEST_PICTURE_PX
from paracount.assays.malaria.calibration import RedCellMeasures, seek_red_cells, typical
from paracount.assays.malaria.exposure import gain_for
from paracount.assays.malaria.options import SmearCounting
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.plan import SmearPlan
from paracount.assays.malaria.setup import Calibration, Setup
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.assays.malaria.tables import FIELD_COLUMNS, OBJECT_TABLES
from paracount.counter import Counter, Failure, Mapper
from paracount.imaging.sampling import SAMPLE_WINDOW_PX, plan_in_groups, sample_windows
from paracount.learning.model import Model
from paracount.options import InputOptions
from paracount.settings import configured
from paracount.tiling import split, spread_order
from paracount_kernels.backend import Backend
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_images
from paracount_storage.images.fields import COLOURS, Field
from paracount_storage.images.layouts.assembly import Found
from paracount_storage.images.sources import Window, whole

_SAMPLED_AT_ONCE, _MOST_FIELDS_SAMPLED, _MOST_PARTS_SAMPLED, _ENOUGH_SUPPORT = 2, 12, 200, 25
_USUAL_PIXEL_UM = 0.1


class _Measurement(NamedTuple):
    gain: float
    red_cells: RedCellMeasures | None


@dataclass(frozen=True)
class SmearCounter(Counter):
    parameters: Parameters

    field_columns, object_tables = FIELD_COLUMNS, OBJECT_TABLES
    # A phone's 5312 x 2988 JPEG cannot be decoded in part, so tiles would only add their halos.
    whole_field_px = 16_500_000

    @classmethod
    def of(cls, options: SmearCounting) -> Self:
        given = {"pixel_size_um": options.pixel_size, "method": options.method}
        return cls(configured(Parameters(), options.config, options.settings, **given))

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.parameters)

    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        return find_images(sources, smears=True, **options.for_reading)

    def calibrate(
        self, fields: Sequence[Field], model: Model, backend: Backend, mapper: Mapper
    ) -> list[SmearPlan | Failure]:
        """The fields of a slide share a calibration, unless their sizes or pixel sizes differ."""
        parameters = self.parameters

        def group_of(field: Field) -> tuple[str, int, float | None]:
            _require_smear(field)
            return field.plate, max(field.shape(COLOURS)), parameters.pixel_size_um or field.pixel_um("green")

        def plan_group(group: tuple[str, int, float | None], members: list[Field]) -> list[SmearPlan | Failure]:
            *_, pixel_um = group

            def measure(field: Field, window: Window) -> _Measurement:
                gain = gain_for(images := field.read(COLOURS, window))
                return _Measurement(
                    gain, seek_red_cells(backend.host, images, gain, pixel_um and RED_CELL_UM / pixel_um)
                )

            sample = sample_windows(measure, _spread_windows(members), _has_enough_cells, _SAMPLED_AT_ONCE, mapper)
            red_cells = typical([each.red_cells for each in sample.measurements if each.red_cells])
            gain = next((each.gain for each in sample.measurements if each.red_cells is red_cells), 1.0)
            source = "option" if parameters.pixel_size_um else "file" if pixel_um else "estimate"
            estimate = round(RED_CELL_UM / red_cells.diameter_px, 4) if red_cells else _USUAL_PIXEL_UM
            setup = Setup(backend, model, parameters, Calibration(pixel_um or estimate, source, gain, red_cells))
            return [sample.failure(field) or SmearPlan(field, COLOURS, setup) for field in members]

        return plan_in_groups(fields, group_of, plan_group)


def _require_smear(field: Field) -> None:
    if not field.problem and not set(COLOURS) <= set(map(str.casefold, field.in_colour().channels)):
        raise InputError(f"a smear must be in colour, but this field has {', '.join(field.channels)}")
    if (depths := len(field.plane("green").indices())) > 1:
        # The projection by maximum that suits fluorescence would wipe out dark parasites.
        raise InputError(f"this smear has {depths} planes in depth. Choose the sharpest with --z-plane")


def _has_enough_cells(measurements: list[_Measurement]) -> bool:
    return (
        sum(each.red_cells.support for each in measurements if each.red_cells and each.red_cells.is_of_red_cells)
        >= _ENOUGH_SUPPORT
    )


def _spread_windows(fields: list[Field]) -> Iterator[tuple[Field, Window]]:
    """Whole pictures, or parts of a scan, spread over the slide."""
    for field in (fields[number] for number in spread_order(len(fields))[:_MOST_FIELDS_SAMPLED]):
        height, width = shape = field.shape(COLOURS)
        if height * width <= LARGEST_PICTURE_PX:
            yield field, whole(shape)
        else:
            tiles = split(shape, SAMPLE_WINDOW_PX)
            yield from ((field, tiles[number].core) for number in spread_order(len(tiles))[:_MOST_PARTS_SAMPLED])
