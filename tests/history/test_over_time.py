"""The life of a prompt, through a generated project's own commands."""

import json
import re
import shutil

import pytest

from support.months import DEV, HOLDOUT, NEXT_MODEL, RECENT, Shop, case_file, right, rows
from support.repos import write

SMALL = {"dev": DEV[:10], "holdout": HOLDOUT[:20]}


def kinds(differences):
    return [each["what"] for each in differences]


def scores(gain):
    return pytest.approx((gain["before"]["value"], gain["after"]["value"]))


def test_a_real_gain_ships_and_a_fall_under_a_new_model_calls_for_optimising(tmp_path, server):
    knows = {
        "old": right(DEV, 58) | right(HOLDOUT, 57),
        "new": right(DEV, 78) | right(HOLDOUT, 70, skip=8),
        ("new", NEXT_MODEL): right(HOLDOUT, 62, skip=34),
    }
    shop = Shop(tmp_path / "app", server, knows)
    shop.run()
    assert shop.status()["shipped"] is None
    verdict = shop.run("--split", "holdout", "--require-ship", expect=0)["comparisons"]["candidate"]
    assert scores(verdict["gains"]["dev"]) == (0.58, 0.78)
    assert scores(verdict["gains"]["holdout"]) == (0.57, 0.70)
    assert not verdict["gains"]["overfitted"]
    assert "Merge it" in shop.says("status")
    shop.merge()
    assert (shop.status()["action"], shop.status()["advice"]) == ("none", ["Nothing to do."])

    shop.change_model()
    status = shop.status()
    assert (kinds(status["changes"]), status["action"]) == (["model"], "reevaluate")
    assert "status` says whether its score" in " ".join(shop.follow(status["command"])["notes"])
    status = shop.status()
    assert scores(status["shift"]) == (0.70, 0.62)
    assert (status["shift"]["test"], status["action"]) == ("paired", "reoptimize")

    shutil.rmtree(shop.folder / ".scaffold")
    said = shop.says("status")
    assert "from 70.0% to 62.0%" in said
    assert "by two standard errors, a drop beyond noise" in said
    assert "Re-optimise" in said
    history = shop.says("history")
    assert "better, ships" in history
    assert "the model changed from" in history
    assert "re-evaluating: model" in history
    assert not re.search(r"\b[cqa]1\d{3}\b", re.sub(r'"id":"[^"]*"', "", json.dumps(shop.records)))


def test_a_gain_that_the_holdout_rules_out_is_rejected_as_overfitted(tmp_path, server):
    knows = {
        "old": right(DEV, 80) | right(HOLDOUT, 71),
        "new": right(DEV, 90) | right(HOLDOUT, 70, skip=20),
    }
    shop = Shop(tmp_path / "app", server, knows)
    shop.run()
    verdict = shop.run("--split", "holdout", "--require-ship", expect=1)["comparisons"]["candidate"]
    assert scores(verdict["gains"]["dev"]) == (0.80, 0.90)
    assert scores(verdict["gains"]["holdout"]) == (0.71, 0.70)
    assert verdict["gains"]["overfitted"]
    assert "inside noise, overfitted" in shop.says("history")

    (shop.folder / "runs.jsonl").unlink()
    for format in ("text", "markdown", "html"):
        said = shop.says("report", "--format", format)
        assert "Do not ship candidate: overfitted" in said
        assert "dev (optimistic)" in said
        assert re.search(r"90\.0%\D+70\.0%", said)


def test_a_recent_sample_far_below_the_holdout_is_drift(tmp_path, server):
    knows = {"old": right(HOLDOUT, 50), "new": right(HOLDOUT, 71) | right(RECENT, 55)}
    shop = Shop(tmp_path / "app", server, knows)
    shop.run("--split", "holdout")
    kind = {5057: "one of a kind", 5058: "refunds", 5059: "refunds"}
    sample = case_file(rows(RECENT, kind=lambda n: kind.get(n, f"k{n % 2}")))
    write(shop.folder, {"recent.csv": sample})
    waiting = shop.status("--cases", "recent.csv")
    assert waiting["drift"] is None

    drift = shop.follow(waiting["drift_command"])["drift"]
    assert (drift["drifted"], drift["arm"]) == (True, "candidate")
    assert scores(drift["overall"]) == (0.71, 0.55)
    assert drift["new_categories"] == {"refunds": 2, "one of a kind": 1}
    assert "one of a kind" not in json.dumps(shop.records)
    for command in (
        ["report", "--format", "text"],
        ["status"],
        ["status", "--cases", "recent.csv"],
    ):
        said = shop.says(*command)
        assert "55.0% (33 of 60) against 71.0% (142 of 200)" in said
        assert re.search("`refunds`.* all three splits", said)

    write(shop.folder, {"recent.csv": case_file(rows(RECENT[:30]))})
    assert "scaffold run shop --cases recent.csv" in shop.says("status", "--cases", "recent.csv")


