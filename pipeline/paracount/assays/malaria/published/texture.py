"""Table 3's 48 features of colour and 76 of texture."""

import cv2
import numpy as np

from paracount.assays.malaria.published.geometry import Frame
from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled

_STATISTICS = ("mean", "deviation", "l1", "l2", "entropy", "energy", "skewness", "kurtosis")
_SUMMARY = ("mean", "deviation", "max", "min")
# The usual abbreviations: short or long runs, low or high grey levels, emphasis; run percentage; non-uniformity.
_RUNS = ("sre", "lre", "rp", "lrhge", "lgre", "hgre", "srlge", "srhge", "gln", "lrlge")
_SRE, _LRE, _RP, _LRHGE, _LGRE, _HGRE, _SRLGE, _SRHGE, _GLN, _LRLGE = range(len(_RUNS))
_PAIRS = ("energy", "entropy", "contrast", "correlation", "max_probability", "dissimilarity", "homogeneity")
_ENERGY, _ENTROPY, _CONTRAST, _CORRELATION, _MAX_PROBABILITY, _DISSIMILARITY, _HOMOGENEITY = range(len(_PAIRS))
_ANGLES = (0, 45, 90, 135)
_STEPS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1)])
LEVELS, _BINS = 16, 32

COLOUR = tuple(
    f"{channel}{fold}_{name}"
    for channel in ("chroma", "hue")
    for fold in ("", "_major", "_minor")
    for name in _STATISTICS
)
TEXTURE = (
    *(f"fourier_{name}" for name in _SUMMARY),
    *(f"runs{angle}_{name}" for angle in _ANGLES for name in _RUNS),
    *(f"pairs{angle}_{name}" for angle in _ANGLES for name in _PAIRS),
    *(f"laplacian_{name}" for name in _SUMMARY),
)


def colour(picture: Array, frame: Frame) -> Array:
    """Of C* and h in L*C*h, and of their differences when the region is folded about each axis."""
    _, a, b = cv2.split(cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
    folds = [tuple(frame.folded(axis)[0].T) for axis in (0, 1)]
    out = np.empty((2, 3, len(_STATISTICS)))
    for number, (channel, span) in enumerate(((np.hypot(a, b), 128), (np.degrees(np.arctan2(b, a)) % 360, 360))):
        inside = channel[frame.mask].astype(float)
        for place, values in enumerate((inside, *(np.abs(inside - channel[fold]) for fold in folds))):
            _statistics(values, span, out[number, place])
    return out.ravel()


def texture(picture: Array, mask: Array) -> Array:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    spectrum, curvature = np.abs(np.fft.fft2(grey * mask)) / mask.sum(), cv2.Laplacian(grey, cv2.CV_64F)[mask]
    runs, pairs = np.zeros((len(_STEPS), len(_RUNS))), np.zeros((3, len(_STEPS), len(_PAIRS)))
    images = grey, *picture.transpose(2, 0, 1)
    grey_levels, *colour_levels = (np.where(mask, image.astype(int) * LEVELS // 256, -1) for image in images)
    _run_lengths(grey_levels, _STEPS, runs)
    for channel, out in zip(colour_levels, pairs, strict=True):
        _co_occurrences(channel, _STEPS, out)
    return np.concatenate([_summary(spectrum), runs.ravel(), pairs.mean(axis=0).ravel(), _summary(curvature)])


def _summary(values: Array) -> list[float]:
    return [values.mean(), values.std(), values.max(), values.min()]


@compiled
def _statistics(values: Array, span: int, out: Array) -> None:
    shares = np.zeros(_BINS)
    for value in values:
        shares[min(int(value * _BINS / span), _BINS - 1)] += 1 / len(values)
    shares, mean, deviation = shares[shares > 0], values.mean(), values.std()
    standard = (values - mean) / max(deviation, 1e-6)
    l1, l2 = np.abs(values).sum(), np.sqrt((values**2).sum())
    entropy, energy = -(shares * np.log2(shares)).sum(), (shares**2).sum()
    skewness, kurtosis = (standard**3).mean(), (standard**4).mean()
    for column, statistic in enumerate((mean, deviation, l1, l2, entropy, energy, skewness, kurtosis)):
        out[column] = statistic


@compiled
def _level_at(levels: Array, y: int, x: int) -> int:
    level: int = levels[y, x] if 0 <= y < levels.shape[0] and 0 <= x < levels.shape[1] else -1
    return level


@compiled
def _run_lengths(levels: Array, steps: Array, out: Array) -> None:
    """Pixels outside the region have level -1."""
    for k in range(len(steps)):
        dy, dx, per_level, row = steps[k, 0], steps[k, 1], np.zeros(LEVELS), out[k]
        for y in range(levels.shape[0]):
            for x in range(levels.shape[1]):
                level = levels[y, x]
                if level < 0 or _level_at(levels, y - dy, x - dx) == level:
                    continue
                length = 1
                while _level_at(levels, y + length * dy, x + length * dx) == level:
                    length += 1
                per_level[level] += 1
                long, high = float(length * length), float((level + 1) ** 2)
                row[_SRE] += 1 / long
                row[_LRE] += long
                row[_LRHGE] += long * high
                row[_LGRE] += 1 / high
                row[_HGRE] += high
                row[_SRLGE] += 1 / (long * high)
                row[_SRHGE] += high / long
                row[_LRLGE] += long / high
        row[_GLN] = (per_level**2).sum()
        row /= per_level.sum()
        row[_RP] = per_level.sum() / (levels >= 0).sum()


@compiled
def _co_occurrences(levels: Array, steps: Array, out: Array) -> None:
    for k in range(len(steps)):
        counts, row = np.zeros((LEVELS, LEVELS)), out[k]
        for y in range(levels.shape[0]):
            for x in range(levels.shape[1]):
                first, second = levels[y, x], _level_at(levels, y + steps[k, 0], x + steps[k, 1])
                if first >= 0 and second >= 0:
                    counts[first, second] += 1
                    counts[second, first] += 1
        total, mean, square, product = counts.sum(), 0.0, 0.0, 0.0
        for i in range(LEVELS):
            for j in range(LEVELS):
                if counts[i, j] > 0:
                    share = counts[i, j] / total
                    row[_ENERGY] += share * share
                    row[_ENTROPY] -= share * np.log(share)
                    row[_CONTRAST] += share * (i - j) ** 2
                    row[_MAX_PROBABILITY] = max(row[_MAX_PROBABILITY], share)
                    row[_DISSIMILARITY] += share * abs(i - j)
                    row[_HOMOGENEITY] += share / (1 + (i - j) ** 2)
                    mean, square, product = mean + share * i, square + share * i * i, product + share * i * j
        row[_CORRELATION] = (product - mean**2) / (square - mean**2) if square - mean**2 > 1e-9 else 1.0
