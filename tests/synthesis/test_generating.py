"""`scaffold cases generate`, against a scripted writer."""

import json
import random
import re
from collections import Counter

import pytest

from scaffolder.cases.loader import load_cases
from scaffolder.curation.splitting import read_spec
from scaffolder.review.opening import review_of_plan
from scaffolder.review.review import Scope
from support.commands import scaffold
from support.repos import commit, write
from support.reviewing import answer
from support.server import ModelServer, Reply

EXAMPLE = "I lost my card on the train yesterday, can you block it?"
PLAN = """\
name: router
goal: {decision: Ship it if it wins.}
models:
  under_test: {id: local/router-1}
prompts: {entry_point: "app:route", files: [prompt.txt], baseline: main}
measure:
  columns:
    correct: output == case.team
  metric: {name: right, value: correct, where: not control}
  guardrail: {name: acted, value: output != "none", where: control, at_most: 50%}
  act_at: 50%
  min_effect: 10pp
data:
  cases: cases.csv
  inputs: [message]
  labels: [team]
  control: case.team == "none"
  headline: all
  source:
    generated:
      model: openai/writer-1
      base_url_env: WRITER_URL
      key_env: WRITER_KEY
      count: 30
      varies: {team: [cards, loans], tone: [calm, angry, terse]}
credentials: {env: [APP_KEY]}
known_gaps: [{gap: The cases are generated.}]
"""


def sentence(seed):
    draw = random.Random(seed)
    return " ".join(f"w{draw.randrange(10**6)}" for _ in range(10))


def cases_for(request):
    count = int(re.search(r"Write (\d+) case", request.text)[1])
    schema = request.body["response_format"]["json_schema"]["schema"]
    fields = schema["properties"]["cases"]["items"]["properties"]
    return [
        {
            name: kind.get("enum", [sentence(f"{request.text}{n}")])[0]
            for name, kind in fields.items()
        }
        for n in range(count)
    ]


def writer(request):
    if "List 4 clearly" in request.text:
        return '```json\n{"values": ["short", "Short", "long"]}\n```'
    return json.dumps({"cases": cases_for(request)})


class Project:
    def __init__(self, root, server):
        self.server, self.folder = server, root / "evals/router"
        self.env = {"WRITER_URL": server.url, "WRITER_KEY": server.key, "NO_PROXY": "127.0.0.1"}
        prompt = f'Route the message.\nExample: "{EXAMPLE}" -> cards\n'
        commit(root, {"app.py": "def route(message):\n    return 'cards'\n", "prompt.txt": prompt})
        write(root, {"prompt.txt": "Route the message."})  # Only the baseline has the example.
        write(self.folder, {"plan.yaml": PLAN})

    def edit(self, *edits):
        plan = (self.folder / "plan.yaml").read_text()
        for old, new in edits:
            assert old in plan
            plan = plan.replace(old, new)
        write(self.folder, {"plan.yaml": plan})

    def command(self, *arguments, expect=0):
        return scaffold(*arguments, cwd=self.folder, env=self.env, expect=expect)

    def generate(self, *arguments, expect=0):
        return self.command("cases", "generate", *arguments, expect=expect)

    @property
    def cases(self):
        return load_cases(read_spec(self.folder / "plan.yaml")[1], self.folder)


@pytest.fixture
def project(tmp_path):
    with ModelServer(writer, key="writer-key-7c1d9e") as server:
        yield Project(tmp_path / "app", server)


def test_every_combination_and_a_fifth_controls_are_paid_for_once(project):
    file, requests = project.folder / "cases.csv", project.server.requests
    assert "That takes 8 calls" in project.generate("--dry-run").stdout
    assert "cap of 3 calls" in project.generate("--max-calls", "3", expect=2).stderr
    assert len(requests) == 3 and not file.exists()

    assert "Added 30 cases (6 controls)" in project.generate().stdout
    kinds = Counter((case.get("team"), case.get("tone")) for case in project.cases)
    tones = ("calm", "angry", "terse")
    assert kinds == {("none", ""): 6} | {(x, y): 4 for x in ("cards", "loans") for y in tones}
    assert {(c.synthetic, c.get("labelled_by")) for c in project.cases} == {(True, "model")}
    assert "no errors" in project.command("check").stdout

    written = file.read_bytes()
    assert "all that it asks for" in project.generate().stdout
    file.unlink()
    assert "Every answer was replayed" in project.generate().stdout
    assert file.read_bytes() == written and len(requests) == 8

    header, deleted, *rest = written.splitlines(keepends=True)
    file.write_bytes(b"".join([header, *rest]))
    assert "Added 1 case " in project.generate().stdout
    assert deleted not in file.read_bytes()
    assert Counter((case.get("team"), case.get("tone")) for case in project.cases) == kinds


