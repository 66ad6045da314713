"""Which scores are set against each other, and what is concluded."""

from types import SimpleNamespace

import numpy as np
import pytest

from scaffolder.history.drift import find_drift
from scaffolder.history.earlier_runs import dev_gain
from scaffolder.history.entries import AppVersion, Optimisation, Provenance
from scaffolder.history.shipped import between_samples
from scaffolder.history.status import CurrentSetup, find_status
from scaffolder.verdict.decide import decide
from scaffolder.verdict.result import Figure
from support.entries import PROVENANCE, arm, rate, run
from support.tables import measure_of, passing, two_arms

SHIPPED = run(arm("old", rate(114, 200)), arm("new", rate(140, 200)), ship=True)


def versions(**arms):
    return {name: AppVersion(**each) for name, each in arms.items()}


@pytest.fixture
def status(tmp_path):
    def find(*later, baseline="new", candidate="new", model="m1", **changes):
        arms = versions(baseline=arm(baseline, model=model), candidate=arm(candidate, model=model))
        present = CurrentSetup(Provenance(**PROVENANCE | {"under_test": model} | changes), arms, {})
        experiment = SimpleNamespace(folder=tmp_path, optimize=None)
        return find_status(experiment, [SHIPPED, *later], present)

    return find


@pytest.mark.parametrize(("passes", "action"), [(124, "reoptimize"), (130, "none"), (170, "none")])
def test_only_a_drop_of_two_standard_errors_calls_for_optimising(status, passes, action):
    again = arm("new", rate(passes, 200), model="m2")
    assert status(run(again, again, under_test="m2"), model="m2").action == action


def test_passing_again_against_the_old_baseline_does_not_hide_a_fall(status):
    arms = arm("old", rate(80, 200), model="m2"), arm("new", rate(124, 200), model="m2")
    found = status(run(*arms, ship=True, under_test="m2"), baseline="old", model="m2")
    assert (found.shipped.run, found.action) == (SHIPPED, "reoptimize")


def test_a_later_candidate_that_ships_becomes_the_reference(status):
    later = run(arm("new", rate(124, 200)), arm("newer", rate(160, 200)), ship=True)
    found = status(later, baseline="newer", candidate="newer")
    assert (found.shipped.run, found.action) == (later, "none")


def test_a_score_that_errors_leave_open_is_neither_a_drop_nor_a_pass(status):
    score = {"value": 0.7, "least": 0.35, "most": 0.85, "low": 0.29, "high": 0.89, "unknown": 100}
    found = status(run(arm("new", score), arm("new", score)))
    assert (found.shift.outcome, found.action) == ("unknown", "reevaluate")
    assert "35.0% to 85.0%" in found.findings[0]


@pytest.mark.parametrize(
    ("change", "what", "first"),
    [({"dspy": "4.0"}, "dspy", "Re-evaluate first"), ({"judge": "j"}, "judge", "Score the base")],
)
def test_a_change_is_measured_before_anything_is_optimised(status, change, what, first):
    found = status(**change)
    assert [each.what for each in found.changes] == [what]
    assert found.advice[0].startswith(first)


def test_re_evaluating_warns_before_it_spends_a_look_on_unfinished_work(status):
    assert "unfinished work" in status(candidate="draft", model="m2").advice[-1]
    assert "No arm is the version" in status(baseline="old", candidate="x", model="m2").advice[-1]


def test_a_diagnostic_set_is_compared_by_category_and_never_by_its_total():
    def drift(hard, easy):
        then = arm("new", rate(110, 200), categories={"hard": rate(20, 100), "easy": rate(90, 100)})
        now = arm("new", categories={"hard": rate(*hard), "easy": rate(*easy)})
        sample = run(now, now, split="recent", diagnostic=True)
        return find_drift(sample, [run(arm("old"), then, ship=True)])

    assert drift(hard=(10, 50), easy=(9, 10)).drifted is False
    fallen = drift(hard=(2, 10), easy=(30, 50))
    assert fallen.drifted
    assert [n for n, shift in fallen.categories.items() if shift.outcome == "worse"] == ["easy"]


@pytest.mark.parametrize(("version", "changes"), [({"model": "m2"}, {}), ({}, {"judge": "j"})])
def test_another_model_or_judge_is_never_reported_as_drift(version, changes):
    now = arm("new", rate(10, 60), **version)
    drift = find_drift(run(now, now, split="recent", **changes), [SHIPPED])
    assert drift.drifted is None
    assert "--split holdout" in drift.lines[0]


@pytest.mark.parametrize("truth", [0.5, 0.71, 0.95])
def test_samples_of_the_same_inputs_seldom_show_drift(truth):
    random = np.random.default_rng(0)
    figures = {(k, n): Figure(**rate(k, n)) for n in (60, 200) for k in range(n // 4, n + 1)}
    pairs = zip(random.binomial(200, truth, 2000), random.binomial(60, truth, 2000), strict=True)
    outcomes = [between_samples(figures[a, 200], figures[b, 60], True).outcome for a, b in pairs]
    assert outcomes.count("worse") / 2000 < 0.04


def test_where_lower_is_better_a_rise_is_the_worse_outcome():
    assert (
        between_samples(Figure(**rate(20, 200)), Figure(**rate(30, 60)), False).outcome == "worse"
    )


def gains(entries, *, lost=12, won=10):
    arms = versions(baseline=arm("old"), candidate=arm("new"))
    facts = {"split": "holdout", "dev_gain": dev_gain(entries, Provenance(**PROVENANCE), arms)}
    new = [lost <= n < 142 + won for n in range(200)]
    return decide(two_arms(passing(142, 200), new, run=facts), measure_of()).subject.gains


def search(**changes):
    found = {"kind": "optimize", "id": "o", "date": "2026-01-01", "optimizer": "gepa", "budget": 9}
    found |= {"percent": True, "saved": "a.txt", "fingerprint": "new", "before": 0.8, "after": 0.9}
    return Optimisation(**PROVENANCE | found | {"tree": "old"} | changes)


def test_an_optimisation_of_the_same_files_gives_the_dev_gain():
    assert gains([search()]).overfitted
    assert gains([search(fingerprint="other")]) is None
    assert gains([search(metric_fingerprint="other")]) is None


def test_a_variant_with_the_same_files_is_another_candidate():
    assert gains([run(arm("old"), arm("new", model="m2"), name="big", split="dev")]) is None


def test_a_gain_that_the_holdout_only_fails_to_confirm_is_not_called_overfitted():
    assert not gains([search()], lost=15, won=25).overfitted


def test_a_gain_over_another_baseline_is_labelled_and_proves_nothing():
    found = gains([search(tree="draft")])
    assert (found.dev.caveat, found.overfitted) == ("against another baseline", False)


def test_no_look_is_offered_while_no_arm_is_the_shipped_version(status):
    found = status(baseline="old", candidate="x", model="m2")
    assert (found.action, found.command) == ("reevaluate", None)
