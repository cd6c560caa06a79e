"""What an analysis of one slide works with."""

from dataclasses import dataclass

from paracount.assays.malaria.calibration import RedCellMeasures
from paracount.assays.malaria.cells import cell_candidates
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.second_look import NETWORK
from paracount.assays.malaria.stains import Stains
from paracount.learning.model import Model
from paracount.learning.svm import AnySvm
from paracount_kernels.backend import Backend, Table

CELLS_SVM, PREFILTER_SVM, RINGS_SVM, MATURE_SVM = "red_cells", "sieve", "rings", "mature"
# With a network, these two judge the measured features first, and the two above judge what the network sees.
FIRST_LOOK_SVMS = "first_rings", "first_mature"
LONE_DOT_SVM = "lone_dot"
# What a person teaches adds to the better of the two scores. It is kept under the name of the first SVM.
TAUGHT_SUBJECT = RINGS_SVM
STAGE_PREFIX, SPECIES_PREFIX, PUBLISHED_PREFIX = "stage_", "species_", "published_"


@dataclass(frozen=True)
class Calibration:
    pixel_um: float
    pixel_size_from: str  # option, file or estimate
    gain: float
    red_cells: RedCellMeasures | None
    """None if no cells were seen."""

    @property
    def usual_px(self) -> float | None:
        return self.red_cells.diameter_px if self.red_cells else None


@dataclass(frozen=True)
class Setup:
    backend: Backend
    model: Model
    parameters: Parameters
    calibration: Calibration

    @property
    def has_network(self) -> bool:
        return NETWORK in self.model.networks

    def svms(self, prefix: str) -> dict[str, AnySvm]:
        """One per class that the model has learned, by the class's name."""
        return {name.removeprefix(prefix): svm for name, svm in self.model.svms.items() if name.startswith(prefix)}


def scored_cells(stains: Stains, model: Model) -> Table:
    return cell_candidates(stains).scored(model.svms[CELLS_SVM], stains.backend).table
