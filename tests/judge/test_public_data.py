"""Published results, replayed through generated projects.

GPQA scores are from stephlinds/evalconfidence, and NQ301 is from Kamalloo et al. (2023).
"""

import csv
import json
from collections import defaultdict
from dataclasses import replace
from runpy import run_path
from statistics import fmean

import pytest

from judge.project import REPLAY, read_sheet, shown, verdict, with_labels, write_sheet
from scaffolder.judge.sheet import draw
from scaffolder.verdict.decide import decide

NO_IDS = ("  id: id\n", "")


def rows_of(path, delimiter):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def cases_of(messages):
    return "".join(json.dumps({"message": message}) + "\n" for message in messages)


def key(question, answer):
    return question.strip().lower(), answer.strip().lower()


def test_gpqa_gives_the_published_difference(project, public_data):
    scores = defaultdict(lambda: defaultdict(list))
    for row in rows_of(public_data / "gpqa_scores" / "gpqa_diamond_scores.csv", ","):
        scores[row["model_id"]][row["item_id"]].append(float(row["score"]))
    old, new = sorted(scores.values(), key=lambda items: sum(map(sum, items.values())))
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
    rows = rows_of(public_data / "nq301" / "NQ301_human.tsv", "\t")
    return {key(row["Question"], row["Model answer"]): row for row in rows}


@pytest.fixture
def gpt_4(public_data):
    rows = rows_of(public_data / "nq301" / "NQ301_gpt-4.tsv", "\t")
    return {key(r["Question"], r["Model answer"]): r["Acceptable?"] == "Yes" for r in rows}


@pytest.fixture
def nq301(project, server, public_data, people, gpt_4):
    """Zero-shot against few-shot, on the questions where both answers have both labels."""
    arms = [{}, {}]
    for arm, prompt in zip(arms, ("zeroshot", "fewshot-n64"), strict=True):
        path = public_data / "nq301" / f"NQ301_text-davinci-003_{prompt}.jsonl"
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            said = row["prediction"]
            found = key(row["question"], said if isinstance(said, str) else said[0])
            if found in people and found in gpt_4:
                arm[people[found]["Question"]] = people[found]["Model answer"]

    def as_gpt_4(request):
        return verdict(gpt_4[key(shown(request, 'field name="message"'), shown(request, "output"))])

    server.respond = as_gpt_4
    old, new = arms
    return project.create(
        NO_IDS,
        ("cases.csv", "cases.jsonl"),
        ("[replies.json]", "[replay.py]"),
        old=old,
        new=new,
        files={"cases.jsonl": cases_of(old.keys() & new.keys())},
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
        row["label"] = people[key(row["message"], row["output"])]["Acceptable?"]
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
    changes = list(over_samples(nq301, 200))
    assert fmean(each.low <= whole["delta"] <= each.high for each in changes) >= 0.93
    assert fmean(each.delta for each in changes) == pytest.approx(whole["delta"], abs=0.01)


def over_samples(project, count):
    """The corrected difference, had only the cases on each of these sheets been labelled."""
    experiment, table = run_path(project.folder / "experiment.py")["experiment"], project.table
    for seed in range(count):
        sheet = draw(table, experiment.columns[0], "", cases=100, seed=seed)
        drawn = {row["case_id"] for row in sheet}
        sampled = replace(table, labels=[x for x in table.labels if x.case_id in drawn])
        yield decide(sampled, experiment.measure).comparisons["candidate"].change
