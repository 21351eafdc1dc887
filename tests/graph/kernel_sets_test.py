"""Runs the conformance cases and the graph's unit tests once with each kernel set that this machine has."""

import os
import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(sys.argv[1]) / "tests"
FILES = ",".join(f"[#{path.stem}]" for path in Path(__file__).parent.glob("*_test.cpp") if path.stem != "graph_test")
UNIT = [TESTS / "unit_tests", "--filenames-as-tags"]


def run(kernels, command):
    return subprocess.run(command, env={**os.environ, "TENTER_KERNELS": kernels}, capture_output=True, text=True, check=False)


# The error for a set that does not exist lists those that do.
refusal = " ".join(run("none", [*UNIT, "[#ops_test]"]).stdout.split())
sets = re.search(r"choose one of:((?: (?:portable|neon|avx2|avx512))+)", refusal)[1].split()
for kernels in sets:
    for command in ([TESTS / "bin" / "conformance"], [*UNIT, FILES]):
        result = run(kernels, command)
        assert result.returncode == 0, f"{kernels}: {result.stdout}{result.stderr}"
print("passed with", *sets)
