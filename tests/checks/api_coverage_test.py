"""Fails when no program in tests/api/ uses a public name of include/, or sets a field of its options, and when a
released header path is gone or no longer gives a name that it gave."""

import functools
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOT_CODE = re.compile(r"//.*|/\*(?s:.*?)\*/|^#.*"
                      r"""|R"\((?s:.*?)\)"|"(?:\\.|[^"\\])*"|(?<!\w)'(?:\\.|[^'\\])+'""", re.MULTILINE)


def code_of(path):
    return NOT_CODE.sub(" ", path.read_text())


def declarations(code):
    """(head, body) for each declaration at the top level of `code`. The body is what stands in its braces."""
    depth, start, opened = 0, 0, 0
    for mark in re.finditer(r"[(){};]", code):
        if mark[0] in "({":
            opened = mark.start() if depth == 0 else opened
            depth += 1
        elif mark[0] in ")}":
            depth -= 1
        if depth == 0 and mark[0] == "}":
            yield code[start:opened], code[opened + 1:mark.start()]
            start = mark.end()
        elif depth == 0 and mark[0] == ";":
            yield code[start:mark.start()], ""
            start = mark.end()


def without_angles(head):
    count = 1
    while count:
        head, count = re.subn(r"<[^<>]*>", " ", head)
    return head


def name_in(head):
    """The name that a declaration brings in, or None for an operator or a qualified name."""
    head = without_angles(head.replace("decltype(auto)", "auto")).replace(" ::", "::")
    if re.search(r"\b(operator|static_assert)\b", head):
        return None
    found = (re.search(r"\b(?:enum class|class|struct|enum|concept|using) +([\w:]+)", head)
             or re.search(r"\b([A-Za-z_][\w:]*)\s*(?:[(=]|$)", head))
    return found[1] if found and "::" not in found[1] else None


def public_names(code):
    """Each name outside `detail`, with its fields if it is a piece's options."""
    for head, body in declarations(code):
        if re.match(r"\s*(inline )?namespace\b", head):
            if "detail" not in head:
                yield from public_names(body)
        elif name := name_in(head):
            members = declarations(body) if name.endswith("Options") else []
            yield name, [field for member, _ in members if (field := name_in(member))]


def designators(programs, options):
    """The fields that each braced initializer of the type `options` sets, leaving out those of nested ones."""
    for found in re.finditer(rf"\b{options}(?:<>)?(?: \w+)?(?={{)", programs):
        _, body = next(declarations(programs[found.end():]))
        yield re.findall(r"\.(\w+) =", " ".join(head for head, _ in declarations(body + ";")))


@functools.cache
def names_and_includes(header):
    return ({name for name, _ in public_names(code_of(header))},
            re.findall(r'^#include ["<](tenter/[^">]+)', header.read_text(), re.MULTILINE))


def names_given_by(path):
    """The public names that a file has after it includes `path`."""
    names, reached, waiting = set(), set(), {path}
    while waiting:
        reached.add(next_path := waiting.pop())
        own, includes = names_and_includes(ROOT / "include" / next_path)
        names |= own
        waiting |= set(includes) - reached
    return names


def broken_paths():
    for line in (ROOT / "tests/api/released_headers.txt").read_text().splitlines():
        path, *names = line.split()
        if path == "#":
            continue
        if not (ROOT / "include" / path).exists():
            yield f"<{path}> was released, and must stay"
        elif lost := sorted(set(names) - names_given_by(path)):
            yield f"<{path}> no longer gives {', '.join(lost)}"


def main():
    programs = "\n".join(map(code_of, (ROOT / "tests/api").rglob("*.cpp")))
    words = set(re.findall(r"\w+", programs))
    seen, faults = set(), list(broken_paths())
    for header in sorted((ROOT / "include").rglob("*.hpp")):
        for name, fields in public_names(code_of(header)):
            seen.add(name)
            if name not in words:
                faults.append(f"{header.relative_to(ROOT)}: no program in tests/api/ uses {name}")
            elif fields and fields not in designators(programs, name):
                faults.append(f"{header.relative_to(ROOT)}: no program sets {name}'s {', '.join(fields)} in that order")
    if not {"Trainer", "Backend", "Seconds", "DType", "dtype_of", "relu"} <= seen:
        faults.append("the headers were not understood: a kind of declaration went unnoticed")
    print("\n".join(faults) or f"{len(seen)} public names are in use")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
