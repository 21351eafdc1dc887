"""`tenter verify`: its verdicts, its diagnoses, and what it leaves alone."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from tool import DRIVER, TOOL, files_in, has, run, tenter, train


def verify(*arguments, expected, steps=200):
    return tenter("verify", "--steps", steps, "--", DRIVER, *arguments, expected=expected)


def check_right_program(logdir):
    has(verify("descent", logdir, expected=0), "agree for 60 steps", "resumed amid the accumulation of step 2: exact",
        "resumed after step 11: exact", "resumed after step 15 (the end of epoch 1): exact", "after step 52: exact")
    has(verify("descent", logdir, expected=0, steps=10), "agree for 10 steps", "no epoch ended", "--steps 130 covers")
    has(verify("descent", logdir, "stopwatch=1", expected=0), "but for 'stopwatch'")
    assert not logdir.exists()


def check_real_run_is_left_alone(logdir):
    for pieces in ("defaults", "by_hand"):
        arguments = ("descent", logdir / pieces, f"pieces={pieces}", "export=1")
        train(*arguments, "kill_at=40", expected=-signal.SIGKILL)
        before = files_in(logdir)
        has(verify(*arguments, expected=0), "agree for 60 steps")  # from the start, not from the real checkpoint
        assert files_in(logdir) == before


def check_omissions(logdir):
    """The judge is a real kill: if the result then differs, `verify` must have said so."""
    for program in ("descent", "replay", "annealing"):
        names = re.findall(r"^tracks (.*)", train(program, logdir / program), re.MULTILINE)
        harmful = set()
        for name in names:
            skip = f"skip={name}"
            unbroken = train(program, logdir / f"{program}-{name}", skip).splitlines()[-1]
            killed = logdir / f"{program}-{name}-killed"
            for step in (17, 25, 40):
                train(program, killed, skip, f"kill_at={step}", expected=-signal.SIGKILL)
            if train(program, killed, skip).splitlines()[-1] != unbroken:
                harmful.add(name)
            code, output = run(TOOL, "verify", "--", DRIVER, program, logdir / "unused", skip, expected=None)
            assert code == (0 if name == "scratch" else 1), f"{program} without '{name}':\n{output}"
        assert len(harmful) >= 3 and "scratch" not in harmful, (program, harmful)


def check_diagnoses(logdir):
    for name, parts in {
        "order": ["resumed after step 15 (the end of epoch 1): step 16 differs", "the batch differs"],
        "noise": ["step 2 differs", "the batch is the same, and 'loss' differs"],
        "velocity": ["the batch and the loss are the same, and 'weights' differs", "an optimizer"],
        "loss_sum": ["the state is the same, and 'epoch_loss' differs"],
    }.items():
        has(verify("descent", logdir, f"skip={name}", expected=1), *parts)
    has(verify("replay", logdir, "skip=random", expected=1), "resumed after step 3: step 4 differs", "in 'x'")
    new_folder_each_time = ["sh", "-c", 'exec "$0" descent "$1/$$"', DRIVER, logdir]
    has(tenter("verify", "--", *new_folder_each_time, expected=1), "found no checkpoint")


def check_programs_that_do_not_repeat(logdir):
    has(verify("descent", logdir, "unseeded=1", expected=2), "two unbroken runs differ at step", "seed")
    has(verify("descent", logdir, "rounding=1e-7", expected=2), "by rounding", "within that rounding")
    has(verify("descent", logdir, "rounding=1e-7", "skip=velocity", expected=1), "by rounding", "step 2 differs")


def check_what_cannot_be_tried(logdir):
    has(verify("descent", logdir, "pieces=none", expected=3), "has no saver")
    has(verify("descent", logdir, "kill_at=5", expected=3), "died of signal 9 amid the rehearsal")
    has(verify("descent", logdir, "rate=oops", expected=3), "exited with 1", "| error: stod")
    has(verify("descent", logdir, "rounding=oops", expected=3), "amid the rehearsal", "| error: stod")
    has(verify("descent", logdir, "rate=1e200", expected=3), "diverges")
    has(tenter("verify", "--", "true", expected=3), "exited with 0 before any trainer")
    has(tenter("verify", "--", logdir / "nothing", expected=3), "cannot start", "No such file")
    has(tenter("verify", expected=3), "COMMAND is required")
    has(tenter("verify", "--steps", 0, "--", "true", expected=3), "--steps")


def check_interruption(logdir):
    logdir.mkdir()
    command = [TOOL, "verify", "--", DRIVER, "descent", logdir / "run", "sleep=0.1"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(logdir)}, stderr=subprocess.PIPE, text=True) as tool:
        while not list(logdir.glob("*/trace")):
            assert tool.poll() is None
            time.sleep(0.01)
        tool.terminate()
        has(tool.communicate(timeout=60)[1], "interrupted")
    assert tool.returncode == 3 and not list(logdir.iterdir())


if __name__ == "__main__":
    for check in (check_right_program, check_real_run_is_left_alone, check_omissions, check_diagnoses,
                  check_programs_that_do_not_repeat, check_what_cannot_be_tried, check_interruption):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch) / "run")
        print(f"{check.__name__}: ok")
