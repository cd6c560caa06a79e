"""Time `inspect` on 384-well plates, and `ingest` beside decoding and compressing alone; weigh ingest's memory.

    python benchmarks/ingest.py [--only inspect|speed|memory]

Exits with 1 if a target is missed. It needs about 4 GB of room for temporary files.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from itertools import cycle, product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from timing import PARACOUNT, measure

import paracount
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount_storage.ome_zarr.shards import compress
from paracount_storage.wells import well_name

MOST_INSPECT_SECONDS, MOST_RATIO, MOST_GROWTH = 5, 1.5, 1.25
REPEATS, TILE_PX = 3, 256
# Row, column, field and channel.
PLATE = list(product(range(1, 17), range(1, 25), range(1, 10), range(1, 5)))


def camera_planes(side=1080):
    field = simulate_field(Scene(height_px=side, width_px=side), 0)
    return field.dna, field.cytoplasm, field.stain


def write_plate(folder, names, side=1080):
    """LZW files, as Harmony writes, linked to save room."""
    folder.mkdir()
    originals = [folder / f".{number}" for number in range(3)]
    for path, plane in zip(originals, camera_planes(side), strict=True):
        tifffile.imwrite(path, plane, compression="lzw", rowsperstrip=side, metadata=None)
    for name, original in zip(names, cycle(originals)):
        (folder / name).hardlink_to(original)
    return folder


def harmony_plate(folder):
    """Each image has as many elements in the index as Harmony 5 gives it."""
    names = [f"r{row:02}c{column:02}f{field:02}p01-ch{channel}sk1fk1fl1.tiff" for row, column, field, channel in PLATE]
    images = []
    for name, (row, column, field, channel) in zip(names, PLATE, strict=True):
        values = {"URL": name, "Row": row, "Col": column, "FieldID": field, "PlaneID": 1, "TimepointID": 0}
        values |= {"ChannelID": channel, "ChannelName": f"Dye {channel}", "ImageResolutionX": 6e-7}
        values |= {"ImageSizeX": 1080, "ImageSizeY": 1080} | {f"FurtherSetting{k}": "0.1346119" for k in range(24)}
        images.append("".join(f"\n      <{key}>{value}</{key}>" for key, value in values.items()))
    body = "".join(f"<Image>{image}</Image>" for image in images)
    (write_plate(folder, names) / "Index.idx.xml").write_text(
        f'<Data xmlns="urn:harmony"><Images>{body}</Images></Data>'
    )
    return folder


def loose_names(keys):
    return [f"P1_{well_name(row, column)}_s{field}_ch{channel}.tif" for row, column, field, channel in keys]


def write_slide(path, side):
    """JPEG tiles of a stained texture, as a scanner writes."""
    stains = np.dstack(camera_planes(4 * TILE_PX)).astype(np.float32)
    picture = (235 * np.exp(-stains / (4 * stains.mean(axis=(0, 1))))).astype(np.uint8)
    starts = product(range(0, len(picture), TILE_PX), repeat=2)
    tiles = [imagecodecs.jpeg8_encode(picture[y : y + TILE_PX, x : x + TILE_PX].copy(), 80) for y, x in starts]
    encoded = (tile for tile, _ in zip(cycle(tiles), range((side // TILE_PX) ** 2)))
    options = {"tile": (TILE_PX, TILE_PX), "compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2)}
    tifffile.imwrite(path, encoded, shape=(side, side, 3), dtype=np.uint8, **options)
    return path


def inspect_times(scratch):
    small = write_plate(scratch / "small", loose_names(PLATE), side=256)
    paracount.ingest(small, scratch / "small.ome.zarr")
    plates = {
        "Harmony index": harmony_plate(scratch / "harmony"),
        "loose TIFF files": write_plate(scratch / "loose", loose_names(PLATE)),
        "ingested store": scratch / "small.ome.zarr",
    }
    print(f"inspect: 384 wells, 9 fields, 4 channels; the whole command, median of {REPEATS}")
    for name, path in plates.items():
        costs = [measure([*PARACOUNT, "inspect", path]) for _ in range(REPEATS)]
        cpu, wall = (statistics.median(cost[k] for cost in costs) for k in (0, 1))
        print(f"  {name:20}{wall:6.2f} s, {cpu:.2f} s of CPU")
        if wall > MOST_INSPECT_SECONDS:
            yield f"inspect of the {name} takes over {MOST_INSPECT_SECONDS} s"


def decode_and_compress(files):
    """With the same codec, but with no pyramid, no metadata and nothing written."""
    for file in files:
        with tifffile.TiffFile(file) as tiff:
            for segment, *_ in tiff.pages.first.segments(maxworkers=1):
                for plane in cv2.split(segment[0]) if segment.shape[-1] > 1 else [segment]:
                    compress(plane, "zstd")


def timed(function, *arguments, **options):
    cpu, wall = time.process_time(), time.perf_counter()
    function(*arguments, **options)
    return np.array([time.process_time() - cpu, time.perf_counter() - wall])


def ingest_ratios(scratch):
    plate = write_plate(scratch / "plate", loose_names(PLATE[:384]))
    slide = write_slide(scratch / "slide.tif", 16384)
    cv2.setNumThreads(1)
    print(f"ingest on one worker, against decoding and compressing alone; median of {REPEATS}")
    for name, path, files in (("96 fields", plate, list(plate.glob("*.tif"))), ("268-megapixel slide", slide, [slide])):
        pairs = []
        for _ in range(REPEATS):
            alone = timed(decode_and_compress, files)
            pairs.append((alone, timed(paracount.ingest, path, scratch / "out.ome.zarr", workers=1)))
            shutil.rmtree(scratch / "out.ome.zarr")
        cpu, wall = np.median([ingest / alone for alone, ingest in pairs], axis=0)
        (_, alone), (_, ingest) = np.median(pairs, axis=0)
        print(f"  {name:20}{ingest:6.2f} s against {alone:.2f} s: {wall:.2f} times, and {cpu:.2f} times the CPU")
        if wall > MOST_RATIO:
            yield f"ingest of the {name} takes over {MOST_RATIO} times as long"


def memory_growth(scratch):
    print("peak memory of ingest on two workers")
    peaks = []
    for side in (12288, 38912):
        slide, store = write_slide(scratch / f"{side}.tif", side), scratch / f"{side}.ome.zarr"
        peaks.append(measure([*PARACOUNT, "ingest", slide, "-o", store, "--workers", "2"]).megabytes)
        shutil.rmtree(store)
        print(f"  {side**2 / 1e6:6.0f} megapixels{peaks[-1]:6.0f} MB")
    if peaks[1] > MOST_GROWTH * peaks[0]:
        yield "ingest's memory grows with the slide"


def main():
    # A child's peak memory starts at its parent's, so memory is weighed first.
    parts = {"memory": memory_growth, "inspect": inspect_times, "speed": ingest_ratios}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=list(parts))
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        missed = [target for name, part in parts.items() if only in (None, name) for target in part(Path(scratch))]
    for target in missed:
        print(f"MISSED: {target}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
