"""fashion_mnist_mpi is killed on two ranks, and resumes on one and on four: demo_mpi_test.py BUILD [EPOCHS]."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from demo_test import DATA, accuracy_in
from kills import Launch, newest_checkpoint, wait_until_unlocked
from mpi_test import MPICH, OPEN_MPI

DEMO = Path(sys.argv[1]) / "examples" / "fashion_mnist_mpi"
MPIEXEC = shutil.which(os.environ.get("MPIEXEC", "mpirun"))
EPOCHS = int(sys.argv[2]) if len(sys.argv) > 2 else 3


def job(ranks):
    return lambda logdir: [MPIEXEC, "-np", ranks, DEMO, "--epochs", EPOCHS, "--checkpoint-every", 100, "--logdir", logdir]


def main():
    if not (DEMO.exists() and MPIEXEC and DATA.exists()):
        print("skipped: MPI or the data set is not installed")
        return 77
    with tempfile.TemporaryDirectory(prefix="tenter-demo-mpi-") as scratch:
        os.environ.update(OPEN_MPI | MPICH, OMPI_MCA_orte_tmpdir_base=scratch, OMPI_MCA_btl_vader_backing_directory=scratch)
        killed = Path(scratch) / "killed"
        with Launch(job(2), killed) as launch:
            launch.wait_for_checkpoint(200 * EPOCHS)
            assert launch.kill(), launch.text()
        wait_until_unlocked(killed)
        for ranks in (1, 4):
            with Launch(job(ranks), Path(shutil.copytree(killed, Path(scratch) / f"on-{ranks}"))) as launch:
                launch.finish()
                text = launch.text()
            assert f"written by 2 workers, and this run has {ranks}" in text and "warning:" not in text, text
            print(f"from step {newest_checkpoint(killed)} on {ranks} rank(s): accuracy {accuracy_in(text)}")
            assert accuracy_in(text) >= 0.86
    return 0


if __name__ == "__main__":
    sys.exit(main())
