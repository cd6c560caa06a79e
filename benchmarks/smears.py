"""What one more 5-megapixel smear costs through the command line, beside decoding its JPEG."""

import statistics
import tempfile
import time
from pathlib import Path

import cv2
from PIL import Image
from timing import MOST_MEGABYTES, PARACOUNT, marginal, measure

SHAPE = 1944, 2592
MOST_DECODINGS, MOST_PUBLISHED_SECONDS = 8, 2.0
DECODERS = lambda file: Image.open(file).load(), lambda file: cv2.imread(str(file))
# Options, and the smears of the short run and of the long one.
CASES = {
    "one worker": (["--workers=1"], 4, 124),
    "a day's slides": ([], 510, 1110),
    "a short run": ([], 4, 184),
    "published": (["--method=published", "--workers=1"], 4, 19),
}


def slide_of(files, scratch, count):
    folder = scratch / f"slide{count}"
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            (folder / f"field{number}.jpg").symlink_to(files[number % len(files)].resolve())
    return folder


def decoding_seconds(decode, files):
    def once():
        start = time.process_time()
        for file in files:
            decode(file)
        return (time.process_time() - start) / len(files)

    return statistics.median(once() for _ in range(5))


def simulated_smears(scratch):
    scene = f"--set=height_px={SHAPE[0]}", f"--set=width_px={SHAPE[1]}", "--set=pixel_um=0.06"
    measure([*PARACOUNT, "simulate", "malaria", "-o", scratch / "smears", "--fields=4", *scene])
    return sorted((scratch / "smears").rglob("*.jpg"))


def compare(images):
    """Prints a table, and returns the targets that were missed. Without a folder of `images`, they are simulated."""
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = sorted(images.glob("*.jpg")) if images else simulated_smears(scratch)
        print(f"\n{'each further smear':30}{'CPU ms':>9}{'wall ms':>9}{'peak MB':>9}{'decoding':>14}{'ratio':>12}")
        for name, (options, few, many) in CASES.items():
            command = [*PARACOUNT, "malaria", *options, "--device=cpu", "--overwrite", "-o", scratch / "out"]
            cost = marginal([[*command, slide_of(files, scratch, count)] for count in (few, many)], many - few)
            floor = min(decoding_seconds(decode, files) for decode in DECODERS)
            figures = f"{cost.cpu * 1e3:9.1f}{cost.wall * 1e3:9.1f}{cost.megabytes:9.0f}"
            print(f"{name:30}{figures}{floor * 1e3:14.1f}{cost.cpu / floor:12.1f}")
            if cost.cpu > (MOST_PUBLISHED_SECONDS if name == "published" else MOST_DECODINGS * floor):
                missed.append(f"smears, {name}: {MOST_DECODINGS} decodings, or {MOST_PUBLISHED_SECONDS} s if published")
            if cost.megabytes > MOST_MEGABYTES:
                missed.append(f"smears, {name}: under {MOST_MEGABYTES} MB")
    return missed
