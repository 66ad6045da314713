"""Several arms against one baseline, through a generated project."""

import pytest

from support.evals import Eval, number_in
from support.server import ModelServer

VARIANTS = """\
  baseline: main
  variants:
    terse: {file: shop/prompt.txt, old: new, new: terse}
    rude: {file: shop/prompt.txt, old: new, new: rude}"""
GATED = [
    ("  baseline: main", VARIANTS),
    (
        "output == case.answer",
        "output.lower() == case.answer\n    shouts: output != output.lower()",
    ),
    ("{none: Only one answer is right.}", "{name: shouting, value: shouts, at_most: 10%}"),
]


def respond(request):
    """Every prompt but the old one is always right, and the rude one shouts."""
    prompt, number = request.text.split()[0], number_in(request)
    if prompt == "old" and number % 2:
        return "wrong"
    return f"A{number}" if prompt == "rude" else f"a{number}"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with ModelServer(respond) as server:
        return Eval(tmp_path_factory.mktemp("app"), server, count=60, plan=GATED).run(expect=0)


def test_a_variant_that_breaks_a_gate_fails_alone_and_leaves_the_exit_code(result):
    decisions = {arm: (x["verdict"], x["ship"]) for arm, x in result["comparisons"].items()}
    assert decisions == {
        "candidate": ("better", True),
        "terse": ("better", True),
        "rude": ("guardrail_broken", False),
    }
    assert result["arms"]["rude"]["numbers"]["right"]["value"] == 1
    gates = [arm["numbers"]["shouting"]["gate"] for arm in result["arms"].values()]
    assert gates == ["held", "held", "held", "broken"]


def test_arms_are_ranked_with_the_one_that_breaks_a_gate_last(result):
    best, second, *rest = result["ranking"]
    assert ({best, second}, rest) == ({"candidate", "terse"}, ["baseline", "rude"])
    assert result["tied_with_best"] == [second]
    assert result["set_aside"] == {"rude": "breaks_a_limit"}
