"""A real Slurm of one node, on the site's loopback, with its own key, state and sockets."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.binaries import run
from tests.support.engines import listens, running

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.sock
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=usual Nodes=node Default=YES State=UP
PartitionName=builds Nodes=node State=UP
PartitionName=closed Nodes=node State=DOWN
"""


@contextmanager
def slurm(site):
    """Yield the settings with which the site's accounts reach Slurm."""
    directory, enter = site.directory / "slurm", site.root.enter
    for name in ("state", "spool"):
        (directory / name).mkdir(parents=True)
    key, socket, settings = directory / "key", directory / "munge.sock", directory / "slurm.conf"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    host = os.uname().nodename.partition(".")[0]
    settings.write_text(_CONFIGURATION.format(directory=directory, host=host))
    # Slurm cannot resolve addresses on a host whose only address is 127.0.0.1.
    run(*enter, "ip", "address", "replace", "127.0.0.2/8", "dev", "lo")
    env = {"SLURM_CONF": str(settings)}
    munged = ["munged", "--foreground", "--force", f"--key-file={key}", f"--socket={socket}"]
    munged += [f"--{name}-file={directory}/munge.{name}" for name in ("pid", "seed", "log")]

    def is_idle():
        sinfo = [*enter, "sinfo", "--noheader", "--format=%t"]
        return b"idle" in subprocess.run(sinfo, env=os.environ | env, capture_output=True).stdout

    with (
        running([*enter, *munged], lambda: listens(socket), directory / "munged.out"),
        running([*enter, "slurmctld", "-D"], lambda: True, directory / "slurmctld.out", env),
        running([*enter, "slurmd", "-D", "-N", "node"], is_idle, directory / "slurmd.out", env),
    ):
        yield env
