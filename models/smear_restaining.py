"""A batch of patches as other laboratories' stains, lenses and cameras might have given them.

Densities are by patch, colour, row and column. Colours are by patch and colour.
"""

import torch
from networks import DEVICE
from torch.nn import functional

from paracount.assays.malaria.densities import GREEN
from paracount.assays.malaria.second_look import OFFSETS_UM, PATCH_PX, USUAL_DENSITY, plane_levels, stain_factors

OFFSETS = torch.tensor(OFFSETS_UM, dtype=torch.float32, device=DEVICE)
EYE = torch.eye(3, device=DEVICE)


class Dice:
    """Each throw has a value for each of `count` patches."""

    def __init__(self, count):
        self.count = count

    def uniform(self, low=0.0, high=1.0):
        return torch.empty(self.count, device=DEVICE).uniform_(low, high)

    def normal(self, deviation, *shape):
        return torch.empty((self.count, *shape), device=DEVICE).normal_(0, deviation)

    def sometimes(self, share, changed, usual):
        return torch.where(each(self.uniform() < share, usual.ndim), changed, usual)

    def blurred(self, densities, sigma_um, shifts_um=(0, 0)):
        rows, columns = (
            (-0.5 * ((OFFSETS[:, None] - OFFSETS + shift) / each(sigma_um)) ** 2).softmax(-1) for shift in shifts_um
        )
        return rows @ densities @ columns.mT


def each(values, dimensions=4):
    """With further axes, to go with an array that is by patch."""
    return values[(..., *[None] * (dimensions - values.ndim))]


def mixed(matrices, densities):
    return (matrices @ densities.flatten(2)).view_as(densities)


def haemoglobin(densities, colour):
    """How many red cells' worth each pixel holds. What is darker than a cell, or of another colour, is stain."""
    green, of_cell = densities[:, GREEN, None], each(colour[:, GREEN])
    return ((green - (densities - each(colour) / of_cell * green).abs().sum(1, keepdim=True)) / of_cell).clip(0, 1.3)


def restained(densities, colour, dice):
    """The network's planes."""
    densities, colour = _through_a_camera(*_in_another_stain(densities, colour, dice), dice)
    colour = colour * (dice.normal(0.05, 3) + dice.normal(0.1, 1)).exp()
    return torch.stack([*plane_levels(densities.transpose(0, 1), *stain_factors(each(colour.T)))], -1).byte()


def _hues(dice, red, blue):
    return torch.stack([dice.uniform(*red), dice.uniform(1, 1), dice.uniform(*blue)], 1)


def _in_another_stain(densities, colour, dice):
    amount = haemoglobin(densities, colour)
    stain = (densities - amount * each(colour)) / each(colour[:, GREEN].sqrt())
    other = USUAL_DENSITY * dice.normal(0.5, 1).exp() * _hues(dice, (0.1, 1.15), (0.2, 1.2))
    colour = dice.sometimes(0.7, colour + (other - colour) * dice.uniform()[:, None] ** 0.7, colour)
    # A phone's camera gives all stain one hue, and makes small things bolder.
    one_hue = each(_hues(dice, (0.25, 0.8), (0.2, 0.6))) * (0.4 * stain[:, :1] + 0.8 * stain[:, 1:2])
    stain = dice.sometimes(0.2, dice.blurred(one_hue, dice.uniform(0.09, 0.25)) * each(dice.uniform(1.2, 1.9)), stain)
    # An acid stain makes the cells deep red, and leaves a parasite little colour of its own.
    acid = dice.uniform()[:, None] < 0.1
    colour = torch.where(acid, dice.uniform(0.7, 1.5)[:, None] * _hues(dice, (0.2, 0.5), (0.35, 0.7)), colour)
    faded = stain.lerp(each(colour / colour[:, GREEN, None]) * stain[:, GREEN, None], each(dice.uniform(0.3, 0.8)))
    stain = torch.where(each(acid), faded * each(dice.uniform(0.6, 1)), stain)
    # A long staining makes what is dark, such as a white cell's nucleus, nearly black.
    stain = dice.sometimes(0.25, stain * (1 + each(dice.uniform(0, 1)) * stain[:, 1:2].clip(0, 1.2)), stain)
    # The stain's depth and hue change apart from the cells'.
    depth = colour[:, GREEN].sqrt() * (0.08 + dice.normal(0.22)).exp()
    hue = EYE + torch.cat([dice.normal(deviation, 1, 3) for deviation in (0.15, 0.05, 0.1)], 1)
    return amount * each(colour) + mixed(each(depth, 3) * hue, stain), colour


def _through_a_camera(densities, colour, dice):
    mixing = dice.normal(0.09, 3, 3) + each(dice.uniform(-0.35, 0.4), 3) * EYE
    mixing = (mixing + EYE - mixing.mean(2, keepdim=True)) * dice.normal(0.15, 1, 1).exp()
    densities, colour = mixed(mixing, densities), mixed(mixing, colour[..., None])[..., 0].clip(0.03)
    densities = dice.sometimes(0.2, dice.blurred(densities, dice.uniform(0.09, 0.25)), densities)
    grain = dice.normal(1, 1, PATCH_PX, PATCH_PX) * each(dice.uniform(0, 0.015))
    blotches = functional.interpolate(dice.normal(1, 3, 18, 18), PATCH_PX, mode="bilinear")
    densities = dice.sometimes(0.6, densities + grain + blotches * each(dice.uniform(0, 0.012)), densities)
    # JPEG and video smear colour more than brightness.
    grey = 0.3 * densities[:, :1] + 0.6 * densities[:, 1:2] + 0.1 * densities[:, 2:]
    densities = dice.sometimes(0.3, grey + dice.blurred(densities - grey, dice.uniform(0.13, 0.36)), densities)
    detail = densities - dice.blurred(densities, dice.uniform(0.18, 0.45))
    densities = dice.sometimes(0.25, densities + each(dice.uniform(0.2, 1.2)) * detail, densities)
    # A lens puts colour fringes on every edge.
    for fringed in densities[:, :1], densities[:, 2:]:
        moved = dice.blurred(fringed, dice.uniform(0.08, 0.1), [each(dice.normal(0.09)) for _ in range(2)])
        fringed[:] = dice.sometimes(0.1, moved, fringed)
    return densities, colour
