"""Published results: GPQA scores (stephlinds/evalconfidence) and NQ301 (Kamalloo et al., 2023)."""

import csv
import json
from collections import defaultdict

import numpy as np
import pytest

from scaffolder.stats.agreement import Agreement, judge_agreement
from scaffolder.stats.corrected import corrected_difference
from scaffolder.stats.intervals import paired_interval
from scaffolder.stats.quantity import Quantity
from support.totals import cases

RATE = Quantity.rate()


def rows_of(path, delimiter):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def key(question, answer):
    return question.strip().lower(), answer.strip().lower()


@pytest.fixture
def labels(public_data):
    """People's and GPT-4's, by question and answer."""
    files = (public_data / "nq301" / f"NQ301_{who}.tsv" for who in ("human", "gpt-4"))
    return [
        {key(r["Question"], r["Model answer"]): r["Acceptable?"] == "Yes" for r in rows_of(f, "\t")}
        for f in files
    ]


@pytest.fixture
def graded(public_data, labels):
    """People's and GPT-4's totals, by (zero-shot, few-shot)."""
    answers = defaultdict(list)
    for prompt in "zeroshot", "fewshot-n64":
        path = public_data / "nq301" / f"NQ301_text-davinci-003_{prompt}.jsonl"
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            said = row["prediction"]
            answers[row["question"]].append(
                key(row["question"], said if isinstance(said, str) else said[0])
            )
    joined = [pair for pair in answers.values() if all(k in by for k in pair for by in labels)]
    return [
        np.array([cases([by[pair[arm]] for pair in joined]) for arm in (0, 1)]) for by in labels
    ]


def test_gpqa_gives_the_published_difference(public_data):
    scores = defaultdict(lambda: defaultdict(list))
    for row in rows_of(public_data / "gpqa_scores" / "gpqa_diamond_scores.csv", ","):
        scores[row["model_id"]][row["item_id"]].append(float(row["score"]))
    arms = [cases([np.mean(items[item]) for item in sorted(items)]) for items in scores.values()]
    difference = paired_interval(*sorted(arms, key=np.sum), Quantity.rate(repeats=5))
    assert difference.value == pytest.approx(0.059, abs=0.0005)
    assert (difference.low, difference.high) == pytest.approx((0.004, 0.113), abs=0.002)
    assert difference.direction == 1


def test_nq301_gives_gpt_4s_agreement_with_people(labels):
    people, judge = labels
    both = [answer for answer in people if answer in judge]
    counted = judge_agreement(map(people.get, both), map(judge.get, both))
    assert counted == Agreement(678, 137, 89, 584)
    assert (counted.agreement.value, counted.kappa.value) == pytest.approx((0.848, 0.695), abs=5e-4)
    assert counted.beats_chance


def test_nq301s_judge_erases_a_win_that_people_see(graded):
    people, judge = (paired_interval(*arms, RATE) for arms in graded)
    assert (people.units, people.direction, judge.direction) == (292, 1, 0)
    assert (people.value, people.low, people.high) == pytest.approx((0.055, 0.01, 0.099), abs=0.002)
    assert (judge.value, judge.low, judge.high) == pytest.approx((0.003, -0.048, 0.055), abs=0.002)


def test_a_hundred_labelled_questions_recover_peoples_difference(graded):
    people, judge = graded
    truth, random = paired_interval(*people, RATE).value, np.random.default_rng(0)
    samples = (random.choice(292, 100, replace=False) for _ in range(1000))
    results = [corrected_difference(judge, people[:, rows], rows, RATE) for rows in samples]
    assert np.mean([each.low <= truth <= each.high for each in results]) >= 0.93
    assert np.mean([each.value for each in results]) == pytest.approx(truth, abs=0.005)
