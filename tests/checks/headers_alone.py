"""Compiles each header alone, but for cuda.hpp, which nvcc compiles.

Only the graph and the top-level headers get Eigen on their include path."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"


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


def errors_in(path):
    command = ["clang++", "-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE}",
               *flags_for(path), "-xc++", "-"]
    result = subprocess.run(command, input=f'#include "{path}"\n', capture_output=True, text=True, check=False)
    return f"{path}:\n{result.stderr}" if result.returncode else ""


def main():
    headers = sorted(path.relative_to(INCLUDE) for path in INCLUDE.rglob("*.hpp") if path.name != "cuda.hpp")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = [errors for errors in pool.map(errors_in, headers) if errors]
    print(*failures, f"headers: {len(headers) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
