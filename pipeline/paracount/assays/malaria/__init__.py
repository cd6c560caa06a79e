"""The malaria assay: red cells and parasites in stained thin smears."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from paracount.assay import Assay
from paracount.assays.malaria.options import SmearCounting, SmearEvaluation, SmearSimulation, SmearTraining
from paracount.options import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from paracount.counter import Counter, Mapper
    from paracount.imaging.truth import Truth
    from paracount.learning.model import Model
    from paracount.readouts.readout import Readout
    from paracount.run.results import Results


class Malaria(Assay):
    """Give the parasitaemia of thin blood smears.

    Put each slide's pictures in a folder of their own. For research, not diagnosis.
    """

    name = "malaria"
    bundled_model = Path(__file__).parents[2] / "models" / "malaria.npz"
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

    def train(self, inputs: list[Any], options: SmearTraining) -> "tuple[Model, pd.DataFrame]":
        from paracount.assays.malaria.training.course import train

        return train(inputs, options)

    def evaluate(self, results: "Results", truth: PathLike, options: SmearEvaluation) -> "pd.DataFrame":
        from paracount.assays.malaria.training.evaluation import evaluate

        return evaluate(results, truth, **vars(options))

    def simulate(self, folder: Path, options: SmearSimulation, mapper: "Mapper") -> "Truth":
        from paracount.assays.malaria.simulation.slides import simulate

        return simulate(folder, options, mapper)

    def write_demo(self, folder: Path, seed: int, mapper: "Mapper") -> dict[str, Any]:
        from paracount.assays.malaria.simulation.demo import write_demo

        return write_demo(folder, seed, mapper)
