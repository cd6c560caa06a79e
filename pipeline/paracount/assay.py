"""What paracount needs to know of an assay. Each is one package, and one line in `paracount.assays`.

`paracount --help` makes every `Assay`, so their methods import what they need only when they are called.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from paracount.options import Options, PathLike, RunOptions, SimulationOptions, TrainingOptions
from paracount_storage.errors import InputError

if TYPE_CHECKING:
    from paracount.counter import Counter, Mapper
    from paracount.imaging.truth import Truth
    from paracount.learning.evaluator import EvaluationSteps
    from paracount.learning.model import Model
    from paracount.learning.trainer import TrainingSteps
    from paracount.readouts.readout import Readout
    from paracount.reporting.notices import Run
    from paracount.review_steps import ReviewSteps


class Assay(ABC):
    """The docstring of a subclass is the help of its command and of its function."""

    name: str
    has_bundled_model = False
    counting_options: type[RunOptions] = RunOptions
    training_options: type[TrainingOptions] = TrainingOptions
    evaluation_options: type[Options] = Options
    simulation_options: type[SimulationOptions] = SimulationOptions

    @abstractmethod
    def counter(self, options: Any) -> "Counter":
        """From its `counting_options`."""

    def readout(self) -> "Readout":
        """Unless an assay gives another, each whole-number column of its fields is summed by well."""
        from paracount.readouts.plain.readout import PlainReadout

        columns = self.counter(self.counting_options()).field_columns
        return PlainReadout(name for name, kind in columns.items() if kind == "Int64")

    def open_model(self, path: PathLike | None = None) -> "Model":
        """The model at `path`, or else the bundled one. An assay that bundles none gets one with no SVM."""
        from paracount.learning.model import Model, bundled_model

        if path:
            return Model.open(Path(path), self.name)
        return bundled_model(self.name) if self.has_bundled_model else Model(self.name, {}, {})

    def training_steps(self, inputs: list[Any], options: Any) -> "TrainingSteps[Any, Any]":
        """What the trainer needs of this assay, from its `training_options`."""
        self._lacks("train")

    def evaluation_steps(self, options: Any) -> "EvaluationSteps[Any]":
        """What the evaluator needs of this assay, from its `evaluation_options`."""
        self._lacks("evaluate")

    def review_steps(self, run: "Run") -> "ReviewSteps":
        """What the review page needs of this assay, from a run's record."""
        self._lacks("review")

    def simulate(self, folder: Path, options: Any, mapper: "Mapper") -> "Truth":
        self._lacks("simulate")

    def write_demo(self, folder: Path, seed: int, mapper: "Mapper") -> dict[str, Any]:
        """Simulate the demo's images, and return the options that count them."""
        self._lacks("demo")

    def _lacks(self, command: str) -> NoReturn:
        raise InputError(f"`paracount {command}` does not serve {self.name}")
