"""What a simulated smear holds, and how it is stained and imaged."""

from dataclasses import dataclass

from paracount.settings import Checked, choice, number


@dataclass(frozen=True)
class Smear(Checked):
    """The defaults are a Giemsa-stained film under a 100x objective. Stains are in natural-log density."""

    height_px: int = number(1200, 16, 8192, whole=True)
    width_px: int = number(1600, 16, 8192, whole=True)
    pixel_um: float = number(0.1, 0.03, 0.6)
    optical_circle: float = number(0.0, 0, 2)  # its diameter, as a share of the shorter side; 0 for none

    cover: float = number(0.42, 0, 3)  # the red cells' area over the field's
    overlapping_share: float = number(0.08, 0, 1)
    overlap_darkening: float = number(0.6, 0, 1)  # how much of a second cell shows
    squeeze: float = number(0.3, 0, 1)  # how far neighbours flatten each other
    size_spread: float = number(0.06, 0, 0.3)
    elongation: float = number(0.08, 0, 0.6)
    pallor: float = number(0.5, 0, 1)
    pallor_width: float = number(0.42, 0.1, 0.8)
    crenated_share: float = number(0.02, 0, 1)
    flawed_share: float = number(0.02, 0, 1)  # target cells, and the bright marks of a damp film
    dense_share: float = number(0.0, 0, 1)  # small, dark cells, half of them with spikes
    howell_jolly_share: float = number(0.0, 0, 1)  # cells that keep a dot of their nucleus

    species: str = choice("falciparum", "vivax", "ovale", "malariae")
    parasitaemia: float = number(4.0, 0, 90)
    mature_share: float = number(0.2, 0, 1)  # trophozoites and schizonts
    gametocyte_share: float = number(0.04, 0, 1)
    ring_um: float = number(2.1, 1, 4)

    platelets: float = number(5.0, 0, 100)  # these five are per 100 red cells
    leukocytes: float = number(0.3, 0, 20)
    deposits: float = number(0.5, 0, 100)
    specks: float = number(3.0, 0, 1000)
    dust: float = number(1.0, 0, 100)

    cell_density: float = number(0.42, 0.05, 2.5)  # in green; the next two are shares of it
    cell_red: float = number(0.4, 0, 2)
    cell_blue: float = number(0.7, 0, 2)
    chromatin: float = number(0.9, 0, 4)
    cytoplasm: float = number(0.45, 0, 3)
    stain_red: float = number(0.7, 0, 2)  # low for magenta parasites, high for blue ones
    stain_blue: float = number(0.3, 0, 1)
    stippling: float = number(0.3, 0, 2)

    blur_um: float = number(0.16, 0, 10)
    refraction: float = number(0.04, 0, 2)
    shading: float = number(0.15, 0, 0.9)
    lamp_red: float = number(0.92, 0.1, 1.2)
    lamp_green: float = number(0.9, 0.1, 1.2)
    lamp_blue: float = number(0.9, 0.1, 1.2)
    colour_fringe: float = number(0.1, -1, 1)  # how much less sharp blue and red are than green
    sharpening: float = number(0.0, 0, 3)
    noise: float = number(1.5, 0, 30)  # in grey levels

    @property
    def shape(self) -> tuple[int, int]:
        return self.height_px, self.width_px
