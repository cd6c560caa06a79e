"""Draw a culture in three fluorescence channels."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.simulation.culture import Culture, Nucleus, grow_culture
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.imaging.drawing import Canvas, expose, outline_level
from paracount_kernels.backend import Array

# Each object lies in one of these planes, given as shares of the scene's defocus.
_PLANES = (0.0, 0.5, 1.0)
_PLANE_ODDS = (0.6, 0.28, 0.12)


@dataclass(frozen=True)
class SimulatedField:
    """Positions are (y, x) in pixels. Hosts are numbered from 1, and a free parasite has host 0."""

    scene: Scene
    dna: Array
    cytoplasm: Array
    stain: Array
    hosts: Array
    parasites: Array
    parasite_hosts: Array
    nucleus_labels: Array
    promastigotes: Array
    aggregates: Array


def simulate_field(scene: Scene, seed: int | tuple[int, ...]) -> SimulatedField:
    rng = np.random.default_rng(seed)
    canvas = Canvas(scene.shape, scene.pixel_um)
    culture = grow_culture(rng, scene, canvas)
    painter = _Painter(rng, scene, canvas, culture)
    painter.paint_cytoplasm()
    for nucleus in culture.nuclei:
        painter.paint_nucleus(nucleus)
    for centre, host in zip(culture.parasites, culture.parasite_hosts, strict=True):
        painter.paint_parasite(centre, host)
    for centre in culture.promastigotes:
        painter.paint_promastigote(centre)
    aggregates = rng.uniform(0, scene.shape, (scene.stain_aggregates, 2))
    for centre in aggregates * scene.pixel_um:
        painter.paint_aggregate(centre)
    for _ in range(scene.debris):
        painter.paint_debris()
    dna, cytoplasm, stain = painter.photograph()
    return SimulatedField(
        scene,
        dna,
        cytoplasm,
        stain,
        hosts=np.reshape([cell.centre for cell in culture.cells], (-1, 2)) / scene.pixel_um,
        parasites=culture.parasites / scene.pixel_um,
        parasite_hosts=culture.parasite_hosts,
        nucleus_labels=culture.nucleus_labels,
        promastigotes=culture.promastigotes / scene.pixel_um,
        aggregates=aggregates,
    )


class _Painter:
    def __init__(self, rng: np.random.Generator, scene: Scene, canvas: Canvas, culture: Culture) -> None:
        self.rng, self.scene, self.canvas, self.culture = rng, scene, canvas, culture
        self.dna, self.cytoplasm, self.stain = (np.zeros((len(_PLANES), *scene.shape), np.float32) for _ in range(3))
        hosts = len(culture.cells) + 1
        self.host_planes = rng.choice(len(_PLANES), hosts, p=_PLANE_ODDS)
        self.host_dna = rng.lognormal(0, scene.nucleus_brightness_spread, hosts)
        self.host_stain = rng.lognormal(0, 0.25, hosts)
        self.chromatin = canvas.texture(rng, 1.1, scene.chromatin) * canvas.texture(rng, 3.5, scene.chromatin * 0.7)
        self.granules = canvas.texture(rng, 0.9, scene.stain_grain)

    def _direction(self) -> Array:
        turn = self.rng.uniform(0, 2 * np.pi)
        return np.array([np.sin(turn), np.cos(turn)])

    def _add_dot(self, image: Array, centre: Array, sigma: float, height: float) -> None:
        self.canvas.add_spot(image, centre, (sigma * self.rng.uniform(1, 1.5), sigma), self.rng.uniform(0, 3.2), height)

    def paint_cytoplasm(self) -> None:
        rng, scene, canvas, cell_labels = self.rng, self.scene, self.canvas, self.culture.cell_labels
        seams = (cell_labels != np.roll(cell_labels, 1, 0)) | (cell_labels != np.roll(cell_labels, 1, 1))
        seams = np.clip(canvas.blur(seams.astype(np.float32), 0.6) * 1.5 / scene.pixel_um, 0, 1)
        brightness = rng.lognormal(0, 0.25, len(self.host_dna)).astype(np.float32)
        brightness[0] = 0
        thickness = brightness[cell_labels] * (0.35 + self.culture.depth) * (1 - scene.seam * seams)
        for centre, radius in self.culture.vacuoles:
            region, along, across = canvas.around(centre, radius + 1)
            thickness[region] *= 1 - 0.7 * canvas.fill(np.hypot(along, across) / radius, radius)
        self.cytoplasm[0] += thickness * canvas.texture(rng, 1.5, 0.12) * canvas.texture(rng, 6, 0.15)
        self.cytoplasm[0][self.culture.nucleus_labels > 0] *= scene.cytoplasm_in_nucleus
        lumps = canvas.texture(rng, 0.6 * scene.nucleus_um, scene.haze_lumps)
        inside = np.argwhere(self.culture.depth > 0.25) * scene.pixel_um
        channels = (
            (self.dna, scene.dna_haze, scene.dna_specks, 0.45),
            (self.stain, scene.stain_haze, scene.stain_specks, 0.36),
        )
        for planes, haze, specks, widest in channels:
            grain = self._grain() if scene.haze_grain else 1
            planes[0] += haze * thickness * canvas.texture(rng, 2, rng.uniform(0.03, 0.2)) * lumps * grain
            count = int(len(self.culture.cells) * rng.uniform(1, 8)) if specks and len(inside) else 0
            for centre in inside[rng.integers(len(inside) or 1, size=count)]:
                self._add_dot(planes[0], centre, rng.uniform(0.15, widest), specks * rng.lognormal(0.3, 0.5))

    def _grain(self) -> Array:
        """A factor around 1, of granules and thin ridges that come in patches."""
        rng, canvas = self.rng, self.canvas
        granules = canvas.texture(rng, rng.uniform(0.6, 1.4), 0.7) - 1.2
        ridges = np.exp(-np.square(np.log(canvas.texture(rng, rng.uniform(4, 14), 1)) / 0.15))
        patches = np.minimum(canvas.texture(rng, 15, 0.7), 3)
        return np.asarray((1 + self.scene.haze_grain * patches * (granules + rng.uniform(0, 2) * ridges)).clip(0))

    def paint_nucleus(self, nucleus: Nucleus) -> None:
        rng, scene, canvas = self.rng, self.scene, self.canvas
        image, brightness = self.dna[self.host_planes[nucleus.host]], self.host_dna[nucleus.host]
        disc = canvas.fill(nucleus.level, nucleus.radius)
        dome = 1 + rng.uniform(-0.3, 1) * scene.nucleus_dome * (0.5 - np.minimum(nucleus.level, 1) ** 2)
        dying = rng.random() < scene.dying_share
        pattern = self.chromatin[nucleus.region] * dome * (0.45 if dying else 1)
        for _ in range(rng.integers(1, 4) if scene.nucleoli else 0):
            centre = nucleus.centre + self._direction() * rng.uniform(0, 0.6) * nucleus.radius
            hole = self._distances(nucleus, centre)
            pattern = pattern * (1 - scene.nucleoli * canvas.fill(hole / (rng.uniform(0.12, 0.26) * nucleus.radius), 1))
        image[nucleus.region] += brightness * disc * pattern
        for _ in range(rng.poisson(1.3 * nucleus.radius) if scene.chromocentres else 0):
            centre = nucleus.centre + self._direction() * 0.8 * np.sqrt(rng.random()) * nucleus.radius
            self._add_dot(
                image, centre, rng.uniform(0.3, 0.6), brightness * scene.chromocentres * rng.uniform(0.4, 1.3)
            )
        for _ in range(rng.integers(3, 9) if dying else 0):
            centre = nucleus.centre + self._direction() * rng.uniform(0.2, 0.75) * nucleus.radius
            self._add_disc(image, centre, rng.uniform(0.18, 0.35) * nucleus.radius, brightness * rng.uniform(0.8, 2))
        if rng.random() < scene.micronucleus_share:
            centre = nucleus.centre + self._direction() * (1.15 * nucleus.radius + rng.uniform(1.5, 3))
            self._add_disc(image, centre, rng.uniform(1.2, 2.1), brightness * rng.uniform(0.5, 1))

    def _distances(self, nucleus: Nucleus, point: Array) -> Array:
        y, x = np.ogrid[nucleus.region]
        return np.asarray(np.hypot(y * self.scene.pixel_um - point[0], x * self.scene.pixel_um - point[1]))

    def _add_disc(self, image: Array, centre: Array, radius: float, height: float, wobble: float = 0.03) -> None:
        region, along, across = self.canvas.around(centre, 2 * radius + 1)
        level = outline_level(self.rng, along / radius, across / radius, wobble)
        image[region] += height * self.canvas.fill(level, radius)

    def paint_parasite(self, centre: Array, host: int) -> None:
        rng, scene, canvas = self.rng, self.scene, self.canvas
        plane = self.host_planes[host] if rng.random() < 0.7 else rng.choice(len(_PLANES), p=_PLANE_ODDS)
        radius = scene.parasite_um / 2 * rng.lognormal(0, 0.08)
        stretch = (scene.parasite_elongation * rng.uniform(0.85, 1.15)) ** 0.5
        heading = self._direction()
        angle = float(np.arctan2(*heading))
        region, along, across = canvas.around(centre, radius * stretch + 1.5, angle)
        along, across = along / (radius * stretch), across * stretch / radius
        level = np.hypot(along, across * (1 + 0.25 * along**2))
        body = canvas.fill(level, radius) * (1 - scene.stain_hollow * np.exp(-3 * level**2)) * self.granules[region]
        body *= self.host_stain[host] * rng.lognormal(0, 0.15) * np.exp(-scene.stain_dome * level**2)
        # Neighbours press on each other more than they overlap.
        stain = self.stain[plane][region]
        stain += np.maximum(body - 0.7 * stain, 0.3 * body)
        self.dna[plane][region] += (scene.stain_in_dna + 0.3 * scene.dna_haze) * body
        self._add_parasite_dna(self.dna[plane], centre, heading, radius, self.host_dna[host] ** 0.5)

    def _add_parasite_dna(self, image: Array, centre: Array, heading: Array, radius: float, brightness: float) -> None:
        rng, scene = self.rng, self.scene
        offset = heading * scene.kinetoplast_offset_um * rng.uniform(0.5, 1.15)
        brightness *= rng.lognormal(0, 0.25)
        nucleus = scene.parasite_nucleus * brightness * rng.lognormal(0, 0.2)
        self._add_disc(image, centre - 0.4 * offset, 0.45 * radius * rng.uniform(0.85, 1.15), nucleus)
        rod = scene.kinetoplast_um * scene.kinetoplast_elongation * rng.uniform(0.75, 1.25), scene.kinetoplast_um
        across = float(np.arctan2(*heading)) + np.pi / 2
        self.canvas.add_spot(image, centre + 0.6 * offset, rod, across, scene.kinetoplast * brightness)

    def paint_promastigote(self, centre: Array) -> None:
        """A spindle, with a flagellum at the end that holds its kinetoplast."""
        rng, canvas, heading = self.rng, self.canvas, self._direction()
        angle, length, width = float(np.arctan2(*heading)), rng.uniform(4.5, 7), rng.uniform(0.7, 1.1)
        region, along, across = canvas.around(centre, length + 1, angle)
        bent = across + float(rng.normal(0, 0.03)) * along**2
        level = np.hypot(along / length, bent / width * (1 + 0.5 * (along / length) ** 2))
        self.stain[0][region] += rng.lognormal(0, 0.25) * canvas.fill(level, width) * self.granules[region]
        canvas.add_spot(self.stain[0], centre + 1.7 * length * heading, (0.5 * length, 0.15), angle, 0.4)
        self._add_parasite_dna(self.dna[0], centre, 2 * heading, 1.3, 1)

    def paint_aggregate(self, centre: Array) -> None:
        self._add_disc(self.stain[0], centre, self.rng.uniform(0.5, 1.5), self.rng.uniform(0.3, 1.5), wobble=0.15)

    def paint_debris(self) -> None:
        rng = self.rng
        centre = rng.uniform(0, self.scene.shape) * self.scene.pixel_um
        channels = [planes[rng.integers(len(_PLANES))] for planes in (self.dna, self.stain) if rng.random() < 0.65]
        kind, size, angle = rng.choice(4, p=(0.3, 0.3, 0.3, 0.1)), rng.uniform(0, 1), rng.uniform(0, np.pi)
        for image in channels:
            if kind == 0:  # a fibre
                self.canvas.add_spot(image, centre, (6 + 20 * size, rng.uniform(0.4, 2)), angle, rng.uniform(0.3, 3))
            elif kind == 1:  # dust far out of focus
                self._add_dot(image, centre, 4 + 14 * size, rng.uniform(0.03, 0.4))
            elif kind == 3:  # a crystal of stain
                self._add_disc(image, centre, 3 + 20 * size, rng.uniform(8, 60), wobble=rng.uniform(0, 0.15))
            else:  # a ragged flake
                for _ in range(4):
                    shard = centre + rng.normal(0, 0.6 + size, 2)
                    self._add_disc(image, shard, 0.8 + size, rng.uniform(0.1, 1.5), wobble=0.2)

    def photograph(self) -> list[Array]:
        rng, scene, canvas = self.rng, self.scene, self.canvas
        light = canvas.vignette(rng, scene.shading)
        images = []
        backgrounds = scene.background, 0.3 * scene.background, 0.1 * scene.background
        exposures = scene.dna_photons, scene.cytoplasm_photons, scene.stain_photons
        channels = zip((self.dna, self.cytoplasm, self.stain), exposures, backgrounds, strict=True)
        for planes, photons, background in channels:
            sharp = sum(
                canvas.blur(plane, float(np.hypot(scene.blur_um, share * scene.defocus_um)))
                for plane, share in zip(planes, _PLANES, strict=True)
            )
            glow = scene.flare * canvas.blur(np.asarray(sharp), 2.5) + background * canvas.texture(
                rng, 12, scene.haze_lumps / 6
            )
            if scene.glow:
                glow = glow + scene.glow * canvas.blur(np.asarray(sharp), 6)
            expected = (sharp + glow) * light * photons
            expected.flat[rng.integers(expected.size, size=scene.hot_pixels)] += photons * rng.lognormal(
                0.7, 1, scene.hot_pixels
            )
            image = expose(rng, expected, scene.read_noise, scene.gain, scene.offset)
            images.append(canvas.blur(image, scene.smear_px * scene.pixel_um))
        return images
