"""The metric's fingerprint follows its meaning."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from scaffolder.check.code import definitions
from scaffolder.git.app_source import AppSource
from scaffolder.history.metric_fingerprint import metric_fingerprint
from scaffolder.measures import Computed
from support.commands import scaffold
from support.evals import Eval
from support.repos import write
from support.server import ModelServer

SCORER = '''\
from shop import text

LIMIT = 3

def unrelated():
    return 1

def close(case, output) -> bool:
    """Whether it is near enough."""
    return text.tidy(output)[:LIMIT] == f"{case['answer']:>2}"
'''
FILES = {
    "evals/shop/grading.py": SCORER,
    "evals/shop/rubric.md": "Is it polite?\n",
    "shop/text.py": "PROMPT = 'Be kind.'\ndef tidy(text):\n    return text.strip()\n",
}
COLUMNS = """\
    exact: output == case.answer
    near: {function: "grading:close", type: bool}
    polite: {judge: "@rubric.md", sees: [question]}
    spare: output == "x"
    correct: (exact or near) and polite"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with ModelServer() as server:
        made = Eval(tmp_path_factory.mktemp("app"), server)
    write(made.root, FILES)
    made.replan(
        ("    correct: output == case.answer", COLUMNS),
        ("prompts:", "  judge: {id: anthropic/claude-haiku-4-5-20251001}\nprompts:"),
        ("[OPENAI_API_KEY]", "[OPENAI_API_KEY, ANTHROPIC_API_KEY]"),
    )
    return made


def load(shop):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(shop.folder)
        patch.delitem(sys.modules, "columns", raising=False)
        patch.setattr(sys, "dont_write_bytecode", True)
        try:
            return runpy.run_path(str(shop.folder / "experiment.py"))["experiment"]
        finally:
            del sys.modules["columns"]


def fingerprint(experiment):
    return metric_fingerprint(experiment, AppSource(experiment.app, experiment.folder))


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("evals/shop/plan.yaml", "name: right", "name: good", False),
        ("evals/shop/plan.yaml", "act_at: 60%", "act_at: 90%", False),
        ("evals/shop/plan.yaml", "exact", "equal", False),
        ("evals/shop/plan.yaml", "output == case.answer", 'output==case["answer"]', False),
        ("evals/shop/plan.yaml", 'output == "x"', 'output == "y"', False),
        ("evals/shop/plan.yaml", "output == case.answer", "output in case.answer", True),
        ("evals/shop/plan.yaml", "sees: [question]", "sees: [answer]", True),
        (
            "evals/shop/plan.yaml",
            "value: correct",
            "value: correct, where: case.kind == 'k0'",
            True,
        ),
        ("evals/shop/rubric.md", "\n", "\r\n", False),
        ("evals/shop/rubric.md", "polite", "rude", True),
        ("evals/shop/grading.py", "near enough", "close", False),
        ("evals/shop/grading.py", "return 1", "return 2", False),
        ("evals/shop/grading.py", "LIMIT = 3", "LIMIT = 4", True),
        ("shop/text.py", "Be kind", "Be brief", False),
        ("shop/text.py", "strip", "lower", True),
    ],
)
def test_only_an_edit_to_its_meaning_changes_it(shop, file, old, new, changes):
    before, original = fingerprint(load(shop)), (shop.root / file).read_text()
    assert old in original
    try:
        write(shop.root, {file: original.replace(old, new)})
        shop.replan()
        assert (fingerprint(load(shop)) != before) == changes
    finally:
        write(shop.root, {file: original})
        shop.replan()


def test_a_lambda_is_known_by_its_body_and_what_it_holds(shop):
    def longer_than(limit):
        return lambda output: len(output) > limit

    experiment = load(shop)
    functions = [longer_than(1), longer_than(1), longer_than(2), lambda output: len(output) < 1]
    found = [fingerprint(replace(experiment, columns=[Computed("correct", f)])) for f in functions]
    assert found[0] == found[1]
    assert len(set(found)) == 3


def test_code_has_the_same_outline_in_a_newer_python():
    pythons = sorted(Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python"))
    if not pythons:
        pytest.skip("no newer Python is installed")
    source = Path(definitions.__file__).read_text().replace("from scaffolder", "Module = object  #")
    code = SCORER + "class A:\n    x = f'{y:{w}d} and {z!r}' 'more'\n"
    script = f"{source}\nprint(outline(ast.parse({code!r}), {{}}))"
    printed = {subprocess.check_output([each, "-c", script]) for each in (sys.executable, *pythons)}
    assert len(printed) == 1


IMPORTING_SCORER = """\
import shop.text
import shop.rules.limits as limits
from shop.rules import *
try:
    from .nowhere import fold
except ImportError:
    from shop.rules.words import fold as fold

def close(case, output):
    from shop.rules import words
    return fold(shop.text.tidy(output))[: limits.LIMIT] in words.KNOWN + EXTRA
"""
IMPORTED = {
    "shop/rules/__init__.py": "from .words import KNOWN as EXTRA\nfrom ...text import tidy\n",
    "shop/rules/limits.py": "from ..text import PROMPT\nLIMIT = len(PROMPT)\nLIMIT += 1\n",
    "shop/rules/words.py": "from . import limits\nKNOWN = ['a'] * limits.LIMIT\nfold = str.lower\n",
}


@pytest.mark.parametrize(
    ("scorer", "stored"),
    [(SCORER, "33a32fe0902ee8d6"), (IMPORTING_SCORER, "1f7c9214942ebda3")],
    ids=["plain", "imports"],
)
def test_it_equals_what_the_first_release_stored(shop, scorer, stored):
    try:
        write(shop.root, IMPORTED | {"evals/shop/grading.py": scorer})
        assert fingerprint(load(shop)) == stored
    finally:
        write(shop.root, FILES)


@pytest.mark.parametrize("expression", ["output == case.answer", "matches(output.lower(), 'a')"])
def test_a_score_and_a_run_of_one_plan_are_comparable(tmp_path, expression):
    with ModelServer() as server:
        shop = Eval(tmp_path, server, count=2, plan=[("output == case.answer", expression)])
        for command in ("score", "run"):
            scaffold(command, cwd=shop.folder, env=shop.env, expect=0)
        said = scaffold("history", cwd=shop.folder, expect=0).stdout
    assert "the metric changed" not in said
    assert len((shop.folder / "runs.jsonl").read_text().splitlines()) == 2
