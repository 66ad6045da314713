import pytest

from scaffolder.history.earlier_runs import dev_blockers, notes_from
from scaffolder.history.entries import AppVersion, Optimisation
from support.entries import arm, record, run

CANDIDATE = AppVersion(**arm("new"))


def dev(verdict, delta=0.1, candidate=None, **changes):
    decision = {"change": {"delta": delta}, "verdict": verdict, "ship": False, "overfitted": False}
    arms = arm("old", **changes), candidate or arm("new", **changes)
    return run(*arms, split="dev", comparisons={"candidate": decision})


@pytest.mark.parametrize(
    ("verdicts", "blocked"),
    [
        ([], False),
        (["inside_noise"], False),
        (["better", "guardrail_broken"], True),
        (["coverage_fell", "no_verdict"], True),
        (["worse"], True),
        (["guardrail_broken", "better"], False),
    ],
)
def test_the_latest_verdict_on_dev_counts(verdicts, blocked):
    assert bool(dev_blockers([dev(each) for each in verdicts], CANDIDATE)) == blocked


def test_harm_by_another_prompt_or_model_does_not_count():
    others = [arm("newer"), arm("new", model="m2")]
    assert not dev_blockers([dev("guardrail_broken", candidate=x) for x in others], CANDIDATE)


def test_a_gate_that_an_optimisation_left_broken_counts():
    search = {"kind": "optimize", "optimizer": "gepa", "budget": 9, "saved": "prompt.txt"}
    found = {"fingerprint": "new", "before": 0.5, "after": 0.7, "verdict": "guardrail_broken"}
    entry = Optimisation(**record({}, {}, split="dev", **search, **found))
    assert "in optimisation" in dev_blockers([entry], CANDIDATE)[0]


def test_records_that_name_no_draw_are_told_apart_by_their_figures():
    earlier = [dev("inside_noise", 0.02), dev("inside_noise", 0.02), dev("better", 0.2)]
    [note] = notes_from(earlier, dev("better", 0.2, draw="a"))
    assert "draw 2 of candidate" in note
