"""A plate's scale and staining, from windows of its own and of the other plates that one microscope took."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from paracount.assays.leishmania.measurements import (
    ASSUMED_NUCLEUS_UM,
    Measurement,
    bounded_size,
    weighted_median,
)
from paracount.assays.leishmania.parameters import USUAL_PARASITE_UM, Parameters
from paracount.assays.leishmania.setup import Calibration
from paracount_kernels.backend import Array

# So that no well decides alone, there are at least this many windows. Parasites are sought in no more than the second.
LEAST_WINDOWS, _WINDOWS_FOR_PARASITES = 8, 24
_ENOUGH_NUCLEI, _ENOUGH_PARASITES = 100, 40
_LEAST_PARASITES, _LEAST_PARASITES_A_HOST, _LEAST_INFECTED_SHARE = 5, 0.12, 0.2
# A window's vote grows with its nuclei and parasites up to these.
_FULL_VOTE_NUCLEI, _FULL_VOTE_PARASITES = 10, 20
_FALLBACK_PX = 24
# Sizes are rounded to these steps, so that one field more or less seldom changes them.
_NUCLEUS_STEPS_PER_OCTAVE, _PIXEL_STEPS_PER_OCTAVE, _BRIGHTNESS_STEPS_PER_OCTAVE = 4, 8, 3
# Natural logarithms of ratios. Objectives differ by 0.69 or more, and estimates for one by less than the first.
_SAME_OPTICS, _SAME_NUCLEI = 0.42, 0.3
# Another scale contradicts the stated one if it shows this many times as many parasites.
_CONTRADICTION = 1.5
# Giant nuclei are believed only if the parasites bear them out.
_POSSIBLE_NUCLEI_UM, _GIANT_NUCLEUS_UM = (4.0, 36.0), 27.0
# Scores are lifted until a plate's typical clear parasite has this one.
_PLAIN_SCORE = 1.6
# A stain is believed unless this share of its spots show DNA. Its spots then gain this much more.
_DNA_VISIBLE_SHARE, _BELIEF = 0.75, 0.5


def is_enough(measurements: Sequence[Measurement]) -> bool:
    seen = len(measurements) >= _WINDOWS_FOR_PARASITES or _parasites(measurements) >= _ENOUGH_PARASITES
    return len(measurements) >= LEAST_WINDOWS and _nuclei(measurements) >= _ENOUGH_NUCLEI and seen


def calibrate(
    plate: Sequence[Measurement],
    run: Callable[[], Sequence[Measurement]],
    file_pixel_um: float | None,
    parameters: Parameters,
) -> Calibration:
    """`run` measures the fields of all plates that may share the optics. It is called only if they can help."""
    stated_um, nucleus_um = parameters.pixel_size_um or file_pixel_um, parameters.nucleus_diameter_um
    origin = "option" if parameters.pixel_size_um else "file" if file_pixel_um else "estimate"
    plate = _with_nuclei(plate)
    diameter_px = (nucleus_um or ASSUMED_NUCLEUS_UM) / stated_um if stated_um else _FALLBACK_PX
    if plate and not (stated_um and nucleus_um):
        diameter_px = _rounded(_nucleus_px(plate), _NUCLEUS_STEPS_PER_OCTAVE)
    diameter_px = round(bounded_size(diameter_px), 2)

    pixel_um, apparent_um = stated_um or (nucleus_um or ASSUMED_NUCLEUS_UM) / diameter_px, None
    if plate and not nucleus_um and not stated_um:
        pixel_um = _rounded(_pixel_um(_same_optics(plate, run())), _PIXEL_STEPS_PER_OCTAVE)
    elif plate and not nucleus_um and parameters.parasite_diameter_um == USUAL_PARASITE_UM:
        apparent_um = _contradiction(plate, run, pixel_um)
    calibration = Calibration(stated_um or round(pixel_um, 4), origin, diameter_px, _nuclei(plate), apparent_um)
    # A folder may hold only a cured well, whose few parasites must be judged as the controls' are.
    witnesses = plate if not plate or _is_infected(plate) else _same_optics(plate, run())
    spots = [one.spots_as_stated if stated_um and not apparent_um else one.spots for one in witnesses]
    visible = sum(part.with_dna for part in spots) >= _DNA_VISIBLE_SHARE * sum(map(len, spots))
    calibration = replace(calibration, parasite_dna_visible=visible)
    if not (_is_infected(witnesses) and any(spots)):
        return calibration
    brightness, score = (
        np.median(np.concatenate(values))
        for values in zip(*((part.brightness, part.scores) for part in spots), strict=True)
    )
    usual = _rounded(brightness, _BRIGHTNESS_STEPS_PER_OCTAVE)
    bonus = max(_PLAIN_SCORE - float(score), 0) + (0 if visible else _BELIEF)
    return replace(calibration, parasite_brightness=usual, score_bonus=round(bonus, 1))


def _is_infected(measurements: Sequence[Measurement]) -> bool:
    """Whether enough of the windows hold too many clear spots for them to be specks."""
    infected = [len(one.spots) >= _LEAST_PARASITES_A_HOST * len(one.nucleus_diameters_px) for one in measurements]
    return _parasites(measurements) >= _LEAST_PARASITES and sum(infected) >= _LEAST_INFECTED_SHARE * len(infected)


def _contradiction(
    plate: list[Measurement], run: Callable[[], Sequence[Measurement]], stated_um: float
) -> float | None:
    """Nuclei vary too much to overrule a stated size, unless it makes them absurd."""
    if _pixel_um(plate) == stated_um:
        return None
    alike = _same_optics(plate, run())
    nucleus_um, as_stated = stated_um * _nucleus_px(alike), sum(len(one.spots_as_stated) for one in alike)
    hidden = _parasites(alike) > max(_CONTRADICTION * as_stated, _ENOUGH_PARASITES)
    giant = nucleus_um > _GIANT_NUCLEUS_UM and as_stated <= _parasites(alike)
    if _POSSIBLE_NUCLEI_UM[0] < nucleus_um < _POSSIBLE_NUCLEI_UM[1] and not hidden and not giant:
        return None
    return round(_rounded(_pixel_um(alike), _PIXEL_STEPS_PER_OCTAVE), 4)


def _same_optics(plate: list[Measurement], run: Sequence[Measurement]) -> list[Measurement]:
    """The run's windows fall into groups by their scale. The plate takes the weightiest that it resembles."""
    rest = _with_nuclei(run)
    while rest:
        group = rest
        for _ in range(3):
            middle = _pixel_um(group)
            group = [one for one in rest if _distance(one.pixel_um, middle) < _SAME_OPTICS]
        same_cells = _distance(_nucleus_px(plate), _nucleus_px(group)) < _SAME_NUCLEI
        if same_cells or _distance(_pixel_um(plate), _pixel_um(group)) < _SAME_OPTICS:
            return group
        rest = [one for one in rest if _distance(one.pixel_um, middle) >= _SAME_OPTICS]
    return plate


def _with_nuclei(measurements: Sequence[Measurement]) -> list[Measurement]:
    return [one for one in measurements if len(one.nucleus_diameters_px)]


def _parasites(measurements: Sequence[Measurement]) -> int:
    return sum(len(one.spots) for one in measurements)


def _nuclei(measurements: Sequence[Measurement]) -> int:
    return sum(len(one.nucleus_diameters_px) for one in measurements)


def _votes(measurements: list[Measurement]) -> Array:
    return np.minimum([len(one.nucleus_diameters_px) for one in measurements], _FULL_VOTE_NUCLEI)


def _nucleus_px(measurements: list[Measurement]) -> float:
    return weighted_median(np.array([one.nucleus_diameter_px for one in measurements]), _votes(measurements))


def _pixel_um(measurements: list[Measurement]) -> float:
    votes = _votes(measurements) + np.minimum([len(one.spots) for one in measurements], _FULL_VOTE_PARASITES)
    return weighted_median(np.array([one.pixel_um for one in measurements]), votes)


def _distance(size: float, other: float) -> float:
    return abs(math.log(size / other))


def _rounded(size: float, steps_per_octave: int) -> float:
    return float(2 ** (round(steps_per_octave * math.log2(size)) / steps_per_octave))
