"""Where a run counts: on which device, and on this machine or a cluster."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from paracount.options import RunOptions
from paracount.run.devices import check_device, gpu_count, open_backend
from paracount.run.workers import Workers, local_workers, tile_size, worker_count
from paracount_kernels.backend import Backend
from paracount_kernels.cpu import CpuBackend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

QUEUES = ("slurm", "pbs", "sge", "lsf")
# They share a process, in which more would wait for the GIL.
_MOST_THREADS_A_GPU = 3


@dataclass(frozen=True)
class Placement:
    """`start` gives the workers. Until then, no scheduler has been called and no job submitted."""

    backend: Backend
    start: Callable[[], AbstractContextManager[Workers]]


def place(fields: Sequence[Field], options: RunOptions, *, suits_gpu: bool) -> Placement:
    """None of the options that it reads changes the results."""
    workers, tile_px = worker_count(options.workers), tile_size(options.tile_size)
    _check(options)
    in_memory = any(field.in_memory for field in fields)
    if in_memory and (options.scheduler or options.cluster):
        raise InputError("a cluster's workers cannot see arrays. Give the path of the images or of their store")
    if not in_memory and (connect := _named_cluster(options, workers)):
        return Placement(_WorkersBackend(options.device), partial(_on_cluster, connect, tile_px))
    backend = open_backend(options.device, _pixels(fields) if suits_gpu else 0, workers)
    if options.device == "cuda" and not in_memory and (gpus := gpu_count()) > 1:
        from paracount.run.clusters import gpu_cluster

        threads_each = max(min(workers // gpus, _MOST_THREADS_A_GPU), 1)
        return Placement(backend, partial(_on_cluster, partial(gpu_cluster, threads_each), tile_px))
    return Placement(backend, partial(local_workers, workers, tile_px))


def _pixels(fields: Sequence[Field]) -> int:
    """As if all were like the first that can be opened."""
    for field in fields:
        for channel in field.channels:
            with suppress(InputError):
                return len(fields) * math.prod(field.shape([channel]))
    return 0


def _check(options: RunOptions) -> None:
    check_device(options.device)
    if options.scheduler and options.cluster:
        raise InputError("--scheduler joins a cluster and --cluster starts one. Give only one of them")
    if options.cluster not in (None, *QUEUES):
        raise InputError(f"--cluster must be one of {', '.join(QUEUES)}, not {options.cluster}")


def _named_cluster(options: RunOptions, workers: int) -> Callable[[], AbstractContextManager[Any]] | None:
    # A program that has not imported `distributed` has no client.
    if not (options.scheduler or options.cluster or "distributed" in sys.modules):
        return None
    from paracount.run import clusters

    if options.scheduler:
        return partial(clusters.joined_cluster, os.fspath(options.scheduler))
    if options.cluster:
        return partial(clusters.queued_cluster, options.cluster, workers)
    client = clusters.current_client()
    return None if client is None else partial(nullcontext, client)


@contextmanager
def _on_cluster(connect: Callable[[], AbstractContextManager[Any]], tile_px: int) -> Iterator[Workers]:
    from paracount.run.cluster_scheduler import cluster_workers

    with connect() as client:
        yield cluster_workers(client, tile_px)


class _WorkersBackend(CpuBackend):
    """Becomes the device's own back end in a worker, so that the machine that submits the work needs no GPU."""

    def __init__(self, device: str) -> None:
        self.name = "cuda" if device == "cuda" else "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        return open_backend, (self.name,)
