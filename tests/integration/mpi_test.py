"""Real MPI jobs on this machine: they match one process, stop and fail together, and resume exactly."""

import array
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, compare, records

DRIVER = Path(sys.argv[1]) / "integration" / "mpi_driver"
MPIEXEC = shutil.which(os.environ.get("MPIEXEC", "mpirun"))

# Open MPI: more ranks than cores, talking over shared memory and loopback only.
os.environ.update(OMPI_MCA_rmaps_base_oversubscribe="1", OMPI_MCA_mpi_yield_when_idle="1", OMPI_MCA_pml="ob1",
                  OMPI_MCA_btl="self,vader", OMPI_MCA_oob_tcp_if_include="lo", OMPI_MCA_plm="isolated",
                  OMPI_MCA_hwloc_base_binding_policy="none", OMPI_MCA_odls_base_sigkill_timeout="0")
if os.geteuid() == 0:
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def job(ranks, scene):
    return lambda logdir: [MPIEXEC, "-np", ranks, DRIVER, logdir, scene]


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
        assert text.count("ended: finished at step 100") == ranks, text
        # The gradients of 58 weights, and three votes of nine numbers.
        assert f"a plain step sent {58 * 4 + 3 * 9 * 8 if ranks > 1 else 0} bytes" in text, text
    alone = scratch / "plain-1"
    for ranks in (2, 4):
        logdir = scratch / f"plain-{ranks}"
        gap = largest_gap(weights(logdir), weights(alone))
        assert gap < 1e-5, f"{ranks} ranks are {gap} from one process"
        got, expected = records(logdir, "/sec$"), records(alone, "/sec$")
        assert [record[:2] for record in got] == [record[:2] for record in expected], "not only the chief wrote"
        assert largest_gap([a[2] for a in got], [b[2] for b in expected]) < 1e-5, "the metrics are not averaged"
        print(f"{ranks} ranks: weights within {gap:.1e} of one process after 100 steps")


def check_endings(scratch):
    for scene, reason, code in (("stop", "requested", 0), ("signal", "preempted", 75), ("fail", "failed", 1)):
        text = play(4, scene, scratch / scene, code)
        assert re.findall("ended: (.*)", text) == [f"{reason} at step 37"] * 4, text
        assert "on worker 3" in text, text
        assert (scratch / scene / "checkpoints/step-37.safetensors").exists() == (scene != "fail")

    assert "written by 4 workers, but this run has 2" in play(2, "plain", scratch / "signal", 1)
    play(4, "plain", scratch / "signal")
    compare(scratch / "signal", scratch / "plain-4")

    text = play(2, "fail-in-run", scratch / "fail-in-run", 1)
    assert "planted" in text and "ending the job" in text, text


def check_released_run(scratch):
    logdir = Path(shutil.copytree(Path(__file__).parents[1] / "released/data/mpi/stopped", scratch / "released"))
    text = play(2, "released", logdir)
    assert "0 differences from the release" in text.splitlines(), text


def main():
    if not DRIVER.exists() or not MPIEXEC:
        print("skipped: MPI is not installed")
        return 77
    if "Open" not in subprocess.run([MPIEXEC, "--version"], capture_output=True, text=True, check=False).stdout:
        print("skipped: this test knows only Open MPI's settings")
        return 77
    with tempfile.TemporaryDirectory(prefix="tenter-mpi-") as scratch:
        # A killed job cannot remove its own files.
        os.environ.update(OMPI_MCA_orte_tmpdir_base=scratch, OMPI_MCA_btl_vader_backing_directory=scratch)
        check_ranks_match_one_process(Path(scratch))
        check_endings(Path(scratch))
        check_released_run(Path(scratch))
        check_exact_resume(job(2, "dropout"), kills=10)
    return 0


if __name__ == "__main__":
    sys.exit(main())
