"""Fields of ovals and dots, drawn by code that shares nothing with the simulator. No model has learned from them."""

from dataclasses import dataclass

import cv2
import numpy as np

FINE = 4


@dataclass
class PlainField:
    channels: dict
    nuclei: np.ndarray
    loads: np.ndarray


class Sheet:
    """Lengths are in micrometres. It is drawn four times as finely as it is photographed."""

    def __init__(self, side_um, pixel_um, seed):
        self.rng, self.unit, self.side = np.random.default_rng(seed), pixel_um / FINE, round(side_um / pixel_um)
        self.dna, self.stain, self.cytoplasm = np.zeros((3, FINE * self.side, FINE * self.side), np.float32)

    def oval(self, image, centre, long, short, level, degrees=None):
        degrees = self.rng.uniform(0, 180) if degrees is None else degrees
        cv2.ellipse(image, (tuple(centre[::-1] / self.unit), (long / self.unit, short / self.unit), degrees), level, -1)

    def scatter(self, centre, count, nearest, farthest, apart):
        points = np.empty((0, 2))
        for _ in range(200 * count):
            turn, radius = self.rng.uniform(0, 2 * np.pi), np.sqrt(self.rng.uniform(nearest**2, farthest**2))
            point = centre + radius * np.array([np.sin(turn), np.cos(turn)])
            if (np.linalg.norm(points - point, axis=1) > apart).all():
                points = np.vstack([points, point])
            if len(points) == count:
                break
        return points

    def photograph(self, blur_um):
        def taken(image):
            small = cv2.resize(image, (self.side, self.side), interpolation=cv2.INTER_AREA)
            soft = cv2.GaussianBlur(small, (0, 0), blur_um / self.unit / FINE)
            return (self.rng.poisson(soft + 30) + self.rng.normal(100, 3, soft.shape)).astype(np.uint16)

        return {"dna": taken(self.dna), "stain": taken(self.stain), "cytoplasm": taken(self.cytoplasm)}


def spotted_cells(spot_um=2.5, dna=False, pixel_um=0.5, infected=0.5, seed=0, blur_um=0.3, specks=0.0, haze=0.0):
    """36 cells with separate spots in a parasite stain. `specks` is the brightness of two false ones in each."""
    sheet, loads = Sheet(260, pixel_um, seed), []
    nuclei = 30 + 40 * np.indices((6, 6)).reshape(2, -1).T + sheet.rng.uniform(-3, 3, (36, 2))
    for centre in nuclei:
        sheet.oval(sheet.cytoplasm, centre, 33, 31, 200)
        sheet.oval(sheet.stain, centre, 33, 31, haze)
        sheet.oval(sheet.dna, centre, 11, 9, sheet.rng.uniform(500, 900))
        load = sheet.rng.integers(1, 7) * (sheet.rng.random() < infected)
        spots = sheet.scatter(centre, load + 2, 6.5 + spot_um / 2, 15.5 - spot_um / 2, 1.5 + spot_um)
        for spot in spots[2:]:
            sheet.oval(sheet.stain, spot, 1.1 * spot_um, 0.9 * spot_um, sheet.rng.uniform(700, 1200))
            sheet.oval(sheet.dna, spot, 1.3, 1.1, dna * sheet.rng.uniform(700, 1100))
        for spot in spots[:2] if specks else ():
            sheet.oval(sheet.stain, spot, spot_um, spot_um, specks * sheet.rng.uniform(0.7, 1.2))
        loads.append(len(spots) - 2)
    return PlainField(sheet.photograph(blur_um), nuclei / pixel_um, np.array(loads))


def nest(count, apart_um=2.4, dot_um=1.2, pixel_um=0.5, seed=0, blur_um=0.3):
    """The first cell is full of dots of DNA, and eight clean ones lie around it."""
    radius = np.sqrt(7**2 + count * 0.62 * apart_um**2)
    sheet, middle = Sheet(2 * radius + 90, pixel_um, seed), np.full(2, radius + 45)
    turns = np.arange(8) * np.pi / 4 + sheet.rng.uniform(0, 1)
    nuclei = np.vstack([middle, middle + (radius + 11) * np.column_stack([np.sin(turns), np.cos(turns)])])
    sheet.oval(sheet.dna, middle, 2 * radius + 3, 2 * radius + 3, 40)
    for centre in nuclei:
        sheet.oval(sheet.dna, centre, 12, 10, sheet.rng.uniform(600, 900))
    dots = sheet.scatter(middle, count, 7, radius, apart_um)
    for dot in dots:
        sheet.oval(sheet.dna, dot, 1.15 * dot_um, 0.85 * dot_um, sheet.rng.uniform(700, 1300))
    return PlainField(sheet.photograph(blur_um), nuclei / pixel_um, np.array([len(dots)] + [0] * 8))
