"""One run of any assay: find fields, plan, count, make tables and the report."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from paracount import __version__
from paracount.learning.taught import TAUGHT
from paracount.run.counting import Counting
from paracount.run.exports import ExportOptions
from paracount.run.gathering import gathered
from paracount.run.inputs import InputOptions
from paracount.run.overlays import save_overlay
from paracount.run.placement import PlacementOptions
from paracount.run.plans import Assay
from paracount.run.progress import progress_bar
from paracount.run.resources import PathLike, as_list, describe_inputs, open_model
from paracount.run.results import Results
from paracount.run.shards import save_shard
from paracount.run.summaries import SCREEN_FILES, Review
from paracount.run.workers import tile_size
from paracount_storage.errors import InputError
from paracount_storage.ome_zarr.manifest import digest
from paracount_storage.results.claims import Shard, Workspace
from paracount_storage.results.folder import OVERLAYS, REPORT, SHARDS, ResultsFolder, picture_name
from paracount_storage.results.journal import open_journal


@dataclass(frozen=True, kw_only=True)
class RunOptions(InputOptions, ExportOptions, PlacementOptions):
    model: PathLike | None = None
    overlays: bool = False
    shard: str | None = None
    overwrite: bool = False
    progress: bool = False


def run_assay(
    assay: Assay, inputs: Any, output: PathLike | None, options: RunOptions, review: Review | None = None
) -> Results:
    review = review or Review()
    with ExitStack() as stack:
        # Apart, so that the fields and their plans are freed before the report is made.
        counted, workspace = _counted(assay, inputs, output, options, review, stack)
        if workspace and workspace.shard:
            save_shard(counted, workspace)
            return counted
        return review.published(counted, workspace.folder if workspace else None)


def _counted(
    assay: Assay, inputs: Any, output: PathLike | None, options: RunOptions, review: Review, stack: ExitStack
) -> tuple[Results, Workspace | None]:
    """The output folder stays claimed until `stack` closes."""
    started, sources = time.perf_counter(), as_list(inputs)
    shard = None if options.shard is None else Shard.parse(options.shard)
    savers = options.exporters | ({OVERLAYS: save_overlay} if options.overlays else {})
    if output is None and (needs := [*savers, *(["shards"] if shard else [])]):
        raise InputError(f"{' and '.join(needs)} need an output folder")
    surveyed = assay.find_fields(sources, options)
    found = surveyed.fields
    physical = {field.plate: field.physical_plate for field in found}
    layout = review.layout_for([(field.plate, field.well) for field in found], physical, announce=options.progress)
    placement, model = options.place(found), open_model(options.model, assay.name)
    pictures = [picture_name(kind, field.plate, field.name) for kind in savers for field in found]
    settings = {
        "assay": assay.name,
        "inputs": describe_inputs(sources),
        **{item.name: getattr(options, item.name) for item in fields(InputOptions)},
        **assay.settings,
        "model_sha256": model.digest,
    }
    record: dict[str, Any] = {
        "paracount_version": __version__,
        "settings": settings,
        "gaps": surveyed.gaps,
        "left_out": surveyed.left_out_files,
        "formulas": assay.formulas,
        "device": placement.backend.name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "files": [*assay.table_files, *(SCREEN_FILES if layout else ()), REPORT, *pictures],
        **({SHARDS: shard.count} if shard else {}),
        **({TAUGHT: model.card[TAUGHT]} if TAUGHT in model.card else {}),
    }
    # Absolute, because a cluster's workers start in other folders.
    workspace = None if output is None else Workspace(ResultsFolder(Path(output).absolute()), shard)
    share = (shard or Shard(1, 1)).share(len(found))
    if workspace:
        record["files"] = stack.enter_context(_resumable(workspace, record, overwrite=options.overwrite))
    with placement.start() as engine, progress_bar(len(share), shown=options.progress) as advance:
        counting = Counting(
            assay,
            found,
            share,
            method=digest([__version__, settings]),
            journal=stack.enter_context(open_journal(workspace.journal if workspace else None)),
            output=workspace.folder.path if workspace else None,
            savers=savers,
            tile_px=tile_size(options.tile_size),
            whole_px=0 if options.tile_size else assay.whole_field_px,
        )
        runs = counting.unfinished(lambda own: assay.plan(own, model, placement.backend, engine), advance)
        engine.complete(runs, found[share.start : share.stop])
        record["workers"] = engine.pool.count() if engine.pool.remote else engine.workers
    if not shard:
        counting.refuse_wrong_images()
    if workspace:
        workspace.remove(counting.stale_pictures(record["files"]))
        record["files"] = workspace.folder.without_removed_pictures(record["files"])
    tables = gathered(counting.batches(), workspace.path if workspace else None) | layout
    record |= counting.facts | {"seconds": round(time.perf_counter() - started, 2), "complete": True}
    if shard:
        record |= review.decided | {"shard": asdict(shard), "agreement": counting.agreement}
    return Results(tables, record), workspace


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
