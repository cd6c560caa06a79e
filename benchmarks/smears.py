"""What one more 5-megapixel smear costs through the command line, beside decoding its JPEG.

    python benchmarks/smears.py [FOLDER]

FOLDER holds JPEG files of one size; without it, they are simulated. Exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
from fields import MOST_MEGABYTES, PARACOUNT, marginal, measure
from PIL import Image

SCENE = ["height_px=1944", "width_px=2592", "pixel_um=0.06"]
MOST_DECODINGS, MOST_PUBLISHED_SECONDS = 10, 2.0
DECODERS = {"Pillow": lambda file: Image.open(file).load(), "OpenCV": lambda file: cv2.imread(str(file))}


def slide_of(files, scratch, count):
    folder = scratch / f"slide{count}"
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"field{number}.jpg").write_bytes(files[number % len(files)].read_bytes())
    return folder


def decoding_seconds(decode, files):
    def once():
        start = time.process_time()
        for file in files:
            decode(file)
        return (time.process_time() - start) / len(files)

    return min(once() for _ in range(3))


def compare(images, device):
    """Prints a table, and returns the targets that were missed."""
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if not images:
            images = scratch / "simulated"
            measure([*PARACOUNT, "simulate", "malaria", "-o", images, "--fields=4", *(f"--set={one}" for one in SCENE)])
        files = sorted(images.rglob("*.jpg"))
        floors = {name: decoding_seconds(decode, files) for name, decode in DECODERS.items()}
        print("decoding, CPU ms:", ", ".join(f"{name} {1e3 * seconds:.1f}" for name, seconds in floors.items()))
        print(f"{'each further smear':30}{'CPU ms':>9}{'wall ms':>9}{'peak MB':>9}{'fastest decodings':>19}")
        command = [*PARACOUNT, "malaria", "--device", device, "--overwrite", "-o", scratch / "out", "--method"]
        for method, many in (("default", 94), ("published", 19)):
            cost = marginal([[*command, method, slide_of(files, scratch, count)] for count in (4, many)], many - 4)
            ratio = cost.cpu / min(floors.values())
            print(f"{method:30}{cost.cpu * 1e3:9.1f}{cost.wall * 1e3:9.1f}{cost.megabytes:9.0f}{ratio:19.1f}")
            if method == "default" and ratio > MOST_DECODINGS:
                missed.append(f"a smear in {MOST_DECODINGS} times its decoding")
            if method == "published" and cost.cpu > MOST_PUBLISHED_SECONDS:
                missed.append(f"a published smear in {MOST_PUBLISHED_SECONDS} s")
            if device == "cpu" and cost.megabytes > MOST_MEGABYTES:
                missed.append(f"{method} smears under {MOST_MEGABYTES} MB")
    return missed


if __name__ == "__main__":
    sys.exit("\n".join(compare(Path(sys.argv[1]) if sys.argv[1:] else None, "cpu")) or 0)
