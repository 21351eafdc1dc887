"""Runs each whole program of the manual twice in an empty folder: it must succeed, without a warning, both times."""

import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = (Path(sys.argv[1]) / "tests" / "doc_samples").resolve()

places = subprocess.check_output([SAMPLES], text=True).split()
assert any(place.startswith("README.md") for place in places), places
for place in places:
    with tempfile.TemporaryDirectory() as folder:
        for launch in ("first", "second"):
            result = subprocess.run([SAMPLES, place], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True,
                                    text=True, timeout=300, check=False)
            output = result.stdout + result.stderr
            assert result.returncode == 0 and "warning:" not in output, f"{place}, {launch} launch:\n{output}"
    print(f"{place}: ok")
