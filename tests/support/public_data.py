"""Published results: GPQA scores (stephlinds/evalconfidence) and NQ301 (Kamalloo et al., 2023).

Each loader takes the folder that the `public_data` fixture gives.
"""

import csv
import json
from collections import defaultdict


def gpqa_scores(folder):
    """For the weaker model and then the stronger, each question's five scores."""
    scores = defaultdict(lambda: defaultdict(list))
    rows = _rows(folder / "gpqa_scores" / "gpqa_diamond_scores.csv", ",")
    for row in sorted(rows, key=lambda row: (row["item_id"], row["epoch"])):
        scores[row["model_id"]][row["item_id"]].append(float(row["score"]))
    return sorted(scores.values(), key=lambda items: sum(map(sum, items.values())))


def nq301_key(question, answer):
    """The files differ in letter case and in the space around a text."""
    return question.strip().lower(), answer.strip().lower()


def nq301_sheet(folder, who):
    """By key, the rows that `human` or `gpt-4` graded."""
    rows = _rows(folder / "nq301" / f"NQ301_{who}.tsv", "\t")
    return {nq301_key(row["Question"], row["Model answer"]): row for row in rows}


def nq301_grades(folder):
    """By key, whether (people, GPT-4) passed each answer that both graded."""
    people, judge = (nq301_sheet(folder, who) for who in ("human", "gpt-4"))
    return {
        key: (row["Acceptable?"] == "Yes", judge[key]["Acceptable?"] == "Yes")
        for key, row in people.items()
        if key in judge
    }


def nq301_answers(folder):
    """The keys of the zero-shot answers and of the few-shot ones, where both have both grades."""
    grades = nq301_grades(folder)
    old, new = (
        {key[0]: key for key in _predictions(folder, prompt) if key in grades}
        for prompt in ("zeroshot", "fewshot-n64")
    )
    return [[arm[question] for question in old if question in new] for arm in (old, new)]


def _predictions(folder, prompt):
    path = folder / "nq301" / f"NQ301_text-davinci-003_{prompt}.jsonl"
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        said = row["prediction"]
        yield nq301_key(row["question"], said if isinstance(said, str) else said[0])


def _rows(path, delimiter):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
