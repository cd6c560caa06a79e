"""The infection assay: host cells and their amastigotes, in fluorescence."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from paracount.assay import Assay
from paracount.assays.leishmania.options import (
    InfectionCounting,
    InfectionEvaluation,
    InfectionSimulation,
    InfectionTraining,
)

if TYPE_CHECKING:
    from paracount.counter import Counter, Mapper
    from paracount.imaging.truth import Truth
    from paracount.learning.evaluator import EvaluationSteps
    from paracount.learning.trainer import TrainingSteps
    from paracount.readouts.readout import Readout
    from paracount.reporting.notices import Run
    from paracount.review_steps import ReviewSteps


class Leishmania(Assay):
    """Count hosts and amastigotes, and give the infection index.

    Given a plate map, it also judges the plates and compounds.
    """

    name = "leishmania"
    has_bundled_model = True
    counting_options = InfectionCounting
    training_options = InfectionTraining
    evaluation_options = InfectionEvaluation
    simulation_options = InfectionSimulation

    def counter(self, options: InfectionCounting) -> "Counter":
        from paracount.assays.leishmania.counter import InfectionCounter

        return InfectionCounter.of(options)

    def readout(self) -> "Readout":
        from paracount.readouts.wells.readout import WellReadout

        return WellReadout()

    def training_steps(self, inputs: list[Any], options: InfectionTraining) -> "TrainingSteps[Any, Any]":
        from paracount.assays.leishmania.training.steps import InfectionTrainingSteps

        return InfectionTrainingSteps(inputs, options)

    def evaluation_steps(self, options: InfectionEvaluation) -> "EvaluationSteps[Any]":
        from paracount.assays.leishmania.training.evaluation import InfectionEvaluationSteps

        return InfectionEvaluationSteps(options)

    def review_steps(self, run: "Run") -> "ReviewSteps":
        from paracount.assays.leishmania.reviewing import InfectionReviewSteps

        return InfectionReviewSteps(run)

    def simulate(self, folder: Path, options: InfectionSimulation, mapper: "Mapper") -> "Truth":
        from paracount.assays.leishmania.simulation.plate import simulate

        return simulate(folder, options, mapper)

    def write_demo(self, folder: Path, seed: int, mapper: "Mapper") -> dict[str, Any]:
        from paracount.assays.leishmania.simulation.demo import write_demo

        return write_demo(folder, seed, mapper)
