"""What a simulated infection field holds, and how it is imaged."""

from dataclasses import dataclass

from paracount.settings import Checked, number


@dataclass(frozen=True)
class Scene(Checked):
    """The defaults are infected macrophages under a 20x objective, at the density of Neves and colleagues' fields.

    Brightness is relative to a host nucleus in the DNA channel, and to a parasite in the parasite stain.
    """

    height_px: int = number(1040, 16, 8192, whole=True)
    width_px: int = number(1388, 16, 8192, whole=True)
    pixel_um: float = number(0.5, 0.1, 2)

    hosts: int = number(270, 0, 100000, whole=True)
    nucleus_um: float = number(10.0, 3, 40)
    nucleus_size_spread: float = number(0.13, 0, 0.6)
    nucleus_elongation: float = number(0.3, 0, 1.5)
    nucleus_wobble: float = number(0.05, 0, 0.3)
    nucleus_brightness_spread: float = number(0.25, 0, 20)
    cell_per_nucleus: float = number(2.3, 1.2, 6)
    spindle_share: float = number(0.4, 0, 1)
    touching_share: float = number(0.3, 0, 1)
    touching_distance: float = number(1.8, 0.8, 6)  # between centres, in nucleus diameters
    binucleate_share: float = number(0.04, 0, 1)
    giant_share: float = number(0.0, 0, 1)  # fused macrophages, with three to seven nuclei
    dying_share: float = number(0.015, 0, 1)
    micronucleus_share: float = number(0.03, 0, 1)
    nucleus_dome: float = number(0.5, 0, 2)
    chromatin: float = number(0.1, 0, 20)
    chromocentres: float = number(0.35, 0, 20)
    nucleoli: float = number(0.3, 0, 1)

    infected_share: float = number(0.3, 0, 1)
    parasites_per_infected: float = number(3.6, 1, 500)
    free_parasites: int = number(12, 0, 100000, whole=True)
    nests: int = number(0, 0, 1000, whole=True)  # cells that their parasites fill, besides `hosts`
    parasites_per_nest: float = number(150, 1, 1000)
    nest_area_um2: float = number(10.0, 2, 100)  # of each parasite; they lie on top of each other in a small one
    vacuole_share: float = number(0.0, 0, 1)  # of infected cells, whose parasites line one large vacuole
    promastigotes: int = number(0, 0, 100000, whole=True)  # attached to cells from outside; they are not counted
    parasite_um: float = number(3.2, 1, 10)
    parasite_elongation: float = number(1.4, 1, 5)
    parasite_packing: float = number(1.0, 0.5, 5)  # between centres, in parasite diameters
    kinetoplast: float = number(1.8, 0, 20)
    kinetoplast_um: float = number(0.22, 0.1, 2)  # the deviation across it
    kinetoplast_elongation: float = number(1.8, 1, 5)
    parasite_nucleus: float = number(0.7, 0, 20)
    kinetoplast_offset_um: float = number(1.15, 0, 20)

    dna_haze: float = number(0.06, 0, 20)
    haze_lumps: float = number(0.15, 0, 1)
    haze_grain: float = number(0.0, 0, 1)  # fine granules and streaks, as of mitochondria and stained RNA
    dna_specks: float = number(0.05, 0, 20)
    stain_haze: float = number(0.05, 0, 20)
    stain_specks: float = number(0.1, 0, 20)
    stain_hollow: float = number(0.2, 0, 1)
    stain_dome: float = number(0.0, 0, 5)
    stain_aggregates: int = number(0, 0, 1000, whole=True)  # as large and bright as parasites, with no DNA
    stain_grain: float = number(0.12, 0, 1)
    stain_in_dna: float = number(0.0, 0, 20)
    cytoplasm_in_nucleus: float = number(1.0, 0, 20)
    seam: float = number(0.3, 0, 1)
    debris: int = number(8, 0, 1000, whole=True)

    blur_um: float = number(0.35, 0, 20)
    defocus_um: float = number(0.6, 0, 20)
    flare: float = number(0.1, 0, 20)
    glow: float = number(0.0, 0, 20)  # wider than the flare, as from the depth of a cell in a widefield image
    shading: float = number(0.3, 0, 0.95)
    background: float = number(0.05, 0, 20)
    dna_photons: float = number(400, 0, 1e6)
    cytoplasm_photons: float = number(250, 0, 1e6)
    stain_photons: float = number(400, 0, 1e6)
    smear_px: float = number(0.0, 0, 5)  # smoothing after the camera, as from resampling or denoising
    hot_pixels: int = number(0, 0, 100_000, whole=True)
    read_noise: float = number(3.0, 0, 100)
    gain: float = number(4.0, 0.01, 1000)
    offset: float = number(200.0, 0, 60000)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height_px, self.width_px
