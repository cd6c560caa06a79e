"""Options, each declared once for the command line, the Python functions and the manual.

`paracount --help` imports this module and each assay's `options`, so they import nothing heavy.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from paracount_storage.errors import InputError

PathLike = str | os.PathLike[str]


class Option(NamedTuple):
    """`kind` is what the command line takes: `list` if it may be repeated, and `dict` for repeated KEY=VALUE."""

    name: str
    kind: type
    metavar: str
    help: str
    default: Any
    flag: str


def option(kind: type, metavar: str, help: str, default: Any = None, *, flag: str = "") -> Any:
    return field(default=default, metadata={"kind": kind, "metavar": metavar, "help": help, "flag": flag})


def switch(help: str) -> Any:
    return option(bool, "", help, False)


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def declared(cls) -> Iterator[Option]:
        """Those of the class itself first. A field that is no `option` is for Python alone."""
        depths = {item.name: depth for depth, base in enumerate(cls.__mro__[:-1]) for item in fields(base)}
        for item in sorted(fields(cls), key=lambda item: depths[item.name]):
            if item.metadata:
                flag = item.metadata["flag"] or f"--{item.name.replace('_', '-')}"
                yield Option(item.name, default=item.default, **{**item.metadata, "flag": flag})

    @classmethod
    def of(cls, given: Mapping[str, Any], assay: str) -> Self:
        """For a command that serves every assay. Another assay's option is refused, not ignored."""
        given = {name: value for name, value in given.items() if value is not None}
        if others := given.keys() - {item.name for item in fields(cls)}:
            raise InputError(f"--{min(others).replace('_', '-')} does not apply to {assay}")
        return cls(**given)


@dataclass(frozen=True, kw_only=True)
class InputOptions(Options):
    """Each of these can change the results, so run.json records them."""

    axes: str | None = option(str, "LETTERS", "C, Z or T for each axis that a file does not name.")
    pattern: str | None = option(str, "TEMPLATE", "How files are named, such as '{well}_{field}_{channel}.tif'.")
    z_plane: int | None = option(int, "N", "One plane of each stack, from 1, in place of its maximum.")

    @property
    def for_reading(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(InputOptions)}


@dataclass(frozen=True, kw_only=True)
class PixelSizeOption(Options):
    pixel_size: float | None = option(
        float, "UM", "Overrides the file's. With neither, it is estimated from the cells."
    )


@dataclass(frozen=True, kw_only=True)
class ParameterOptions(Options):
    config: PathLike | None = option(Path, "FILE", "Parameters in TOML.")
    settings: Mapping[str, Any] | None = option(dict, "KEY=VALUE", "One parameter; repeat as needed.", flag="--set")


@dataclass(frozen=True, kw_only=True)
class OverwriteOption(Options):
    overwrite: bool = switch("Replace earlier output.")


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(Options):
    workers: int | None = option(int, "N", "One per core by default.")
    progress: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelOptions(PixelSizeOption, ParameterOptions, InputOptions, WorkerOptions, OverwriteOption):
    """Of the commands that find objects."""

    model: PathLike | None = option(Path, "FILE", "A model from `train`, in place of the bundled one.")
    device: str = option(str, "auto|cpu|cuda", "Changes speed, never counts.", "auto")


@dataclass(frozen=True, kw_only=True)
class MethodOption(Options):
    method: str | None = option(str, "default|published", "`published` is the paper's own method.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(ModelOptions):
    """Of every assay's own command."""

    overlays: bool = switch("Also write a picture of what each field holds.")
    labels: bool = switch("Also write images and their labels as OME-Zarr.")
    geojson: bool = switch("Also write outlines as GeoJSON, for QuPath.")
    tile_size: int | None = option(int, "PX", "Changes speed and memory, never counts.")
    scheduler: PathLike | None = option(str, "ADDRESS|FILE", "Join a running Dask cluster.")
    cluster: str | None = option(str, "slurm|pbs|sge|lsf", "Start --workers workers through this queue.")
    shard: str | None = option(str, "I/N", "Count part I of N, from 1. `paracount report` joins the parts.")


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions(Options):
    samples: PathLike | None = option(
        Path, "FILE", "A sheet that gives files, folders or wells a condition and replicate."
    )
    reference: str | None = option(str, "NAME", "The condition or strain that the others are compared with.")


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(Options):
    """Of an assay whose wells are judged against a plate map."""

    plate_map: PathLike | None = option(Path, "FILE", "CSV, TSV or xlsx: one row a well, or plate-shaped grids.")
    map_column: str | Sequence[str] | Mapping[str, str] | None = option(
        list, "HEADING=MEANING", "Such as concentration, compound, condition or ignore; repeat as needed."
    )
    measure: str | None = option(
        str, "infection_index|percent_infected", "What is inhibited. [default: infection_index]"
    )
    min_inhibition: float | None = option(float, "PERCENT", "What a hit must reach. [default: 50]")
    min_viability: float | None = option(float, "PERCENT", "Of the controls' hosts; less is toxic. [default: 50]")
    min_selectivity: float | None = option(float, "RATIO", "A lower CC50 / EC50 is not a hit. [default: 5]")
    min_z_prime: float | None = option(float, "Z", "A plate below it fails, and gives no hits. [default: 0]")
    experiments: str | None = option(
        str, "separate|pooled", "Fit each experiment alone, or all wells as one. [default: separate]"
    )


@dataclass(frozen=True, kw_only=True)
class CountColumnOption(Options):
    count_column: Mapping[str, str] | None = option(
        dict, "HEADING=MEANING", "In a file of counts: hosts, infected_hosts or parasites."
    )


@dataclass(frozen=True, kw_only=True)
class ReportOptions(CountColumnOption, ScreenOptions, ExperimentOptions, OverwriteOption):
    min_parasites: int | None = option(int, "N", "Parasites that make a host infected.")
    csv: bool = switch("Also write the tables of cells and parasites as CSV.")
    exclude: str | Sequence[str] | None = option(
        list, "WHAT", "Leave out B03, P1:B03, P1:A01:H02, a plate, slide or field; repeat as needed."
    )
    include: str | Sequence[str] | None = option(
        list, "WHAT", "Bring back what was excluded, or left out as blurred or flagged; repeat as needed."
    )
    include_all: bool = switch("Undo earlier exclusions.")


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(Options):
    port: int = option(int, "N", "Of this machine, to forward over SSH. With 0, any free one.", 0)
    no_browser: bool = switch("Only print the page's address.")
    images: PathLike | Sequence[PathLike] | None = option(list, "INPUT", "Where the images are now; repeat as needed.")


@dataclass(frozen=True, kw_only=True)
class IngestOptions(InputOptions, WorkerOptions, OverwriteOption):
    pixel_size: float | None = option(float, "UM", "Overrides the file's.")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(ModelOptions):
    """`model` is the one to start from."""

    marks_are_complete: bool = switch("You have checked that every parasite is marked.")


@dataclass(frozen=True, kw_only=True)
class SimulationOptions(ParameterOptions, OverwriteOption):
    fields: int = option(int, "N", "Fields per well or slide.", 1)
    seed: int = option(int, "N", "The same seed gives the same images.", 0)


def as_list(inputs: Any) -> list[Any]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]
