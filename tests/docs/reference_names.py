"""Fails unless the generated reference has every public name and option, and the order of each struct's options.

Usage: reference_names.py TAG_FILE
"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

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
    if re.search(r"\b(operator|static_assert|catch)\b", head):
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


def orders_not_shown(tag_file):
    """The structs of options whose page lacks the line of their fields, in the order that Doxygen found them in."""
    for compound in ElementTree.parse(tag_file).getroot():
        name = compound.findtext("name")
        fields = [member.findtext("name") for member in compound.iter("member") if member.get("kind") == "variable"]
        if name.endswith("Options") and fields:
            page = (Path(tag_file).parent / compound.findtext("filename")).read_text()
            if "In this order: {." + ", .".join(fields) + "}" not in re.sub(r"<[^>]*>", "", page):
                yield name


def main(tag_file):
    members = {}
    for compound in ElementTree.parse(tag_file).getroot():
        name = compound.findtext("name").split("<")[0].split("::")[-1]
        members.setdefault(name, set()).update(member.findtext("name") for member in compound.iter("member"))
    # What os/windows/ declares outside `detail` is the system's.
    headers = [header for header in sorted((ROOT / "include").rglob("*.hpp")) if header.parent.name != "windows"]
    wanted = [found for header in headers for found in public_names(code_of(header))]
    if not {"Trainer", "Backend", "Seconds", "DType", "dtype_of", "relu"} <= {name for name, _ in wanted}:
        print("the headers were not understood: a kind of declaration went unnoticed")
        return 1
    missing = [name for name, _ in wanted if name not in members and name not in members["tenter"]]
    missing += [f"{name}::{field}" for name, fields in wanted for field in fields if field not in members.get(name, ())]
    missing += [f"the order of {name}" for name in orders_not_shown(tag_file)]
    print(f"the reference lacks {', '.join(missing)}" if missing else f"the reference has all {len(wanted)} public names")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
