"""Kills a training command again and again, and compares what it leaves behind with an unbroken run's.

    check_exact_resume(lambda logdir: [program, "--logdir", logdir])

The command must write checkpoints, metrics.jsonl and final.safetensors under its log directory, and exit with 0.
A sweep writes them under one folder of it for each run.
"""

import contextlib
import fcntl
import json
import os
import random
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

PATIENCE = 300  # seconds, for any one launch
CLOCK_TAGS = r"/sec$|^time/|^timing/|^system/"


class Launch:
    """One start of the command, as the leader of a process session that holds whatever it starts."""

    def __init__(self, command, logdir):
        self.logdir = logdir
        self.output = logdir.with_suffix(".log")
        with self.output.open("w") as output:
            arguments = [str(argument) for argument in command(logdir)]
            self.process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self.started = time.monotonic()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def wait_for_checkpoint(self, step):
        """Returns the seconds since the start, once there is a checkpoint at or past `step` or the command is over."""
        while self.process.poll() is None and newest_checkpoint(self.logdir) < step:
            assert time.monotonic() - self.started < PATIENCE, f"no checkpoint at step {step}:\n{self.text()}"
            time.sleep(0.001)
        return time.monotonic() - self.started

    def finish(self, expected=0):
        code = self.process.wait(PATIENCE)
        assert code == expected, f"exit code {code}, not {expected}:\n{self.text()}"
        assert "damaged" not in self.text(), self.text()

    def kill(self):
        """Returns whether it was still running. A launcher such as mpirun gives its workers their own groups."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            while sum(kill_if_in_session(entry, self.process.pid) for entry in Path("/proc").glob("[0-9]*")):
                time.sleep(0.001)
        return self.process.wait() == -signal.SIGKILL

    def text(self):
        return self.output.read_text(errors="replace")


def kill_if_in_session(proc_entry, session):
    with contextlib.suppress(OSError):
        if os.getsid(int(proc_entry.name)) == session:
            os.kill(int(proc_entry.name), signal.SIGKILL)
            return (proc_entry / "stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def runs_in(logdir):
    return sorted(path.parent for path in [*logdir.glob("checkpoints"), *logdir.glob("*/checkpoints")])


def wait_until_unlocked(logdir):
    """A killed process holds its lock until its last thread is gone."""
    for path in [*logdir.glob(".lock"), *logdir.glob("*/.lock")]:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


def newest_checkpoint(logdir):
    """Its step, summed over the runs of a sweep; or -1."""
    steps = [[int(path.stem[5:]) for path in run.glob("checkpoints/step-*.safetensors")] for run in runs_in(logdir)]
    return sum(max(each) for each in steps if each) if any(steps) else -1


def records(logdir, clock_tags):
    lines = [json.loads(line) for line in (logdir / "metrics.jsonl").read_text().splitlines()]
    return [(line["step"], line["tag"], line["value"]) for line in lines if not re.search(clock_tags, line["tag"])]


def contents(path, clock_tags):
    """A file's bytes; of a CSV file, the rows that do not derive from the clock."""
    if path.suffix != ".csv":
        return path.read_bytes()
    return [row for row in path.read_text().splitlines() if not re.search(clock_tags, row.split(",")[1].strip('"'))]


def curves(logdir, clock_tags):
    """Each scalar's points as TensorBoard shows them, or None where that is not installed."""
    try:
        from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    except ImportError:
        return None
    events = EventAccumulator(str(logdir), tensor_size_guidance={"scalars": 0}).Reload()
    tags = [tag for tag in events.PluginTagToContent("scalars") if not re.search(clock_tags, tag)]
    return {tag: [(point.step, list(point.tensor_proto.float_val)) for point in events.Tensors(tag)] for tag in tags}


def compare(logdir, unbroken, files=("final.safetensors",), clock_tags=CLOCK_TAGS):
    assert runs_in(unbroken), "the unbroken run has no checkpoints"
    for run in runs_in(unbroken):
        compare_run(logdir / run.relative_to(unbroken), run, files, clock_tags)


def compare_run(logdir, unbroken, files, clock_tags):
    for name in files:
        assert contents(logdir / name, clock_tags) == contents(unbroken / name, clock_tags), f"{name} differs"
    got, expected = records(logdir, clock_tags), records(unbroken, clock_tags)
    assert expected, "the unbroken run has no records"
    first = next((pair for pair in zip(got, expected) if pair[0] != pair[1]), (len(got), len(expected)))
    assert got == expected, f"metrics.jsonl differs: {first[0]} against {first[1]}"
    assert not list(logdir.rglob("*.tenter-tmp")), "a temporary file was left"

    shown = curves(logdir, clock_tags)
    if shown is None:
        print("TensorBoard is not installed, so its curves were not checked")
        return
    for tag, points in shown.items():
        steps = [step for step, _ in points]
        assert steps == sorted(set(steps)), f"the curve of {tag} doubles back"
    assert shown and shown == curves(unbroken, clock_tags), "TensorBoard's curves differ"


def check_exact_resume(command, kills=30, seed=0, files=("final.safetensors",), clock_tags=CLOCK_TAGS):
    """`command(logdir)` gives the arguments. `files` must match bit for bit, and tags that match `clock_tags` need not.

    A moment is a random step's checkpoint plus a random delay, which holds on a machine of any speed. One kill in
    five comes during start-up. A run that finishes before all kills have landed is compared, and another is begun.
    """
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory(prefix="tenter-kill-") as scratch:
        unbroken = Path(scratch) / "unbroken"
        with Launch(command, unbroken) as launch:
            startup = launch.wait_for_checkpoint(0)
            launch.finish()
            training = time.monotonic() - launch.started - startup
        last_step = newest_checkpoint(unbroken)

        landed = 0
        for attempt in range(kills):
            logdir = Path(scratch) / f"killed-{attempt}"
            for target in sorted(rng.randrange(last_step) for _ in range(kills - landed)):
                with Launch(command, logdir) as launch:
                    if rng.random() < 0.2:
                        time.sleep(rng.uniform(0, 1.5 * startup))
                    else:
                        launch.wait_for_checkpoint(max(target, newest_checkpoint(logdir) + 1))
                        time.sleep(rng.uniform(0, 0.5 * training / kills))
                    if not launch.kill():
                        launch.finish()
                        break
                    assert "damaged" not in launch.text(), launch.text()
                landed += 1
                wait_until_unlocked(logdir)
            with Launch(command, logdir) as launch:
                launch.finish()
            compare(logdir, unbroken, files, clock_tags)
            if landed == kills:
                print(f"{kills} kills over {attempt + 1} run(s) of {last_step} steps: each equals the unbroken run")
                return
        raise AssertionError(f"only {landed} of {kills} kills landed; the command is over too soon")
