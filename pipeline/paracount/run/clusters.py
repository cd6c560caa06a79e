"""Dask clusters: join one, or start one through a batch queue or on this machine's GPUs.

`distributed` takes a second to import, so this module is imported only when a cluster is wanted.
"""

import asyncio
import logging
import math
import os
import shlex
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client

from paracount.run.tls import SeparateConnections
from paracount_storage.errors import InputError

_LOOPBACK = "127.0.0.1"
_GIGABYTES_A_WORKER = 4
_KEY_PARTS = ("ca_file", "cert", "key")
# Dask serves web pages whether or not it has a dashboard, and TLS does not guard them.
_UNSEEN_PAGES = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
# Dask closes a worker for good if it is absent 15 s after a death, although it may be restarting or have died again.
WAIT_FOR_RESTARTS = {"distributed.deploy.lost-worker-timeout": "1h"}


def current_client() -> Any | None:
    try:
        return Client.current()
    except ValueError:
        return None


@contextmanager
def joined_cluster(scheduler: str) -> Iterator[Any]:
    """`scheduler` is an address or a scheduler file. Dask's own configuration gives any TLS certificates."""
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise InputError(f"{scheduler} is neither a scheduler file nor an address such as tls://host:8786")
    try:
        security = None if dask.config.get("distributed.client.security-loader", None) else SeparateConnections()
        client = Client(
            **{"scheduler_file" if is_file else "address": scheduler}, security=security, set_as_default=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"the scheduler {scheduler} cannot be joined: {error}") from error
    with client:
        yield client


def queue_options(queue: str) -> dict[str, Any]:
    """What dask-jobqueue is told beyond its own configuration, which wins."""

    def configured(name: str) -> Any:
        return dask.config.get(f"jobqueue.{queue}.{name}", None)

    cores = configured("cores") or 1
    scheduler = _UNSEEN_PAGES | (configured("scheduler-options") or {})
    if not (configured("interface") or {"host", "interface"} & set(scheduler)):
        scheduler["host"] = socket.gethostname()
    arguments = ["--no-dashboard", "--dashboard-address", _UNSEEN_PAGES["dashboard_address"]]
    if not configured("interface"):  # Told no address, a worker would listen on all of them.
        # Backquotes, since SGE may run the script in csh whatever its first line says.
        arguments += ["--host", _LOOPBACK if scheduler.get("host") in (_LOOPBACK, "localhost") else '"`hostname`"']
    return {
        "cores": cores,
        "processes": configured("processes") or cores,
        "memory": configured("memory") or f"{_GIGABYTES_A_WORKER * cores}GB",
        "python": configured("python") or shlex.quote(sys.executable),
        "scheduler_options": scheduler,
        "worker_extra_args": [*arguments, *(configured("worker-extra-args") or [])],
    }


@contextmanager
def queued_cluster(queue: str, workers: int) -> Iterator[Any]:
    try:
        import dask_jobqueue
    except ModuleNotFoundError as error:
        raise InputError("--cluster needs the hpc extra: pip install dask-jobqueue cryptography") from error
    kind, options = getattr(dask_jobqueue, f"{queue.upper()}Cluster"), queue_options(queue)
    if not shutil.which(kind.job_cls.submit_command):
        raise InputError(f"--cluster {queue} needs the command {kind.job_cls.submit_command}, which is not on the path")
    jobs = math.ceil(workers / options["processes"])
    with ExitStack() as stack:
        try:
            security = stack.enter_context(_key_on_disk(queue))
            cluster = stack.enter_context(kind(silence_logs=logging.CRITICAL, security=security, **options))
            cluster.sync(_submit, cluster, jobs)
        except (OSError, RuntimeError, ValueError, ImportError) as error:
            raise InputError(f"the {queue} jobs cannot be started: {error}") from error
        client = stack.enter_context(Client(cluster, set_as_default=False))
        # Jobs that die or run out of time are submitted again.
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        yield client


class _RunKey(SeparateConnections):
    """A key for one run alone, which both ends must show. Job scripts name its files, for their shell to expand."""

    folder: str

    def get_tls_config_for_role(self, role: str) -> dict[str, Any]:
        config: dict[str, Any] = super().get_tls_config_for_role(role)
        return config | {part: f"{self.folder}/{part}" for part in _KEY_PARTS if role == "worker"}


@contextmanager
def _key_on_disk(queue: str) -> Iterator[_RunKey]:
    """dask-jobqueue can write these files too, but leaves them for the garbage collector to delete."""
    shared, key = dask.config.get(f"jobqueue.{queue}.shared-temp-directory", None) or "~", _RunKey.temporary()
    with TemporaryDirectory(prefix=".dask-jobqueue.", dir=Path(os.path.expandvars(shared)).expanduser()) as folder:
        key.folder = f"{shared}/{Path(folder).name}"
        for part in _KEY_PARTS:
            Path(folder, part).write_text(key.get_tls_config_for_role("client")[part])
        yield key


async def _submit(cluster: Any, jobs: int) -> None:
    """`scale` alone submits in the background, where a job that the queue refuses would go unnoticed."""
    try:
        await cluster.scale(jobs=jobs)
        await cluster
    except RuntimeError:
        await asyncio.gather(*(job.close() for job in cluster.workers.values()))
        raise


@contextmanager
def gpu_cluster(threads_each: int) -> Iterator[Any]:
    """A worker process for each GPU. The key keeps out this machine's other users."""
    try:
        from dask_cuda import LocalCUDACluster
    except ModuleNotFoundError as error:
        raise InputError("several GPUs need dask-cuda: install paracount with its cuda12 or cuda13 extra") from error

    options = {
        "host": _LOOPBACK,
        "protocol": "tls",
        "security": SeparateConnections.temporary(),
        "dashboard_address": None,
    }
    with (
        dask.config.set(WAIT_FOR_RESTARTS),
        LocalCUDACluster(threads_per_worker=threads_each, scheduler_kwargs=_UNSEEN_PAGES, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
