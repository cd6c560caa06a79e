"""One run of any assay: find fields, plan, count, make tables and the report."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from paracount import __version__
from paracount.assay import Assay
from paracount.counter import Counter
from paracount.learning.model import TRAINING_MARKS
from paracount.options import PathLike, RunOptions, as_list
from paracount.readouts.decisions import Decisions
from paracount.readouts.experiments.design import sheet_design
from paracount.run.candidates import keep_model
from paracount.run.counting import Counting
from paracount.run.exports import savers_for
from paracount.run.gathering import gathered
from paracount.run.placement import place
from paracount.run.progress import progress_bar
from paracount.run.results import Results
from paracount.run.shards import save_shard
from paracount.run.summaries import summarise_and_save
from paracount.run.tables import names_of
from paracount.run.workers import tile_size
from paracount_storage.errors import InputError
from paracount_storage.ome_zarr.locations import is_url
from paracount_storage.ome_zarr.manifest import digest
from paracount_storage.results.claims import Shard, Workspace
from paracount_storage.results.folder import REPORT, SHARDS, ResultsFolder, picture_name
from paracount_storage.results.journal import CHECKPOINT_FORMAT, open_journal


def run_assay(assay: Assay, inputs: Any, output: PathLike | None, options: RunOptions) -> Results:
    readout = assay.readout()
    decisions, counter = readout.read_decisions(options), assay.counter(options)
    with ExitStack() as stack:
        # Apart, so that the fields and their plans are freed before the report is made.
        counted, workspace = _counted(assay, counter, inputs, output, options, decisions, stack)
        if workspace and workspace.shard:
            save_shard(counted, workspace)
            return counted
        return summarise_and_save(counted, readout, decisions, workspace.folder if workspace else None)


def _counted(
    assay: Assay,
    counter: Counter,
    inputs: Any,
    output: PathLike | None,
    options: RunOptions,
    decisions: Decisions,
    stack: ExitStack,
) -> tuple[Results, Workspace | None]:
    """The output folder stays claimed until `stack` closes."""
    started, sources = time.perf_counter(), as_list(inputs)
    shard = None if options.shard is None else Shard.parse(options.shard)
    savers = savers_for(options)
    if output is None and (needs := [*savers, *(["shards"] if shard else [])]):
        raise InputError(f"{' and '.join(needs)} need an output folder")
    images = counter.find_fields(sources, options)
    found = images.fields
    physical = {field.plate: field.physical_plate for field in found}
    readout, wells = assay.readout(), [(field.plate, field.well) for field in found]
    layout = readout.map_tables(decisions, wells, physical, announce=options.progress)
    if decisions.samples:  # A faulty sheet is refused before anything is counted.
        sheet_design(names_of(readout.specimen, found), decisions.samples)
    placement, model = place(found, options, suits_gpu=counter.suits_gpu), assay.open_model(options.model)
    pictures = [picture_name(kind, field.plate, field.name) for kind in savers for field in found]
    settings = {
        "assay": assay.name,
        "inputs": list(map(_described, sources)),
        **options.for_reading,
        **counter.settings,
        "model_sha256": model.digest,
    }
    record: dict[str, Any] = {
        "paracount_version": __version__,
        "settings": settings,
        "gaps": images.gaps,
        "left_out": images.left_out_files,
        "samples": [
            {"plate": plate, "condition": one[0], "replicate": one[1]}
            for plate, one in {field.plate: field.sample for field in found}.items()
            if one
        ],
        "formulas": readout.formulas,
        "networks": list(model.networks),
        "device": placement.backend.name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "files": [
            "fields.csv",
            *readout.summary_files,
            *(f"{name}.parquet" for name in counter.object_tables),
            *(readout.map_files if layout else ()),
            REPORT,
            *pictures,
        ],
        **({SHARDS: shard.count} if shard else {}),
        **({TRAINING_MARKS: model.card[TRAINING_MARKS]} if TRAINING_MARKS in model.card else {}),
    }
    # Absolute, because a cluster's workers start in other folders.
    workspace = None if output is None else Workspace(ResultsFolder(Path(output).absolute()), shard)
    share = (shard or Shard(1, 1)).share(len(found))
    if workspace:
        record["files"] = stack.enter_context(_resumable(workspace, record, overwrite=options.overwrite))
        if options.model:
            keep_model(workspace.folder, Path(options.model))
    with placement.start() as workers, progress_bar(len(share), shown=options.progress) as advance:
        counting = Counting(
            counter,
            readout.specimen,
            found,
            share,
            method=digest([__version__, CHECKPOINT_FORMAT, settings]),
            journal=stack.enter_context(open_journal(workspace.journal if workspace else None)),
            output=workspace.folder.path if workspace else None,
            savers=savers,
            tile_px=tile_size(options.tile_size),
            whole_px=0 if options.tile_size else counter.whole_field_px,
        )
        roles = layout["layout"].set_index(["plate", "well"])["role"].to_dict() if layout else {}
        planner = counter.planner(found, roles, model, placement.backend, workers.mapper("calibrate"))
        runs = counting.unfinished(lambda plate: planner(workers.opened(plate)), advance)
        workers.complete(runs, found[share.start : share.stop])
        record["workers"] = workers.scheduler.threads if workers.scheduler.remote else workers.count
    if not shard:
        counting.refuse_wrong_images()
    if workspace:
        workspace.remove(counting.stale_pictures(record["files"]))
        record["files"] = workspace.folder.without_removed_pictures(record["files"])
    tables = gathered(counter, readout.specimen, counting.batches(), workspace.path if workspace else None) | layout
    record |= counting.facts | {"seconds": round(time.perf_counter() - started, 2), "complete": True}
    if shard:
        record |= decisions.record | {"shard": asdict(shard), "agreement": counting.agreement}
    return Results(tables, record), workspace


def _described(source: Any) -> str:
    """An array has no name by which to know it again, so it never counts as the same input."""
    if is_url(source):
        return str(source).rstrip("/")
    return str(Path(source).resolve()) if isinstance(source, str | os.PathLike) else f"array {uuid4()}"


@contextmanager
def _resumable(workspace: Workspace, record: dict[str, Any], *, overwrite: bool) -> Iterator[list[str]]:
    """Yields the run's files. Whatever stops the run says how to go on."""
    with workspace.held(record, overwrite=overwrite) as files:
        try:
            yield files
        except BaseException as error:
            again = "the same command without --overwrite" if overwrite else "the same command"
            if workspace.journal.exists():
                error.add_note(f"Finished work is kept in {workspace.folder.path}. To resume, run {again}.")
            raise
