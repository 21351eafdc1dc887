"""The written pages stay short, their links lead somewhere, and each guide has a program that the tests build."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_WORDS = 14_400


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults_in(page):
    prose = re.sub(r"^```(?s:.*?)^```|`[^`]*`", "", page.read_text(), flags=re.MULTILINE)
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            yield f"{page.relative_to(ROOT)}: the link to {link} leads nowhere"
    if page.parent.name == "guides" and "int main(" not in page.read_text():
        yield f"{page.relative_to(ROOT)} has no whole program"


pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
faults = [fault for page in [*pages, ROOT / "CHANGELOG.md"] for fault in faults_in(page)]
words = sum(len(page.read_text().split()) for page in pages)
if words > MOST_WORDS:
    faults.append(f"the manual has {words} words, over {MOST_WORDS}; an option belongs in its header's comments")
print("\n".join(faults) or f"{len(pages)} pages, {words} words")
sys.exit(1 if faults else 0)
