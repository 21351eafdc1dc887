"""An amendment that is not applied, or a variant that does not hold, fails the conformance run."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(sys.argv[1]) / "tests" / "bin" / "conformance"
DATA = Path(__file__).parent / "data"
AMENDMENT = json.loads((DATA / "amended" / "options.timeout_merge.json").read_text())
CASES = [case for case in json.loads((DATA / "behaviour.json").read_text())["cases"] if case["id"] == AMENDMENT["id"]]


def check(amendments, code, words):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "behaviour.json").write_text(json.dumps({"cases": CASES}))
        (folder / "numerics.json").write_text(json.dumps({"cases": []}))
        (folder / "amended").mkdir()
        for number, amendment in enumerate(amendments):
            (folder / "amended" / f"{number}.json").write_text(json.dumps(amendment))
        result = subprocess.run([PROGRAM, folder], capture_output=True, text=True, check=False)
    assert result.returncode == code and words in result.stdout + result.stderr, result


check([AMENDMENT], 0, "1 passed")
check([AMENDMENT, {**AMENDMENT, "id": "options/misspelt"}], 2, "matches no case")
check([AMENDMENT, AMENDMENT], 2, "the id of another amendment")
check([{**AMENDMENT, "variants": [{"about": "As recorded.", "patch": []}]}], 1, "As recorded.")
