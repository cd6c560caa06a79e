"""Dask clusters on loopback: joined, current, or started through a queue."""

import ipaddress
import json
import os
import random
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import dask_jobqueue  # Its defaults must be in place before a test changes the configuration.
import numpy as np
import psutil
import pytest
import tifffile
from campaigns import TRIALS
from distributed import Client, LocalCluster, WorkerPlugin
from helpers import count, field, images, run_command
from slurm import running_slurm

import paracount
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.run import cluster_scheduler, clusters, devices, placement, workers
from paracount.run.tls import SeparateConnections
from paracount_storage.images.fields import Field

pytestmark = pytest.mark.slow
LOOPBACK = {"host": "127.0.0.1"}


@pytest.fixture(scope="module")
def cluster():
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(clusters.WAIT_FOR_RESTARTS),
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=pages, **LOOPBACK) as started,
    ):
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as joined:
        joined.wait_for_workers(2)
        yield joined


@pytest.fixture
def only_workers_read(monkeypatch):
    monkeypatch.setattr(Field, "read", None)


def test_a_cluster_gives_the_same_tables(campaign, client, tmp_path, monkeypatch, only_workers_read):
    monkeypatch.chdir(tmp_path)
    # Client.write_scheduler_file fails whenever the workers' metrics happen to hold tuples as keys.
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    assert campaign.run("by address", "--scheduler", client.scheduler.address, "--overlays") == 0
    assert campaign.run("by file", "--scheduler", "scheduler.json") == 0
    with Client(client.scheduler.address):
        assert campaign.run("current") == 0
    for out in ("by address", "by file", "current"):
        campaign.assert_clean(tmp_path / out)
    assert len(list((tmp_path / "by address").rglob("*.jpg"))) == len(paracount.load("current").fields)


def test_workers_read_the_headers(campaign, client, tmp_path, monkeypatch, only_workers_read):
    monkeypatch.setattr(workers, "_HEADERS_A_TASK", 1)
    opened, planned = workers.Workers.opened, []
    monkeypatch.setattr(workers.Workers, "opened", lambda *given: planned.append(opened(*given)) or planned[-1])
    assert campaign.run(tmp_path / "out", "--scheduler", client.scheduler.address) == 0
    campaign.assert_clean(tmp_path / "out")
    monkeypatch.setattr(tifffile, "TiffFile", None)
    assert all(field.shape(list(field.channels)) for field in planned[-1])


def test_arrays_stay_in_their_process(cluster):
    with pytest.raises(paracount.InputError, match="cannot see arrays"):
        count(images(field()), scheduler=cluster.scheduler_address)
    with Client(cluster):
        assert count(images(field()), workers=3).run["workers"] == 3


def test_workers_with_another_version_are_refused(plates, cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster_scheduler, "__version__", "0.0.1")
    assert plates.run(tmp_path, "--scheduler", cluster.scheduler_address) == 2
    assert "Install one version everywhere" in capsys.readouterr().err


