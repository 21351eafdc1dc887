"""examples/libtorch_transformer learns, resumes bit for bit after kills, and writes bf16 files that PyTorch reads."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume

EXAMPLE = Path(sys.argv[1]) / "examples" / "libtorch_transformer"
TEXT = Path(__file__).resolve().parents[2] / "LICENSE"
TORCH_PYTHON = os.environ.get("TENTER_TORCH_PYTHON")
BEST = "min-validation-loss.safetensors"


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(77)


def command(logdir):
    return [EXAMPLE, "--text", TEXT, "--logdir", logdir, "--steps", 30, "--every", 2]


def main(logdir):
    with Launch(command, logdir) as launch:
        launch.finish()
    assert "warning" not in launch.text().lower(), launch.text()
    loss = float(re.search(r"^validation loss: (.*)", launch.text(), re.MULTILINE)[1])
    assert loss < 4.5, f"guessing gives 5.5, and this gave {loss}"
    check_exact_resume(command, kills=8, files=("final.safetensors", BEST))
    if not TORCH_PYTHON:
        skip("all else passed, but load_state_dict needs TENTER_TORCH_PYTHON")
    reader = Path(__file__).with_name("load_transformer.py")
    in_python = float(subprocess.check_output([TORCH_PYTHON, "-B", reader, logdir, TEXT], text=True))
    assert abs(in_python - loss) < 1e-3, f"PyTorch gets a loss of {in_python}, and the example {loss}"


if not EXAMPLE.exists():
    skip("examples/libtorch_transformer was not built; add libtorch to CMAKE_PREFIX_PATH")
with tempfile.TemporaryDirectory(prefix="tenter-transformer-") as folder:
    main(Path(folder) / "run")
