"""Where a simulated field's cells, nuclei and parasites lie."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.simulation.scene import Scene
from paracount.imaging.drawing import Canvas, Region, outline_level
from paracount_kernels.backend import Array

_PLACEMENT_TRIES = 40
# Two nuclei that are nearer than this share of the sum of their radii would lie on top of each other.
_NEAREST_NUCLEI = 0.92
# A swollen cell pushes its neighbours aside, as if it were this many times as thick.
_NEST_PRESSURE = 4


@dataclass(frozen=True)
class Nucleus:
    host: int
    centre: Array
    radius: float
    region: Region
    level: Array


@dataclass(frozen=True)
class Nest:
    """The oval body of a cell that its parasites fill."""

    parasites: int
    centre: Array
    radii: Array
    angle: float

    def clears(self, point: Array, margin: float) -> bool:
        offsets = np.array([_direction(self.angle), _direction(self.angle + np.pi / 2)]) @ (point - self.centre)
        return bool(np.linalg.norm(offsets / (self.radii + margin)) > 1)


@dataclass(frozen=True)
class Cell:
    centre: Array
    radius: float
    angle: float
    nucleus_stretch: float
    spindle: bool
    nuclei: int
    nest: Nest | None = None

    @property
    def ring_radius(self) -> float:
        """Several nuclei lie side by side in a ring."""
        return float(1.02 * self.radius / np.sin(np.pi / self.nuclei)) if self.nuclei > 1 else 0.0

    def nucleus_centres(self) -> list[Array]:
        turns = self.angle + np.pi + 2 * np.pi * np.arange(self.nuclei) / self.nuclei
        return [self.centre + self.ring_radius * _direction(turn) for turn in turns]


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
    vacuoles: list[tuple[Array, float]]
    """Centres and radii."""
    promastigotes: Array


def _direction(angle: float) -> Array:
    return np.array([np.sin(angle), np.cos(angle)])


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
    vacuoles = []
    for host, (cell, region) in enumerate(zip(cells, regions, strict=True), 1):
        if cell.nest or rng.random() < scene.infected_share:
            places = np.argwhere(room[region] == host) + np.array([region[0].start, region[1].start])
            places = places * scene.pixel_um
            count = cell.nest.parasites if cell.nest else int(rng.geometric(1 / scene.parasites_per_infected))
            if cell.nest:
                parasites.append(_fill(rng, scene, places, count))
            elif scene.vacuole_share and len(places) and rng.random() < scene.vacuole_share:
                centre, radius = rng.choice(places), np.clip(count * scene.parasite_um / 4, 3, 9)
                lining = np.abs(np.linalg.norm(places - centre, axis=1) - radius + scene.parasite_um / 2) < 0.7
                parasites.append(_cluster(rng, scene, places[lining], count))
                vacuoles.append((centre, radius))
            else:
                parasites.append(_cluster(rng, scene, places, count))
            hosts.append(np.full(len(parasites[-1]), host))
    glass = np.argwhere(canvas.blur((cell_labels > 0).astype(np.float32), 1.5) < 0.02)
    parasites.append(
        glass[rng.integers(len(glass), size=scene.free_parasites)] * scene.pixel_um if len(glass) else glass
    )
    hosts.append(np.zeros(len(parasites[-1]), int))
    rims = np.argwhere((depth > 0) & (depth < 0.1)) * scene.pixel_um if scene.promastigotes else np.empty((0, 2))
    attached = rng.choice(rims, scene.promastigotes) if len(rims) else rims
    placed = np.concatenate(parasites), np.concatenate(hosts)
    return Culture(cells, nuclei, cell_labels, depth, nucleus_labels, *placed, vacuoles, attached)


def _seed_nests(rng: np.random.Generator, scene: Scene, extent: Array) -> list[Cell]:
    cells: list[Cell] = []
    for _ in range(scene.nests * _PLACEMENT_TRIES):
        radius = scene.nucleus_um / 2 * float(rng.lognormal(0.1, scene.nucleus_size_spread))
        count, stretch = max(round(scene.parasites_per_nest * rng.uniform(0.6, 1.4)), 1), rng.uniform(1, 1.7)
        # The parasites keep clear of the body's thin rim.
        size = np.sqrt(count * scene.nest_area_um2 / np.pi + radius**2) / 0.88
        nest = Nest(count, rng.uniform(0, extent), size * np.array([stretch, 1 / stretch]), rng.uniform(0, np.pi))
        centre = nest.centre + _direction(nest.angle) * rng.uniform(-0.8, 0.8) * (nest.radii[0] - radius)
        apart = all(cell.nest and cell.nest.clears(nest.centre, size) for cell in cells)
        if apart and (centre >= 0).all() and (centre <= extent).all():
            cells.append(Cell(centre, radius, nest.angle, rng.uniform(1, 1.2), False, 1, nest))
        if len(cells) == scene.nests:
            break
    return cells


def _seed_cells(rng: np.random.Generator, scene: Scene) -> list[Cell]:
    extent = (np.array(scene.shape) - 1) * scene.pixel_um
    cells = _seed_nests(rng, scene, extent)
    nests = [cell.nest for cell in cells if cell.nest]
    centres, radii = np.reshape([cell.centre for cell in cells], (-1, 2)), np.array([cell.radius for cell in cells])
    for _ in range(scene.hosts):
        radius = scene.nucleus_um / 2 * float(rng.lognormal(0, scene.nucleus_size_spread))
        stretch = float(np.exp(abs(rng.normal(1, 0.6) * scene.nucleus_elongation) / 2))
        nuclei = 2 if rng.random() < scene.binucleate_share else 1
        if scene.giant_share and rng.random() < scene.giant_share:
            nuclei = int(rng.integers(3, 8))
        touching = bool(cells) and rng.random() < scene.touching_share
        spacing = scene.touching_distance if touching else max(0.8 * scene.cell_per_nucleus, scene.touching_distance)
        for attempt in range(_PLACEMENT_TRIES):
            centre = rng.uniform(0, extent)
            if touching:
                neighbour, turn = rng.integers(len(centres)), rng.uniform(0, 2 * np.pi)
                distance = (radius + radii[neighbour]) * spacing * rng.uniform(1, 1.25)
                centre = centres[neighbour] + distance * _direction(turn)
            spindle = nuclei == 1 and rng.random() < scene.spindle_share
            cell = Cell(centre, radius, rng.uniform(0, np.pi), stretch if nuclei == 1 else 1, spindle, nuclei)
            new_centres = np.array(cell.nucleus_centres())
            gaps = np.linalg.norm(centres[:, None] - new_centres, axis=2) / (radii[:, None] + radius)
            allowed = max(_NEAREST_NUCLEI * stretch**0.5, spacing * (0.99 - 0.3 * attempt / _PLACEMENT_TRIES))
            free = (gaps > allowed).all() and all(
                nest.clears(centre, cell.ring_radius + 0.6 * radius) for nest in nests
            )
            if free and (new_centres >= 0).all() and (new_centres <= extent).all():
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
    pressures = canvas.blank()
    for host, cell in enumerate(cells, 1):
        radius = cell.radius * scene.cell_per_nucleus * rng.uniform(0.85, 1.15) * cell.nuclei**0.4
        stretch = rng.uniform(1.45, 2.0) if cell.spindle else rng.uniform(1, 1.25)
        centre, (long, short) = (
            (cell.nest.centre, cell.nest.radii) if cell.nest else (cell.centre, (radius * stretch, radius / stretch))
        )
        region, along, across = canvas.around(centre, 1.5 * long, cell.angle)
        along, across = along / long, across / short
        if cell.spindle:
            across = (across + float(rng.normal(0, 0.3)) * along**2) * (1 + 1.2 * along**2)
        cell_depth = 1 - outline_level(rng, along, across, 0.07)
        pressure = cell_depth * (_NEST_PRESSURE if cell.nest else 1)
        claimed = pressure > pressures[region]
        cell_labels[region][claimed], depth[region][claimed] = host, cell_depth[claimed]
        pressures[region][claimed] = pressure[claimed]
        regions.append(region)
    return cell_labels, depth, regions


def _fill(rng: np.random.Generator, scene: Scene, places: Array, count: int) -> Array:
    """Up to `count` of the places, spread over them all. A cell is thickest in its middle, so more lie there."""
    count = min(count, round(1.3 * len(places) * scene.pixel_um**2 / scene.nest_area_um2))
    if not count:
        return places[:0]
    places = rng.choice(places, 5 * count) + rng.uniform(-0.5, 0.5, (5 * count, 2)) * scene.pixel_um
    from_middle = np.linalg.norm(places - places.mean(axis=0), axis=1)
    spacings = np.sqrt(scene.nest_area_um2) * (0.55 + 0.25 * from_middle / from_middle.max())
    free, chosen = np.ones(len(places), bool), list[int]()
    while free.any() and len(chosen) < count:
        chosen.append(int(free.argmax()))
        free &= np.linalg.norm(places - places[chosen[-1]], axis=1) > spacings[chosen[-1]]
    return np.asarray(places[chosen])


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
