"""The exit code of preemptible-mpirun, with a shell as the launcher: a real one loses its workers' codes only by a race."""

import os
import signal
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "examples/cluster/preemptible-mpirun"


def launch(code, sent=None):
    """The launcher exits with `code`: at once, or on SIGUSR1 if a signal is to be sent."""
    body = f"trap 'exit {code}' USR1; echo ready; while kill -0 $PPID; do sleep 0.01; done" if sent else f"exit {code}"
    with subprocess.Popen([SCRIPT, "-c", body], env=os.environ | {"MPIEXEC": "bash"}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        if sent:
            assert process.stdout.readline() == "ready\n"
            process.send_signal(sent)
        _, errors = process.communicate()
    return process.returncode, "launch again" in errors


def main():
    for code in (0, 1, 75):
        assert launch(code) == (code, False), code
    for sent in (signal.SIGTERM, signal.SIGUSR1):
        assert launch(0, sent) == (75, True), sent
        for code in (1, 75):
            assert launch(code, sent) == (code, False), (code, sent)


if __name__ == "__main__":
    main()
