"""What a peer is asked to do: `python PEER.py APP_FOLDER CLIENT [CONCURRENCY]`.

A peer is spared what it cannot do: both arms call one checkout, and nothing is stored.
"""

import csv
import importlib
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
app = importlib.import_module(sys.argv[2])
concurrency = int(sys.argv[3]) if sys.argv[3:] else None
with (folder / "evals" / "bench" / "cases.csv").open(newline="") as file:
    cases = list(csv.DictReader(file))
arms = ("old", f"new {os.getenv('PROMPT_EDIT', 0)}")
