"""Rewrites the current folder's cassettes as format 1 held them, for comparison."""

import json
from pathlib import Path

import msgspec

from trialrun.replay.cassettes.folder import CassetteFolder

folder = CassetteFolder("trialrun.cassettes")
for file in Path(folder.path).glob("*.json"):
    case = json.loads(file.read_text())["case"]
    trials = msgspec.to_builtins(list(folder.recordings(case)))
    file.write_text(json.dumps({"format": 1, "case": case, "trials": trials}, indent=2))
