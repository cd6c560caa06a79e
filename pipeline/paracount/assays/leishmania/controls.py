"""What is found in a plate's uninfected wells is no parasite. If it is fainter or less sure than the rest, it goes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.setup import Calibration, Setup
from paracount_kernels.backend import Array

# Fewer false finds than these, in all or to a host, are left alone.
_LEAST_FALSE, _LEAST_FALSE_PER_HOST = 8, 0.02
# A limit must remove this share of the false finds, and may cost this share of the true ones.
_LEAST_REMOVED, _MOST_LOST = 0.5, 0.05
# The infected controls must hold this many times as many, or the map's roles are in doubt.
_LEAST_CONTRAST = 1.3
_LIMITS = {"brightness": "least_brightness", "score": "least_score"}


@dataclass(frozen=True)
class Finds:
    hosts: int
    parasites: Array


def finds_in(setup: Setup, images: list[Array]) -> Finds:
    channels = setup.viewed(setup.upload(images, list(map(Range.of, images))))
    nuclei = setup.find_nuclei(channels)
    return Finds(len(nuclei), setup.find_parasites(channels, nuclei))


def with_limits(calibration: Calibration, uninfected: Sequence[Finds], infected: Sequence[Finds]) -> Calibration:
    """Brightness is comparable between wells, since a plate is taken at one exposure."""
    clean_hosts, infected_hosts = (sum(finds.hosts for finds in wells) for wells in (uninfected, infected))
    if not (clean_hosts and infected_hosts):
        return calibration
    false, mixed = (np.concatenate([finds.parasites for finds in wells]) for wells in (uninfected, infected))
    scale = infected_hosts / clean_hosts
    if len(false) < max(_LEAST_FALSE, _LEAST_FALSE_PER_HOST * clean_hosts) or len(
        mixed
    ) < _LEAST_CONTRAST * scale * len(false):
        return calibration
    best, chosen = _LEAST_REMOVED - _MOST_LOST, calibration
    for column, name in _LIMITS.items():
        limits = 1.1 * np.sort(false[column].astype(float))
        removed, removed_there = (np.searchsorted(np.sort(finds[column]), limits) for finds in (false, mixed))
        # The infected wells hold as many false finds to a host, give or take their scatter.
        lost = (removed_there - scale * removed - np.sqrt(removed * scale * (1 + scale))).clip(0) / (
            len(mixed) - scale * len(false)
        )
        gains = np.where(lost <= _MOST_LOST, removed / len(false) - lost, 0)
        if gains.max() > best:
            best, chosen = gains.max(), replace(calibration, **{name: float(f"{limits[gains.argmax()]:.3g}")})  # type: ignore[arg-type]
    return chosen
