import json

import pytest

from scaffolder.measures import Number, Statistic
from scaffolder.report.json_result import as_json
from scaffolder.report.markdown import render_markdown
from scaffolder.report.text import render_text
from scaffolder.verdict.decide import decide
from support.tables import label, measure_of, spoil, two_arms


def result_on(split):
    """A run in which a case could leak through an id, a slice, an error or a label."""
    fields = {"subject": [f"SECRET {n}" for n in range(4)], "kind": list("aabb")}
    options = {"slices": ["subject"], "category": "kind", "run": {"split": split}}
    table = two_arms("11 00 10 11", "00 11 10 11", repeats=2, fields=fields, **options)
    for case in table.cases:
        case.id = f"SECRET-{case.id}"
    label(table, "baseline", [False] * 8, [0])
    spoil(table, "candidate", [7], message="cannot route SECRET")
    also = [
        Number("row", lambda case: int(case["subject"]) > 0),
        Number("whole", Statistic(lambda case: int(case[0]["subject"]))),
    ]
    return decide(table, measure_of(also=also))


@pytest.mark.parametrize(
    "render", [render_text, render_markdown, repr, lambda result: json.dumps(as_json(result))]
)
def test_a_holdout_shows_nothing_of_its_cases(render):
    assert "SECRET" in render(result_on("dev"))
    sealed = render(result_on("holdout"))
    assert "SECRET" not in sealed
    assert "baseline says" not in sealed
    assert "person's reason" not in sealed


def test_a_holdout_still_shows_its_counts():
    text = " ".join(render_text(result_on("holdout")).split())
    assert "kind: a 2 50.0% of 2 50.0% of 2" in text
    assert "candidate did worse on 1 case" in text
    assert "candidate: app errors on 1 of 4 cases (1 of 8 calls)" in text
