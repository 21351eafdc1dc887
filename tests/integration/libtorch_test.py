"""examples/libtorch needs few added lines, survives kills and signals exactly, and writes weights for PyTorch."""

import gzip
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, compare

EXAMPLE = Path(sys.argv[1]) / "examples" / "libtorch"
SOURCE = Path(__file__).resolve().parents[2] / "examples" / "libtorch" / "main.cpp"
DATA = Path("/usr/share/datasets/fashion-mnist")
TORCH_PYTHON = os.environ.get("TENTER_TORCH_PYTHON")


def skip(reason):
    print(f"skipped: {reason}")
    sys.exit(77)


def check_added_lines():
    lines = [line for line in SOURCE.read_text().splitlines() if not line.startswith("//")]
    added = [line for line in lines if line.endswith("// +")]
    assert len(added) <= 15, f"{len(added)} lines were added"
    unmarked = [line for line in lines if line not in added and re.search(r"\b(tenter|trainer|loop)\b", line)]
    assert not unmarked, unmarked


def write_small_data(folder):
    """Each launch would otherwise spend most of its time unzipping."""
    for part, count in [("train", 1536), ("t10k", 500)]:
        for kind, header, item in [("images-idx3", 16, 784), ("labels-idx1", 8, 1)]:
            with gzip.open(DATA / f"{part}-{kind}-ubyte.gz") as file:
                start = file.read(header + count * item)
            (folder / f"{part}-{kind}-ubyte").write_bytes(start[:4] + count.to_bytes(4, "big") + start[8:])


def check_preemption(command, scratch, unbroken):
    logdir = scratch / "preempted"
    with Launch(command, logdir) as launch:
        launch.wait_for_checkpoint(1)
        launch.process.send_signal(signal.SIGTERM)
        launch.finish(expected=75)
    assert not (logdir / "final.safetensors").exists()
    with Launch(command, logdir) as launch:
        launch.finish()
    compare(logdir, unbroken)


def check_load_state_dict(data, logdir, output):
    reader = Path(__file__).with_name("load_state_dict.py")
    accuracy = subprocess.check_output([TORCH_PYTHON, "-B", reader, logdir / "final.safetensors", data], text=True)
    assert float(accuracy) > 0.7, accuracy
    assert output.endswith(f"test accuracy: {accuracy}"), f"PyTorch gets {accuracy}, but the example said:\n{output}"
    print(f"PyTorch loads the weights, and gets the same accuracy of {accuracy.strip()}")


def main(scratch):
    def command(logdir):
        return [EXAMPLE, "--data", scratch, "--logdir", logdir, "--epochs", 8, "--checkpoint-every", 3]

    write_small_data(scratch)
    unbroken = scratch / "unbroken"
    with Launch(command, unbroken) as launch:
        launch.finish()
    check_preemption(command, scratch, unbroken)
    check_exact_resume(command)
    if not TORCH_PYTHON:
        skip("all else passed, but load_state_dict needs TENTER_TORCH_PYTHON")
    check_load_state_dict(scratch, unbroken, launch.text())


check_added_lines()
if not EXAMPLE.exists():
    skip("examples/libtorch was not built; add libtorch to CMAKE_PREFIX_PATH")
if not DATA.exists():
    skip("the package dataset-fashion-mnist is not installed")
with tempfile.TemporaryDirectory(prefix="tenter-libtorch-") as folder:
    main(Path(folder))
