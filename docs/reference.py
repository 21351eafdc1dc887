"""Generates the reference from the headers, into build/reference/.

Doxygen gets a copy of each header's public part. The comments are plain text with Markdown's backticks and lists, so
what it would take for markup is escaped.
"""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPIES = ROOT / "build" / "reference-input"
# Internal classes whose members users call or override, or that lead to those.
BASES = ("AnyHook|HookBase|WithPeriod|Forwarder|GatedCallback|FetchingHook|ScheduleSetter|BestSaver"
         "|WeightFollower|ResultAccess|Target|RequestList")
PREAMBLE = r"(?:^///.*\n)*(?:^template .*\n)?"

OPTIONS = r"((?:^///.*\n)*)((?:^template .*\n)?^struct \w+Options \{\n)((?s:.*?))^\};\n"


def without_bodies(code: str) -> str:
    kept: list[str] = []
    depth = 0
    for line in code.splitlines(keepends=True):
        if re.match(r"#ifdef TENTER_\w+_BODIES", line) or (depth and line.startswith("#if")):
            depth += 1
        elif depth and line.startswith("#endif"):
            depth -= 1
        elif not depth and not line.startswith("#include"):
            kept.append(line)
    return "".join(kept)


def public_part(code: str) -> str:
    def bases_only(block: re.Match[str]) -> str:
        bases = re.findall(rf"{PREAMBLE}^(?:class|struct) (?:{BASES})\b[^;\n]*\n(?s:.*?)^}};\n", block[0], re.MULTILINE)
        return f"namespace {block[1]} {{\n{''.join(bases)}}}\n" if bases else ""

    # clang-format names the namespace at its end, unless it holds a single line.
    detail = r"^namespace ((?:tenter::)?detail(?:::\w+)*) \{\n(?:.*\n\}\n|(?s:.*?)^\}  // namespace \1\n)"
    code = re.sub(detail, bases_only, without_bodies(code), flags=re.MULTILINE)
    code = re.sub(r"(?:^ +template .*\n)?^ +friend [^{\n]*;\n", "", code, flags=re.MULTILINE)
    code = re.sub(r"^inline [^(\n]* detail::\w+\((?:.*\}\n|(?s:.*?)^\}\n)", "", code, flags=re.MULTILINE)
    return re.sub(rf"{PREAMBLE}^(?:class|struct) detail::.*\n(?s:.*?)^}};\n", "", code, flags=re.MULTILINE)


def with_order_of_fields(options: re.Match[str]) -> str:
    """Opens the description of a struct of options with its fields in order, which designators must follow."""
    comment, declaration, body = options.groups()
    code = re.sub(r"//.*", "", body)
    count = 1
    while count:  # initializers and the bodies of functions
        code, count = re.subn(r"\{[^{}]*\}", "", code)
    declarations = (statement.split("=")[0].strip() for statement in code.split(";"))
    fields = [found[0] for each in declarations if not each.startswith("using") and (found := re.search(r"\w+$", each))]
    order = ", ".join(f".{field}" for field in fields)
    return f"/// In this order: `{{{order}}}`\n///\n{comment}{declaration}{body}}};\n"


def escaped(comment: re.Match[str]) -> str:
    pieces = re.split(r"(`[^`]*`)", comment[0])
    pieces[::2] = [re.sub(r"([<>@#&%\\])", r"\\\1", text) for text in pieces[::2]]
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)", "\u200b", "".join(pieces))  # or it would open or end a comment


def for_doxygen(header: Path) -> str:
    opening, _, rest = header.read_text().partition("#pragma once\n")
    summary = re.sub(r"^//", "///", opening, flags=re.MULTILINE)
    # A header's opening lines say what its main class is for.
    main_class = rf"{PREAMBLE}^class {header.stem.replace('_', '')}\b[^;\n]*\n"
    code = re.sub(main_class, lambda found: f"{summary}///\n{found[0]}", public_part(rest), count=1,
                  flags=re.MULTILINE | re.IGNORECASE)
    code = re.sub(OPTIONS, with_order_of_fields, code, flags=re.MULTILINE)
    if not re.search(r"^(?!namespace|#|\}|//)\S", code, re.MULTILINE):
        return ""
    return "/// \\file\n" + re.sub(r"(?:(?<=/// )(?!    )|(?<=///< )).*", escaped, f"{summary}\n{code}")


def main() -> None:
    for folder in (COPIES, ROOT / "build" / "reference"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    for header in (ROOT / "include").rglob("*.hpp"):
        if text := for_doxygen(header):
            copy = COPIES / header.relative_to(ROOT / "include")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
    subprocess.run(["doxygen", "docs/Doxyfile"], cwd=ROOT, check=True)
    print(ROOT / "build" / "reference" / "index.html")


if __name__ == "__main__":
    main()
