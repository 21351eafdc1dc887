"""Compiles ordinary mistakes, and fails unless the first error of each says what to change."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

HOOK = '#include <tenter/core/hook.hpp>\n'
GRAPH = '#include <tenter/graph/graph.hpp>\n'
TRAINER = '#include <tenter/train/trainer.hpp>\n'
LOOP = '#include <tenter/loop/loop.hpp>\n'

# The includes, the mistake, and a pattern for its first error.
MISTAKES = [
    (HOOK, "struct Mine : SessionRunHook<> {};", "#include <tenter/graph/graph.hpp>"),
    (HOOK, "struct Model {}; SessionRunHook<Model> hook;", r"static_assert\(tenter::Backend<.*names what it lacks"),
    (HOOK + LOOP, "struct Mine : SessionRunHook<Loop<>> { void after_stop(SessionRunContext<Loop<>>&) override; };",
     "marked .override."),
    (TRAINER + GRAPH + LOOP, "struct Mine : SessionRunHook<> {}; void f(Trainer<Loop<>>& t) { t.add(Mine()); }",
     r"another backend.*add<Piece>.*SessionRunHook<B>"),
    (HOOK, "struct Model { float* weights; }; void f(State& state, Model& model) { state(\"model\", model); }",
     "it holds a pointer.*std::span"),
    ("#include <tenter/loop/track.hpp>\n", "struct Model { float* weights; }; void f(Loop<>& loop, Model& model) {"
     " track(loop, \"model\", model); }", "track cannot save this.*std::span"),
    # A form that matched no constructor would be reported ahead of the advice.
    (TRAINER + GRAPH, """Trainer by_name(Graph(), "train", {.max_epoch = 1});
                         Trainer by_list(Graph(), {"a", "b"}, {.max_epoch = 1});
                         Trainer by_function(Graph(), [](auto&) {}, {.max_epoch = 1});
                         Trainer own_loop(Graph(), {.max_epoch = 1});""", "keep the graph or loop in a variable"),
]


def first_error(flags, source):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    command = [*compiler, "-std=c++20", "-fsyntax-only", "-Wfatal-errors", *flags, "-xc++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False,
                            env={**os.environ, "LC_ALL": "C"})
    return next((line for line in result.stderr.splitlines() if "error: " in line), "no error")


def main():
    folders = (Path(sys.argv[1]) / "tests" / "include_folders.txt").read_text().splitlines()
    # Searched last, so that naming a standard folder does not change their order.
    flags = [f"-I{Path(__file__).resolve().parents[2] / 'include'}", *(f"-idirafter{f}" for f in folders if f)]
    failures = 0
    for includes, mistake, pattern in MISTAKES:
        error = first_error(flags, f"{includes}using namespace tenter;\n{mistake}\n")
        if not re.search(pattern, error):
            failures += 1
            print(f"{mistake}\n  expected: {pattern}\n  got: {error}")
    print(f"mistakes: {len(MISTAKES) - failures} explained, {failures} not")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
