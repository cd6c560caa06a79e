"""What counts as activity, as toxicity and as a usable plate. docs/plates.md explains each."""

from dataclasses import dataclass

from paracount.settings import Checked, choice, number


@dataclass(frozen=True)
class Criteria(Checked):
    # The index falls whether a drug cures cells or only lightens their load.
    measure: str = choice("infection_index", "percent_infected")
    min_inhibition: float = number(50, 1, 100)
    min_viability: float = number(50, 0, 100)
    min_selectivity: float = number(5, 0, 1000)
    # Below 0, the two controls' bands of three standard deviations overlap.
    min_z_prime: float = number(0, -1000, 1)
    experiments: str = choice("separate", "pooled")
