"""Fails unless the generated reference has every public name and option: reference_names.py TAG_FILE."""

import sys
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "checks"))
from api_coverage_test import ROOT, code_of, public_names  # noqa: E402

members = {}
for compound in ElementTree.parse(sys.argv[1]).getroot():
    name = compound.findtext("name").split("<")[0].split("::")[-1]
    members.setdefault(name, set()).update(member.findtext("name") for member in compound.iter("member"))
wanted = [found for header in sorted((ROOT / "include").rglob("*.hpp")) for found in public_names(code_of(header))]
missing = [name for name, _ in wanted if name not in members and name not in members["tenter"]]
missing += [f"{name}::{field}" for name, fields in wanted for field in fields if field not in members.get(name, ())]
print(f"the reference lacks {', '.join(missing)}" if missing else f"the reference has all {len(wanted)} public names")
sys.exit(1 if missing or not wanted else 0)
