"""The DSPy example, from plan to holdout verdict, as a user would take it."""

import csv
import json
import re

import pytest

from scaffolder.generate.starter.bundled_examples import build_example
from support.commands import run_eval, scaffold
from support.repos import git
from support.server import ModelServer

PLANTED = "Copy the fewest words that answer it. If there are none, reply: unknown"
SPLITS = {"train": slice(0, 16), "dev": slice(16, 56), "holdout": slice(56, None)}


class Town:
    """A model that is brief only when told to be, or when shown how."""

    def __init__(self, folder):
        with (folder / "cases.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        self.by_question = {row["question"]: row for row in rows}
        self.train, self.dev, self.holdout = (rows[each] for each in SPLITS.values())

    def is_app(self, request):
        return "<reply>" in request.text

    def asked(self, request):
        return re.findall(r"<question>\s*(.*?)\s*</question>", request.text, re.DOTALL)

    def __call__(self, request):
        text = request.text
        if not self.is_app(request):
            fields = ("proposed_instruction", "observations", "summary")
            if field := next((each for each in fields if self.wants(text, each)), None):
                return f"<{field}>{PLANTED}</{field}>"
            return f"```\n{PLANTED}\n```"
        *shown, row = (self.by_question[q] for q in self.asked(request) if q in self.by_question)
        if row["answer"] == "unknown":
            reply = "unknown" if "reply: unknown" in text else "Yes."
        else:
            brief = PLANTED in text or shown or row["id"].endswith("-1")
            reply = row["answer"] if brief else row["notice"]
        return f"<reply>{reply}</reply>"

    def wants(self, text, field):
        return f"`{field}`" in text.partition("Your output fields are:")[2][:60]


@pytest.mark.parametrize("optimizer", ["gepa", "mipro", "bootstrap"])
@pytest.mark.preloaded("dspy")
def test_each_optimiser_goes_from_plan_to_a_holdout_verdict(optimizer, tmp_path):
    plan = build_example("notice-qa", tmp_path)
    folder, town = plan.parent, Town(plan.parent)
    scaffold("generate", cwd=folder, expect=0)
    with ModelServer(town) as server:
        env, flags = server.env(), ("--optimizer", optimizer, "--budget", 160, "--json")
        done = run_eval(folder, "optimize", *flags, env=env, expect=0)
        found, searched = json.loads(done.stdout), list(server.requests)
        plan.write_text(plan.read_text().replace("prompts:\n", "prompts:\n" + found["variant"]))
        scaffold("generate", cwd=folder, expect=0)
        flags = ("--split", "holdout", "--arm", "optimized", "--json")
        verdict = json.loads(run_eval(folder, *flags, env=env, expect=0).stdout)

    assert (found["before"], found["after"]) == (pytest.approx(1 / 3), 1)
    assert verdict["comparisons"]["optimized"]["ship"]
    assert verdict["arms"]["optimized"]["fingerprint"] == found["fingerprint"]
    assert git(tmp_path, "status", "--short", "--", "notices") == ""
    assert len(searched) == found["calls"]["made"] <= 160
    assert "100.0% on dev, the best so far" in done.stderr
    assert all(line.startswith(("Proposal", "search")) for line in done.stderr.splitlines()[5:])

    saved = json.loads((folder / found["saved"]).read_text())["read"]
    assert saved["demos"] or saved["signature"]["instructions"] == PLANTED
    for demo in saved["demos"]:
        row = town.by_question[demo["question"]]
        assert row in town.train and demo["reply"] == row["answer"]
    for request in searched:
        hidden = town.holdout if town.is_app(request) else town.holdout + town.dev
        assert not any(r["question"] in request.text or r["notice"] in request.text for r in hidden)
        if town.is_app(request):
            assert_answers_follow_only_train_questions(town, request)


def assert_answers_follow_only_train_questions(town, request):
    *earlier, last = request.body["messages"][1:]
    assert not re.search(r"<reply>\s*\w", json.dumps(last).replace("\\n", " "))
    for message in earlier[::2]:
        assert any(row["question"] in json.dumps(message) for row in town.train)