def test_repeats_and_the_prompts_examples_are_dropped_and_asked_for_again(project):
    same = sentence("same")
    bad = [EXAMPLE.upper(), EXAMPLE.replace("train", "bus"), same, f"{same} please", f"{same}!", ""]

    def careless(request):
        if "(request 0.1." not in request.text:
            return writer(request)
        return json.dumps({"cases": [{"message": text} for text in bad]})

    project.server.respond = careless
    said = project.generate().stdout
    assert "23 like another case, 16 like an example in a prompt, 8 not as asked" in said
    messages = [case.inputs["message"] for case in project.cases]
    assert len(messages) == 30 and sum(same in text for text in messages) == 1
    assert not any("card" in text.lower() for text in messages)


def test_a_case_that_a_review_rejected_is_replaced_by_another(project):
    project.edit(("count: 30", "count: 2"))
    project.generate()
    rejected = project.cases[0]
    answer(review_of_plan(project.folder / "plan.yaml", Scope()), rejected.id, "fail")
    again = json.dumps({"cases": [rejected.inputs]})
    project.server.respond = lambda request: again if "1.1.1" in request.text else writer(request)
    assert "Dropped: 1 like another case" in project.generate().stdout
    assert [case.inputs == rejected.inputs for case in project.cases] == [False, False]


def test_real_cases_stay_as_typed_and_no_generated_case_is_sealed(project):
    rows = [f"r{n};real message {n};{('cards', 'loans')[n % 2]};u{n}" for n in range(8)]
    typed = ["Export of May", "ID;Message;Team;customer", *rows, 'r8;"two\r\nlines";none;u8']
    (project.folder / "cases.csv").write_bytes("\r\n".join(typed).encode())
    splits = "splits: {by: customer, dev: [u0, u1, u2, u3, u4, u5, u8], holdout: [u6, u7]}"
    project.edit(
        ("  headline: all\n", f"  id: id\n  {splits}\n"),
        ("  source:\n", "  source:\n    sampled: {from: A test}\n"),
        ("{team: [cards, loans], tone: [calm, angry, terse]}", "[length]"),
    )
    before = {case.id: case.fields for case in project.cases}
    project.generate()
    real, new = ([c for c in project.cases if c.synthetic == flag] for flag in (False, True))
    assert all(before[case.id].items() <= case.fields.items() for case in real) and len(real) == 9
    assert {case.split for case in new} == {"dev"} and len({case.id for case in new}) == 30
    assert Counter(case.get("length") for case in new) == {"short": 12, "long": 12, "": 6}
    assert {case.get("team") for case in new} <= {"cards", "loans", "none"}
    assert not any("real message" in request.text for request in project.server.requests)

    plan = project.folder / "plan.yaml"
    plan.write_text(re.sub(r"  splits: \{.*?\}\n", "", plan.read_text(), flags=re.DOTALL))
    project.command("cases", "split", "--by", "customer", "--shares", "0/20/80")
    assert {case.synthetic for case in project.cases if case.split == "holdout"} == {False}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply("No.", status=401), "data.source.generated.key_env"),
        (Reply('{"cases": [{"mess', finish="length"), "raise `max_tokens`"),
        (Reply("I would rather not."), "replied with no case: `I would rather not.`"),
    ],
)
def test_a_model_that_writes_nothing_is_an_error(project, reply, said):
    project.server.respond = lambda request: reply
    assert said in project.generate(expect=2).stderr
    assert not (project.folder / "cases.csv").exists()


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (("cases.csv", "cases.yaml"), "list a new .jsonl or .csv file first"),
        (("count: 30", "count: 9000"), "above 5,000"),
        (("[cards, loans]", "[none]"), "every value of `team` makes a control"),
        (("model: openai/writer-1", "model: TODO"), "plan.yaml:21"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused_before_any_call(project, edit, said):
    project.edit(edit)
    assert said in project.generate(expect=2).stderr
    assert project.server.requests == []
