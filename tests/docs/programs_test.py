"""Runs each whole program of the manual twice in an empty folder: it must succeed, without a warning, both times."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = (Path(sys.argv[1]) / "tests" / "doc_samples").resolve()
os.environ.pop("MLFLOW_TRACKING_URI", None)  # or a sample would report to the developer's own tracker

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
