"""Every parameter of the malaria assay. docs/malaria.md says which way to move each."""

from dataclasses import dataclass

from paracount.settings import Checked, choice, number


@dataclass(frozen=True)
class Parameters(Checked):
    method: str = choice("default", "published")
    pixel_size_um: float | None = number(None, 0.02, 0.5)  # None: the file's, or else an estimate
    # These were chosen on the smears of docs/accuracy.md.
    red_cell_threshold: float = number(-0.1, -5, 5)
    ring_threshold: float = number(0.15, -5, 5)
    mature_threshold: float = number(0.0, -5, 5)
    widest_edge_um: float = number(1.55, 0.5, 10)
    most_cover: float = number(0.8, 0.1, 1)
