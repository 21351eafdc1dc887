"""Real MPI jobs on this machine: they match one process, stop and fail together, and resume exactly."""

import array
import json
import math
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from kills import Launch, check_exact_resume, compare, newest_checkpoint, records

ROOT = Path(__file__).resolve().parents[2]

# More ranks than cores, talking over shared memory and loopback only.
OPEN_MPI = {f"OMPI_MCA_{name}": value for name, value in {
    "rmaps_base_oversubscribe": "1", "mpi_yield_when_idle": "1", "pml": "ob1", "btl": "self,vader",
    "oob_tcp_if_include": "lo", "plm": "isolated", "hwloc_base_binding_policy": "none", "odls_base_sigkill_timeout": "0",
}.items()}
if os.geteuid() == 0:
    OPEN_MPI.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
MPICH = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}


def job(ranks, scene, launcher=None):
    return lambda logdir: [launcher or os.environ["MPIEXEC"], "-np", ranks, os.environ["DRIVER"], logdir, scene]


def play(ranks, scene, logdir, expected=0):
    with Launch(job(ranks, scene), logdir) as launch:
        launch.finish(expected)
        return launch.text()


def weights(logdir):
    data = (logdir / "final.safetensors").read_bytes()
    length = int.from_bytes(data[:8], "little")
    assert {entry["dtype"] for name, entry in json.loads(data[8:8 + length]).items() if name[0] != "_"} == {"F32"}
    return array.array("f", data[8 + length:])


def largest_gap(ours, theirs):
    """NaN if any gap is: `max` alone would pass over it."""
    assert len(ours) == len(theirs) > 0
    gaps = [abs(a - b) for a, b in zip(ours, theirs)]
    return math.nan if any(map(math.isnan, gaps)) else max(gaps)


def check_ranks_match_one_process(scratch):
    for ranks in (1, 2, 4):
        text = play(ranks, "plain", scratch / f"plain-{ranks}")
        assert text.count("ended: finished at step 100") == ranks and "warning" not in text, text
        # The gradients of 58 weights, the size of the share, and three votes of nine numbers.
        assert f"a plain step sent {58 * 4 + 8 + 3 * 9 * 8 if ranks > 1 else 0} bytes" in text, text
    assert f"a plain step sent {58 * 4 + 8 + 3 * 9 * 8} bytes" in play(2, "tags", scratch / "tags"), "old tags are sent again"
    alone = scratch / "plain-1"
    for ranks in (2, 4):
        logdir = scratch / f"plain-{ranks}"
        gap = largest_gap(weights(logdir), weights(alone))
        assert gap < 1e-5, f"{ranks} ranks are {gap} from one process"
        got, expected = records(logdir, "/sec$|^system/"), records(alone, "/sec$|^system/")
        assert [record[:2] for record in got] == [record[:2] for record in expected], "not only the chief wrote"
        assert largest_gap([a[2] for a in got], [b[2] for b in expected]) < 1e-5, "the metrics are not averaged"
        print(f"{ranks} ranks: weights within {gap:.1e} of one process after 100 steps")


def check_endings(scratch):
    for scene, reason, code in (("stop", "requested", 0), ("signal", "preempted", 75), ("fail", "failed", 1)):
        text = play(4, scene, scratch / scene, code)
        assert re.findall("ended: (.*)", text) == [f"{reason} at step 37"] * 4, text
        assert "on worker 3" in text, text
        assert (scratch / scene / "checkpoints/step-37.safetensors").exists() == (scene != "fail")

    for ranks in (1, 3):
        logdir = Path(shutil.copytree(scratch / "signal", scratch / f"signal-{ranks}"))
        assert f"written by 4 workers, and this run has {ranks}" in play(ranks, "plain", logdir)
        assert largest_gap(weights(logdir), weights(scratch / "plain-4")) < 1e-5
    play(4, "plain", scratch / "signal")
    compare(scratch / "signal", scratch / "plain-4")

    for scene, code in (("fail-in-run", 1), ("diverge-in-run", 3)):
        text = play(2, scene, scratch / scene, code)
        assert "planted" in text and "in 0.5 s (worker_patience): ending the job" in text, text


def check_signal_to_launcher(scratch):
    """The step goes on for 3 s after the signal, which goes to the whole process group."""
    with Launch(job(2, "slow", ROOT / "examples/cluster/preemptible-mpirun"), scratch / "slow") as launch:
        while "awaiting a signal" not in launch.text():
            assert launch.process.poll() is None, launch.text()
            time.sleep(0.01)
        os.killpg(launch.process.pid, signal.SIGTERM)
        launch.finish(75)
    assert newest_checkpoint(scratch / "slow") == 38
    play(2, "plain", scratch / "slow")
    compare(scratch / "slow", scratch / "plain-2")


def check_misuse(scratch):
    text = play(2, "misuse", scratch / "misuse")
    for line in ("no such worker: MPI_Bcast failed", "no communicator: MpiWorkers", "second thread: MPI may be called only",
                 "warning: the session starts threads"):
        assert text.count(line) == 1, text


def check_stored_run(scratch):
    logdir = Path(shutil.copytree(ROOT / "tests/stored/data/mpi/stopped", scratch / "stored"))
    text = play(2, "stored", logdir)
    assert "0 differences from the release" in text.splitlines(), text
    logdir = Path(shutil.copytree(ROOT / "tests/stored/data/mpi/stopped", scratch / "stored-1"))
    assert "but this run has 1, and 'BatchWitness::seen' is each worker's own" in play(1, "stored", logdir, 1)


def main(driver_name, launcher_name):
    driver, launcher = Path(sys.argv[1]) / "integration" / driver_name, shutil.which(launcher_name)
    if not driver.exists() or not launcher:
        print(f"skipped: {launcher_name} or its library is not installed")
        return 77
    # Each MPI ignores the settings of the other.
    os.environ.update(OPEN_MPI | MPICH, DRIVER=str(driver), MPIEXEC=launcher)
    with tempfile.TemporaryDirectory(prefix="tenter-mpi-") as scratch:
        # A killed job cannot remove its own files.
        os.environ.update(OMPI_MCA_orte_tmpdir_base=scratch, OMPI_MCA_btl_vader_backing_directory=scratch)
        check_ranks_match_one_process(Path(scratch))
        check_endings(Path(scratch))
        check_signal_to_launcher(Path(scratch))
        check_misuse(Path(scratch))
        check_stored_run(Path(scratch))
        check_exact_resume(job(2, "dropout"), kills=10)
    return 0


if __name__ == "__main__":
    sys.exit(main("mpi_driver", os.environ.get("MPIEXEC", "mpirun")))
