"""examples/cluster/train.sbatch against stand-ins for srun and scontrol. real_slurm.py runs it under SLURM itself."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "examples/cluster/train.sbatch"
STAND_INS = {
    "srun": 'shift 2; (IFS="|"; echo "srun $*${SRUN_CPUS_PER_TASK:+ on $SRUN_CPUS_PER_TASK}") >>calls; exit "$STATUS"',
    "scontrol": 'echo "scontrol $*" >>calls; [ "$(grep -c scontrol calls)" -gt "${REFUSALS:-0}" ]',
    "sleep": "",
}
ARRAY = {"SLURM_ARRAY_JOB_ID": "40", "SLURM_ARRAY_TASK_ID": "0"}


def submit(status, arguments=("./train", "two words"), **variables):
    """The script's exit code, the commands that it gave, and what it said."""
    with tempfile.TemporaryDirectory(prefix="tenter-sbatch-") as name:
        folder = Path(name)
        (folder / "calls").touch()
        for command, body in STAND_INS.items():
            (folder / command).write_text(f"#!/bin/sh\n{body}\n")
            (folder / command).chmod(0o755)
        environment = {"PATH": f"{folder}:{os.environ['PATH']}", "STATUS": str(status), "SLURM_JOB_ID": "40", **variables}
        done = subprocess.run(["bash", SCRIPT, *arguments], cwd=folder, env=environment, capture_output=True, text=True,
                              check=False)
        return done.returncode, (folder / "calls").read_text().splitlines(), done.stderr


def expect(got, code, *calls):
    assert got[:2] == (code, list(calls)), got


def main():
    single = "srun ./train|two words|--logdir|runs/40"
    for status in (0, 1, 3, 137):
        expect(submit(status), status, single)
    expect(submit(75), 75, single, "scontrol requeue 40")
    expect(submit(0, LOGDIR="my runs", SLURM_CPUS_PER_TASK="4"), 0, "srun ./train|two words|--logdir|my runs on 4")

    # The first has the array's id for its own.
    for job, task in (("40", "0"), ("41", "7")):
        got = submit(75, ("./train", "--seed={task}"), **{**ARRAY, "SLURM_JOB_ID": job, "SLURM_ARRAY_TASK_ID": task})
        expect(got, 75, f"srun ./train|--seed={task}|--logdir|runs/40/{task}", f"scontrol requeue 40_{task}")
    expect(submit(0, ("./train",), LOGDIR="sweep", **ARRAY), 0, "srun ./train|--logdir|sweep/0")

    expect(submit(75, REFUSALS="2"), 75, single, *["scontrol requeue 40"] * 3)
    for variables in ({}, ARRAY):
        code, _, said = submit(75, REFUSALS="9", **variables)
        assert code == 75 and said.endswith("submit it again with LOGDIR=runs/40\n"), said

    expect(submit(0, ()), 2)
    expect(submit(0, SLURM_JOB_ID=""), 2)
    return 0


if __name__ == "__main__":
    sys.exit(main())
