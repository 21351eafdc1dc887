"""Runs clang-tidy on every file of a configured build: tidy.py BUILD [PATTERN].

Nearly all of its time goes to the headers that every file includes. So the small programs are checked together, each
in a namespace of its own, just as the unit tests are compiled together.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ALL_HEADERS = "#define TENTER_GRAPH_INSTANCES\n#include <tenter/tenter.hpp>\n"


def flags_of(entry):
    """Without the compiler and the closing `-o OBJECT -c SOURCE`, and with each flag's value joined to it."""
    words = shlex.split(entry["command"])[1:-4]
    return "\0".join(words).replace("-isystem\0", "-isystem").split("\0")


def joined(programs):
    """What they include from elsewhere comes first; a folder's own headers go into a namespace for that folder."""
    outside = [f'#include "{path}"' for path in programs if path.parent.name == "Unity"]  # tests: these have no main
    programs, body = [path for path in programs if path.parent.name != "Unity"], ""
    for number, folder in enumerate(sorted({program.parent for program in programs})):
        sources = [program for program in programs if program.parent == folder]
        local, waiting = [], list(sources)
        while waiting:
            for line, name in re.findall(r'^(#include ["<](.*)[">])', waiting.pop().read_text(), re.MULTILINE):
                if not (folder / name).exists():
                    outside.append(line)
                elif folder / name not in local:
                    local.append(folder / name)
                    waiting.append(folder / name)
        body += f"namespace folder_{number} {{\n" + "".join(f'#include "{path}"\n' for path in local)
        body += "".join(f'namespace {path.stem}_cpp {{\n#include "{path}"\n}}\n' for path in sources) + "}\n"
    return "\n".join([*dict.fromkeys(outside), body])


def is_program(file):
    return re.match("/(examples|tests/integration|tests/benchmarks)/", str(file).removeprefix(str(ROOT)))


def includes_another_folder(file):
    """Such a file is checked alone: among the joined programs, that folder's namespace would take the header."""
    return re.search(r'^#include "\.\./', file.read_text(), re.MULTILINE)


def units_of(build):
    """Maps each file to check to its flags."""
    units, groups = {}, {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, flags = Path(entry["file"]), flags_of(entry)
        if file.stem.startswith(("doc_samples", "catch_main")):  # generated from the manual; nothing but Catch2
            continue
        if "mpich_driver.dir" in entry["command"]:  # mpi_driver again
            continue
        if file.stem == "tenter_torch":  # the bodies of torch/, which the joined programs bring along
            continue
        if file.stem.startswith("tenter_"):  # tenter's libraries: checked together, as headers alone
            units[build / "all_headers.cpp"] = [flag for flag in flags if flag != "-DTENTER_COMPILED"]
            (build / "all_headers.cpp").write_text(ALL_HEADERS)
        elif "torch/csrc/api" in entry["command"]:
            groups.setdefault("torch", []).append((file, [flag for flag in flags if flag != "-DTENTER_TORCH_COMPILED"]))
        elif is_program(file) and not includes_another_folder(file):
            groups.setdefault("programs", []).append((file, flags))
        else:
            units[file] = flags
    for name, members in groups.items():
        file = build / f"all_{name}.cpp"
        file.write_text(joined([program for program, _ in members]))
        # Within a namespace, main is an ordinary function, which may not leave out its return.
        units[file] = [*dict.fromkeys(flag for _, flags in members for flag in flags), "-Wno-return-type"]
    return units


def findings(file, flags):
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", file, "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(f"{file}:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode != 0


def main(build, pattern=""):
    units = units_of(Path(build).resolve())
    files = sorted((file for file in units if re.search(pattern, str(file))), key=lambda file: "all_" not in file.name)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = sum(pool.map(lambda file: findings(file, units[file]), files))
    print(f"tidy: {len(files) - failed} passed, {failed} failed")
    return 1 if failed or not files else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
