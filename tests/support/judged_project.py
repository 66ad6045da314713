"""A generated project with a judged column, and a scripted judge."""

import csv
import json
import re

from scaffolder.store.stored_tables import stored_table
from support.commands import run_eval, scaffold
from support.repos import commit, write

PLAN = """\
name: replies
goal: {decision: Ship the new replies if they win.}
models:
  under_test: {id: local/replay-1}
  judge: {id: openai/judge-1, base_url_env: JUDGE_URL, key_env: JUDGE_KEY}
prompts: {entry_point: "replay:answer", files: [replies.json], baseline: main}
measure:
  columns:
    polite:
      judge: Is the reply polite?
      sees: [message]
  metric: {name: polite, value: polite}
  guardrail: {none: A test}
  act_at: 50%
  min_effect: 10pp
data:
  cases: cases.csv
  id: id
  inputs: [message]
  source:
    sampled: {from: A test}
credentials: {env: []}
"""
REPLAY = """\
import json
from pathlib import Path

REPLIES = json.loads(Path(__file__).with_name("replies.json").read_text())

def answer(message):
    return REPLIES[message]
"""
MESSAGES = [f"message {n}" for n in range(12)]
OLD = {message: "please wait" if n < 4 else "go away" for n, message in enumerate(MESSAGES)}
NEW = dict.fromkeys(MESSAGES, "please wait")
CASES = "id,message,secret\n" + "".join(f"m{n:02},{m},hidden\n" for n, m in enumerate(MESSAGES))


def shown(request, tag):
    """The text in one of the request's tags."""
    name = tag.split()[0]
    return re.search(f"<{tag}>\n(.*?)\n</{name}>", request.text, re.DOTALL)[1]


def is_trial(request):
    """Whether this is the call that tries a new judge out, before the app is called."""
    return shown(request, "output") == "Hello."


def verdict(passed, reason="So it reads."):
    return f"<reason>\n{reason}\n</reason>\n<passed>\n{passed}\n</passed>"


def fair(request):
    return verdict("please" in shown(request, "output"))


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_sheet(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


class Project:
    def __init__(self, root, server):
        self.root, self.folder, self.server = root, root / "evals" / "replies", server
        self.env = {"JUDGE_URL": server.url, "JUDGE_KEY": server.key, "NO_PROXY": "127.0.0.1"}

    def create(self, *edits, old=OLD, new=NEW, app=REPLAY, files=None):
        commit(self.root, {"replay.py": app, "replies.json": json.dumps(old)})
        write(self.root, {"replies.json": json.dumps(new)})
        write(self.folder, {"plan.yaml": PLAN, "cases.csv": CASES, **(files or {})})
        return self.edit(*edits)

    def edit(self, *edits):
        """Make these `(old, new)` replacements in the plan, and generate."""
        plan = (self.folder / "plan.yaml").read_text()
        for old, new in edits:
            assert old in plan
            plan = plan.replace(old, new)
        write(self.folder, {"plan.yaml": plan})
        scaffold("generate", "plan.yaml", cwd=self.folder, expect=0)
        return self

    def command(self, *arguments, expect=None):
        return run_eval(self.folder, *arguments, env=self.env, expect=expect)

    def run(self, *arguments, expect=0):
        return json.loads(self.command("--json", *arguments, expect=expect).stdout)

    @property
    def table(self):
        return stored_table(self.folder)


def with_labels(human="{file: labels.csv, reason: reason}"):
    return "      sees: [", f"      human: {human}\n      sees: ["
