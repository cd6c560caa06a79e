"""Where a simulated field's cells, nuclei and parasites lie."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.simulation.scene import Scene
from paracount.imaging.drawing import Canvas, Region, outline_level
from paracount_kernels.backend import Array

_PLACEMENT_TRIES = 40
# Two nuclei that are nearer than this share of the sum of their radii would lie on top of each other.
_NEAREST_NUCLEI = 0.92


@dataclass(frozen=True)
class Nucleus:
    host: int
    centre: Array
    radius: float
    region: Region
    level: Array


@dataclass(frozen=True)
class Cell:
    centre: Array
    radius: float
    angle: float
    nucleus_stretch: float
    spindle: bool
    nuclei: int

    def nucleus_centres(self) -> list[Array]:
        step = 1.02 * self.radius * np.array([np.sin(self.angle), np.cos(self.angle)])
        return [self.centre] if self.nuclei == 1 else [self.centre - step, self.centre + step]


@dataclass(frozen=True)
class Culture:
    """Hosts are numbered from 1 in the order of `cells`; positions are (y, x) in micrometres."""

    cells: list[Cell]
    nuclei: list[Nucleus]
    cell_labels: Array
    depth: Array
    """Per pixel: 1 at a cell's centre, falling to 0 at its free edge."""
    nucleus_labels: Array
    parasites: Array
    parasite_hosts: Array


def grow_culture(rng: np.random.Generator, scene: Scene, canvas: Canvas) -> Culture:
    cells = _seed_cells(rng, scene)
    nuclei = [
        _shape_nucleus(rng, scene, canvas, host, cell, centre)
        for host, cell in enumerate(cells, 1)
        for centre in cell.nucleus_centres()
    ]
    cell_labels, depth, regions = _spread_cells(rng, scene, canvas, cells)
    nucleus_labels = np.zeros(canvas.shape, np.int32)
    for number, nucleus in enumerate(nuclei, 1):
        nucleus_labels[nucleus.region][nucleus.level < 1] = number
        cell_labels[nucleus.region][nucleus.level < 1] = nucleus.host
    room = np.where(depth > 0.12, cell_labels, 0)
    for nucleus in nuclei:
        room[nucleus.region][nucleus.level < 1 + rng.uniform(-0.3, 1.2) / nucleus.radius] = 0
    parasites: list[Array] = [np.empty((0, 2))]
    hosts = [np.empty(0, int)]
    for host, region in enumerate(regions, 1):
        if rng.random() < scene.infected_share:
            places = np.argwhere(room[region] == host) + np.array([region[0].start, region[1].start])
            count = int(rng.geometric(1 / scene.parasites_per_infected))
            parasites.append(_cluster(rng, scene, places * scene.pixel_um, count))
            hosts.append(np.full(len(parasites[-1]), host))
    glass = np.argwhere(canvas.blur((cell_labels > 0).astype(np.float32), 1.5) < 0.02)
    parasites.append(
        glass[rng.integers(len(glass), size=scene.free_parasites)] * scene.pixel_um if len(glass) else glass
    )
    hosts.append(np.zeros(len(parasites[-1]), int))
    return Culture(cells, nuclei, cell_labels, depth, nucleus_labels, np.concatenate(parasites), np.concatenate(hosts))


