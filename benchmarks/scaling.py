"""How time and memory grow with the job, and how work spreads over workers.

    python benchmarks/scaling.py [--only slides|fields|workers|cluster|scheduler] [--assay leishmania|malaria]

slides     2 gigapixels against a tenth of that, against camera fields, and against one of 90% glass, on two workers
fields     20,000 small fields against 2,000, on two workers
workers    two workers against one, per further field of a campaign; it needs two idle cores
cluster    the same for the processes of a Dask cluster
scheduler  the CPU time that the scheduler and the client spend on each task and each field

Exits with 1 if a target is missed. The images repeat a simulated one, so they need little room.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import imagecodecs
import numpy as np
import psutil
import tifffile
from timing import PARACOUNT, STAINS, measure

from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount.cli import application
from paracount.run.workers import Workers
from paracount_storage.wells import well_name

MOST_SLIDE_MEGABYTES, MOST_CPU_GROWTH, MOST_MEMORY_GROWTH, LEAST_SPEEDUP = 2000, 11, 1.5, 1.8
MOST_PIXEL_COST, MOST_GLASS_COST, SHORT_RUN_FIELDS = 1.5, 0.25, 96
TILE_PX, MOSAIC_PX, SMALL_FIELD_PX, REPEATS = 256, 1024, 512, 3
SLIDE_SIDES_PX, IDLE_SECONDS, CAMPAIGN_FIELDS = (14_336, 45_312), 8, (512, 1536)


class Assay(NamedTuple):
    """`images` gives a simulated field of a shape, by the end of each file's name."""

    images: Callable
    options: list
    camera_px: tuple
    timed_fields: int


@cache
def infection_images(height, width):
    hosts = round(270 * height * width / (1388 * 1040))
    field = simulate_field(Scene(height_px=height, width_px=width, hosts=hosts), 0)
    return {"_ch1.tif": field.dna, "_ch2.tif": field.cytoplasm, "_ch3.tif": field.stain}


@cache
def smear_images(height, width):
    return {".tif": simulate_smear(Smear(height_px=height, width_px=width), [0]).image}


ASSAYS = {
    "leishmania": Assay(infection_images, [*STAINS, "--pixel-size", "0.5"], (1040, 1388), 768),
    "malaria": Assay(smear_images, ["--pixel-size", "0.1"], (1200, 1600), 240),
}


def write_slide(path, image, side, covered=1.0):
    """A tiled TIFF whose index names the image's few tiles over and over. Each is still read and decoded.

    A square in its corner is that share of it, and the rest is glass.
    """
    starts, count = range(0, MOSAIC_PX, TILE_PX), side // TILE_PX
    tiles = [image[y : y + TILE_PX, x : x + TILE_PX].copy() for y, x in product(starts, repeat=2)]
    level = np.percentile(image, 95 if image.ndim == 3 else 5, axis=(0, 1))
    tiles.append(
        np.random.default_rng(0)
        .normal(level, level**0.5 / 8, tiles[0].shape)
        .clip(0, 255 if image.ndim == 3 else None)
        .astype(image.dtype)
    )
    if image.ndim == 3:
        coded = [imagecodecs.jpeg8_encode(tile, 90) for tile in tiles]
        options = {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2)}
    else:
        coded, options = list(map(imagecodecs.zstd_encode, tiles)), {"compression": "zstd"}
    coded += [b"0"] * (count**2 - len(coded))
    options |= {"shape": (side, side, *image.shape[2:]), "dtype": image.dtype, "tile": (TILE_PX, TILE_PX)}
    tifffile.imwrite(path, iter(coded), bigtiff=True, **options)
    places = np.arange(count) % len(starts)
    places, inside = places[:, None] * len(starts) + places, np.arange(count) < count * covered**0.5
    places[~np.outer(inside, inside)] = len(tiles) - 1
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in map(tiff.pages.first.tags.get, ("TileOffsets", "TileByteCounts")):
            tag.overwrite(np.array(tag.value)[places].ravel().tolist())


def slide(scratch, assay, side, covered=1.0):
    (folder := scratch / f"{assay}-slide{side}-{covered}").mkdir()
    for ending, image in ASSAYS[assay].images(MOSAIC_PX, MOSAIC_PX).items():
        write_slide(folder / f"slide{ending}", image, side, covered)
    return folder


