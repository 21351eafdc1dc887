"""Runs each whole program of the manual, and compares what it prints with what its page shows.

A program must succeed twice in an empty folder, without a warning. A `console` block is a session with the program above
it, as ./train: each command must print the lines under it, in that order. Numbers may differ, and `...` skips lines.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from samples import PAGES

BUILD = Path(sys.argv[1]).resolve()
SAMPLES = BUILD / "tests" / "doc_samples"
TOOL = BUILD / "tools" / "tenter"
os.environ.pop("MLFLOW_TRACKING_URI", None)  # or a sample would report to the developer's own tracker


def run(command, folder):
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, timeout=300, check=False)


def without_numbers(line):
    return re.sub(r"-?\d[\d.]*(e[-+]\d+)?", "0", line).split()


def sessions_of(page):
    """(the place of a program, the text of a session with it) for each `console` block."""
    text = page.read_text()
    for block in re.finditer(r"^```(cpp|console)\n((?s:.*?))^```", text, re.MULTILINE):
        if block[1] == "cpp":
            line = text.count("\n", 0, block.start(2)) + 1
        else:
            yield f"{page.name}:{line}", block[2]


def check_session(place, session, folder):
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        if command.startswith("tenter") and not TOOL.exists():
            continue
        meanings = {"./train": [SAMPLES, place], "tenter": [TOOL]}
        output = run([part for word in shlex.split(command) for part in meanings.get(word, [word])], folder).stdout
        printed = map(without_numbers, output.splitlines())
        for line in shown:
            assert line == "..." or without_numbers(line) in printed, f"{place}: `{command}` lacks '{line}':\n{output}"


places = subprocess.check_output([SAMPLES], text=True).split()
assert any(place.startswith("README.md") for place in places), places
for place in places:
    with tempfile.TemporaryDirectory() as folder:
        for launch in ("first", "second"):
            result = run([SAMPLES, place], folder)
            assert result.returncode == 0 and "warning:" not in result.stdout, f"{place}, {launch}:\n{result.stdout}"
    print(f"{place}: ok")

for page in PAGES:
    for place, session in sessions_of(page):
        assert place in places, f"{place}: a session needs a whole program above it"
        with tempfile.TemporaryDirectory() as folder:
            check_session(place, session, folder)
        print(f"{place}: prints what the page shows")
