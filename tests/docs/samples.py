"""Turns the C++ blocks of the README and docs/ into one file to compile: samples.py OUTPUT [torch|mpi].

A block with `int main` is a program, which the output runs when given its place, as in README.md:16; with no
argument it lists the places. A page's other blocks are joined into one function body. One marked `cpp mlflow` is a
program that is left out where libcurl is missing.

A block marked `cpp torch` or `cpp mpi` is either the one program of that mark, which the second argument asks for, or
an excerpt, whose lines must stand in that order in one example.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MAIN = """
int main(int argc, char** argv) {
  const std::map<std::string, int (*)()> programs{PROGRAMS};
  if (argc == 2) return programs.at(argv[1])();
  for (const auto& program : programs) fmt::print("{}\\n", program.first);
}
"""


def blocks_of(page):
    """(mark, line, code) for each C++ block."""
    text = page.read_text()
    return [(found[1].strip(), text.count("\n", 0, found.start(2)) + 1, found[2])
            for found in re.finditer(r"^```cpp(.*)\n((?s:.*?))^```", text, re.MULTILINE)]


def lines_of(code):
    stripped = (re.sub(r"\s*//.*", "", line).strip() for line in code.splitlines())
    return [line for line in stripped if line not in ("", "...")]


def is_excerpt(code):
    def holds(source):
        rest = iter(lines_of(source.read_text()))
        return all(line in rest for line in lines_of(code))

    return any(holds(source) for source in (ROOT / "examples").rglob("*.[ch]pp"))


def only_with(mark, code):
    return f"\n#ifdef SAMPLES_HAVE_{mark.upper()}\n{code}\n#endif\n" if mark else code


def program_marked(wanted):
    (program,) = [f'#line {line} "{page}"\n{code}' for page in PAGES for mark, line, code in blocks_of(page)
                  if mark == wanted and "int main(" in code]
    return program


def plain_samples():
    includes, parts, programs = ["#include <tenter/tenter.hpp>"], [], []
    for page in PAGES:
        statements = ""
        for mark, line, code in blocks_of(page):
            if mark not in ("", "mlflow"):
                if "int main(" not in code and not is_excerpt(code):
                    sys.exit(f"{page}:{line}: this excerpt matches no example")
                continue
            includes += [only_with(mark, include) for include in re.findall(r"^#include.*", code, re.MULTILINE)]
            code = f'#line {line} "{page}"\n' + re.sub(r"^#include.*", "", code, flags=re.MULTILINE)
            if "int main()" in code:
                # Only the real main may leave out its return.
                code = re.sub(r"(^int main\((?s:.*?))^}", r"\1return 0; }", code, flags=re.MULTILINE)
                programs.append(only_with(mark, f'{{"{page.name}:{line}", sample_{len(parts)}::main}},'))
                parts.append(only_with(mark, f"namespace sample_{len(parts)} {{\n{code}}}\n"))
            else:
                statements += code
        parts.append(f"namespace sample_{len(parts)} {{\nusing namespace tenter;\nauto page() {{\n{statements}}}\n}}\n")
    return "\n".join([*dict.fromkeys(includes), *parts, MAIN.replace("PROGRAMS", " ".join(programs))])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(program_marked(sys.argv[2]) if sys.argv[2:] else plain_samples())
