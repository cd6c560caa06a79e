"""Before any counting: which channels each field has, and each plate's calibration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from paracount.assays.leishmania.bright_field import refuse_bright_field
from paracount.assays.leishmania.calibration import ENOUGH_NUCLEI, calibrate, measure_nuclei
from paracount.assays.leishmania.default_method import DefaultMethod
from paracount.assays.leishmania.exposure import thumbnail_step
from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.overlay import infection_overlay, parasite_radius_px
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.published.method import PublishedMethod
from paracount.assays.leishmania.setup import Calibration, Setup, Staining
from paracount.learning.model import Model
from paracount.run.graph import Failure
from paracount.run.planning import SURVEY_WINDOW_PX, Sampling, plan_in_groups
from paracount.run.plans import Painter
from paracount.run.workers import Engine
from paracount.tiling import Analysis, Window, split, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS, GREY, Field

_SURVEYED_AT_ONCE, _MOST_SURVEYED = 4, 64


@dataclass(frozen=True)
class ChannelChoice:
    nuclei: str | None = None
    parasites: str | None = None
    cytoplasm: str | None = None

    @property
    def named(self) -> list[str]:
        """Each channel once, the DNA first."""
        return list({name.casefold(): name for name in (self.nuclei, self.parasites, self.cytoplasm) if name}.values())

    @property
    def staining(self) -> Staining:
        order = [name.casefold() for name in self.named]
        parasites, cytoplasm = (
            order.index(name.casefold()) if name else None for name in (self.parasites, self.cytoplasm)
        )
        return Staining(parasites or None, cytoplasm)

    def check(self, fields: Sequence[Field]) -> None:
        found = list(dict.fromkeys(name for field in fields for name in field.channels))
        for name in self.named:
            if found and name.casefold() not in map(str.casefold, found):
                raise InputError(f"there is no channel {name}. The channels are {', '.join(found)}")
        by_plate: dict[str, set[str]] = defaultdict(set)
        for field in fields:
            if tuple(field.channels) != COLOURS:
                by_plate[field.plate] |= set(map(str.casefold, field.channels))
        if not self.nuclei and (self.named or any(len(names) > 1 for names in by_plate.values())):
            raise InputError(f"name the DNA channel with --nuclei. The channels are {', '.join(found)}")

    def of(self, field: Field) -> tuple[str, ...]:
        return tuple(self.named or ([GREY] if len(field.channels) != 1 else field.channels))


@dataclass(frozen=True)
class Planned:
    field: Field
    channels: tuple[str, ...]
    setup: Setup

    @property
    def calibration(self) -> Calibration:
        return self.setup.calibration

    @property
    def analysis(self) -> Analysis:
        return (PublishedMethod if self.setup.parameters.method == "published" else DefaultMethod)(self.setup)

    def counted(self, findings: Findings) -> Findings:
        return findings.without_border_hosts() if self.setup.parameters.border == "drop" else findings

    def painters(self, findings: Findings) -> dict[str, Painter]:
        parasites = partial(findings.parasite_labels, radius_px=parasite_radius_px(self.setup))
        return {"hosts": findings.host_labels, "parasites": parasites}

    def overlay(self, findings: Findings, window: Window) -> Array:
        return self.draw(self.field.read(self.channels, window), findings, window)

    def draw(self, images: list[Array], findings: Findings, window: Window) -> Array:
        return infection_overlay(images, window, self.setup, findings)

    def outcome(self, findings: Findings) -> Findings:
        return replace(findings, host_masks=[])


def plan_fields(
    fields: Sequence[Field],
    choice: ChannelChoice,
    parameters: Parameters,
    model: Model,
    backend: Backend,
    engine: Engine,
) -> list[Planned | Failure]:
    """One entry per field. The fields of a plate share a calibration, unless their pixel sizes differ."""

    def group_of(field: Field) -> tuple[str, float | None]:
        field.shape(choice.of(field))
        return field.plate, parameters.pixel_size_um or field.pixel_um(choice.of(field)[0])

    def plan_group(group: tuple[str, float | None], members: list[Field]) -> list[Planned | Failure]:
        pixel_um = group[1]

        def diameters(field: Field, window: Window) -> Array:
            return measure_nuclei(_read_dna(field, choice, window), pixel_um, backend, model)

        sampling = Sampling(engine, diameters)
        if not (pixel_um and parameters.nucleus_diameter_um):
            windows = islice(_survey_windows(members, choice), _MOST_SURVEYED)
            sampling.go_on(windows, _SURVEYED_AT_ONCE, lambda seen: sum(map(len, seen)) >= ENOUGH_NUCLEI)
        setup = Setup(backend, model, parameters, choice.staining, calibrate(sampling.seen, pixel_um, parameters))
        return [sampling.failure(field) or Planned(field, choice.of(field), setup) for field in members]

    return plan_in_groups(fields, group_of, plan_group)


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


def _survey_windows(fields: list[Field], choice: ChannelChoice) -> Iterator[tuple[Field, Window]]:
    """Spread over the plate, then over each field."""
    sampled = [fields[number] for number in spread_order(len(fields))[:_MOST_SURVEYED]]
    windows = []
    for place, field in enumerate(sampled):
        tiles = split(field.shape(choice.of(field)), SURVEY_WINDOW_PX)
        windows += [(turn, place, tiles[number].core) for turn, number in enumerate(spread_order(len(tiles)))]
    return ((sampled[place], window) for _, place, window in sorted(windows, key=lambda entry: entry[:2]))