def test_it_is_the_workers_that_need_the_gpu(plates, cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(devices, "select_backend", None)
    if not devices.gpu_count():
        assert plates.run(tmp_path, "--scheduler", cluster.scheduler_address, "--device", "cuda") == 2
        assert "no CUDA device can be used" in capsys.readouterr().err


def test_each_of_several_gpus_gets_a_worker(plates, cpu, tmp_path, monkeypatch, only_workers_read):
    """Dask's own LocalCluster, which dask-cuda's extends, stands in for it."""
    addresses = []

    def two_workers(**options):
        started = LocalCluster(n_workers=2, **options)
        addresses.extend([started.scheduler_address, *(own.worker_address for own in started.workers.values())])
        return started

    monkeypatch.setitem(sys.modules, "dask_cuda", SimpleNamespace(LocalCUDACluster=two_workers))
    monkeypatch.setattr(placement, "gpu_count", lambda: 2)
    monkeypatch.setattr(placement, "open_backend", lambda *_: cpu)
    monkeypatch.setattr(type(cpu), "name", "cuda")
    monkeypatch.setattr(InfectionPlan, "fields_a_batch", 1)  # The CPU, which stands in for the GPUs, takes no stacks.
    assert plates.run(tmp_path, "--workers", 2, "--device", "cuda") == 0
    plates.assert_clean(tmp_path)
    assert [address.rpartition(":")[0] for address in addresses] == ["tls://127.0.0.1"] * 3


@pytest.mark.parametrize(
    ("gpus", "gigabytes", "gigapixels", "workers", "device"),
    [(0, 0, 9, 1, "cpu"), (1, 8, 1, 2, "cuda"), (1, 80, 9, 16, "cuda"), (1, 80, 1, 16, "cpu"), (1, 8, 9, 16, "cpu")],
)
def test_auto_takes_a_gpu_that_has_enough_work_and_room(monkeypatch, gpus, gigabytes, gigapixels, workers, device):
    monkeypatch.setattr(devices, "gpu_count", lambda: gpus)
    monkeypatch.setattr(devices, "_free_bytes", lambda: gigabytes * 10**9)
    monkeypatch.setattr(devices, "select_backend", str)
    assert devices.open_backend("auto", gigapixels * 10**9, workers) == device


def test_only_the_default_infection_method_is_work_for_a_gpu(monkeypatch, cpu):
    offered, image = [], np.random.default_rng(0).integers(0, 99, (60, 80, 3), np.uint8)
    monkeypatch.setattr(placement, "open_backend", lambda device, pixels, workers: offered.append(pixels) or cpu)
    for run in (
        partial(paracount.leishmania, [image[..., 0], image[..., 1]], pixel_size=0.5),
        partial(paracount.leishmania, image[..., 0], pixel_size=0.5, method="published"),
        partial(paracount.malaria, image, axes="YXS"),
    ):
        with warnings.catch_warnings(action="ignore"):
            run()
    assert offered == [2 * 60 * 80, 0, 0]


def test_a_lost_tls_connection_leaves_the_others_alone():
    """Only a Python with OpenSSL 3.6 has the fault."""
    security = SeparateConnections.temporary()

    def connected():
        contexts = security.get_listen_args("scheduler"), security.get_connection_args("client")
        ends = [
            own["ssl_context"].wrap_socket(end, server_side=own is contexts[0], do_handshake_on_connect=False)
            for own, end in zip(contexts, socket.socketpair(), strict=True)
        ]
        for end in ends * 4:
            end.setblocking(False)
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
        return map(stack.enter_context, ends)

    with ExitStack() as stack:
        (healthy, _), (lost, peer) = connected(), connected()
        peer.close()
        with pytest.raises((BrokenPipeError, ssl.SSLEOFError)):
            lost.send(b"x")
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
    assert ssl.SSLContext.sslsocket_class is ssl.SSLSocket


class DiesOnce(WorkerPlugin):
    """The first worker to start that many tasks is killed in the last of them."""

    name = "dies-once"

    def __init__(self, marker, tasks):
        self.marker, self.tasks = marker, tasks

    def transition(self, key, start, finish, **details):
        self.tasks -= finish == "executing"
        if finish == "executing" and not self.tasks and not self.marker.exists():
            self.marker.touch()
            threading.Timer(0.002, os.kill, [os.getpid(), signal.SIGKILL]).start()


@pytest.mark.parametrize("seed", range(TRIALS // 2))
def test_a_worker_dies_in_mid_task(campaign, client, tmp_path, seed):
    before = set(client.run(os.getpid).values())
    client.register_plugin(DiesOnce(tmp_path / "died", random.Random(seed).randint(1, 8)))
    assert campaign.run(tmp_path / "out", "--scheduler", client.scheduler.address) == 0
    campaign.assert_clean(tmp_path / "out")
    client.wait_for_workers(2)
    client.unregister_worker_plugin(DiesOnce.name)
    assert set(client.run(os.getpid).values()) != before


def test_a_task_that_kills_every_worker_gets_a_message(client, cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(paracount.InputError, match="every worker that tried it died"):
        cluster_scheduler.cluster_workers(client, 512).map("exit", os._exit, [1])


def test_a_field_that_kills_its_worker_fails_alone(plates, client, cluster, tmp_path, monkeypatch):
    def save_labels(path, plan, findings):
        if (plan.field.plate, plan.field.well) == ("a/P1", "A02"):
            os._exit(1)

    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    monkeypatch.setattr("paracount.run.exports.save_labels", save_labels)
    assert plates.run(tmp_path, "--scheduler", client.scheduler.address, "--labels") == 3
    failed = paracount.load(tmp_path).fields.query("status == 'failed'")
    assert failed[["plate", "well"]].to_numpy().tolist() == [["a/P1", "A02"]]
    assert "every worker that tried it died" in failed["error"].iloc[0]


def test_the_dashboard_shows_the_stages(plates, client, cluster, tmp_path):
    assert plates.run(tmp_path, "--scheduler", client.scheduler.address) == 0
    names = set(cluster.scheduler.task_prefixes)
    assert {"calibrate", "read-calibrate-checkpoint", "read-detect", "score-checkpoint", "resolve-tabulate"} <= names
    assert "read-calibrate-detect-score-resolve-tabulate" in names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scheduler", "absent.json"], "neither a scheduler file nor an address"),
        (["--scheduler", "tcp://127.0.0.1:1", "--cluster", "pbs"], "only one of them"),
        (["--cluster", "cloud"], "one of slurm, pbs, sge, lsf"),
        (["--cluster", "lsf"], "needs the command bsub"),
        (["--shard", "0/4"], "I runs from 1 to N"),
        (["--shard", "2"], "takes I/N"),
    ],
)
def test_a_mistake_gets_a_message(plates, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.setenv("PATH", "")
    assert plates.run(tmp_path, *options) == 2
    assert message in capsys.readouterr().err


def test_a_scheduler_that_does_not_answer(plates, tmp_path, capsys):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        assert plates.run(tmp_path, "--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}") == 2
    assert "cannot be joined" in capsys.readouterr().err
    assert plates.run(tmp_path, "--min-parasites", 2) == 0


@pytest.fixture
def on_loopback(tmp_path, monkeypatch):
    """A home, for the run's key, whose name a careless job script would split."""
    home = tmp_path / "my home; $x"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    queues = {f"jobqueue.{queue}.scheduler-options": LOOPBACK for queue in ("slurm", "pbs", "sge", "lsf")}
    with dask.config.set(queues):
        yield home


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with running_slurm(tmp_path_factory.mktemp("slurm")) as started:
        yield started


def test_slurm_runs_the_workers_and_lets_no_stranger_in(plates, slurm, on_loopback, monkeypatch, only_workers_read):
    workers_of, listening = cluster_scheduler.cluster_workers, set()

    def inspected(client, tile_px):
        client.wait_for_workers(2, timeout=120)
        with pytest.raises(OSError, match=r"Timed out|reset|closed"):
            Client(client.scheduler.address.replace("tls", "tcp"), timeout=0.3, set_as_default=False)
        assert client.cluster.scheduler.security.get_listen_args("scheduler")["ssl_context"].verify_mode == 2
        workers = [psutil.Process(number) for number in client.run(os.getpid).values()]
        for process in (psutil.Process(), *workers, *(worker.parent() for worker in workers), *slurm.processes):
            listening.update(own.laddr.ip for own in process.net_connections() if own.status == "LISTEN")
        return workers_of(client, tile_px)

    monkeypatch.setattr(cluster_scheduler, "cluster_workers", inspected)
    assert plates.run("out", "--cluster", "slurm", "--workers", 2) == 0
    plates.assert_clean(Path("out"))
    assert {ipaddress.ip_address(address).is_loopback for address in listening} == {True}
    slurm.wait_until_idle()
    assert not list(on_loopback.glob(".dask-jobqueue*"))


def test_a_job_that_slurm_refuses_gets_a_message(plates, slurm, on_loopback, capsys):
    with dask.config.set({"jobqueue.slurm.queue": "absent"}):
        assert plates.run("out", "--cluster", "slurm") == 2
    assert "invalid partition" in capsys.readouterr().err


def test_the_array_example(plates, slurm, on_loopback):
    example = Path(__file__).parents[2] / "examples/array.sbatch"
    slurm.call("sbatch", "--wait", "--array=1-2", example, 2, *plates.words("my results"))
    assert run_command("report", "my results") == 0
    plates.assert_clean(Path("my results"))


# Stand-ins that run a job script at once, and name the job by its process.
SUBMIT = 'cp "$1" "$0.$$"; setsid bash "$0.$$" >/dev/null 2>&1 </dev/null & echo $!'
CANCEL = 'kill -- "-$1"'


@pytest.mark.parametrize("queue", ["pbs", "sge", "lsf"][: TRIALS - 1])
def test_the_job_scripts_of_other_queues_run(plates, tmp_path, on_loopback, monkeypatch, only_workers_read, queue):
    (tools := tmp_path / "bin").mkdir()
    for name, text in {"qsub": SUBMIT, "bsub": SUBMIT, "qdel": CANCEL, "bkill": CANCEL}.items():
        (tools / name).write_text(f"#!/bin/bash\n{text}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    with dask.config.set({"jobqueue.lsf.use-stdin": False, "jobqueue.lsf.lsf-units": "mb"}):
        assert plates.run("out", "--cluster", queue, "--workers", 1) == 0
    plates.assert_clean(Path("out"))


@pytest.mark.parametrize("shell", ["sh", "tcsh"])
def test_an_sge_job_gives_its_worker_the_nodes_name_in_any_shell(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (python := tmp_path / "my python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    with dask.config.set({"jobqueue.sge.python": shlex.quote(str(python))}):
        options = clusters.queue_options("sge")
    of_jobs = {name: options[name] for name in ("cores", "processes", "memory", "python", "worker_extra_args")}
    (tmp_path / "job").write_text(dask_jobqueue.sge.SGEJob("tls://127.0.0.1:1", "worker", **of_jobs).job_script())
    words = subprocess.run([shell, tmp_path / "job"], capture_output=True, text=True, check=True).stdout.splitlines()
    assert words[words.index("--host") + 1] == socket.gethostname()
