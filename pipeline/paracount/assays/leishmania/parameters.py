"""Every parameter of the infection assay. docs/leishmania.md says which way to move each."""

import math
from dataclasses import dataclass, field

from paracount.settings import Checked, choice, number

USUAL_PARASITE_UM = 3.5


@dataclass(frozen=True)
class PublishedParameters(Checked):
    """Table 1 of Neves and colleagues (2014), and the weights of their equation 9."""

    host_epsilon: float = number(0.15, 0, 1)
    host_points_per_harmonic: float = number(14, 2, 100)
    host_gamma: float = number(0.55, 0, 1)
    parasite_epsilon: float = number(0.2, 0, 1)
    parasite_points_per_harmonic: float = number(12, 2, 100)
    parasite_gamma: float = number(0.65, 0, 1)
    clusters: int = number(3, 2, 8, whole=True)
    psi_rad: float = number(11 / 12 * math.pi, 0, 2 * math.pi)
    alignment_weight: float = number(0.6, 0, 1)
    sharpness_weight: float = number(0.3, 0, 1)
    distance_weight: float = number(0.1, 0, 1)


@dataclass(frozen=True)
class Parameters(Checked):
    method: str = choice("default", "published")
    border: str = choice("drop", "keep")
    min_parasites: int = number(1, 1, 10_000, whole=True)
    pixel_size_um: float | None = number(None, 0.02, 10)  # None: the file's, or else an estimate
    nucleus_diameter_um: float | None = number(None, 3, 60)  # None: measured on each plate
    parasite_diameter_um: float = number(USUAL_PARASITE_UM, 1, 15)
    # The next five were chosen on the T. cruzi fields of docs/accuracy.md.
    host_threshold: float = number(-0.65, -5, 5)
    parasite_threshold: float = number(0.3, -5, 5)
    infection_evidence: float = number(0.5, 0, 100)
    cluster_gap_um: float = number(8.2, 0, 30)
    cell_reach: float | None = number(None, 0.1, 6)  # in nucleus diameters; None: 2 with a cell stain, else 1.4
    published: PublishedParameters = field(default_factory=PublishedParameters)
