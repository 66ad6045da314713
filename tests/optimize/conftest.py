"""A router with a plain prompt file, and a scripted model for it, its judge and its proposer."""

import json
import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from scaffolder.apps import child
from scaffolder.cli.run_eval import app
from scaffolder.plan.document import read_plan
from scaffolder.plan.wiring import wire
from support.repos import commit, write
from support.server import ModelServer
from support.warm_workers import forking_subprocess

APP = """\
import json, os, urllib.request
from pathlib import Path

def route(message):
    prompt = Path("prompt.txt").read_text().format(message=message)
    body = {"model": "router-1", "messages": [{"role": "user", "content": prompt}]}
    headers = {"Content-Type": "application/json", "Authorization": os.environ["ROUTER_KEY"]}
    url = os.environ["HOSTED_VLLM_API_BASE"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return {"route": json.load(reply)["choices"][0]["message"]["content"]}
"""
PLAN = """\
name: router
goal: {decision: Ship the new prompt if it wins.}
models:
  under_test: {id: hosted_vllm/router-1}
prompts:
  entry_point: router:route
  files: [prompt.txt]
  baseline: main
  optimize: {file: prompt.txt, model: hosted_vllm/proposer-1, key_env: PROPOSER_KEY, budget: 150}
measure:
  columns:
    acted: output.route != "none"
    correct: output.route == case.route
  coverage: {name: routed, value: acted, where: not control, at_least: 80%}
  metric: {name: routed right, value: correct, where: acted and not control}
  guardrail: {name: routed off-topic, value: acted, where: control, at_most: 25%}
  act_at: 80%
  min_effect: 30pp
data:
  cases: cases.csv
  id: id
  inputs: [message]
  labels: [route, note]
  control: case.route == "none"
  splits: {field: split}
  source:
    sampled: {from: A test}
credentials: {env: [ROUTER_KEY]}
"""
KEY = "sk-test-0123456789abcdef"
KINDS = {"easy": "card", "hard": "loan", "tough": "loan", "idle": "none"}
SIZES = {"train": 2, "dev": 4, "holdout": 4}


def message(split, kind, n):
    own = f"{split}{kind}{n}"
    return f"{kind} message " + " ".join(own + letter for letter in "abcdefg")


CASES = "id,split,message,route,note\n" + "".join(
    f"{split}-{kind}-{n},{split},{message(split, kind, n)},{route},note-{split}-{kind}{n}\n"
    for split, size in SIZES.items()
    for kind, route in KINDS.items()
    for n in range(size)
)


class Model:
    """The router obeys words in its prompt. The proposer repeats its last proposal."""

    def __init__(self):
        self.proposals = ["Mind loans. {message}"]
        self.judge = None

    def __call__(self, request):
        if request.model == "proposer-1":
            return self.propose(request)
        return self.judge(request) if request.model == "judge-1" else self.route(request.text)

    def propose(self, request):
        if "```" not in request.text:
            return "OK"
        proposal = self.proposals.pop(0) if self.proposals[1:] else self.proposals[0]
        return f"```\n{proposal}\n```" if isinstance(proposal, str) else proposal

    def route(self, text):
        kind = re.findall(r"(\w+) message \w+a ", text)[-1]
        if kind == "idle":
            return "card" if "Route everything" in text else "none"
        if kind == "easy" or "Mind loans" in text or f"Mind {kind}" in text:
            return KINDS[kind]
        return "none" if "Skip the rest" in text else "card"


class Project:
    message = staticmethod(message)
    key = KEY

    def __init__(self, root, server):
        self.root, self.server, self.model = root, server, server.respond
        self.folder = root / "evals" / "router"
        self.plan = self.folder / "plan.yaml"
        commit(root, {"router.py": APP, "prompt.txt": "Route this: {message}\n"})
        write(self.folder, {"plan.yaml": PLAN, "cases.csv": CASES})

    def edit(self, path, old, new):
        file = self.root / path if (self.root / path).exists() else self.folder / path
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def invoke(self, *flags, **changes):
        """In this process, which saves importing DSPy each time. No plan is checked."""
        experiment = replace(wire(read_plan(self.plan).plan, self.folder), **changes)
        arguments = ["optimize", *map(str, flags)]
        return CliRunner().invoke(app, arguments, obj=experiment, catch_exceptions=False)

    def optimize(self, *flags, **changes):
        return json.loads(self.invoke("--json", *flags, **changes).stdout)

    def sent_to(self, model):
        return [request.text for request in self.server.requests if request.model == model]

    def saved(self, found):
        return (self.folder / found["saved"]).read_text()


@pytest.fixture
def project(tmp_path, monkeypatch):
    with ModelServer(Model(), key=KEY) as server:
        for name, value in {**server.env(), "ROUTER_KEY": KEY, "PROPOSER_KEY": KEY}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(child, "subprocess", forking_subprocess)
        yield Project(tmp_path, server)
