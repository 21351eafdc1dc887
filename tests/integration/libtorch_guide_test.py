"""The program of the libtorch guide learns without a warning, and resumes exactly."""

import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, records

PROGRAM = (Path(sys.argv[1]) / "tests" / "doc_samples_torch").resolve()
if not PROGRAM.exists():
    print("skipped: libtorch was not found")
    sys.exit(77)


def command(logdir):
    """The program writes to runs/torch, so that becomes a link to `logdir`."""
    script = 'mkdir -p "$1" "$1.start/runs" && cd "$1.start" && ln -sfn "$1" runs/torch && exec "$0"'
    return ["sh", "-c", script, PROGRAM, logdir]


with tempfile.TemporaryDirectory(prefix="tenter-guide-") as scratch:
    with Launch(command, Path(scratch) / "run") as launch:
        launch.finish()
        assert "warning" not in launch.text(), launch.text()
    losses = [value for _, tag, value in records(launch.logdir, "/sec$") if tag == "loss"]
    assert losses[-1] < losses[0] / 10, losses
check_exact_resume(command, kills=4)
