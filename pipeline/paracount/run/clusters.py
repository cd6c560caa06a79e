"""Dask clusters: join one, or start one through a batch queue or on this machine's GPUs.

`distributed` takes a second to import, so this module is imported only when a cluster is wanted.
"""

import asyncio
import logging
import math
import pickle
import shlex
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from distributed import Client, KilledWorker

from paracount import __version__
from paracount.run.processes import prepare_process
from paracount.run.windows import Workers, WorkersDiedError
from paracount.run.workers import Engine
from paracount_storage.errors import InputError

_LOOPBACK = "127.0.0.1"
_GIGABYTES_A_WORKER = 4
# Dask serves web pages whether or not it has a dashboard, and TLS does not guard them.
_UNSEEN_PAGES = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
_LOST = "the connection to the scheduler was lost"


def cluster_engine(client: Any, tile_px: int) -> Engine:
    executor = client.get_executor(pure=False)

    @lru_cache(maxsize=1)
    def threads(second: int) -> int:
        with _reaching_scheduler():
            return max(sum(client.nthreads().values()), 1)

    def count() -> int:
        return threads(int(time.monotonic()))

    def submit(call: Callable[[], Any]) -> Future[Any]:
        with _reaching_scheduler():
            # As bytes, so that the scheduler neither searches the call for keys nor opens its device.
            future: Future[Any] = executor.submit(paracount_task, __version__, cloudpickle.dumps(call))
        return future

    @contextmanager
    def _reaching_scheduler() -> Iterator[None]:
        if client.status != "running":
            raise InputError(_LOST)
        try:
            yield
        except OSError as error:
            raise InputError(_LOST) from error

    return Engine(Workers(submit, count, remote=True, result=_result), count(), tile_px)


def paracount_task(version: str, pickled: bytes) -> Any:
    """Dask's dashboard shows tasks under this name."""
    if version != __version__:  # Dask compares only the versions of its own packages.
        raise InputError(f"a worker has paracount {__version__}, not {version}. Install one version everywhere")
    prepare_process()
    return pickle.loads(pickled)()


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except KilledWorker as error:
        raise WorkersDiedError("every worker that tried it died. If memory ran out, lower --tile-size") from error
    except CancelledError as error:
        raise InputError(_LOST) from error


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
        client = Client(**{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False)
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
        # A key for this run alone, which both ends must show. Job scripts find it in the home folder.
        "security": True,
        "shared_temp_directory": configured("shared-temp-directory") or "~",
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
            cluster = stack.enter_context(kind(silence_logs=logging.CRITICAL, **options))
            # dask-jobqueue would leave the key's files for the garbage collector to delete.
            for part in ("ca_file", "cert", "key"):
                stack.enter_context(vars(cluster).get(f"_job_{part}", nullcontext()))
            cluster.sync(_submit, cluster, jobs)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"the {queue} jobs cannot be started: {error}") from error
        client = stack.enter_context(Client(cluster, set_as_default=False))
        # Jobs that die or run out of time are submitted again.
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        yield client


async def _submit(cluster: Any, jobs: int) -> None:
    """`scale` alone submits in the background, where a job that the queue refuses would go unnoticed."""
    try:
        await cluster.scale(jobs=jobs)
        await cluster._correct_state()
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

    options = {"host": _LOOPBACK, "protocol": "tls", "security": True, "dashboard_address": None}
    with (
        LocalCUDACluster(threads_per_worker=threads_each, scheduler_kwargs=_UNSEEN_PAGES, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
