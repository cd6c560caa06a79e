"""Batches of patches for the malaria network. They are cut and varied on the device that trains it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from networks import joined
from smear_bystanders import dust, platelets, small_platelet, white_cell
from smear_grafts import howell_jolly_body, ring, speck, water_mark
from smear_mature_forms import crescent, schizont, trophozoite
from smear_patches import LONE_DOT, NOTHING, SPOT, UNSTAGED, Picture, label_of
from smear_restaining import OFFSETS, Dice, each, haemoglobin, restained
from smear_shapes import SPACING_UM

from paracount.assays.malaria.densities import GLASS, GREEN, UNIT
from paracount.assays.malaria.findings import GAMETOCYTE, RING, SCHIZONT, TROPHOZOITE
from paracount.assays.malaria.second_look import USUAL_DENSITY

PARASITE_SHARE, CROP_SHARE, GRAFTED_SHARE, OVERLAPPED_SHARE = 0.42, 0.14, 0.1, 0.08
GRAFTED_MATURE_SHARE = 0.25
# What is drawn onto real cells, its label, and its share of the patches.
DRAWN = (
    (ring, label_of(RING), 0.09),
    (speck, NOTHING, 0.03),
    (howell_jolly_body, LONE_DOT, 0.03),
    (small_platelet, LONE_DOT, 0.015),
    (water_mark, NOTHING, 0.04),
)
# The same of larger things, and how often they lie on the glass between the cells.
DRAWN_LARGE = (
    (platelets, NOTHING, 0.04, 1),
    (white_cell, NOTHING, 0.05, 1),
    (dust, NOTHING, 0.015, 0.5),
    (trophozoite, label_of(TROPHOZOITE), 0.02, 0),
    (schizont, label_of(SCHIZONT), 0.015, 0.5),
    (crescent, label_of(GAMETOCYTE), 0.015, 0.8),
)
_DRAWINGS, _PLACES_TRIED, _FAINT_STAIN = 3000, 12, 0.15
# Where to look for bare glass about a place.
_PROBES_UM = torch.tensor([[0, -2.5, 2.5, 0, 0], [0, 0, 0, -2.5, 2.5]], device=OFFSETS.device)


@dataclass
class Source:
    """`noise` is the share of its parasites that are no parasites, and of its likely finds that are unmarked ones."""

    pictures: list
    spots: np.ndarray
    share: float
    noise: float
    white_cells: bool = False
    large: bool = False
    on_glass: float = 0


def _grafts(densities, centres, labels, share, noise):
    """As a source of its own, with no red cells."""
    pictures = [
        Picture(
            np.rint(np.pad(one, [(1, 1), (1, 1), (0, 0)]) * UNIT + GLASS).clip(0).astype(np.uint16),
            1 / SPACING_UM,
            np.full(3, USUAL_DENSITY, np.float32),
            np.empty((0, 2)),
        )
        for one in densities
    ]
    rows = [
        (number, centre + 1, label, 1, 0, 1) for number, (centre, label) in enumerate(zip(centres, labels, strict=True))
    ]
    return Source(pictures, np.array(rows, SPOT), share, noise)


def _drawn_grafts(rng):
    for drawing, label, share in DRAWN:
        drawn = [drawing(rng) for _ in range(_DRAWINGS)]
        yield _grafts(drawn, [np.subtract(one.shape[:2], 1) / 2 for one in drawn], [label] * _DRAWINGS, share, 0.02)


def _large_grafts(rng):
    for drawing, label, share, on_glass in DRAWN_LARGE:
        densities, places = zip(*(drawing(rng) for _ in range(_DRAWINGS)), strict=True)
        yield replace(_grafts(densities, places, [label] * _DRAWINGS, share, 0.01), large=True, on_glass=on_glass)


def _cropped_grafts(kinds, rng):
    for crops in kinds:
        densities = [crop.densities * rng.uniform(0.9, 1.5) for crop in crops]
        labels = [label_of(crop.stage) for crop in crops]
        yield _grafts(densities, [crop.centre for crop in crops], labels, CROP_SHARE / len(kinds), 0.1)


class Batches:
    """Patches on which the network was wrong come again sooner, and rare stages more often than they occur.

    `crops` has a list for each kind, and the kinds are drawn equally often.
    """

    def __init__(self, smears, crops, seed):
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        grafts = [*_drawn_grafts(rng), *_large_grafts(rng), *_cropped_grafts(crops, rng)]
        pictures = [picture for source in smears + grafts for picture in source.pictures]
        self.levels = joined(one.levels.reshape(-1, 3).clip(0, 32767).view(np.int16) for one in pictures)
        self.shapes = joined([one.levels.shape[:2]] for one in pictures)
        self.first_pixels = self.shapes.prod(1).cumsum(0) - self.shapes.prod(1)
        self.px_per_um = joined([one.px_per_um] for one in pictures)
        self.colours = joined([one.cell_colour] for one in pictures)
        self.cells = joined(one.free_cells for one in pictures)
        self.cell_counts = joined([len(one.free_cells)] for one in pictures)
        self.first_cells = self.cell_counts.cumsum(0) - self.cell_counts
        hosts = [np.array([len(one.free_cells) > 0 for one in source.pictures]) for source in smears]
        self.host_odds = joined(one * source.share / one.sum() for one, source in zip(hosts, smears, strict=True))
        self._list_spots(smears, grafts)

    def _list_spots(self, smears, grafts):
        """A group is the parasites of one source, or its other spots, or one kind of graft. Its share is fixed."""
        spots, shares, first_picture = [], [], 0
        of_smears = 1 - sum(source.share for source in grafts)
        for number, source in enumerate(smears + grafts):
            table, is_graft = source.spots, number >= len(smears)
            parasite, labels = table["label"] != NOTHING, table["label"] + 1
            spots.append(
                {
                    **{name: table[name] for name in ("place", "label", "error")},
                    "picture": first_picture + table["picture"],
                    "weight": table["weight"] / np.bincount(labels, table["weight"])[labels] ** 0.4,
                    "least_error": np.where(parasite | is_graft, 0.6, 0.01),
                    "noise": source.noise * table["doubt"],
                    "group": 2 * number + (parasite | is_graft),
                    "is_graft": np.full(len(table), is_graft),
                    "white_cells": np.full(len(table), source.white_cells),
                    "large": np.full(len(table), source.large),
                    "on_glass": np.where(table["label"] == label_of(SCHIZONT), 0.5, source.on_glass),
                }
            )
            shares.append([source.share * (not is_graft), source.share * (is_graft or parasite.any())])
            first_picture += len(source.pictures)
        shares = np.array(shares)
        shares[: len(smears)] *= (
            of_smears * np.array([1 - PARASITE_SHARE, PARASITE_SHARE]) / shares[: len(smears)].sum(0)
        )
        self.spots = {name: joined(part[name] for part in spots) for name in spots[0]}
        self.shares = joined(shares)

    def _draw(self, count):
        spots = self.spots
        odds = spots["weight"] * (spots["error"] + spots["least_error"])
        totals = torch.zeros_like(self.shares).index_add_(0, spots["group"], odds)
        self._drawn = torch.multinomial(odds * (self.shares / totals)[spots["group"]], count, replacement=True)
        return {name: column[self._drawn] for name, column in spots.items()}

    def note_errors(self, errors):
        """Of the last batch."""
        self.spots["error"][self._drawn] += 0.6 * (errors - self.spots["error"][self._drawn])

    def cut(self, pictures, places, dice, zoom=1):
        """Densities about the places, turned, mirrored and a little stretched."""
        angle, stretch, px_per_um = dice.uniform(0, 2 * np.pi), dice.normal(0.04).exp(), self.px_per_um[pictures]
        size, mirror = px_per_um * zoom * dice.normal(0.11).exp(), dice.normal(1).sign()
        down, across = each(size * stretch * mirror, 3) * OFFSETS[:, None], each(size / stretch, 3) * OFFSETS
        cos, sin = each(angle.cos(), 3), each(angle.sin(), 3)
        centres = each(places + dice.normal(0.18, 2) * px_per_um[:, None])
        return self.sampled(pictures, centres + torch.stack([cos * down - sin * across, sin * down + cos * across], 1))

    def sampled(self, pictures, points):
        """Bilinear. `points` are by patch, axis, row and column."""
        points = points.clip(0).minimum(each(self.shapes[pictures]) - 1.001)
        corners, (down, across), width = (
            points.long(),
            points.frac()[..., None].unbind(1),
            each(self.shapes[pictures, 1], 3),
        )
        first = each(self.first_pixels[pictures], 3) + corners[:, 0] * width + corners[:, 1]
        upper, lower = (
            self.levels[row].float().lerp(self.levels[row + 1].float(), across) for row in (first, first + width)
        )
        return ((upper.lerp(lower, down) - GLASS) / UNIT).permute(0, 3, 1, 2).contiguous()

    def _near_a_cell(self, pictures, away_um, dice):
        """Places that far from the middle of an uninfected red cell."""
        cells = self.first_cells[pictures] + (dice.uniform(0, 0.9999) * self.cell_counts[pictures]).long()
        angle = dice.uniform(0, 2 * np.pi)
        offsets = (away_um * self.px_per_um[pictures])[:, None] * torch.stack([angle.sin(), angle.cos()], 1)
        return self.cells[cells] + offsets

    def _on_a_cell(self, pictures, large, dice):
        away_um = dice.sometimes(0.25, dice.uniform(3, 3.8), 3.2 * dice.uniform().sqrt())
        return self._near_a_cell(pictures, away_um * (1 - 0.45 * large), dice)

    def _on_glass(self, pictures, dice):
        """The barest of several places."""
        tried = torch.stack([self._near_a_cell(pictures, dice.uniform(5, 9), dice) for _ in range(_PLACES_TRIED)], -1)
        probes = tried[..., None] + each(self.px_per_um[pictures]) * _PROBES_UM[:, None]
        barest = self.sampled(pictures, probes)[:, GREEN].abs().sum(-1).argmin(-1)
        return tried.take_along_dim(each(barest, 3), -1)[..., 0]

    def __call__(self, count):
        """Their planes, their labels, and the noise of those labels."""
        spots, dice = self._draw(count), Dice(count)
        pictures, labels, is_graft = spots["picture"], spots["label"], spots["is_graft"]
        # These laboratories' white cells are well spread. In a thicker film they are no larger than a red cell.
        densities = self.cut(pictures, spots["place"], dice, dice.uniform(0, 0.7) * spots["white_cells"] + 1)
        colour, draw, is_ring = self.colours[pictures], dice.uniform(), labels == label_of(RING)

        # Stain moves onto an uninfected cell of any laboratory, so that no laboratory's look alone tells the answer.
        near = ((each(dice.uniform(2.5, 3.2)) - OFFSETS.hypot(OFFSETS[:, None])) / 0.6).clip(0, 1)
        all_stain = densities - haemoglobin(densities, colour) * each(colour)
        stain = all_stain * near
        # A piece of a leukocyte or a platelet, set on a cell, would be a parasite to any eye.
        slight = stain[:, GREEN].mean((1, 2)) < 0.012
        plain = (is_ring | (labels == UNSTAGED)) & (stain[:, GREEN].amax((1, 2)) > 0.2)
        mature = ~is_graft & ((labels == label_of(TROPHOZOITE)) | (labels == label_of(SCHIZONT)))
        deep = (all_stain[:, GREEN, None] - _FAINT_STAIN).clip(0)
        whole = (deep * near).sum((1, 2, 3)) > 0.9 * deep.sum((1, 2, 3)) + 5
        large = spots["large"] | (mature & whole & (draw < GRAFTED_MATURE_SHARE))
        moves = is_graft | large | ((draw < GRAFTED_SHARE) & (plain | (slight & (labels == NOTHING))))
        overlapped = ~moves & ~is_ring & (draw > 1 - OVERLAPPED_SHARE) & (self.cell_counts[pictures] > 0)

        hosts = torch.where(overlapped, pictures, torch.multinomial(self.host_odds, count, replacement=True))
        on_glass, host_colour = large & (dice.uniform() < spots["on_glass"]), self.colours[hosts]
        places = torch.where(on_glass[:, None], self._on_glass(hosts, dice), self._on_a_cell(hosts, large, dice))
        graft = torch.where(each(is_graft), densities, stain)
        # A white cell pushes red cells aside, and a grown parasite has used up the haemoglobin.
        covering = torch.where(on_glass & is_graft, 0.06, 1.3 * host_colour[:, GREEN])
        covered = each(large) * (graft[:, GREEN, None] / each(covering)).clip(0, 1)
        cells = self.cut(hosts, places, dice) * (1 - covered)
        graft = graft * each((host_colour / colour)[:, GREEN].sqrt())
        densities = torch.where(each(moves), cells + graft, densities + each(overlapped * dice.uniform(0.3, 1)) * cells)
        return restained(densities, torch.where(moves[:, None], host_colour, colour), dice), labels, spots["noise"]
