"""One run of any assay: find fields, plan, count, make tables and the report."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from paracount import __version__
from paracount.api.exports import ExportOptions, Saver
from paracount.api.inputs import InputOptions
from paracount.api.overlays import save_overlay
from paracount.api.plans import Assay, Plan
from paracount.api.previews import preview_windows, previewing_job, split_previews
from paracount.api.resources import PathLike, as_list, describe_inputs, open_backend, open_model
from paracount.api.results import Results
from paracount.api.reviews import SCREEN_FILES, Review
from paracount.engine.graph import Failure
from paracount.engine.progress import progress_bar
from paracount.engine.running import start_engine, worker_count
from paracount_storage.errors import InputError
from paracount_storage.results import OVERLAYS, REPORT, ResultsFolder, picture_name


@dataclass(frozen=True, kw_only=True)
class RunOptions(InputOptions, ExportOptions):
    model: PathLike | None = None
    overlays: bool = False
    device: str = "auto"
    workers: int | None = None
    tile_size: int | None = None
    overwrite: bool = False
    progress: bool = False


def run_assay(
    assay: Assay, inputs: Any, output: PathLike | None, options: RunOptions, review: Review | None = None
) -> Results:
    review = review or Review()
    started, sources = time.perf_counter(), as_list(inputs)
    found = options.find_fields(sources, assay.named_channels)
    assay.check(found)
    layout = review.layout_for([(field.plate, field.well) for field in found], announce=options.progress)
    backend, model = open_backend(options.device, worker_count(options.workers)), open_model(options.model, assay.name)
    savers = options.exporters | ({OVERLAYS: save_overlay} if options.overlays else {})
    if savers and output is None:
        raise InputError(f"{' and '.join(savers)} need an output folder")
    pictures = [picture_name(kind, field.plate, field.name) for kind in savers for field in found]
    folder = None if output is None else ResultsFolder(output)
    record: dict[str, Any] = {
        "paracount_version": __version__,
        "settings": {
            "assay": assay.name,
            "inputs": describe_inputs(sources),
            **{item.name: getattr(options, item.name) for item in fields(InputOptions)},
            **assay.settings,
            "model_sha256": model.digest,
        },
        "formulas": assay.formulas,
        "device": backend.name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "files": [*assay.table_files, *(SCREEN_FILES if layout else ()), REPORT, *pictures],
    }
    with (
        start_engine(options.workers, options.tile_size) as engine,
        progress_bar(len(found), shown=options.progress) as advance,
    ):
        if folder:
            record["files"] = folder.begin(record, overwrite=options.overwrite)
        plans = assay.plan(found, model, backend, engine)
        ready: list[Plan] = [plan for plan in plans if not isinstance(plan, Failure)]
        finish = partial(_finish, Path(output or ""), savers)
        windows = preview_windows(ready) if folder else [None] * len(ready)
        jobs = [
            previewing_job(plan, window, partial(finish, plan)) for plan, window in zip(ready, windows, strict=True)
        ]
        advance(len(plans) - len(ready))
        finished, previews = split_previews(ready, engine.run(jobs, advance))
        counted = iter(finished)
        outcomes = [plan if isinstance(plan, Failure) else next(counted) for plan in plans]
    calibrations = dict.fromkeys((plan.field.plate, plan.calibration) for plan in ready)
    record |= {
        "calibration": [{"plate": plate, **asdict(calibration)} for plate, calibration in calibrations],
        "tiles": sum(len(job.tiles(engine.tile_px)) for job in jobs),
        "workers": engine.workers,
        "seconds": round(time.perf_counter() - started, 2),
        "complete": True,
    }
    tables = assay.tables(found, plans, outcomes) | layout | ({} if previews is None else {"previews": previews})
    results = review.summarised(Results(tables, record), folder)
    if folder:
        results.save(folder)
    return results


def _finish(output: Path, savers: Mapping[str, Saver], plan: Plan, findings: Any) -> Any:
    findings = plan.counted(findings)
    for kind, save in savers.items():
        save(output / picture_name(kind, plan.field.plate, plan.field.name), plan, findings)
    return plan.outcome(findings)
