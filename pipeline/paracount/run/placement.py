"""Where a run counts: on which device, and on this machine or a cluster."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from paracount.run.devices import WORKERS_A_GPU_BEATS, check_device, gpu_count, open_backend
from paracount.run.resources import PathLike
from paracount.run.workers import Engine, start_engine, tile_size, worker_count
from paracount_kernels.backend import Backend
from paracount_kernels.cpu import CpuBackend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

QUEUES = ("slurm", "pbs", "sge", "lsf")


@dataclass(frozen=True)
class Placement:
    """`start` gives the engine. Until then, no scheduler has been called and no job submitted."""

    backend: Backend
    start: Callable[[], AbstractContextManager[Engine]]


@dataclass(frozen=True, kw_only=True)
class PlacementOptions:
    """None of these changes the results."""

    device: str = "auto"
    workers: int | None = None
    tile_size: int | None = None
    scheduler: PathLike | None = None
    cluster: str | None = None

    def place(self, fields: Sequence[Field]) -> Placement:
        workers, tile_px = worker_count(self.workers), tile_size(self.tile_size)
        self._check()
        in_memory = any(field.in_memory for field in fields)
        if in_memory and (self.scheduler or self.cluster):
            raise InputError("a cluster's workers cannot see arrays. Give the path of the images or of their store")
        if not in_memory and (connect := self._named_cluster(workers)):
            return Placement(_WorkersBackend(self.device), partial(_on_cluster, connect, tile_px))
        backend = open_backend(self.device, workers)
        if self.device == "cuda" and not in_memory and (gpus := gpu_count()) > 1:
            from paracount.run.clusters import gpu_cluster

            threads_each = max(min(workers // gpus, WORKERS_A_GPU_BEATS), 1)
            return Placement(backend, partial(_on_cluster, partial(gpu_cluster, threads_each), tile_px))
        return Placement(backend, partial(start_engine, workers, tile_px))

    def _check(self) -> None:
        check_device(self.device)
        if self.scheduler and self.cluster:
            raise InputError("--scheduler joins a cluster and --cluster starts one. Give only one of them")
        if self.cluster not in (None, *QUEUES):
            raise InputError(f"--cluster must be one of {', '.join(QUEUES)}, not {self.cluster}")

    def _named_cluster(self, workers: int) -> Callable[[], AbstractContextManager[Any]] | None:
        # A program that has not imported `distributed` has no client.
        if not (self.scheduler or self.cluster or "distributed" in sys.modules):
            return None
        from paracount.run import clusters

        if self.scheduler:
            return partial(clusters.joined_cluster, os.fspath(self.scheduler))
        if self.cluster:
            return partial(clusters.queued_cluster, self.cluster, workers)
        client = clusters.current_client()
        return None if client is None else partial(nullcontext, client)


@contextmanager
def _on_cluster(connect: Callable[[], AbstractContextManager[Any]], tile_px: int) -> Iterator[Engine]:
    from paracount.run.clusters import cluster_engine
    from paracount.run.tls import separate_connections

    with separate_connections(), connect() as client:
        yield cluster_engine(client, tile_px)


class _WorkersBackend(CpuBackend):
    """Becomes the device's own back end in a worker, so that the machine that submits the work needs no GPU."""

    def __init__(self, device: str) -> None:
        self.name = "cuda" if device == "cuda" else "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        return open_backend, (self.name, 1)
