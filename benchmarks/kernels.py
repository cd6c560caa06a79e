"""Each kernel on one thread or one GPU, beside the libraries that do the same work."""

import time

import cv2
import numpy as np
import skimage.feature
import skimage.filters
import skimage.segmentation
from scipy import ndimage
from sklearn.svm import SVC

from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.run.workers import local_workers
from paracount_kernels import filters, scale_space, thresholds
from paracount_kernels.devices import select_backend
from paracount_kernels.radial import Rings, circles

SIGMAS = (1.0, 1.5, 2.2, 3.2)
BLOBS, SCORING = "LoG, 4 scales, with peaks", "SVM scoring"
LEAST_RATIOS = {(BLOBS, "OpenCV"): 2, (BLOBS, "scikit-image"): 20, (SCORING, "scikit-learn"): 5}
RINGS = Rings(tuple(np.arange(1, 17) / 8), 16)


def milliseconds(work, synchronise):
    work()
    times, deadline = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < deadline:
        synchronise()
        start = time.perf_counter()
        work()
        synchronise()
        times.append(time.perf_counter() - start)
    return 1e3 * np.median(times)


class Workload:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.image = simulate_field(Scene(height_px=2048, width_px=2048, hosts=780), 0).dna
        self.mask = self.image > 900
        self.labels, self.count = ndimage.label(self.mask, np.ones((3, 3)))
        self.seeds, self.cost = self.labels[::3, ::3].copy(), (8 + (self.image[::3, ::3] < 330) * 32).astype(np.uint8)
        self.centres = rng.integers(50, 2000, (2000, 2))
        self.points = rng.integers(-40, 40, (5000, 32)).astype(np.int8)
        self.svm = SVC(gamma=1e-4).fit(self.points[:160], np.arange(160) % 2)


def ours(backend, load):
    image, mask, labels, seeds, cost = map(backend.upload, (load.image, load.mask, load.labels, load.seeds, load.cost))
    svm = load.svm.support_vectors_.astype(np.int8), np.ones(len(load.svm.support_), np.int16)

    def blobs():
        space = scale_space.scale_space(backend, image, SIGMAS)
        return backend.fetch(scale_space.find_peaks(backend, space, filters.noise_map(backend, image, 1), 12))

    return {
        "copy, the floor": image.copy,
        "Gaussian, sigma 2": lambda: filters.gaussian(backend, image, 2),
        "box, 15 x 15": lambda: backend.box(image, 7),
        "pyramid, 4 levels": lambda: filters.pyramid(backend, image, 4),
        "histogram": lambda: backend.histogram(image, 4),
        "Otsu threshold": lambda: thresholds.otsu(backend.histogram(image, 4)),
        "local threshold": lambda: thresholds.local_threshold(backend, image, 7, 20),
        BLOBS: blobs,
        "opening, 5 x 5": lambda: filters.opening(backend, image, 2),
        "labelling": lambda: backend.label(mask),
        "per-object sums": lambda: backend.object_sums(labels, load.count, image),
        "ring samples": lambda: RINGS.sample(backend, image, 1, load.centres * 256, circles(10)),
        "growing cell bodies": lambda: backend.propagate(seeds, cost, 100),
        SCORING: lambda: backend.rbf_sums(load.points, *svm, np.ones(3000, np.int16), 2),
    }


def opencv_blobs(image):
    smooth, before, responses, square = image.astype(np.float32), 0, [], np.ones((3, 3), np.uint8)
    for sigma in SIGMAS:
        increment = (sigma**2 - before**2) ** 0.5
        side = 2 * filters.gaussian_radius(increment) + 1
        smooth, before = cv2.GaussianBlur(smooth, (side, side), increment), sigma
        responses.append(cv2.Laplacian(smooth, -1, scale=-(sigma**2)))
    highest, peaks = [cv2.dilate(response, square) for response in responses], []
    for level, response in enumerate(responses):
        rivals = cv2.max(cv2.max(highest[max(level - 1, 0)], highest[level]), highest[min(level + 1, len(SIGMAS) - 1)])
        peaks.append(np.flatnonzero((response >= rivals) & (response > 100)))
    return peaks


