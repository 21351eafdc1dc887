"""Prints what tenter costs to compile, as shares of the libtorch peer's time: compile_times.py LIBTORCH [ROUNDS].

Each figure is the processor time of a whole command, with its children, and the least of the rounds. The programs are
built by a CMake project like a user's, at -O2. Nothing is cached.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(user CXX)
add_subdirectory("{ROOT}" tenter)
tenter_find_torch()

add_executable(graph_program graph_program.cpp)
target_link_libraries(graph_program PRIVATE tenter::graph)
tenter_precompile(graph_program)

add_executable(torch_program torch_program.cpp)
target_link_libraries(torch_program PRIVATE tenter::torch)
tenter_precompile(torch_program)

add_executable(header_only graph_program.cpp)
target_link_libraries(header_only PRIVATE tenter::tenter)
"""


def processor_time(*command, cwd=None, env=None):
    before = os.times()
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    after = os.times()
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return after.children_user + after.children_system - before.children_user - before.children_system


def program_in(page, words):
    blocks = re.findall(r"^```cpp.*\n((?s:.*?))^```", (ROOT / page).read_text(), re.MULTILINE)
    programs = [block for block in blocks if "int main(" in block and words in block]
    return programs[0] if programs else sys.exit(f"{page} has no program that holds '{words}'")


def time_peer(libtorch):
    includes = [f"-I{libtorch}/include", f"-I{libtorch}/include/torch/csrc/api/include"]
    return processor_time(*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-O2", "-w", *includes, "-c",
                          HERE / "peers/libtorch_peer.cpp", "-o", os.devnull)


def time_first_demo():
    """In a copy of the checkout's files, on a machine that has none of the optional tools."""
    names = subprocess.check_output(["git", "-C", ROOT, "ls-files", "-z"], text=True).split("\0")
    with tempfile.TemporaryDirectory() as clone:
        for name in (name for name in names if (ROOT / name).is_file()):
            Path(clone, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path(clone, name))
        return processor_time("./run", "demo", "--help", cwd=clone, env={**os.environ, "TENTER_TOOLS": clone})


def time_build(project, target, edited):
    (project / edited).touch()
    return processor_time("cmake", "--build", project / "build", "--target", target)


def main(libtorch, rounds="3"):
    os.environ["CCACHE_DISABLE"] = "1"
    for name in ("CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_BUILD_TYPE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        (project / "CMakeLists.txt").write_text(PROJECT)
        (project / "graph_program.cpp").write_text(program_in("README.md", "Graph graph"))
        (project / "torch_program.cpp").write_text(program_in("docs/guides/libtorch.md", "Loop<torch::Tensor>"))
        generator = ["-GNinja"] if shutil.which("ninja") else []
        processor_time("cmake", "-S", project, "-B", project / "build", *generator, "-DCMAKE_CXX_FLAGS=-O2",
                       f"-DLIBTORCH_ROOT={libtorch}")
        processor_time("cmake", "--build", project / "build", "--target", "graph_program", "torch_program")
        rows = {
            "`libtorch_peer.cpp`, without linking": lambda: time_peer(libtorch),
            "The README's graph program after an edit": lambda: time_build(project, "graph_program", "graph_program.cpp"),
            "The libtorch guide's program after an edit": lambda: time_build(project, "torch_program", "torch_program.cpp"),
            "`./run demo --help` in a fresh clone": time_first_demo,
            "The README's graph program, header-only": lambda: time_build(project, "header_only", "graph_program.cpp"),
        }
        rounds_of_times = [[measure() for measure in rows.values()] for _ in range(int(rounds))]
    least = [min(times) for times in zip(*rounds_of_times)]
    print("| Build | Seconds | Share of the first |\n|---|---|---|")
    for row, seconds in zip(rows, least):
        print(f"| {row} | {seconds:.1f} | {seconds / least[0]:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
