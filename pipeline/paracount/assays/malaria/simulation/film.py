"""The layers of a stained film, and the marks from which everything on it is drawn."""

from dataclasses import dataclass, field

import numpy as np

from paracount.assays.malaria.simulation.scene import Smear
from paracount.imaging.drawing import Canvas, Region, outline_level
from paracount_kernels.backend import Array

CELL_RADIUS_UM = 3.75
HAEMOGLOBIN, CYTOPLASM, CHROMATIN, EOSIN, PIGMENT, SHADOW = range(6)


@dataclass(frozen=True)
class Shape:
    """A drawn outline: per pixel of `region`, a level that is 1 on it, and the share of the pixel inside."""

    region: Region
    level: Array
    inside: Array
    along: Array
    across: Array


@dataclass
class Film:
    """Each layer holds how much of one stain lies on each pixel. Positions are (y, x) in micrometres."""

    scene: Smear
    rng: np.random.Generator
    canvas: Canvas = field(init=False)
    layers: Array = field(init=False)
    _grain: Array = field(init=False)

    def __post_init__(self) -> None:
        self.canvas = Canvas(self.scene.shape, self.scene.pixel_um)
        self.layers = np.zeros((SHADOW + 1, *self.scene.shape), np.float32)
        self._grain = np.log(self.canvas.texture(self.rng, self.rng.uniform(0.3, 0.55), 1))

    def angle(self) -> float:
        return float(self.rng.uniform(0, 2 * np.pi))

    def vary(self, value: float, spread: float = 0.25) -> float:
        return float(value * np.exp(self.rng.normal(0, spread)))

    def step(self, length: float, angle: float | None = None) -> Array:
        angle = self.angle() if angle is None else angle
        return np.array([length * np.sin(angle), length * np.cos(angle)])

    def near(self, centre: Array, radius: float) -> Array:
        return np.asarray(centre + self.step(radius * np.sqrt(self.rng.random())))

    def shape(self, centre: Array, radius: float, stretch: float, wobble: float, angle: float | None = None) -> Shape:
        """An uneven ellipse with the area of the circle, `stretch` times as long as it is wide."""
        long, short = radius * stretch**0.5, radius / stretch**0.5
        reach = max(long, short) * (1.25 + 3 * wobble) + 0.3
        region, along, across = self.canvas.around(centre, reach, self.angle() if angle is None else angle)
        level = outline_level(self.rng, along / np.float32(long), across / np.float32(short), wobble)
        return Shape(region, level, self.canvas.fill(level, radius), along, across)

    def paint(self, layer: int, shape: Shape, amount: float | Array, grain: float = 0.0) -> None:
        self.layers[layer][shape.region] += amount * shape.inside * np.exp(grain * self._grain[shape.region])

    def displace(self, shape: Shape, share: float) -> None:
        """Remove haemoglobin, as a parasite's body does."""
        self.layers[HAEMOGLOBIN][shape.region] *= 1 - share * shape.inside

    def dot(self, layer: int, centre: Array, radius: float, amount: float) -> None:
        self.canvas.add_spot(self.layers[layer], centre, (self.vary(radius), radius * 0.8), self.angle(), amount)

    def density(self) -> Array:
        """Rows and columns of red, green and blue density, before the optics."""
        scene, vary = self.scene, self.vary
        colours = [
            np.array([scene.cell_red, 1, scene.cell_blue]) * scene.cell_density,
            np.array([vary(1.5 * scene.stain_red, 0.15), 1, vary(0.7 * scene.stain_blue)]) * scene.cytoplasm,
            np.array([vary(0.8 * scene.stain_red, 0.2), 1, vary(1.2 * scene.stain_blue, 0.15)]) * scene.chromatin,
            np.array([vary(0.3 * scene.stain_red), 1, vary(0.4, 0.15)]) * scene.stippling,
            np.array([vary(0.68, 0.2), 1, vary(1.6, 0.18)]),
            np.array([vary(0.95, 0.08), 1, vary(1.0, 0.08)]),
        ]
        return np.asarray(np.tensordot(self.layers, np.array(colours, np.float32), (0, 0)))
