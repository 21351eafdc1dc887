"""`tenter verify` passes every example that promises an exact resume, and catches a `track` line that is left out."""

import os
import re
import tempfile
from pathlib import Path

from kills import check_exact_resume
from tool import BUILD, TOOL, has, run, tenter

TEXT = Path(__file__).resolve().parents[2] / "LICENSE"

# The example, the steps to rehearse, and its arguments, which its log directory follows.
# To have its `track` lines left out in turn, also add it to the list of `omitting_` programs in tests/CMakeLists.txt.
EXAMPLES = [
    ("dqn", 200, []),
    ("sweep", 200, []),
    ("ppo", 200, []),
    ("boosting", 30, []),
    ("splats", 120, []),
    ("language_model", 6, ["--text", TEXT, "--logdir"]),
    ("fashion_mnist", 20, ["--logdir"]),
    ("libtorch", 20, ["--examples", 1200, "--logdir"]),
    ("libtorch_transformer", 6, ["--text", TEXT, "--logdir"]),
]


def check_omissions(program, steps, arguments, logdir):
    # A rehearsal of one step, by hand, is the quickest way to have the names printed.
    with tempfile.TemporaryDirectory() as rehearsal:
        _, output = run(program, *arguments, logdir,
                        env=os.environ | {"TENTER_REHEARSAL": rehearsal, "TENTER_REHEARSAL_STEPS": "1"})
    names = re.findall(r"^tracks (.*)", output, re.MULTILINE)
    assert names, f"{program.name} tracks nothing"
    for name in names:
        os.environ["OMIT_TRACK"] = name
        code, output = run(TOOL, "verify", "--steps", steps, "--", program, *arguments, logdir, expected=None)
        assert code in (0, 1) or (code == 3 and "(failed)" in output), output
        if code == 0:  # then it must do no harm
            check_exact_resume(lambda folder: [program, *arguments, folder], kills=3, files=())
        print(f"  without '{name}': {['no harm', 'caught', '', 'refused'][code]}")
        del os.environ["OMIT_TRACK"]


def main():
    for name, steps, arguments in EXAMPLES:
        program = BUILD / "examples" / name
        needs_images = name in ("fashion_mnist", "libtorch")
        if not program.exists() or (needs_images and not Path("/usr/share/datasets/fashion-mnist").exists()):
            print(f"{name}: left out, since it was not built or lacks its data")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            logdir = Path(scratch) / "run"
            output = tenter("verify", "--steps", steps, "--", program, *arguments, logdir, cwd=scratch)
            has(output, "two unbroken runs agree", ": exact")
            print(f"{name}: {output.count(': exact')} resumes are exact")
            if (omitting := BUILD / "integration" / f"omitting_{name}").exists():
                check_omissions(omitting, steps, arguments, logdir)
            assert not list(Path(scratch).iterdir()), f"{name} has left files"


if __name__ == "__main__":
    main()