def campaign(scratch, assay, count, shape):
    """A folder for each 864 fields: 96 wells of nine."""
    (folder := scratch / f"{assay}-{count}-{shape[0]}").mkdir(exist_ok=True)
    if any(folder.iterdir()):
        return folder
    for ending, image in ASSAYS[assay].images(*shape).items():
        tifffile.imwrite(original := folder / f".{ending}", image)
        for number in range(count):
            plate, row, column, site = np.unravel_index(number, (count, 8, 12, 9))
            (place := folder / f"P{plate + 1}").mkdir(exist_ok=True)
            (place / f"P{plate + 1}_{well_name(row + 1, column + 1)}_s{site + 1}{ending}").hardlink_to(original)
    return folder


def command(assay, folder, *options):
    output = folder.parent / "out"
    return [*PARACOUNT, assay, folder, "-o", output, "--overwrite", "--device=cpu", *ASSAYS[assay].options, *options]


def growth(assay, inputs, unit):
    """`inputs` gives two folders by their size. Yields the targets that were missed, and returns the larger's cost."""
    costs = [measure(command(assay, folder, "--workers=2")) for folder in inputs.values()]
    for size, cost in zip(inputs, costs, strict=True):
        print(f"{assay:12}{size:8,.0f} {unit:12}{cost.cpu:7.1f} s of CPU{cost.wall:7.1f} s{cost.megabytes:7.0f} MB")
    cpu, memory = costs[1].cpu / costs[0].cpu, costs[1].megabytes / costs[0].megabytes
    print(f"{assay:12}{cpu:.1f} times the CPU time and {memory:.2f} times the memory", flush=True)
    if cpu > MOST_CPU_GROWTH:
        yield f"{assay}: CPU time grows over {MOST_CPU_GROWTH} times with the {unit}"
    if memory > MOST_MEMORY_GROWTH:
        yield f"{assay}: memory grows over {MOST_MEMORY_GROWTH} times with the {unit}"
    return costs[1]


def slides(scratch, assay):
    inputs = {side**2 / 1e6: slide(scratch, assay, side) for side in SLIDE_SIDES_PX}
    cost = yield from growth(assay, inputs, "megapixels")
    if cost.megabytes > MOST_SLIDE_MEGABYTES:
        yield f"{assay}: a slide takes over {MOST_SLIDE_MEGABYTES} MB"
    glassy = measure(command(assay, slide(scratch, assay, SLIDE_SIDES_PX[1], 0.1), "--workers=2")).cpu / cost.cpu
    field = further_field(scratch, assay, lambda folder: measure(command(assay, folder, "--workers=2")).cpu, repeats=1)
    dearer = cost.cpu / SLIDE_SIDES_PX[1] ** 2 / (field / np.prod(ASSAYS[assay].camera_px))
    print(
        f"{assay:12}a pixel costs {dearer:.1f} times a field's; with 90% glass the slide costs {glassy:.0%}", flush=True
    )
    if dearer > MOST_PIXEL_COST or glassy > MOST_GLASS_COST:
        yield f"{assay}: a slide's pixel costs over {MOST_PIXEL_COST} times a field's, or glass over {MOST_GLASS_COST}"


def many_fields(scratch, assay):
    shape = SMALL_FIELD_PX, SMALL_FIELD_PX
    yield from growth(assay, {count: campaign(scratch, assay, count, shape) for count in (2000, 20_000)}, "fields")


