"""Runs examples/cluster/train.sbatch under a real SLURM of one node: real_slurm.py BUILD_FOLDER, or `.ci/run slurm`.

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge. It starts its own daemons, with their own key and
settings, in new namespaces: their only network is a loopback of their own, and they cannot outlive it.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kills import compare, newest_checkpoint
from mpi_test import OPEN_MPI

SCRIPT = Path(__file__).resolve().parents[2] / "examples/cluster/train.sbatch"
DRIVER = Path(sys.argv[1]).resolve() / "integration" / "mpi_driver"

SETTINGS = """
ClusterName=tenter
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
MailProg=/bin/true
MpiDefault=pmix
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
"""

# Called as PROGRAM NAME --logdir FOLDER. In its job's first launch the driver waits at step 37 for a signal.
PROGRAM = """#!/bin/sh
scene=plain
if [ -z "$SLURM_RESTART_COUNT" ] && [ "$1" != unbroken ]; then scene=await-signal; fi
exec '{driver}' "$3" "$scene"
"""


def ask(*command):
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def wait_until(condition, what):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, f"in vain, waited for {what}"
        time.sleep(0.2)


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", ask("scontrol", "show", "job", job))[1]


def submit(name, *options):
    return ask("sbatch", "--parsable", "--ntasks=2", *options, SCRIPT, "./program", name)


def wait_at_step_37(job):
    output = Path(f"slurm-{job}.out")
    wait_until(lambda: output.exists() and "awaiting a signal" in output.read_text(), f"step 37 of job {job}")


def finish(job, logdir, restarts, unbroken=None):
    wait_until(lambda: field(job, "JobState") in ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED"), f"the end of job {job}")
    assert (field(job, "JobState"), field(job, "Restarts")) == ("COMPLETED", str(restarts)), ask("scontrol", "show", "job")
    if unbroken:
        assert "(preempted) by signal 15" in Path(f"slurm-{job}.out").read_text()
        compare(logdir, unbroken)
    return logdir


def check_jobs():
    job = submit("unbroken")
    unbroken = finish(job, Path("runs", job), 0)

    # SLURM itself sends the signal, once the limit is less than two minutes away.
    job = submit("limited")
    wait_at_step_37(job)
    ask("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: field(job, "Restarts") == "1", "the warning of the time limit")
    ask("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    finish(job, Path("runs", job), 1, unbroken)
    print("a job of two workers was warned of its time limit, saved, was requeued, and equals the unbroken run")

    array = submit("{task}", "--array=0-1")
    tasks = [f"{array}_0", f"{array}_1"]
    for task in tasks:
        wait_at_step_37(task)
    assert field(tasks[1], "JobId") == array, "the last task should be the one with the array's id"
    for number in (1, 0):
        assert (field(tasks[number], "JobState"), field(tasks[number], "Restarts")) == ("RUNNING", "0")
        ask("scancel", "--signal=TERM", f"{tasks[number]}.0")
        finish(tasks[number], Path("runs", array, str(number)), 1, unbroken)
    print("each task of an array was requeued alone, and equals the unbroken run")

    job = submit("cancelled")
    wait_at_step_37(job)
    ask("scancel", job)
    wait_until(lambda: field(job, "JobState") == "CANCELLED", "the cancellation")
    assert field(job, "Restarts") == "0" and newest_checkpoint(Path("runs", job)) == 38
    os.environ["LOGDIR"] = f"runs/{job}"
    later = submit("unbroken", "--ntasks=3")
    assert newest_checkpoint(finish(later, Path("runs", job), 0)) == 100
    assert "written by 2 workers, and this run has 3" in Path(f"slurm-{later}.out").read_text()
    print("a cancelled job saved and stayed cancelled, and another went on with its run on three workers")


def serve(folder):
    host = socket.gethostname().split(".")[0]
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(SETTINGS.format(host=host, folder=folder))
    (folder / "program").write_text(PROGRAM.format(driver=DRIVER))
    (folder / "program").chmod(0o755)
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    os.environ.update(OPEN_MPI, SLURM_CONF=str(folder / "slurm.conf"), TMPDIR=str(folder),
                      OMPI_MCA_btl_vader_backing_directory=str(folder))

    daemons = []

    def start(*command):
        with (folder / f"{command[0]}.out").open("w") as log:
            daemons.append(subprocess.Popen(command, stdout=log, stderr=log))

    try:
        start("munged", "--foreground", *(f"--{option}={folder}/munge.{ending}" for option, ending in
              (("socket", "socket"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed"))))
        wait_until((folder / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", "the node")
        check_jobs()
    except BaseException:
        for log in sorted(folder.glob("*.out")):
            print(f"--- {log.name}\n{log.read_text()[-3000:]}")
        raise
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait(30)


def main():
    if os.getpid() != 1:
        inside = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        return subprocess.run([*inside, sys.executable, "-B", *sys.argv], check=False).returncode
    ask("ip", "link", "set", "lo", "up")
    ask("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # with 127.0.0.1 alone, getaddrinfo takes IPv4 for absent
    with tempfile.TemporaryDirectory(prefix="tenter-slurm-") as name:
        os.chdir(name)
        Path(name).chmod(0o755)  # munged wants its socket within everybody's reach
        serve(Path(name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
