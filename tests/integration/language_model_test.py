"""The language model learns, prints a sample and its loss, refuses bad input, and resumes exactly after kill -9."""

import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import check_exact_resume

PROGRAM = Path(sys.argv[1]) / "examples" / "language_model"
if not PROGRAM.exists():
    sys.exit(77)


def run(*flags):
    return subprocess.run([PROGRAM, *flags], capture_output=True, text=True, check=False)


with tempfile.TemporaryDirectory(prefix="tenter-language-") as scratch:
    text = Path(scratch) / "text.txt"
    text.write_text("too short")
    assert "it needs 1536 or more" in run("--text", text).stderr
    assert "cannot read" in run("--text", scratch).stderr
    assert "--steps: Value 0 not in range" in run("--steps", "0").stderr

    line = "the quick brown fox jumps over the lazy dög\n"
    text.write_text(line * 60, encoding="utf-8")
    flags = ["--text", text, "--steps", "12", "--threads", "2"]
    result = run(*flags, "--logdir", Path(scratch) / "run")
    assert result.returncode == 0 and "warning" not in (result.stdout + result.stderr).lower(), result
    loss = re.fullmatch(r"validation loss: (\S+)", result.stdout.splitlines()[-1])
    assert loss and float(loss[1]) < math.log(len(set(line))) - 0.3, result.stdout
    check_exact_resume(lambda logdir: [PROGRAM, *flags, "--logdir", logdir], kills=4)
