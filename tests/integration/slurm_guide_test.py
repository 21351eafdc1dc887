"""The program of the SLURM guide learns on two workers without a warning, and resumes exactly."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, records
from mpi_test import OPEN_MPI

PROGRAM = Path(sys.argv[1]) / "tests" / "doc_samples_mpi"
LAUNCHER = shutil.which(os.environ.get("MPIEXEC", "mpirun"))
if not PROGRAM.exists() or not LAUNCHER:
    print("skipped: MPI is not installed")
    sys.exit(77)


def command(logdir):
    return [LAUNCHER, "-np", 2, PROGRAM, "--logdir", logdir]


with tempfile.TemporaryDirectory(prefix="tenter-mpi-") as scratch:
    # A killed job cannot remove its own files.
    os.environ.update(OPEN_MPI, OMPI_MCA_orte_tmpdir_base=scratch, OMPI_MCA_btl_vader_backing_directory=scratch)
    with Launch(command, Path(scratch) / "run") as launch:
        launch.finish()
        assert "warning" not in launch.text(), launch.text()
    losses = [value for _, tag, value in records(launch.logdir, "/sec$") if tag == "validation/loss"]
    assert len(losses) == 10 and losses[-1] < 1e-3, losses
    check_exact_resume(command, kills=4, files=("final.safetensors", "min-validation-loss.safetensors"))
