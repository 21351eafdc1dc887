"""Times `tenter status` on 1,000 runs and `tenter plot` on ten million records: tool_bench.py BUILD.

It needs the targets tenter_tool and verify_driver, and 1 GB among the temporary files. It fails if a bound is missed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
TAGS = ("loss", "learning_rate", "validation/accuracy", "examples/sec")


def write_records(path, count):
    with path.open("w") as file:
        for first in range(0, count // len(TAGS), 1000):
            values = ((step, repr(1 / (3 + step) ** 0.3)) for step in range(first, first + 1000))
            file.write("".join(f'{{"step": {step}, "tag": "{tag}", "value": {value}}}\n'
                               for step, value in values for tag in TAGS))


def measure(what, *arguments):
    """The best of three, in seconds of processor time and MB. The memory is never below this script's own."""
    results = []
    for _ in range(3):
        process = subprocess.Popen([BUILD / "tools" / "tenter", *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3))
    seconds, megabytes = min(results)
    print(f"{what}: {seconds:.2f} s, at most {megabytes:.0f} MB")
    return seconds, megabytes


def main(scratch):
    first = scratch / "first"
    subprocess.run([BUILD / "integration" / "verify_driver", "descent", first], stdout=subprocess.DEVNULL, check=True)
    write_records(first / "metrics.jsonl", 100_000)
    runs = [scratch / f"run-{number}" for number in range(1000)]
    for run in runs:
        shutil.copytree(first, run, copy_function=os.link)
    status_seconds, _ = measure("status, 1,000 runs of 100,000 records", "status", *runs)
    write_records(first / "metrics.jsonl", 10_000_000)
    plot_seconds, plot_megabytes = measure("plot, ten million records", "plot", first, "-o", scratch / "plot.svg")
    return 0 if status_seconds < 1 and plot_seconds < 2 and plot_megabytes < 100 else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