def _seed_cells(rng: np.random.Generator, scene: Scene) -> list[Cell]:
    extent = (np.array(scene.shape) - 1) * scene.pixel_um
    cells: list[Cell] = []
    centres, radii = np.empty((0, 2)), np.empty(0)
    for _ in range(scene.hosts):
        radius = scene.nucleus_um / 2 * float(rng.lognormal(0, scene.nucleus_size_spread))
        stretch = float(np.exp(abs(rng.normal(1, 0.6) * scene.nucleus_elongation) / 2))
        nuclei = 2 if rng.random() < scene.binucleate_share else 1
        touching = bool(cells) and rng.random() < scene.touching_share
        spacing = scene.touching_distance if touching else max(0.8 * scene.cell_per_nucleus, scene.touching_distance)
        for attempt in range(_PLACEMENT_TRIES):
            centre = rng.uniform(0, extent)
            if touching:
                neighbour, turn = rng.integers(len(centres)), rng.uniform(0, 2 * np.pi)
                distance = (radius + radii[neighbour]) * spacing * rng.uniform(1, 1.25)
                centre = centres[neighbour] + distance * np.array([np.sin(turn), np.cos(turn)])
            spindle = nuclei == 1 and rng.random() < scene.spindle_share
            cell = Cell(centre, radius, rng.uniform(0, np.pi), stretch if nuclei == 1 else 1, spindle, nuclei)
            new_centres = np.array(cell.nucleus_centres())
            gaps = np.linalg.norm(centres[:, None] - new_centres, axis=2) / (radii[:, None] + radius)
            allowed = max(_NEAREST_NUCLEI * stretch**0.5, spacing * (0.99 - 0.3 * attempt / _PLACEMENT_TRIES))
            if (new_centres >= 0).all() and (new_centres <= extent).all() and (gaps > allowed).all():
                cells.append(cell)
                centres, radii = np.concatenate([centres, new_centres]), np.append(radii, [radius] * nuclei)
                break
    return cells


def _shape_nucleus(
    rng: np.random.Generator, scene: Scene, canvas: Canvas, host: int, cell: Cell, centre: Array
) -> Nucleus:
    long, short = cell.radius * cell.nucleus_stretch, cell.radius / cell.nucleus_stretch
    region, along, across = canvas.around(centre, 1.7 * long + 2, cell.angle + rng.normal(0, 0.15))
    level = outline_level(rng, along / long, across / short, scene.nucleus_wobble * rng.uniform(0.2, 1.2))
    return Nucleus(host, centre, cell.radius, region, level)


def _spread_cells(
    rng: np.random.Generator, scene: Scene, canvas: Canvas, cells: list[Cell]
) -> tuple[Array, Array, list[Region]]:
    cell_labels, depth, regions = np.zeros(canvas.shape, np.int32), canvas.blank(), []
    for host, cell in enumerate(cells, 1):
        radius = cell.radius * scene.cell_per_nucleus * rng.uniform(0.85, 1.15) * cell.nuclei**0.4
        stretch = rng.uniform(1.45, 2.0) if cell.spindle else rng.uniform(1, 1.25)
        region, along, across = canvas.around(cell.centre, 1.5 * radius * stretch, cell.angle)
        along, across = along / (radius * stretch), across * stretch / radius
        if cell.spindle:
            across = (across + float(rng.normal(0, 0.3)) * along**2) * (1 + 1.2 * along**2)
        cell_depth = 1 - outline_level(rng, along, across, 0.07)
        claimed = cell_depth > depth[region]
        cell_labels[region][claimed], depth[region][claimed] = host, cell_depth[claimed]
        regions.append(region)
    return cell_labels, depth, regions


def _cluster(rng: np.random.Generator, scene: Scene, places: Array, count: int) -> Array:
    """Up to `count` of the places, packed around one of them, as when amastigotes divide."""
    if not len(places):
        return places
    places = places + rng.uniform(-0.5, 0.5, places.shape) * scene.pixel_um
    scatter = rng.choice([1.0, 4.0, 30.0])
    order = np.linalg.norm(places - rng.choice(places), axis=1) + rng.normal(0, scatter, len(places))
    places = places[np.argsort(order)]
    chosen: list[Array] = []
    while len(places) and len(chosen) < count:
        chosen.append(places[0])
        spacing = scene.parasite_um * scene.parasite_packing * rng.uniform(0.8, 1.05)
        places = places[np.linalg.norm(places - places[0], axis=1) > spacing]
    return np.array(chosen)
