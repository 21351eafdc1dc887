"""A case may mix the integer step with other numbers: the interpreter casts."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(sys.argv[1]) / "tests" / "bin" / "conformance"
GRAPH = ["global_step = global_step 10", "batch = const 4", "x = const 0.5", "total = variable 0",
         "train = assign_add global_step batch", "y = mul x global_step", "keep = assign total global_step",
         "both = group train keep"]
RUNS = [{"do": "run", "fetches": fetches} for fetches in (["both"], ["y", "total", "global_step"])]
CASE = {"id": "casts", "setup": {"graph": GRAPH, "hooks": [], "driver": [{"do": "session", "body": RUNS}]},
        "expect": [["driver", "opened"], ["driver", "ran", {"value": [None]}],
                   ["driver", "ran", {"value": [7, 10, 14]}], ["driver", "closed", {"error": None}]]}

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    (folder / "behaviour.json").write_text(json.dumps({"cases": [CASE]}))
    (folder / "numerics.json").write_text(json.dumps({"cases": []}))
    (folder / "amended").mkdir()
    subprocess.run([PROGRAM, folder], check=True)
