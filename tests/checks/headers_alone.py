"""Compiles each header alone, but for cuda.hpp, which nvcc compiles.

Only the graph and the top-level headers get Eigen on their include path. To save time, a header that includes one of
BASES anyway starts from that one, precompiled."""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
BASES = [Path(f"tenter/{name}.hpp") for name in (
    "torch/detail/tensors", "graph/graph", "core/callback", "core/hook", "core/state", "core/tensor", "core/errors")]


@cache
def included_by(path):
    """The headers of tenter that `path` includes, at any depth, other than under a condition."""
    found, waiting = set(), [path]
    while waiting:
        text = re.split(r"^#if", (INCLUDE / waiting.pop()).read_text(), flags=re.MULTILINE)[0]
        new = set(map(Path, re.findall(r'^#include "(tenter/.*)"', text, re.MULTILINE))) - found
        found |= new
        waiting += new
    return found


def base_of(path):
    return next((base for base in BASES if base in included_by(path) and path not in included_by(base)), None)


def flags_for(path):
    layer = path.parts[1].removesuffix(".hpp")
    if layer == "torch":
        torch = Path(os.environ["TENTER_TOOLS"]) / "libtorch" / "include"
        return [f"-idirafter{torch}", f"-idirafter{torch}/torch/csrc/api/include", "-isystem/usr/include/eigen3"]
    if layer == "compiled":
        return ["-DTENTER_COMPILED", "-isystem/usr/include/eigen3"]
    if layer == "mpi":
        folders = subprocess.check_output(["mpicxx", "--showme:incdirs"], text=True).split()
        return ["-DOMPI_SKIP_MPICXX", "-isystem/usr/include/eigen3", *(f"-isystem{folder}" for folder in folders)]
    return ["-isystem/usr/include/eigen3"] if layer in ("graph", "tenter", "defaults", "onnx") else []


def errors_in(path, *flags):
    command = ["clang++", "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE}", *flags, "-"]
    result = subprocess.run(command, input=f'#include "{path}"\n', capture_output=True, text=True, check=False)
    return f"{path}:\n{result.stderr}" if result.returncode else ""


def main():
    headers = sorted(path.relative_to(INCLUDE) for path in INCLUDE.rglob("*.hpp") if path.name != "cuda.hpp")
    starts = {path: (base_of(path), *flags_for(path)) for path in headers}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        shared = {start for start in starts.values() if start[0] and list(starts.values()).count(start) > 2}
        files = {start: f"{scratch}/{number}.pch" for number, start in enumerate(shared)}

        def precompile(start):
            return errors_in(*start, "-fpch-instantiate-templates", "-o", files[start], "-xc++-header")

        def check(path):
            start = starts[path]
            precompiled = ["-include-pch", files[start]] if start in files else []
            return errors_in(path, *start[1:], *precompiled, "-fsyntax-only", "-xc++")

        failures = [errors for errors in pool.map(precompile, files) if errors]
        failures = failures or [errors for errors in pool.map(check, headers) if errors]
    print(*failures, f"headers: {len(headers) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
