"""Published results, replayed through generated projects.

GPQA scores are from stephlinds/evalconfidence, and NQ301 is from Kamalloo et al. (2023).
"""

import json
from dataclasses import replace
from runpy import run_path
from statistics import fmean

import pytest

from scaffolder.report.label_sheet import draw
from scaffolder.verdict.decide import decide
from support.judged_project import (
    REPLAY,
    is_trial,
    read_sheet,
    shown,
    verdict,
    with_labels,
    write_sheet,
)
from support.public_data import gpqa_scores, nq301_answers, nq301_grades, nq301_key, nq301_sheet

NO_IDS = ("  id: id\n", "")


def cases_of(messages):
    return "".join(json.dumps({"message": message}) + "\n" for message in messages)


def test_gpqa_gives_the_published_difference(project, public_data):
    old, new = gpqa_scores(public_data)
    project.create(
        NO_IDS,
        ("cases.csv", "cases.jsonl"),
        ("\n      judge: Is the reply polite?\n      sees: [message]", " output == 1"),
        ("measure:\n", "measure:\n  repeats: 5\n"),
        old=old,
        new=new,
        app=REPLAY.replace("[message]", "[message].pop()"),
        files={"cases.jsonl": cases_of(old)},
    )
    result = project.run()
    change = result["comparisons"]["candidate"]
    assert (result["calls"]["made"], change["verdict"]) == (1980, "better")
    assert change["delta"] == pytest.approx(0.059, abs=0.0005)
    assert (change["low"], change["high"]) == pytest.approx((0.004, 0.113), abs=0.005)


@pytest.fixture
def people(public_data):
    return nq301_sheet(public_data, "human")


@pytest.fixture
def gpt_4(public_data):
    return {key: judge for key, (_, judge) in nq301_grades(public_data).items()}


@pytest.fixture
def nq301(project, server, public_data, people, gpt_4):
    """Zero-shot against few-shot, on the questions where both answers have both labels."""
    old, new = (
        {people[key]["Question"]: people[key]["Model answer"] for key in arm}
        for arm in nq301_answers(public_data)
    )

    def as_gpt_4(request):
        if is_trial(request):
            return verdict(False)
        question, answer = shown(request, 'field name="message"'), shown(request, "output")
        return verdict(gpt_4[nq301_key(question, answer)])

    server.respond = as_gpt_4
    return project.create(
        NO_IDS,
        ("cases.csv", "cases.jsonl"),
        ("[replies.json]", "[replay.py]"),
        old=old,
        new=new,
        files={"cases.jsonl": cases_of(old)},
    )


def test_nq301s_labels_recover_the_win_that_its_judge_erases(nq301, people, gpt_4):
    result = nq301.run()
    judged = result["comparisons"]["candidate"]
    assert (result["cases"], judged["verdict"]) == (292, "inside_noise")
    assert judged["delta"] == pytest.approx(0.003, abs=0.0005)

    nq301.command("label", expect=0)
    sheet = nq301.folder / "labels.csv"
    rows = read_sheet(sheet)
    for row in rows:
        row["label"] = people[nq301_key(row["message"], row["output"])]["Acceptable?"]
    write_sheet(sheet, rows)
    corrected = nq301.edit(with_labels()).run()["comparisons"]["candidate"]
    assert len({row["case_id"] for row in rows}) == 100
    errors = sum(
        (label.passed - label.judge_passed) * (1 if arm == "candidate" else -1)
        for label in nq301.table.labels
        for arm in label.rows
    )
    assert corrected["raw"]["delta"] == judged["delta"]
    assert corrected["delta"] == pytest.approx(judged["delta"] + errors / 100)
    assert corrected["low"] < 0.055 < corrected["high"]

    names = {"message": "Question", "output": "Model answer", "label": "Acceptable?"}
    joined = [row for found, row in people.items() if found in gpt_4]
    write_sheet(sheet, [{n: row[f] for n, f in names.items()} | {"reason": ""} for row in joined])
    result = nq301.run()
    accuracy, whole = result["judges"][0]["accuracy"], result["comparisons"]["candidate"]
    assert accuracy["labels"] == 1488
    assert accuracy["true_positive_rate"]["value"] == pytest.approx(678 / (678 + 137))
    assert accuracy["true_negative_rate"]["value"] == pytest.approx(584 / (584 + 89))
    assert accuracy["agreement"]["value"] == pytest.approx(0.848, abs=0.0005)
    assert accuracy["kappa"]["value"] == pytest.approx(0.695, abs=0.0005)
    assert whole["verdict"] == "better"
    assert (whole["delta"], whole["low"], whole["high"]) == pytest.approx(
        (0.055, 0.010, 0.099), abs=0.005
    )
    changes = list(over_samples(nq301, 50))
    assert sum(each.low <= whole["delta"] <= each.high for each in changes) >= 44
    assert fmean(each.delta for each in changes) == pytest.approx(whole["delta"], abs=0.015)


def over_samples(project, count):
    """The corrected difference, had only the cases on each of these sheets been labelled."""
    experiment, table = run_path(project.folder / "experiment.py")["experiment"], project.table
    for seed in range(count):
        sheet = draw(table, experiment.columns[0], "", cases=100, seed=seed)
        drawn = {row["case_id"] for row in sheet}
        sampled = replace(table, labels=[x for x in table.labels if x.case_id in drawn])
        yield decide(sampled, experiment.measure).comparisons["candidate"].change
