"""Real processes under Wine: under_wine.py WINDOWS_BUILD LINUX_BUILD [CHECK...]. `.ci/windows` prepares Wine for it."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
from kills import CLOCK_TAGS, Launch, check_exact_resume, compare, newest_checkpoint, records

WINDOWS, LINUX = (Path(folder).resolve() for folder in sys.argv[1:3])
DRIVER = ["wine", WINDOWS / "integration/kill_driver.exe"]
TOOL = ["wine", WINDOWS / "tools/tenter.exe"]
DEMO = ["wine", WINDOWS / "examples/fashion_mnist.exe"]
FILES = ("final.safetensors", "min-validation-loss.safetensors", "metrics.csv")


def run(*command, expected=0):
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, encoding="utf-8", errors="replace", timeout=300, check=False)
    assert result.returncode == expected, f"{command} gave {result.returncode}:\n{result.stdout}"
    return result.stdout


def as_on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def check_kills(_):
    check_exact_resume(lambda logdir: [*DRIVER, "graph", as_on_windows(logdir)], kills=12, files=FILES)


def check_lock_and_ctrl_c(scratch):
    """Wine turns SIGINT into Ctrl-C."""
    logdir = scratch / "run"

    def command(_):
        return [*DRIVER, "loop", logdir]

    with Launch(command, logdir) as launch:
        launch.wait_for_checkpoint(1)
        launch.process.send_signal(signal.SIGSTOP)
        assert "is in use by another run" in run(*command(logdir), expected=1)
        assert json.loads(run(*TOOL, "status", "--json", logdir))[0]["state"] == "running"
        launch.process.send_signal(signal.SIGCONT)
        launch.process.send_signal(signal.SIGINT)
        launch.finish(expected=75)
    assert json.loads(run(*TOOL, "status", "--json", logdir))[0]["state"] == "preempted"


def check_console(scratch):
    """Wine makes a console of a terminal."""
    terminal, its_other_end = os.openpty()
    report = scratch / "report"
    code = subprocess.call(["wine", WINDOWS / "tests/win32_tests.exe", "[console]", "--out", as_on_windows(report)],
                           stdin=its_other_end, stdout=its_other_end, stderr=its_other_end, timeout=60)
    os.close(terminal)
    os.close(its_other_end)
    assert code == 0 and "in 1 test case" in report.read_text(), report.read_text()


def check_move_between_systems(scratch):
    """A run that is killed on Linux, then on Windows, and ends on Linux, equals one that never left."""
    for backend in ("graph", "loop"):
        unbroken, moved = scratch / f"{backend}-unbroken", scratch / f"{backend}-moved"
        on_linux = [LINUX / "integration/kill_driver", backend]
        run(*on_linux, unbroken)
        for command, steps in ((on_linux, 20), ([*DRIVER, backend], 100)):
            goal = newest_checkpoint(moved) + steps
            with Launch(lambda logdir, command=command: [*command, logdir], moved) as launch:
                launch.wait_for_checkpoint(goal)
                assert launch.kill(), launch.text()
                assert "warning" not in launch.text(), launch.text()
        assert "warning" not in (output := run(*on_linux, moved)), output
        if backend == "loop":
            compare(moved, unbroken, FILES)
        # In a graph's kernels, two compilers may fuse different products and sums, which shows in the last bits.
        for got, expected in zip(records(moved, CLOCK_TAGS), records(unbroken, CLOCK_TAGS), strict=True):
            assert got[:2] == expected[:2] and math.isclose(got[2], expected[2], rel_tol=1e-9), (got, expected)
        assert len(json.loads((moved / "run.json").read_text())["launches"]) == 3


def check_command(scratch):
    logdir = scratch / "runs" / "a b"
    driver = as_on_windows(DRIVER[1])
    verdict = run(*TOOL, "verify", "--steps", 25, "--", driver, "loop", as_on_windows(logdir) + "\\")
    assert "agree for 25 steps" in verdict and ": exact" in verdict and not logdir.exists(), verdict
    assert "exited with 1" in run(*TOOL, "verify", "--", driver, "no such command", expected=3)

    run(LINUX / "integration/kill_driver", "loop", logdir)
    branch = scratch / "runs" / "\u8a13\u7df4"
    checkpoint = logdir / "checkpoints/step-497.safetensors"
    assert branch.name in run(*TOOL, "fork", as_on_windows(checkpoint), as_on_windows(branch))
    assert checkpoint.read_bytes() in [path.read_bytes() for path in branch.iterdir()]
    run(*DRIVER, "loop", logdir.with_name("c"))
    assert "500" in run(*TOOL, "show", as_on_windows(logdir))
    runs = json.loads(run(*TOOL, "status", "--json", as_on_windows(scratch / "runs" / "?")))
    assert [each["step"] for each in runs] == [500], runs
    run(*TOOL, "diff", logdir, logdir.with_name("c"))
    run(*TOOL, "plot", logdir, "-o", as_on_windows(branch / "curves.svg"))
    assert "<svg" in (branch / "curves.svg").read_text()


def check_demo(scratch):
    def command(logdir):
        return [*DEMO, "--logdir", logdir]

    unbroken, killed = scratch / "unbroken", scratch / "killed"
    accuracy = float(re.search(r"test accuracy: (\S+)", run(*command(unbroken)))[1])
    assert accuracy >= 0.89, accuracy
    for share in (0.1, 0.4, 0.7):
        with Launch(command, killed) as launch:
            launch.wait_for_checkpoint(share * newest_checkpoint(unbroken))
            time.sleep(0.1)
            assert launch.kill(), launch.text()
    run(*command(killed))
    compare(killed, unbroken)
    print(f"the demo reaches {accuracy}, and the same weights after 3 kills")


CHECKS = [check_kills, check_lock_and_ctrl_c, check_console, check_move_between_systems, check_command, check_demo]
for check in [globals()[f"check_{name}"] for name in sys.argv[3:]] or CHECKS:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="tenter-wine-") as folder:
        check(Path(folder))
    print(f"{check.__name__} passed in {time.monotonic() - started:.0f} s", flush=True)
