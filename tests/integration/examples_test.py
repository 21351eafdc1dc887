"""The examples dqn and sweep, killed at random moments or preempted, end as unbroken runs do."""

import signal
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, compare

EXAMPLES = Path(sys.argv[1]) / "examples"


def check_relaunches(command):
    """Preempted once and then run to its end twice, it says what an unbroken run says."""
    with tempfile.TemporaryDirectory(prefix="tenter-examples-") as scratch:
        unbroken, logdir = Path(scratch) / "unbroken", Path(scratch) / "preempted"
        with Launch(command, unbroken) as launch:
            launch.finish()
        verdict = launch.text().splitlines()[-1]
        with Launch(command, logdir) as launch:
            launch.wait_for_checkpoint(1)
            launch.process.send_signal(signal.SIGTERM)
            launch.finish(expected=75)
        for _ in range(2):
            with Launch(command, logdir) as launch:
                launch.finish()
            assert launch.text().splitlines()[-1] == verdict and "warning:" not in launch.text(), launch.text()
            compare(logdir, unbroken)


if not (EXAMPLES / "dqn").exists():
    print("skipped: the examples were not built")
    sys.exit(77)
for name in ("dqn", "sweep"):
    check_exact_resume(lambda logdir, name=name: [EXAMPLES / name, logdir], kills=10)
    check_relaunches(lambda logdir, name=name: [EXAMPLES / name, logdir])
