"""Fails on an include that goes against the layers of docs/architecture.md."""

import re
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include" / "tenter"

# Layer -> the layers and outside libraries that it may include, besides itself, core/, os/ and fmt.
ALLOWED = {
    "core": set(),
    "os": {"the system"},
    "train": {"core/engine"},
    "loop": set(),
    "graph": {"Eigen"},
    "io": {"nlohmann"},
    "data": set(),
    "stock": {"data", "io"},
    "debug": {"stock", "data", "io"},
}
OPTIONAL = {"torch", "mpi", "mlflow", "cuda"}
OUTSIDE = {"Eigen": "Eigen", "unsupported": "Eigen", "nlohmann": "nlohmann", "torch": "torch", "ATen": "torch",
           "c10": "torch", "mpi.h": "mpi",
           "cuda_runtime_api.h": "cuda", "cuda_fp16.h": "cuda", "cuda_bf16.h": "cuda",
           "curl": "mlflow", "regex": "<regex>", "fmt": "core",
           "cxxabi.h": "core", "immintrin.h": "core", "arm_neon.h": "core"}  # the compiler's own
# These may use only what a user's hook can.
USERS_DOORS = {"stock", "data", "debug", "torch", "mlflow"}
PRIVATE_DOOR = re.compile(r"core/engine/|\b(HookSlot|HookList|Binding|Parts|Engine|Snapshots|Recording)\b|\bnotes\(\w")
FILE_OPERATION = re.compile(r"filesystem::(?!path\b)\w+|\b[io]?fstream\b|\bfopen\b")
GNU_EXTENSION = re.compile(r"\bgnu::\w+|\b__(attribute__|builtin_|atomic_|int128|restrict|PRETTY_FUNCTION)\w*|\bcxxabi\b"
                           r"|\bpragma (GCC|clang)\b|\b_Pragma\b|\b(__)?asm(__)?\b")
MAY_SPELL_EXTENSIONS = ("core/detail/compiler.hpp", "graph/kernels/instructions.hpp")


def layer_of(path):
    head = path.split("/")[0].removesuffix(".hpp")
    return head if ("/" in path and head != "detail") or head in OPTIONAL else "top"


def target_of(included):
    if included.startswith("tenter/core/engine/"):
        return "core/engine"
    if included.startswith("tenter/"):
        return layer_of(included.removeprefix("tenter/"))
    if ".." in included:
        return ".."
    return OUTSIDE.get(included.split("/")[0], "the system" if included.endswith(".h") else "core")


def violations(path, text):
    layer = layer_of(path)
    if layer not in {*ALLOWED, *OPTIONAL, "top"}:
        yield f"{path}: {layer}/ is not a layer"
        return
    for included in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.MULTILINE):
        target = target_of(included)
        if layer in ALLOWED:
            allowed = target in {layer, "core", "os", *ALLOWED[layer]} or target.startswith(f"{layer}/")
        else:
            allowed = target == layer or target not in {*OPTIONAL, "the system"}
        if not allowed:
            yield f"{path}: may not include {included}"
    code = re.sub(r"//.*", "", text)
    if layer in USERS_DOORS and re.search(r"\bfriend (class|struct)\b", code):
        yield f"{path}: a stock piece has no friend"
    if layer in USERS_DOORS and (door := PRIVATE_DOOR.search(code)):
        yield f"{path}: '{door[0]}' is a door that a user's hook lacks"
    if layer == "core" and re.search(r"\bfriend\b.*(Watcher|Sink|Periodic|Saver|Guard)", code):
        yield f"{path}: no stock piece is a friend of the core"
    if layer != "os" and (operation := FILE_OPERATION.search(code)):
        yield f"{path}: {operation[0]} calls the system, which only os/ does"
    if not path.startswith(MAY_SPELL_EXTENSIONS) and (extension := GNU_EXTENSION.search(code)):
        yield f"{path}: '{extension[0]}' is not standard C++; use core/detail/compiler.hpp"


def not_in_umbrella(headers):
    """The public headers that tenter.hpp does not reach."""
    reached, waiting = set(), ["tenter.hpp"]
    while waiting:
        path = waiting.pop()
        if path not in reached:
            reached.add(path)
            waiting += re.findall(r'#include "tenter/([^"]+)"', headers[path])
    return [f"{path}: tenter.hpp does not include it" for path in headers
            if path not in reached and layer_of(path) not in OPTIONAL and path != "compiled.hpp"]


def main():
    assert list(violations("core/a.hpp", '#include "tenter/graph/graph.hpp"'))
    assert list(violations("stock/a.hpp", "#include <Eigen/Core>"))
    assert list(violations("stock/stop/a.hpp", '#include "tenter/core/engine/requests.hpp"'))
    assert list(violations("stock/stop/a.hpp", "friend class Engine;"))
    assert list(violations("io/a.hpp", "#include <unistd.h>"))
    assert list(violations("mlflow/a.hpp", "void watch(detail::Parts& parts);"))
    assert list(violations("torch/a.hpp", '#include "tenter/core/engine/model.hpp"'))
    assert list(violations("io/a.hpp", "std::filesystem::remove(path);"))
    assert list(violations("hooks/a.hpp", "struct New {};"))
    assert list(violations("tenter.hpp", '#include "tenter/mpi/workers.hpp"'))
    assert list(violations("stock/a.hpp", "#include <curl/curl.h>"))
    assert list(violations("io/a.hpp", "[[gnu::cold]] void seldom();"))
    assert list(violations("core/a.hpp", "return __builtin_clz(bits);"))
    assert not list(violations("debug/a.hpp", '#include "tenter/io/checkpoint.hpp"'))

    headers = {str(path.relative_to(INCLUDE)): path.read_text() for path in sorted(INCLUDE.rglob("*.*"))}
    found = [line for path, text in headers.items() for line in violations(path, text)] + not_in_umbrella(headers)
    print("\n".join(found) or f"{len(headers)} headers keep to their layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
