"""What either method finds in a field, and the counts that follow from it."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.quality import Quality
from paracount.learning.candidates import Candidates
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import paint_ellipses
from paracount_kernels.radial import circles
from paracount_storage.images.sources import Window, shape_of

HOST = np.dtype([("centre", np.int64, 2), ("nuclei", np.int64), ("area_px", np.int64), ("at_border", bool)])
ASSIGNED = np.dtype([("centre", np.int64, 2), ("score", np.float64), ("host", np.int64)])


@dataclass(frozen=True)
class CompressedLabels:
    """A tile's labels while the rest of its slide is counted. As arrays they would grow with the slide's area."""

    data: bytes
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, labels: Array) -> "CompressedLabels":
        return cls(zlib.compress(labels.tobytes(), level=1), labels.shape, labels.dtype.str)

    def __getitem__(self, rows: Array) -> Array:
        return np.asarray(np.frombuffer(zlib.decompress(self.data), self.dtype).reshape(self.shape)[rows])


@dataclass(frozen=True)
class HostMask:
    """Part of the cell bodies: `hosts[labels]` is the host of each pixel of a grid `step` px wide, or 0."""

    corner: tuple[int, int]
    step: int
    labels: Array | CompressedLabels
    hosts: Array


@dataclass(frozen=True)
class Findings:
    """Rows are in order of position. Hosts are numbered by row from 1, and host 0 is none.

    `candidates` are the default method's parasite candidates that were accepted or nearly so, before any were merged.
    """

    hosts: Array
    parasites: Array
    host_masks: list[HostMask]
    quality: Quality
    candidates: Candidates
    border_centres: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    border_parasites: int = 0

    @property
    def loads(self) -> Array:
        return np.bincount(self.parasites["host"], minlength=len(self.hosts) + 1)[1:]

    def without_border_hosts(self) -> "Findings":
        kept = np.concatenate([[True], ~self.hosts["at_border"]])
        numbers = (np.cumsum(kept) - 1) * kept
        parasites = self.parasites[kept[self.parasites["host"]]]
        parasites["host"] = numbers[parasites["host"]]
        candidates = self.candidates[kept[self.candidates.table["host"]]]
        candidates.table["host"] = numbers[candidates.table["host"]]
        return replace(
            self,
            hosts=self.hosts[kept[1:]],
            parasites=parasites,
            host_masks=[replace(mask, hosts=numbers[mask.hosts]) for mask in self.host_masks],
            candidates=candidates,
            border_centres=self.hosts["centre"][~kept[1:]],
            border_parasites=len(self.parasites) - len(parasites),
        )

    def counts(self, parameters: Parameters) -> dict[str, int]:
        loads = self.loads
        infected = loads >= parameters.min_parasites
        return {
            "hosts": len(loads),
            "infected_hosts": int(infected.sum()),
            "parasites": int(loads.sum()),
            "parasites_in_infected": int(loads[infected].sum()),
            "extracellular_parasites": len(self.parasites) - int(loads.sum()),
            "border_hosts": len(self.border_centres),
            "border_parasites": self.border_parasites,
        }

    def host_labels(self, window: Window) -> Array:
        labels = np.zeros(shape_of(window), np.uint32)
        for mask in self.host_masks:
            (top, bottom), (left, right) = (
                (max(part.start, corner) - corner, min(part.stop - corner, side * mask.step))
                for part, corner, side in zip(window, mask.corner, mask.labels.shape, strict=True)
            )
            if top < bottom and left < right:
                rows, columns = np.arange(top, bottom) // mask.step, np.arange(left, right) // mask.step
                coarse = mask.labels[np.arange(rows[0], rows[-1] + 1)].take(columns, axis=1)
                hosts = mask.hosts.astype(np.uint32).take(coarse).take(rows - rows[0], axis=0)
                y, x = top + mask.corner[0] - window[0].start, left + mask.corner[1] - window[1].start
                target = labels[y : y + len(rows), x : x + len(columns)]
                target += hosts * (target == 0)
        return labels

    def parasite_labels(self, window: Window, radius_px: float) -> Array:
        """A disc for each parasite, numbered by row from 1."""
        labels = np.zeros(shape_of(window), np.int32)
        centres = self.parasites["centre"] - np.array([part.start for part in window]) * SUBPIXELS
        paint_ellipses(labels, centres, circles(np.full(len(centres), radius_px)))
        return labels
