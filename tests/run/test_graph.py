"""Dask schedules the stages, and takes arrays by their chunks."""

import inspect
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import tifffile
from dask.callbacks import Callback
from dask.utils import key_split
from helpers import assert_same_tables, count, field, images

import paracount
from paracount.assays import ASSAYS
from paracount.run.graph import Job
from paracount.run.packing import unpack
from paracount.run.workers import local_workers
from paracount.tiling import Pass
from paracount_storage.images.arrays import array_fields
from paracount_storage.results.journal import open_journal


def test_dask_runs_the_named_stages_on_threads():
    seen = set()
    with Callback(pretask=lambda key, graph, state: seen.add(key_split(key))):
        count(images(field()))
        count(images(field()), tile_size=300)
    tiled = {"plan", "read-calibrate", "resolve", "read-detect", "score", "resolve-tabulate"}
    assert seen == {"calibrate", "read-calibrate-detect-score-resolve-tabulate", *tiled}


def test_tiles_hold_what_they_share_only_until_their_neighbours_have_it():
    """Otherwise memory would grow with the slide, and a run that is killed would have saved nothing."""
    survey = Pass(lambda *_: None, lambda *_: None, calibrates=True)
    sharing = Pass(
        lambda *_: 1, lambda reports, _: sum(reports), 0, lambda own, _, __, *others: sum(others), shared_px=5
    )
    rows, held = 20, []
    (scan,) = array_fields(np.zeros((32 * rows, 32 * rows), np.uint8), None, "scan")

    def note_held(key, result, graph, state, worker):
        held.append(sum(key_split(one) == "read-detect" for one in state["cache"]))

    job = Job(scan, tuple(scan.channels), SimpleNamespace(passes=[survey, sharing], alignment_px=1))
    with local_workers(2, 32) as workers, Callback(posttask=note_held):
        assert workers.analyse([job]) == [(3 * rows - 2) ** 2 - rows**2]
    assert max(held) <= 8 * rows


def test_a_dask_array_is_never_computed_whole():
    dna, computed = np.tile(field().dna, (1, 12)), []
    lazy = da.from_array(dna, chunks=(400, 500)).map_blocks(lambda block: block, dtype=dna.dtype)
    with Callback(finish=lambda graph, state, failed: computed.extend(map(np.size, state["cache"].values()))):
        results = count(lazy, {}, tile_size=1000, workers=1)
    assert 400 * 1000 <= max(computed) < dna.size / 2
    assert_same_tables(results, count(dna, {}))


def test_a_checkpoint_keeps_the_fields_candidates(tmp_path):
    results = count(field().dna, {}, output=tmp_path)
    with open_journal(tmp_path / ".paracount/all/journal.sqlite") as journal:
        candidates = unpack(journal.candidates(ascii(("arrays", "array1"))))
    assert (candidates.table["score"] > 0).sum() >= 0.9 * len(results.parasites) > 0
    assert (candidates.table["score"] <= 0).any()


def test_a_function_has_the_options_of_its_command():
    for name, assay in ASSAYS.items():
        function = getattr(paracount, name)
        for option in assay.counting_options.declared():
            assert inspect.signature(function).parameters[option.name].default == option.default
            assert option.help in function.__doc__


@pytest.mark.slow
def test_a_cluster_gets_small_fields_several_at_a_time(tmp_path):
    from distributed import Client, get_task_stream

    for number in range(24):
        tifffile.imwrite(tmp_path / f"P1_A{number + 1:02}_s1.tif", np.roll(field().dna, 7 * number, axis=1))
    alone = paracount.leishmania(tmp_path, device="cpu")
    with (
        Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None),
        get_task_stream() as stream,
    ):
        assert_same_tables(paracount.leishmania(tmp_path, device="cpu"), alone)
    assert sum(key_split(task["key"]).endswith("tabulate") for task in stream.data) == 3
