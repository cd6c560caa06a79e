"""`paracount.leishmania`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from paracount import __version__
from paracount.api.infection_pictures import save_labels, save_overlay
from paracount.api.infection_plan import ChannelChoice, Planned, plan_fields
from paracount.api.infection_tables import infection_tables
from paracount.api.resources import PathLike, as_list, describe_inputs, open_backend, open_model
from paracount.api.results import Results
from paracount.assays.leishmania.default_method import DefaultMethod
from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.published.method import PublishedMethod
from paracount.engine.graph import Job
from paracount.engine.progress import progress_bar
from paracount.engine.running import start_engine, worker_count
from paracount.plates.infection import FORMULAS
from paracount.settings import configured
from paracount_storage.discovery import find_fields
from paracount_storage.errors import InputError
from paracount_storage.results import LABELS, OVERLAYS, TABLES, ResultsFolder, picture_name

_Saver = Callable[[Path, Planned, Findings], None]


def leishmania(
    inputs: Any,
    output: PathLike | None = None,
    *,
    nuclei: str | None = None,
    parasites: str | None = None,
    cytoplasm: str | None = None,
    border: str | None = None,
    min_parasites: int | None = None,
    pixel_size: float | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    axes: str | None = None,
    labels: bool = False,
    overlays: bool = False,
    device: str = "auto",
    workers: int | None = None,
    tile_size: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Results:
    """Count host cells and their amastigotes.

    `inputs` is a path, an array whose `axes` are named (such as "CYX"), a mapping from channel names to 2-D arrays,
    or a list of those. The other arguments are the command's options; `settings` is its `--set`. Without `output`,
    nothing is written. A field that cannot be read is reported in `Results.fields`; anything else that the caller
    can mend raises `InputError`.
    """
    started = time.perf_counter()
    options = {"border": border, "min_parasites": min_parasites, "pixel_size_um": pixel_size, "method": method}
    parameters = configured(Parameters(), config, settings, **options)
    choice, sources = ChannelChoice(nuclei, parasites, cytoplasm), as_list(inputs)
    fields = find_fields(sources, channels=choice.named, axes=axes)
    choice.check(fields)
    backend, chosen_model = open_backend(device, worker_count(workers)), open_model(model, "leishmania")
    savers: dict[str, _Saver] = {LABELS: save_labels} if labels else {}
    savers |= {OVERLAYS: save_overlay} if overlays else {}
    if savers and output is None:
        raise InputError("labels and overlays need an output folder")
    record: dict[str, Any] = {
        "paracount_version": __version__,
        "settings": {
            "assay": "leishmania",
            "inputs": describe_inputs(sources),
            "channels": {role: name and name.casefold() for role, name in asdict(choice).items()},
            **asdict(parameters),
            "model_sha256": chosen_model.digest,
        },
        "formulas": FORMULAS,
        "device": backend.name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "files": [*TABLES, *(picture_name(kind, field.plate, field.name) for kind in savers for field in fields)],
    }
    with start_engine(workers, tile_size) as engine, progress_bar(len(fields), shown=progress) as advance:
        folder = None if output is None else ResultsFolder(output)
        if folder:
            record["files"] = folder.begin(record, overwrite=overwrite)
        plans = plan_fields(fields, choice, parameters, chosen_model, backend, engine)
        ready = [plan for plan in plans if isinstance(plan, Planned)]
        jobs = [_job(plan, partial(_finish, plan, Path(output or ""), savers)) for plan in ready]
        advance(len(plans) - len(ready))
        counted = iter(engine.run(jobs, advance))
        outcomes = [next(counted) if isinstance(plan, Planned) else plan for plan in plans]
    calibrations = dict.fromkeys((plan.field.plate, plan.setup.calibration) for plan in ready)
    record |= {
        "calibration": [{"plate": plate, **asdict(calibration)} for plate, calibration in calibrations],
        "tiles": sum(len(job.tiles(engine.tile_px)) for job in jobs),
        "workers": engine.workers,
        "seconds": round(time.perf_counter() - started, 2),
        "complete": True,
    }
    results = Results(**infection_tables(fields, plans, outcomes, parameters), run=record)
    if folder:
        results.save(folder)
    return results


def _job(plan: Planned, finish: Callable[[Findings], Findings]) -> Job:
    method = PublishedMethod if plan.setup.parameters.method == "published" else DefaultMethod
    return Job(plan.field, plan.channels, method(plan.setup), finish)


def _finish(plan: Planned, output: Path, savers: Mapping[str, _Saver], findings: Findings) -> Findings:
    if plan.setup.parameters.border == "drop":
        findings = findings.without_border_hosts()
    for kind, save in savers.items():
        save(output / picture_name(kind, plan.field.plate, plan.field.name), plan, findings)
    return replace(findings, patches=[])
