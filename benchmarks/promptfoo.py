"""promptfoo as a peer, with all that would leave this machine switched off."""

import csv
import json
import os
from collections.abc import Sequence
from pathlib import Path

from projects import Project
from timing import Command

PEERS = Path(__file__).resolve().with_name("peers")

_SWITCHED_OFF = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "REDTEAM_REMOTE_GENERATION")


def evaluation(
    program: str, folder: Path, project: Project, provider: object, prompts: Sequence[str]
) -> Command:
    """Write a configuration with the project's cases, and return the command that runs it."""
    with (project.folder / "cases.csv").open() as file:
        tests = [{"vars": {"question": row["question"]}} for row in csv.DictReader(file)]
    config = {
        "prompts": prompts,
        "providers": [provider],
        "defaultTest": {"assert": [{"type": "contains", "value": "yes"}]},
        "tests": tests,
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    os.environ.update({f"PROMPTFOO_DISABLE_{name}": "1" for name in _SWITCHED_OFF})
    os.environ["PROMPTFOO_CONFIG_DIR"] = str(folder / "state")
    return [
        *("node", "--import", PEERS / "loopback_only.mjs", os.path.abspath(program), "eval"),
        *("-c", folder / "config.json", "--no-share", "--no-table", "--no-progress-bar"),
    ]
