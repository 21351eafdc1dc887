"""The guide's C++ program, ONNX Runtime and PyTorch all print what the guide says."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

GUIDE = (Path(__file__).resolve().parents[2] / "docs" / "guides" / "ship.md").read_text()
SAMPLES = (Path(sys.argv[1]) / "tests" / "doc_samples").resolve()
PYTHONS = [os.environ.get("TENTER_ONNX_PYTHON"), os.environ.get("TENTER_TORCH_PYTHON")]
if not all(PYTHONS):
    print("skipped: it needs TENTER_ONNX_PYTHON and TENTER_TORCH_PYTHON")
    sys.exit(77)

(place,) = [each for each in subprocess.check_output([SAMPLES], text=True).split() if each.startswith("ship.md")]
scripts = re.findall(r"^```python\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
assert len(scripts) == len(PYTHONS), scripts
expected = re.search(r"prints `(.*?)`", GUIDE)[1]
with tempfile.TemporaryDirectory(prefix="tenter-ship-") as folder:
    for command in [[SAMPLES, place], *([python, "-c", script] for python, script in zip(PYTHONS, scripts))]:
        printed = subprocess.check_output(command, cwd=folder, text=True).splitlines()[-1]
        assert printed == expected, (command, printed)
