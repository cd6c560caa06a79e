"""The options of the malaria assay's commands."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from paracount.options import (
    ExperimentOptions,
    MethodOption,
    Options,
    PathLike,
    RunOptions,
    SimulationOptions,
    TrainingOptions,
    option,
)


@dataclass(frozen=True, kw_only=True)
class SmearCounting(ExperimentOptions, MethodOption, RunOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class SmearEvaluation(Options):
    classes: Mapping[str, str] | None = option(
        dict, "NAME=MEANING", "What a class of boxes means, as anillo=ring; repeat as needed."
    )


@dataclass(frozen=True, kw_only=True)
class SmearTraining(SmearEvaluation, MethodOption, TrainingOptions):
    boxes: PathLike | None = option(Path, "FILE", "Marked parasites: CSV, COCO, or a folder of YOLO files.")
    schedule: str | None = option(str, "quick|full", "The published method's search. [default: quick]")


@dataclass(frozen=True, kw_only=True)
class SmearSimulation(SimulationOptions):
    slides: int = option(int, "N", "Slides, each a folder of JPEG files.", 2)
