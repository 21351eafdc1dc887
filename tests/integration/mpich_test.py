"""The tests of mpi_test.py on MPICH, where that is installed beside the system's default MPI as Debian has it."""

import sys

import mpi_test

if __name__ == "__main__":
    sys.exit(mpi_test.main("mpich_driver", "mpiexec.mpich"))