@contextmanager
def cluster(scratch, workers):
    """Yields the option that joins it, and the scheduler's process."""
    file, processes = scratch / "scheduler.json", []
    usual = ["--scheduler-file", file, "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    kinds = [["scheduler", "--port=0"]] + [["worker", "--nthreads=1", "--no-nanny"]] * workers
    try:
        for kind in kinds:
            processes.append(psutil.Popen([sys.executable, "-m", "dask", *kind, *usual], stderr=subprocess.DEVNULL))
        while not file.exists():
            time.sleep(0.1)
        yield f"--scheduler={file}", processes[0]
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()
        file.unlink(missing_ok=True)


def further_field(scratch, assay, cost_of, repeats=REPEATS):
    """The median difference between a long run and a short one, so that starting up does not count."""
    counts = 24, ASSAYS[assay].timed_fields
    short, long = (campaign(scratch, assay, count, ASSAYS[assay].camera_px) for count in counts)
    cost_of(short)
    differences = [np.subtract(cost_of(long), cost_of(short)) for _ in range(repeats)]
    return np.median(differences, axis=0) / (counts[1] - counts[0])


def speedup(assay, kind, one, two):
    print(f"{assay:12}{kind}: {one * 1e3:.1f} ms a field on one, {two * 1e3:.1f} on two; {one / two:.2f} times")
    if one / two < LEAST_SPEEDUP:
        yield f"{assay}: two workers ({kind}) are under {LEAST_SPEEDUP} times as fast as one"


def two_workers(scratch, assay):
    folders = [campaign(scratch, assay, count, ASSAYS[assay].camera_px) for count in CAMPAIGN_FIELDS]
    one, two = (np.array([measure(command(assay, own, f"--workers={n}")).wall for own in folders]) for n in (1, 2))
    short = campaign(scratch, assay, SHORT_RUN_FIELDS, ASSAYS[assay].camera_px)
    yield from speedup(
        assay,
        "a short run, whole",
        *(measure(command(assay, short, f"--workers={n}")).wall / SHORT_RUN_FIELDS for n in (1, 2)),
    )
    print(f"{assay:12}the whole command on {CAMPAIGN_FIELDS[1]:,} fields: {one[1] / two[1]:.2f} times")
    yield from speedup(assay, "this machine", *(np.ptp(walls) / np.ptp(CAMPAIGN_FIELDS) for walls in (one, two)))


def two_cluster_workers(scratch, assay):
    def wall(workers):
        with cluster(scratch, workers) as (option, _):
            return further_field(scratch, assay, lambda folder: measure(command(assay, folder, option)).wall)

    yield from speedup(assay, "cluster", wall(1), wall(2))


def scheduler_cost(scratch, assay):
    from distributed import Client

    with cluster(scratch, 2) as (option, scheduler), Client(scheduler_file=option.partition("=")[2]) as client:

        def totals():
            workers = client.run(lambda dask_worker: (time.process_time(), dask_worker.state.executed_count))
            return np.array([sum(scheduler.cpu_times()[:2]), *np.sum(list(workers.values()), axis=0)])

        def timed(*arguments):
            feeding[:] = [-time.process_time()]
            complete(*arguments)
            feeding.append(time.process_time())

        def cost_of(folder):
            before, cpu, wall = totals(), time.process_time(), time.perf_counter()
            with patch.object(Workers, "complete", timed), redirect_stdout(None), redirect_stderr(StringIO()):
                application()(list(map(str, command(assay, folder, option)[len(PARACOUNT) :])), standalone_mode=False)
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            return [cpu, sum(feeding), *(totals() - before - idle * wall)]

        complete, feeding = Workers.complete, []
        client.wait_for_workers(2)
        before = totals()
        time.sleep(IDLE_SECONDS)
        idle = (totals() - before) / IDLE_SECONDS  # Heartbeats cost the same with or without tasks.
        own, own_feeding, scheduling, counting, tasks = further_field(scratch, assay, cost_of, repeats=1)
    print(f"{assay:12}the scheduler spends {scheduling / tasks * 1e3:.1f} ms a task, of {1 / tasks:.1f} fields")
    for name, seconds in {"scheduler": scheduling, "client, as it feeds them,": own_feeding, "client": own}.items():
        ratio = f"a worker's {counting * 1e3:.1f} ms is {counting / seconds:.0f} times that"
        print(f"{assay:12}the {name} spends {seconds * 1e3:.2f} ms a field; {ratio}", flush=True)
    return []


def main():
    parts = {"slides": slides, "fields": many_fields, "workers": two_workers}
    parts |= {"cluster": two_cluster_workers, "scheduler": scheduler_cost}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--assay", choices=list(ASSAYS))
    options, missed = parser.parse_args(), []
    for (name, part), assay in product(parts.items(), ASSAYS):
        if options.only in (None, name) and options.assay in (None, assay):
            with tempfile.TemporaryDirectory() as folder:
                measure(command(assay, campaign(Path(folder), assay, 1, ASSAYS[assay].camera_px)))  # Compiles.
                missed += part(Path(folder), assay)
    for target in missed:
        print(f"MISSED: {target}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
