"""The malaria assay: red cells and parasites in stained thin smears."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from paracount.assay import Assay
from paracount.assays.malaria.options import SmearCounting, SmearEvaluation, SmearSimulation, SmearTraining

if TYPE_CHECKING:
    from paracount.counter import Counter, Mapper
    from paracount.imaging.truth import Truth
    from paracount.learning.evaluator import EvaluationSteps
    from paracount.learning.trainer import TrainingSteps
    from paracount.readouts.readout import Readout
    from paracount.reporting.notices import Run
    from paracount.review_steps import ReviewSteps


class Malaria(Assay):
    """Give the parasitaemia of thin blood smears.

    Put each slide's pictures in a folder of their own. For research, not diagnosis.
    """

    name = "malaria"
    has_bundled_model = True
    counting_options = SmearCounting
    training_options = SmearTraining
    evaluation_options = SmearEvaluation
    simulation_options = SmearSimulation

    def counter(self, options: SmearCounting) -> "Counter":
        from paracount.assays.malaria.counter import SmearCounter

        return SmearCounter.of(options)

    def readout(self) -> "Readout":
        from paracount.readouts.slides.readout import SlideReadout

        return SlideReadout()

    def training_steps(self, inputs: list[Any], options: SmearTraining) -> "TrainingSteps[Any, Any]":
        from paracount.assays.malaria.training.steps import smear_training_steps

        return smear_training_steps(inputs, options)

    def evaluation_steps(self, options: SmearEvaluation) -> "EvaluationSteps[Any]":
        from paracount.assays.malaria.training.evaluation import SmearEvaluationSteps

        return SmearEvaluationSteps(options)

    def review_steps(self, run: "Run") -> "ReviewSteps":
        from paracount.assays.malaria.reviewing import SmearReviewSteps

        return SmearReviewSteps(run)

    def simulate(self, folder: Path, options: SmearSimulation, mapper: "Mapper") -> "Truth":
        from paracount.assays.malaria.simulation.slides import simulate

        return simulate(folder, options, mapper)

    def write_demo(self, folder: Path, seed: int, mapper: "Mapper") -> dict[str, Any]:
        from paracount.assays.malaria.simulation.demo import write_demo

        return write_demo(folder, seed, mapper)
