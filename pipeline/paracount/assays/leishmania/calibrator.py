"""Choose and read the windows that calibrate each plate of a run, and give its fields their plans."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from statistics import mode
from typing import TypeVar

from paracount.assays.leishmania.bright_field import refuse_bright_field
from paracount.assays.leishmania.calibration import calibrate, is_enough
from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.controls import finds_in, with_limits
from paracount.assays.leishmania.exposure import thumbnail_step
from paracount.assays.leishmania.measurements import Measurement, measure
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.assays.leishmania.setup import Setup
from paracount.counter import Failure, Mapper, Roles
from paracount.imaging.sampling import Sample, plan_in_groups, sample_windows
from paracount.learning.model import Model
from paracount.tiling import split, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import GREY, Field
from paracount_storage.images.sources import Window
from paracount_storage.plate_maps.words import INFECTED, UNINFECTED

Measured = TypeVar("Measured")
# A stated pixel size, and the sides of a field: what must be equal for two plates to share their optics.
Camera = tuple[float | None, tuple[int, int]]
_WINDOW_PX, _SAMPLED_AT_ONCE, _MOST_SAMPLED = 1024, 8, 64
_WINDOWS_OF_A_RUN, _WINDOWS_OF_A_CONTROL = 40, 12


@dataclass
class Calibrator:
    choice: ChannelChoice
    parameters: Parameters
    model: Model
    backend: Backend
    mapper: Mapper
    found: Sequence[Field]
    roles: Roles
    _runs: dict[Camera, list[Measurement]] = field(default_factory=dict)

    def plans(self, fields: Sequence[Field]) -> list[InfectionPlan | Failure]:
        """The fields of a plate share a calibration, unless their pixel sizes differ."""
        return plan_in_groups(fields, lambda one: (one.plate, self._camera(one)[0]), self._plan_plate)

    def _camera(self, one: Field) -> Camera:
        channels = self.choice.of(one)
        shape = one.shape(channels)
        return self.parameters.pixel_size_um or one.pixel_um(channels[0]), shape

    def _plan_plate(self, plate: tuple[str, float | None], members: list[Field]) -> list[InfectionPlan | Failure]:
        choice, (_, pixel_um) = self.choice, plate
        sample = self._sample(self._measurer(pixel_um), members, _MOST_SAMPLED, is_enough)

        def run() -> list[Measurement]:
            if len(members) == len(self.found):
                return sample.measurements
            if (camera := mode(map(self._camera, members))) not in self._runs:
                alike = [one for one, its_camera in self._spread_over_run if its_camera == camera]
                self._runs[camera] = self._sample(self._measurer(pixel_um), alike, _WINDOWS_OF_A_RUN).measurements
            return self._runs[camera]

        calibration = calibrate(sample.measurements, run, pixel_um, self.parameters)
        setup = self._with_controls(
            Setup(self.backend, self.model, self.parameters, choice.staining, calibration), members
        )
        return [sample.failure(one) or InfectionPlan(one, choice.of(one), setup) for one in members]

    @cached_property
    def _spread_over_run(self) -> list[tuple[Field, Camera]]:
        """Only so many headers are opened, since a shard should not read the whole campaign."""
        spread = [self.found[number] for number in sorted(spread_order(len(self.found))[: 4 * _WINDOWS_OF_A_RUN])]
        cameras = plan_in_groups(spread, self._camera, lambda camera, members: [camera] * len(members))
        return [(one, camera) for one, camera in zip(spread, cameras, strict=True) if not isinstance(camera, Failure)]

    def _with_controls(self, setup: Setup, members: list[Field]) -> Setup:
        controls = [
            [one for one in members if self.roles.get((one.plate, one.well)) == role] for role in (UNINFECTED, INFECTED)
        ]
        if not all(controls) or self.parameters.method == "published":
            return setup
        choice = self.choice
        uninfected, infected = (
            self._sample(
                lambda one, window: finds_in(setup, _read(one, choice, window)), wells, _WINDOWS_OF_A_CONTROL
            ).measurements
            for wells in controls
        )
        return replace(setup, calibration=with_limits(setup.calibration, uninfected, infected))

    def _measurer(self, pixel_um: float | None) -> Callable[[Field, Window], Measurement]:
        """It goes to the workers, so it holds no more than it needs."""
        choice, backend, model = self.choice, self.backend, self.model

        def measure_window(one: Field, window: Window) -> Measurement:
            dna, *stain = (Channel.whole(backend, image) for image in _read(one, choice, window, cells=False))
            return measure(dna, stain[0] if stain else None, pixel_um, model)

        return measure_window

    def _sample(
        self,
        measure_window: Callable[[Field, Window], Measured],
        fields: list[Field],
        most: int,
        enough: Callable[[list[Measured]], bool] = lambda measurements: False,
    ) -> Sample[Measured]:
        windows = islice(_spread_windows(fields, self.choice), most)
        return sample_windows(measure_window, windows, enough, _SAMPLED_AT_ONCE, self.mapper)


def _read(one: Field, choice: ChannelChoice, window: Window, *, cells: bool = True) -> list[Array]:
    """A Giemsa picture is refused as such, rather than with the advice to name one of its colours."""
    channels = choice.of(one) if cells else choice.of(one)[: 1 + (choice.staining.parasites or 0)]
    try:
        return one.read(channels, window)
    except InputError:
        if channels == (GREY,):
            green = one.read(["green"], window)[0]
            step = thumbnail_step(green.shape)
            refuse_bright_field(green[::step, ::step])
        raise


def _spread_windows(fields: list[Field], choice: ChannelChoice) -> Iterator[tuple[Field, Window]]:
    """Spread over the fields, then over each."""
    sampled = [fields[number] for number in spread_order(len(fields))[:_MOST_SAMPLED]]
    windows = []
    for place, one in enumerate(sampled):
        tiles = split(one.shape(choice.of(one)), _WINDOW_PX)
        windows += [(turn, place, tiles[number].core) for turn, number in enumerate(spread_order(len(tiles)))]
    return ((sampled[place], window) for _, place, window in sorted(windows, key=lambda entry: entry[:2]))