def test_a_diagnostic_set_drifts_by_category_and_not_by_its_mix(tmp_path, server):
    easy = {n for n in (*HOLDOUT, *range(5000, 5400)) if n % 2 == 0}
    plan = [("  category: kind", "  category: kind\n  diagnostic: true"), ("60%", "40%")]
    shop = Shop(
        tmp_path / "app", server, {"old": set(), "new": easy}, holdout=HOLDOUT[:60], plan=plan
    )
    shop.run("--split", "holdout")

    def drift(*samples):
        write(shop.folder, {"recent.csv": case_file(*map(rows, samples))})
        return shop.run("--cases", "recent.csv")["drift"]

    mostly_hard = drift(range(5000, 5020, 2), range(5001, 5101, 2))
    assert mostly_hard["drifted"] is False
    assert scores(mostly_hard["overall"]) == (1 / 6, 1 / 6)

    easy_ones_fail = drift(range(5380, 5440, 2), range(5001, 5021, 2))
    outcomes = {name: shift["outcome"] for name, shift in easy_ones_fail["categories"].items()}
    assert easy_ones_fail["drifted"]
    assert outcomes == {"k0": "worse", "k1": "inside_noise"}
    assert "`k0`: 33.3% (10 of 30) against 100.0% (30 of 30)" in shop.says("status")


@pytest.fixture
def shipped(tmp_path, server):
    knows = {"old": set(), "new": {*DEV, *HOLDOUT}}
    shop = Shop(tmp_path / "app", server, knows, **SMALL)
    shop.run("--split", "holdout", "--require-ship", expect=0)
    shop.merge()
    return shop


def test_after_a_month_only_fresh_answers_count_as_a_new_score(shipped):
    def age():
        long_ago = {"date": "2020-01-01", "oldest_answer": "2020-01-01"}
        shipped.records = [record | long_ago for record in shipped.records]

    age()
    status = shipped.status()
    assert kinds(status["changes"]) == ["age"]
    assert len(shipped.follow(status["command"])["sent"]) == 20  # The arms share them.
    status = shipped.status()
    assert (status["action"], status["shift"]["outcome"]) == ("none", "inside_noise")


def test_a_changed_metric_starts_a_new_scale_and_is_no_drop(shipped):
    shipped.replan(("output == case.answer", "output == case.answer and case.kind == 'k0'"))
    status = shipped.status()
    assert status["advice"][0].startswith("Score the baseline again first")
    assert "the metric changed" in " ".join(shipped.follow(status["command"])["notes"])
    status = shipped.status()
    assert (status["latest"]["score"]["value"], status["shift"]) == (0.5, None)
    assert status["action"] == "none"


def test_new_labels_categories_and_snapshots_are_listed_but_no_reflection_model(shipped):
    search = f"{{optimizer: gepa, file: shop/prompt.txt, budget: 500, model: openai/{NEXT_MODEL}}}"
    shipped.replan(("  baseline: main", f"  baseline: main\n  optimize: {search}"))
    more = rows(range(70, 73), "train", kind=lambda n: "refunds")
    path = shipped.folder / "cases.csv"
    path.write_text(path.read_text() + more)
    shipped.snapshot = "gpt-4o-mini-2026-01-01"
    shipped.command("--check", expect=0)
    changes = shipped.status()["changes"]
    assert kinds(changes) == ["model", "labels", "categories"]
    assert "gpt-4o-mini-2026-01-01" in changes[0]["text"]


def test_a_run_says_which_fingerprint_changed(tmp_path, server):
    shop = Shop(tmp_path / "app", server, {"old": set(), "new": set()}, **SMALL)
    path = shop.folder / "cases.csv"
    shop.run()
    for old, new, what in [("q0,a0", "q0,b0", "dataset"), ("a1,k1,dev", "a1,k1,train", "split")]:
        path.write_text(path.read_text().replace(old, new))
        [note] = [note for note in shop.run()["notes"] if note.startswith("Not comparable")]
        assert re.findall(r"the (\w+) changed", note) == [what]
    entries = json.loads(shop.command("history", "--json").stdout)["entries"]
    assert [kinds(each["not_comparable"]) for each in entries] == [[], ["dataset"], ["split"]]


def test_a_record_that_lost_a_key_stops_every_command_with_its_line(shipped, server):
    look, run = shipped.records
    del look["sample"]
    shipped.records, sent = [run, look], len(server.requests)
    for command in (["history"], ["status"], ["--split", "holdout"]):
        said = shipped.command(*command, expect=2).stderr
        assert "no `sample`" in said
        assert "runs.jsonl:2" in said
    assert len(server.requests) == sent
