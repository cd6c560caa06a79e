"""The options of the infection assay's commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paracount.options import (
    CountColumnOption,
    ExperimentOptions,
    MethodOption,
    Options,
    PathLike,
    RunOptions,
    ScreenOptions,
    SimulationOptions,
    TrainingOptions,
    option,
)

MarkerTypes = str | int | Sequence[str | int] | None


@dataclass(frozen=True, kw_only=True)
class _Channels(Options):
    nuclei: str | None = option(str, "CH", "The DNA channel. Not needed if there is one channel.")
    parasites: str | None = option(str, "CH", "A parasite stain. Without it, parasites are found in the DNA channel.")


@dataclass(frozen=True, kw_only=True)
class _ParasiteMarkers(Options):
    parasite_type: MarkerTypes = option(list, "TYPE", "A marker type of parasites; repeat as needed.")


@dataclass(frozen=True, kw_only=True)
class _Hosts(Options):
    cytoplasm: str | None = option(str, "CH", "A cell stain; it may be the parasite channel.")
    border: str | None = option(str, "drop|keep", "Hosts at the field's edge, with their parasites. [default: drop]")
    min_parasites: int | None = option(int, "N", "Parasites that make a host infected. [default: 1]")


@dataclass(frozen=True, kw_only=True)
class InfectionCounting(_Channels, _Hosts, ScreenOptions, ExperimentOptions, MethodOption, RunOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class InfectionTraining(_Channels, _ParasiteMarkers, TrainingOptions):
    teacher: str | None = option(str, "CH", "A parasite stain that teaches a model for the DNA channel alone.")
    uninfected: str | Sequence[str] | None = option(
        list, "WELLS", "Wells, fields or plates with no parasites: A01,A02 or A01:H01."
    )
    points: PathLike | None = option(Path, "FILE", "Marked parasites: a CSV, or Cell Counter XML or a folder of it.")


@dataclass(frozen=True, kw_only=True)
class InfectionEvaluation(CountColumnOption, _ParasiteMarkers):
    host_type: MarkerTypes = option(list, "TYPE", "A marker type of hosts; repeat as needed.")
    host_radius: float | None = option(float, "UM", "The farthest match of a host. [default: one nucleus diameter]")
    parasite_radius: float = option(float, "UM", "The farthest match of a parasite.", 2.5)


@dataclass(frozen=True, kw_only=True)
class InfectionSimulation(SimulationOptions):
    wells: int = option(int, "N", "Wells, each with ch1 DNA, ch2 cytoplasm and ch3 a parasite stain.", 4)
