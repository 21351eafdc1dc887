"""Runs the `tenter` command of the build that the first argument names. Importing it skips a test where there is none."""

import subprocess
import sys
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
TOOL = BUILD / "tools" / "tenter"
DRIVER = BUILD / "integration" / "verify_driver"

if not TOOL.exists():
    print("skipped: the command was not built")
    sys.exit(77)


def run(*command, expected=0, **options):
    """Returns the exit code and all that was printed. `expected` is the code to insist on, or None."""
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, encoding="utf-8", errors="surrogateescape", timeout=300,
                            check=False, **options)
    assert expected in (None, result.returncode), f"{command} gave {result.returncode}:\n{result.stdout}"
    return result.returncode, result.stdout


def tenter(*arguments, expected=0, **options):
    return run(TOOL, *arguments, expected=expected, **options)[1]


def train(*arguments, expected=0):
    return run(DRIVER, *arguments, expected=expected)[1]


def has(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in:\n{text}"


def files_in(folder):
    """Enough to tell that nothing has been touched."""
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]}
