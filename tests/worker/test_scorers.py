import copy
import json

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.worker.decimals import dumps
from scaffolder.worker.records import CaseRecord, Record, wrap
from support.repos import write
from support.workers import Session

pytestmark = pytest.mark.usefixtures("forked_workers")


def test_a_field_is_an_attribute_and_a_key_at_any_depth():
    output = wrap({"steps": [{"tool": {"name": "search"}}]}, Record)
    assert output.steps[0].tool.name == output["steps"][0]["tool"]["name"] == "search"
    assert list(output.keys()) == ["steps"]


def test_a_key_wins_over_a_method_and_the_record_still_works_as_a_dict():
    data = {"items": [{"a": 1}], "keys": "text", "values": 3, "copy": {"keys": 1}}
    output = wrap(data, Record)
    assert [output.items[0].a, output.keys, output.values + 1, output.copy.keys] == [
        1,
        "text",
        4,
        1,
    ]
    assert json.loads(json.dumps(output)) == copy.deepcopy(output) == dict(output) == data


def test_a_missing_field_names_the_known_ones():
    output = wrap({"route": 1, "reply": 2}, Record)
    with pytest.raises(AttributeError, match=r"`Route`.*route, reply"):
        _ = output.Route
    with pytest.raises(KeyError, match=r"`rout`.*route, reply"):
        output["rout"]
    assert output.get("rout", 0) == 0


def test_a_field_of_the_case_is_found_in_another_letter_case():
    case = wrap({"Route": "cards", "a": 1, "A": 2}, CaseRecord)
    assert case.route == case["ROUTE"] == case.get("route") == "cards"
    assert "route" in case
    assert (case.a, case.A) == (1, 2)


def score(worker, function, *outputs):
    calls = ({"function": function, "case": {"Route": "A"}, "output": dumps(x)} for x in outputs)
    return [
        answer.failure.kind if answer.failure else json.loads(answer.output)
        for answer in worker.ask_with(*calls)
    ]


def test_scorers_beside_the_plan_can_import_the_app(tmp_path):
    scorers = """
        from text import normal
        def same(case, output): return normal(case.route) == normal(output.route)
        async def length(case, output): return len(output)
    """
    write(tmp_path, {"app/text.py": "normal = str.lower", "eval/scorers.py": scorers})
    names = ["scorers:same", "scorers:length"]
    with Session(tmp_path / "app", scorers=names, helper_folder=tmp_path / "eval") as worker:
        assert score(worker, names[0], {"route": "a"}, {"route": "b"}, {}) == [
            True,
            False,
            "raised",
        ]
        assert score(worker, names[1], "abc") == [3]


def test_scorers_take_turns_and_each_has_its_own_time(tmp_path):
    source = """
        import os, time
        running = []
        def wait(case, output):
            if output is None:
                os._exit(1)
            running.append(1)
            time.sleep(output)
            return running.pop() + len(running)
    """
    write(tmp_path, {"scorers.py": source})
    with Session(tmp_path, scorers=["scorers:wait"], timeout=0.8) as worker:
        scores = score(worker, "scorers:wait", *[0.2] * 5, 500, 0, None, 0)
        assert scores == [*[1] * 5, "timeout", 1, "crashed", 1]
        assert worker.reruns == 0


def test_a_scorer_must_take_a_case_and_an_output(tmp_path):
    write(tmp_path, {"scorers.py": "def same(output): pass"})
    with (
        Session(tmp_path, scorers=["scorers:same"]) as worker,
        pytest.raises(ScaffoldError, match=r"\(case, output\)"),
    ):
        worker.wait_ready()
