"""`./run` for a user who is not root and lacks a package. The package tools are stand-ins, and nothing is compiled."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from consumers_test import ROOT, sources_without_builds

TOOLS = "bash sh env dirname getconf mkdir chmod".split()
STAND_INS = {
    "id": "echo 1000",
    "dpkg": "echo amd64",
    "dpkg-query": 'case " $MISSING " in *" ${4%:*} "*) exit 1 ;; esac; echo installed',
    "apt-get": "exit 100",
    "c++": "",
    "make": "",
    "cmake": 'echo "cmake $*" >>"$LOG"; mkdir -p build/examples; cd build/examples\n'
             "echo 'echo trained' >fashion_mnist; chmod +x fashion_mnist",
    "ctest": "echo tested",
}
REFUSING_SUDO = {"sudo": 'echo "sudo $*" >>"$LOG"; exit 1'}


def run_script(command, missing, stand_ins):
    """Returns what the user sees, and the calls of sudo and CMake."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = sources_without_builds(Path(scratch))
        shutil.copy(ROOT / "run", clone)
        (tools := clone / "bin").mkdir()
        for name in TOOLS:
            (tools / name).symlink_to(shutil.which(name))
        for name, body in stand_ins.items():
            (tools / name).write_text(f"#!/bin/sh\n{body}\n")
            (tools / name).chmod(0o755)
        environment = {"PATH": str(tools), "HOME": os.devnull, "MISSING": missing, "LOG": str(clone / "log")}
        result = subprocess.run(["./run", command], cwd=clone, env=environment, capture_output=True, text=True,
                                check=False)
        assert result.returncode == 0, result.stderr
        return result.stderr + result.stdout, (clone / "log").read_text()


def main():
    output, calls = run_script("demo", "catch2 ninja-build python3 g++ cmake", STAND_INS | REFUSING_SUDO)
    assert output == "trained\n" and "sudo" not in calls, output + calls
    assert "-DTENTER_BUILD_TESTS=OFF" in calls and "Ninja" not in calls and "-DDEMO_MLFLOW=OFF" in calls, calls

    for sudo in ({}, REFUSING_SUDO):
        output, calls = run_script("test", "libfmt-dev catch2", STAND_INS | sudo)
        assert "As root, run: apt-get install libfmt-dev catch2\n" in output and output.endswith("tested\n"), output
        assert "-DTENTER_BUILD_TESTS=ON" in calls and ("sudo" in calls) == bool(sudo), calls
        assert "-DDEMO_MLFLOW=ON" in calls, calls

    # A cache that cannot be written would fail every compilation.
    _, calls = run_script("demo", "", STAND_INS | {"ccache": 'echo "$HOME/ccache"'})
    assert "ccache" not in calls, calls
    return 0


if __name__ == "__main__":
    sys.exit(main())
