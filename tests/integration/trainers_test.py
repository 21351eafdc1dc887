"""The examples splats, ppo and boosting end byte-equal after random kills, and solver reaches the same cost."""

import random
import sys
import tempfile
from pathlib import Path

from kills import Launch, check_exact_resume, wait_until_unlocked

EXAMPLES = Path(sys.argv[1]) / "examples"
BEST = "min-validation-error.safetensors"


def check_solver():
    """Ceres hides its trust region, so a resume takes another way down. The program checks its own cost."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory(prefix="tenter-solver-") as scratch:
        logdir, killed = Path(scratch) / "run", 0
        for step in sorted(rng.sample(range(10, 80), 4)):
            with Launch(lambda folder: [EXAMPLES / "solver", folder], logdir) as launch:
                launch.wait_for_checkpoint(step)
                killed += launch.kill()
            wait_until_unlocked(logdir)
        with Launch(lambda folder: [EXAMPLES / "solver", folder], logdir) as launch:
            launch.finish()
        assert killed > 0 and "resuming from" in launch.text() and "warning" not in launch.text(), launch.text()


missing = [name for name in ("splats", "ppo", "boosting", "solver") if not (EXAMPLES / name).exists()]
for name, kills, files in (("splats", 6, ()), ("ppo", 10, ()), ("boosting", 10, (BEST,))):
    if name not in missing:
        check_exact_resume(lambda logdir, name=name: [EXAMPLES / name, logdir], kills, files=("final.safetensors", *files))
if "solver" not in missing:
    check_solver()
if missing:
    print(f"skipped: {', '.join(missing)} were not built")
    sys.exit(77)
