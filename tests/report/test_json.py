import json

from scaffolder.measures import Mean, Number
from scaffolder.report.json_result import as_json
from scaffolder.store.table import Calls
from scaffolder.verdict.decide import decide
from support.tables import measure_of, passing, table_of, two_arms


def test_the_documented_fields_are_there_with_counts_of_cases():
    run = {"calls": Calls(made=120, cached=120)}
    table = two_arms(passing(84, 120), passing(108, 120), repeats=3, run=run)
    data = json.loads(json.dumps(as_json(decide(table, measure_of())), allow_nan=False))
    arm, comparison = data["arms"]["baseline"], data["comparisons"]["candidate"]
    number = arm["numbers"]["right"]
    assert (data["version"], data["split"], arm["commit"], arm["errors"]) == (1, "dev", "1" * 40, 0)
    calls = {"made": 120, "cached": 120, "judge_made": 0, "judge_cached": 0}
    assert calls.items() <= data["calls"].items()
    assert repr((number["value"], number["numerator"], number["denominator"])) == "(0.7, 28, 40)"
    assert number["low"] < 0.7 < number["high"]
    assert 0 < comparison["low"] < comparison["delta"] < comparison["high"]
    assert (comparison["verdict"], comparison["ship"]) == ("better", True)


def test_an_undefined_number_is_null_with_its_reason():
    table = table_of({arm: {"score": [float("nan"), 1.0]} for arm in ("baseline", "candidate")})
    data = as_json(decide(table, measure_of(metric=Number("score", Mean("score")))))
    number = json.loads(json.dumps(data, allow_nan=False))["arms"]["candidate"]["numbers"]["score"]
    assert [number[key] for key in ("value", "numerator", "low", "high")] == [None] * 4
    assert "not a finite number" in number["reason"]
    assert data["comparisons"]["candidate"]["delta"] is None
