import pytest

from support.repos import write

APP = """
    import json
    def answer(question):
        if question == "q0":
            return "Sorry"
        return json.dumps({"names": ["a" + question[1:], PROMPT], "day": "2026-03"})
"""
COLUMNS = """is_json(output)
    matches: matches(output, "[0-9]{4}-[0-9]{2}")
    hits: len(set(json(output).names) & {case.answer, "new"}) if correct else 0
    extra: len(set(json(output).names) - {case.answer, "new"}) if correct else 0"""
NUMBERS = """repeats: 2
  also:
    - {name: dated, value: always(matches)}
    - {name: F1, value: 2 * sum(hits) / (sum(hits) + sum(extra) + 2 * sum(correct))}
    - {name: typical, value: median(hits), higher_is_better: true}
    - {name: slow, value: p95(seconds)}
  act_at"""


def values(result, arm):
    return {name: each["value"] for name, each in result["arms"][arm]["numbers"].items()}


def test_stock_checks_and_numbers_run_in_a_generated_project(make_eval):
    plan = [("output == case.answer", COLUMNS), ("act_at", NUMBERS)]
    result = make_eval(app=APP, count=10, plan=plan).run()
    old, new = values(result, "baseline"), values(result, "candidate")
    assert old.pop("slow") >= 0 <= new.pop("slow")
    assert old == {"right": 0.9, "dated": 0.9, "F1": 0.5, "typical": 1}
    assert new == {"right": 0.9, "dated": 0.9, "F1": 1, "typical": 2}


def test_columns_and_numbers_read_the_fields_of_a_scorer_s_mapping(make_eval):
    scorers = """
        def grade(case, output):
            if case.id == "c3" and output != "wrong":
                return {"words": 2}
            return {"passed": output == case.answer, "words": 2, "why": ["é"]}
    """
    columns = 'grade.passed\n    grade: {function: "scorers:grade", type: mapping}'
    numbers = """also:
    - {name: mean, value: mean(grade.words)}
    - {name: pooled, value: sum(grade.words) / sum(grade.passed)}
  act_at"""
    shop = make_eval(count=10)
    write(shop.folder, {"scorers.py": scorers})
    shop.replan(("output == case.answer", columns), ("act_at", numbers))
    result = shop.run()
    assert values(result, "baseline") == {"right": 0.5, "mean": 2, "pooled": pytest.approx(4)}
    assert result["arms"]["candidate"]["numbers"]["right"]["unknown"] == 1
    assert "there is no field 'passed'" in shop.command().stdout
    assert '"grade":{"passed":true,"words":2' in shop.command("export", expect=0).stdout
    shop.command("report", expect=0)