def cpu_peers(load):
    image, square = load.image, np.ones((5, 5), np.uint8)
    floats, mask = image.astype(np.float32), load.mask.view(np.uint8)
    where = (load.centres[:, None] + RINGS.pattern / 25.6)[..., ::-1].astype(np.float32).copy()

    def halved(picture):
        return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    return {
        "Gaussian, sigma 2": {"OpenCV": lambda: cv2.GaussianBlur(floats, (13, 13), 2)},
        "box, 15 x 15": {"OpenCV": lambda: cv2.blur(image, (15, 15))},
        "pyramid, 4 levels": {"OpenCV": lambda: halved(halved(halved(image)))},
        "histogram": {"OpenCV": lambda: cv2.calcHist([image], [0], None, [4096], [0, 65536])},
        "Otsu threshold": {"OpenCV": lambda: cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)},
        "local threshold": {"OpenCV": lambda: cv2.subtract(image, cv2.blur(image, (15, 15))) > 20},
        BLOBS: {
            "OpenCV": lambda: opencv_blobs(image),
            "scikit-image": lambda: skimage.feature.blob_log(floats, SIGMAS[0], SIGMAS[-1], 4, 100, overlap=1),
        },
        "opening, 5 x 5": {"OpenCV": lambda: cv2.morphologyEx(image, cv2.MORPH_OPEN, square)},
        "labelling": {"OpenCV": lambda: cv2.connectedComponents(mask)},
        "per-object sums": {"NumPy, one sum": lambda: np.bincount(load.labels.ravel(), image.ravel())},
        "ring samples": {"OpenCV": lambda: cv2.remap(image, where, None, cv2.INTER_LINEAR)},
        "growing cell bodies": {"scikit-image": lambda: skimage.segmentation.watershed(load.cost, load.seeds)},
        SCORING: {"scikit-learn": lambda: load.svm.decision_function(load.points)},
    }


def cuda_peers(load):
    import cupy
    from cucim.skimage import feature, measure
    from cucim.skimage import filters as cucim_filters
    from cupyx.scipy import ndimage as gpu

    image, mask, labels = map(cupy.asarray, (load.image, load.mask, load.labels))
    floats = image.astype(np.float32)
    return {
        "Gaussian, sigma 2": {"cuCIM": lambda: cucim_filters.gaussian(floats, sigma=2, truncate=3)},
        "box, 15 x 15": {"CuPy": lambda: gpu.uniform_filter(floats, 15)},
        "histogram": {"CuPy": lambda: cupy.bincount(image.ravel() >> 4).get()},
        "Otsu threshold": {"cuCIM": lambda: float(cucim_filters.threshold_otsu(image))},
        "local threshold": {"cuCIM": lambda: floats > cucim_filters.threshold_local(floats, 15, "mean")},
        BLOBS: {"cuCIM": lambda: feature.blob_log(floats, SIGMAS[0], SIGMAS[-1], 4, 100, overlap=1)},
        "opening, 5 x 5": {"CuPy": lambda: gpu.grey_opening(image, 5)},
        "labelling": {"cuCIM": lambda: measure.label(mask)},
        "per-object sums": {"CuPy, one sum": lambda: cupy.bincount(labels.ravel(), floats.ravel()).get()},
    }


def ratios(device):
    """Prints a table, and returns by kernel and peer its time over ours."""
    backend, load, found = select_backend(device), Workload(), {}
    peers = cuda_peers(load) if device == "cuda" else cpu_peers(load)
    synchronise = backend.xp.cuda.runtime.deviceSynchronize if device == "cuda" else lambda: None
    print(f"\n{'2048 x 2048 on ' + device:28}{'ms':>7}   peer: ms (its time over ours)")
    with local_workers(1):  # The conditions of a real run, for the peers too.
        for name, work in ours(backend, load).items():
            elapsed = milliseconds(work, synchronise)
            others = {peer: milliseconds(theirs, synchronise) for peer, theirs in peers.get(name, {}).items()}
            listed = "; ".join(f"{peer}: {cost:.2f} ({cost / elapsed:.1f})" for peer, cost in others.items())
            print(f"{name:28}{elapsed:7.2f}   {listed}", flush=True)
            found[name] = {peer: cost / elapsed for peer, cost in others.items()}
    return found


def compare():
    """Returns the targets that were missed."""
    found = ratios("cpu")
    return [
        f"{name}: {least} times {peer}" for (name, peer), least in LEAST_RATIOS.items() if found[name][peer] < least
    ]
