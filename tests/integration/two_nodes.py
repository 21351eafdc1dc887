"""Runs MPI jobs across two nodes that share a folder: two_nodes.py BUILD_FOLDER, or `.ci/run nodes`.

It needs root, Open MPI and iproute2. A node is a network namespace with a host name and shared memory of its own, and
a veth pair is the only way from one to the other. All of that is made inside new namespaces, so nothing can reach the
machine's network, or outlive the test.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import Launch, compare, newest_checkpoint, wait_until_unlocked
from mpi_test import OPEN_MPI

DRIVER = Path(sys.argv[1]).resolve() / "integration" / "mpi_driver"
ADDRESSES = {"north": "192.0.2.1", "south": "192.0.2.2"}
LAST_STEP, SAVED_EVERY = 100, 7  # as in mpi_driver.cpp
GRADIENT_BYTES = 4 * 58  # of its two dense layers

# Called as `login NODE WORD...`. It stands in for ssh, which also hands the words to a shell.
LOGIN = """#!/bin/sh
node=$1
shift
exec ip netns exec "$node" unshare --uts --ipc sh -c "hostname $node && mount -t tmpfs none /dev/shm && exec env $*"
"""


def ask(*command):
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout


def make_nodes(folder):
    ask("mount", "-t", "tmpfs", "none", "/run")  # where `ip netns` keeps its names
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{at} {node}\n" for node, at in ADDRESSES.items()))
    ask("mount", "--bind", folder / "hosts", "/etc/hosts")
    for node in ADDRESSES:
        ask("ip", "netns", "add", node)
    ask("ip", "link", "add", "wire", "netns", "north", "type", "veth", "peer", "name", "wire", "netns", "south")
    for node, address in ADDRESSES.items():
        ask("ip", "-n", node, "address", "add", f"{address}/24", "dev", "wire")
        for link in ("lo", "wire"):
            ask("ip", "-n", node, "link", "set", link, "up")
    (folder / "login").write_text(LOGIN)
    (folder / "login").chmod(0o755)
    os.environ.update(OPEN_MPI, OMPI_MCA_plm="rsh", OMPI_MCA_plm_rsh_agent=str(folder / "login"),
                      OMPI_MCA_btl="self,vader,tcp", OMPI_MCA_btl_tcp_if_include="wire",
                      OMPI_MCA_oob_tcp_if_include="wire", OMPI_MCA_orte_tmpdir_base="/dev/shm")


def mpirun(first, *program):
    """Two workers on each node. The launcher and the chief are on `first`."""
    nodes = [first, *(node for node in ADDRESSES if node != first)]
    return ["./login", first, "mpirun", "--host", ",".join(f"{node}:2" for node in nodes), *program]


def job(first):
    return lambda logdir: mpirun(first, DRIVER, logdir, "dropout")


def workers_on(node):
    workers = []
    for process in ask("ip", "netns", "pids", node).split():
        with contextlib.suppress(OSError):
            if Path("/proc", process, "exe").samefile(DRIVER):
                workers.append(int(process))
    assert len(workers) == 2, f"{node} has {len(workers)} workers"
    return workers


def bytes_on_wire():
    """What the northern node has sent and received."""
    counters = json.loads(ask("ip", "-n", "north", "-json", "-stats", "link", "show", "wire"))[0]["stats64"]
    return counters["tx"]["bytes"], counters["rx"]["bytes"]


def train_unbroken(logdir):
    with Launch(job("north"), logdir) as launch:
        launch.wait_for_checkpoint(SAVED_EVERY)
        before = bytes_on_wire()
        first_step = newest_checkpoint(logdir) + SAVED_EVERY  # no step from here on had begun at that reading
        launch.wait_for_checkpoint(LAST_STEP - 2 * SAVED_EVERY)
        steps = newest_checkpoint(logdir) - first_step
        sent, received = (now - then for now, then in zip(bytes_on_wire(), before))
        launch.finish()
        assert launch.text().count(f"ended: finished at step {LAST_STEP}") == 4, launch.text()
        assert "warning" not in launch.text(), launch.text()
    assert steps > 0 and min(sent, received) >= steps * GRADIENT_BYTES, (steps, sent, received)
    print(f"during at least {steps} steps, {sent} bytes went south and {received} north")


def check_kills(logdir, unbroken):
    # The chief's node, the node whose workers are killed, and after which checkpoint.
    plan = (("north", "south", 14), ("north", "north", 35), ("south", "north", 56))
    for first, victim, step in plan:
        with Launch(job(first), logdir) as launch:
            launch.wait_for_checkpoint(max(step, newest_checkpoint(logdir) + 1))
            for worker in workers_on(victim):
                with contextlib.suppress(ProcessLookupError):  # mpirun ends the second as soon as the first is dead
                    os.kill(worker, signal.SIGKILL)
            launch.finish(128 + signal.SIGKILL)
        assert step <= newest_checkpoint(logdir) < LAST_STEP
        wait_until_unlocked(logdir)
    with Launch(job("north"), logdir) as launch:
        launch.finish()
        assert "warning" not in launch.text(), launch.text()
    compare(logdir, unbroken)
    hosts = [each["host"] for each in json.loads((logdir / "run.json").read_text())["launches"]]
    assert hosts == [*(first for first, _, _ in plan), "north"], hosts
    print("a job lost either node's workers, moved its chief to the other node, and equals the unbroken job")


def check_preemption(logdir, unbroken):
    with Launch(job("north"), logdir) as launch:
        launch.wait_for_checkpoint(14)
        os.kill(workers_on("south")[0], signal.SIGTERM)
        launch.finish(75)
        assert launch.text().count(f"ended: preempted at step {newest_checkpoint(logdir)}\n") == 4, launch.text()
    with Launch(job("south"), logdir) as launch:
        launch.finish()
    compare(logdir, unbroken)
    print("a signal to one worker on the far node saved and stopped all four, and the job equals the unbroken one")


def check_lock(logdir, unbroken):
    with Launch(job("north"), logdir) as launch:
        launch.wait_for_checkpoint(14)
        workers = workers_on("north") + workers_on("south")
        for worker in workers:
            os.kill(worker, signal.SIGSTOP)
        with Launch(lambda _: job("south")(logdir), logdir.with_name("intruder")) as second:
            second.finish(1)
            assert "is in use by another run" in second.text(), second.text()
        for worker in workers:
            os.kill(worker, signal.SIGCONT)
        launch.finish()
    compare(logdir, unbroken)
    print("a second job, from the other node, was kept out of the folder of a live one")


def main():
    if os.getpid() != 1:
        inside = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        return subprocess.run([*inside, sys.executable, "-B", *sys.argv], check=False).returncode
    with tempfile.TemporaryDirectory(prefix="tenter-nodes-") as name:
        os.chdir(name)
        folder = Path(name)
        make_nodes(folder)
        assert sorted(ask(*mpirun("north", "hostname")).split()) == ["north", "north", "south", "south"]
        train_unbroken(folder / "unbroken")
        check_kills(folder / "killed", folder / "unbroken")
        check_preemption(folder / "preempted", folder / "unbroken")
        check_lock(folder / "locked", folder / "unbroken")
    return 0


if __name__ == "__main__":
    sys.exit(main())
