"""A DSPy program of two steps, which an async entry point builds, loads and wraps."""

import json
import re

import dspy
import pytest

from scaffolder.errors import ScaffoldError
from support.repos import write
from support.server import Reply

pytestmark = pytest.mark.preloaded("dspy")

APP = """\
import os, dspy

class Router(dspy.Module):
    def __init__(self):
        self.read = dspy.Predict("message -> gist")
        self.pick = dspy.Predict("gist -> team")

    async def aforward(self, message):
        return await self.pick.acall(gist=(await self.read.acall(message=message)).gist)

dspy.configure(lm=dspy.LM("hosted_vllm/router-1", api_key=os.environ["ROUTER_KEY"]))

async def route(message):
    router = Router()
    router.load("program.json")
    return {"route": (await router.acall(message=message)).team}
"""


@pytest.fixture
def program(project):
    saved = dspy.Module()
    saved.read, saved.pick = dspy.Predict("message -> gist"), dspy.Predict("gist -> team")
    saved.save(project.root / "program.json")
    write(project.root, {"router.py": APP})
    project.edit("plan.yaml", "{file: prompt.txt", '{file: program.json, program: "router:Router"')
    cases = project.folder / "cases.csv"
    cases.write_text(re.sub(r"(?m)^dev-\w+-[23],.*\n", "", cases.read_text()))
    route = project.model.route

    def respond(text):
        if "<team>" not in text:
            return f"<gist>{re.findall(r'<message>(.*?)</message>', text, re.DOTALL)[-1]}</gist>"
        shown = len(re.findall(r"message \w+a ", text)) > 1
        return f"<team>{route('Mind loans ' * shown + text)}</team>"

    project.model.route = respond
    project.model.proposals = ["Mind loans."]
    return project


def test_each_predictor_counts_in_the_budget_and_gets_its_own_steps_that_passed(program):
    found = program.optimize("--optimizer", "bootstrap", "--budget", 58)
    assert found["shares"]["before"] == 2 * found["dev"]
    assert len(program.server.requests) == found["calls"]["made"] <= 58
    saved = json.loads(program.saved(found))
    assert {tuple(demo) for demo in saved["read"]["demos"]} == {("augmented", "message", "gist")}
    assert {demo["team"] for demo in saved["pick"]["demos"]} == {"card", "none"}
    assert all(re.match("(easy|idle) message train", d["gist"]) for d in saved["pick"]["demos"])
    assert not program.sent_to("proposer-1")


def test_gepa_rewrites_the_predictor_that_makes_the_difference(program):
    before = json.loads((program.root / "program.json").read_text())
    after = json.loads(program.saved(program.optimize()))
    before["pick"]["signature"]["instructions"] = "Mind loans."
    assert after == before


def test_a_proposer_that_fails_inside_mipro_is_an_error(program):
    program.model.propose = lambda r: "OK" if "word OK" in r.text else Reply("No.", status=401)
    with pytest.raises(ScaffoldError, match="the proposing model"):
        program.optimize("--optimizer", "mipro")
    assert len(program.sent_to("proposer-1")) == 2


def test_an_entry_point_that_never_loads_the_saved_program_is_an_error(program):
    program.edit("router.py", '    router.load("program.json")\n', "")
    with pytest.raises(ScaffoldError, match="identical requests"):
        program.optimize("--optimizer", "bootstrap")


def test_a_file_saved_for_other_fields_is_refused_before_any_call(program):
    program.edit("router.py", "gist -> team", "gist -> reason, team")
    with pytest.raises(ScaffoldError, match="other fields than the predictor `pick`"):
        program.optimize()
    assert not program.server.requests


def test_a_program_that_is_one_bare_predictor_is_saved_in_its_own_layout(program):
    dspy.Predict("message -> team").save(program.root / "program.json")
    bare = 'router = dspy.Predict("message -> team")\n\nasync def route(message):\n'
    program.edit("router.py", "async def route(message):\n    router = Router()\n", bare)
    program.edit("plan.yaml", "router:Router", "router:router")
    saved = json.loads(program.saved(program.optimize("--optimizer", "bootstrap")))
    assert {tuple(demo) for demo in saved["demos"]} == {("augmented", "message", "team")}
