"""A generated eval of a small app that calls a scripted model server."""

import json
from textwrap import dedent

from scaffolder.generate.project import generate_project
from scaffolder.plan.document import read_plan
from support.commands import Started, run_eval
from support.repos import commit, write

MODEL = "gpt-4o-mini-2024-07-18"
PLAN = f"""\
name: shop
goal: {{decision: Ship the new prompt if it wins.}}
models:
  under_test: {{id: openai/{MODEL}}}
prompts:
  entry_point: shop.app:answer
  files: [shop/prompt.txt]
  baseline: main
measure:
  columns:
    correct: output == case.answer
  metric: {{name: right, value: correct}}
  guardrail: {{none: Only one answer is right.}}
  act_at: 60%
  min_effect: 10pp
data:
  cases: cases.csv
  id: id
  inputs: [question]
  source: {{sampled: {{from: A test}}}}
credentials:
  env: [OPENAI_API_KEY]
"""
CLIENT = f"""\
import json, os, urllib.request

def ask(text, model="{MODEL}"):
    body = {{"model": model, "messages": [{{"role": "user", "content": text}}]}}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
_APP = """\
import os
from pathlib import Path
from shop.client import ask

PROMPT = Path(__file__).with_name("prompt.txt").read_text()

"""
ANSWER = """
def answer(question):
    return ask(f"{PROMPT} {question}")
"""


def number_in(request):
    return int(request.text.rpartition("q")[2])


def new_is_better(request):
    """The old prompt gets odd questions wrong, and the new one gets them all right."""
    number = number_in(request)
    return "wrong" if request.text.startswith("old") and number % 2 else f"a{number}"


def cases(numbers):
    return "id,question,answer,kind\n" + "".join(f"c{n},q{n},a{n},k{n % 2}\n" for n in numbers)


class Eval:
    """`main` has the prompt `old`, and the working tree has `new`."""

    def __init__(self, root, server, *, count=20, app=ANSWER, files=None, plan=()):
        self.root, self.server, self.folder = root, server, root / "evals" / "shop"
        self.env = server.env()
        source = {"shop/app.py": _APP + dedent(app), "shop/client.py": CLIENT}
        ignored = {".gitignore": ".env\nlocal/\n__pycache__/\n", "shop/__init__.py": ""}
        commit(root, {**source, **ignored, "shop/prompt.txt": "old", **(files or {})})
        write(root, {"shop/prompt.txt": "new"})
        write(self.folder, {"plan.yaml": PLAN, "cases.csv": cases(range(count))})
        self.replan(*plan)

    def replan(self, *edits):
        """Apply `(old, new)` edits to the plan, and generate again."""
        path = self.folder / "plan.yaml"
        text = path.read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        path.write_text(text)
        generate_project(read_plan(path), None, force=False, requirement=None)

    def command(self, *arguments, env=None, expect=None):
        return run_eval(self.folder, *arguments, env=self.env | (env or {}), expect=expect)

    def start(self, *arguments):
        return Started("run_eval.py", *arguments, cwd=self.folder, env=self.env)

    def run(self, *arguments, env=None, expect=None):
        """The JSON result, with `said` for standard error and `sent` for what the server got."""
        before = len(self.server.requests)
        done = self.command("--json", *arguments, env=env, expect=expect)
        assert done.stdout, done.stderr
        sent = [request.text for request in self.server.requests[before:]]
        return json.loads(done.stdout) | {"said": done.stderr, "sent": sent}


def prompts_sent(result):
    """How many requests began with each prompt."""
    words = [text.split()[0] for text in result["sent"]]
    return {word: words.count(word) for word in set(words)}
