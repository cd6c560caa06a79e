"""A real Slurm of one node, with its own key and configuration, that listens on loopback only."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=localhost Default=YES
"""
# Slurm binds to the address of the host's name, so its daemons are shown another name.
AS_LOCALHOST = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-"]


@dataclass
class Slurm:
    processes: list

    def call(self, *words):
        return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, timeout=300).stdout

    def wait_until_idle(self):
        _wait_for(lambda: not self.call("squeue", "--noheader"))


def _wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


@contextmanager
def running_slurm(folder):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))) or os.geteuid():
        assert not os.environ.get("CI"), "CI needs Slurm"
        pytest.skip("these tests start Slurm, which needs its packages and root")
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, ports=_free_ports()))
    (folder / "spool").mkdir()
    slurm = Slurm([])
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        log = stack.enter_context((folder / "daemons.log").open("w"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)
            slurm.processes.append(psutil.Process(process.pid))

        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        _wait_for((folder / "munge.socket").exists)
        start(*AS_LOCALHOST, "slurmctld", "-D")
        start(*AS_LOCALHOST, "slurmd", "-D")
        _wait_for(lambda: slurm.call("sinfo", "--noheader", "--format=%t").strip() == "idle")
        try:
            yield slurm
        finally:
            slurm.call("scancel", "--partition=all")
            slurm.wait_until_idle()
