"""Passes the benchmarks' JSON lines through, then tabulates the medians and how fast tenter is by comparison."""

import json
import re
import statistics
import sys
from collections import defaultdict

OURS, LOOP = "tenter", "eigen loop"
# The floating-point operations of one step, with convolutions counted as plain sums.
WORK = {"mlp": 139e6, "cnn": 1.6e9, "transformer": 5.3e9}


def cell(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    return f"{microseconds:,.0f}" if microseconds >= 100 else f"{microseconds:.3g}"


def main() -> None:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    systems: dict[str, None] = {}
    peaks: dict[str, list[float]] = defaultdict(list)
    threads = 1
    for line in sys.stdin:
        print(line, end="", flush=True)
        if line.startswith("{"):
            record = json.loads(line)
            times[record["workload"]][record["peer"]].append(record["us_per_step"])
            systems[record["peer"]] = None
            threads = record["threads"]
        elif found := re.fullmatch(r"(\w+): (\d+) GFLOP/s\n", line):
            peaks[found[1]].append(float(found[2]))
    per_microsecond = 1e3 * threads * max(map(statistics.median, peaks.values()))
    columns = ["Workload, us a step", *systems, "Times the fastest peer", "Times the Eigen loop", "Share of the peak"]
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for workload, samples in times.items():
        medians = {system: statistics.median(values) for system, values in samples.items()}
        fastest = min((time for system, time in medians.items() if system not in (OURS, LOOP)), default=None)
        ratios = [time and time / medians[OURS] for time in (fastest, medians.get(LOOP))]
        share = WORK[workload] / medians[OURS] / per_microsecond if workload in WORK else None
        cells = map(cell, [*map(medians.get, systems), *ratios, share])
        print(f"| `{workload}` | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
