from pathlib import Path

import pytest

from check.harness import plan_text
from check.sample_plans import COMPLETE
from scaffolder.experiment import Arm, Edit
from scaffolder.measures import Judged, Scored
from scaffolder.plan.document import parse_plan
from scaffolder.plan.inference import typing_of
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire, wire_arms

FILE = Path("plan.yaml")


def read(changes):
    return parse_plan(plan_text(changes), FILE)


@pytest.mark.parametrize(
    ("typed", "rate"), [("0.05", 0.05), ("5%", 0.05), ("5 pp", 0.05), ("0.7%", 0.007), (".5", 0.5)]
)
def test_a_rate_may_be_written_in_several_ways(typed, rate):
    assert read({"measure.min_effect": typed}).plan.measure.min_effect == rate


@pytest.mark.parametrize("ref", ["0123456", "1e10", "1.10", "no", "--output=x"])
def test_a_ref_keeps_the_text_that_was_typed(ref):
    assert read({"prompts.baseline": ref}).plan.prompts.baseline == ref


def test_template_syntax_stays_text():
    text = '{{ total }} {% if """ </script>'
    assert read({"goal.decision": f"'{text}'"}).plan.goal.decision == text


def test_a_bad_value_spoils_only_itself():
    plan = read(
        {"measure.repeats": "0", "prompts.variants": "{a: {old: x}, b: {env: {A: 1}}}"}
    ).plan
    with pytest.raises(UnreadableError):
        _ = plan.measure.repeats
    assert plan.measure.act_at == 0.8
    assert [arm.name for arm in wire_arms(plan)] == ["baseline", "candidate", "b"]


def test_a_place_that_is_not_in_the_file_falls_back_on_what_is_around_it():
    document = parse_plan(COMPLETE, FILE)
    at = document.locate(("measure", "also", 0, "where"))
    assert document.lines[at.line - 1][at.column - 1 :].startswith("{name: polite")


def test_the_complete_plan_is_wired_whole():
    experiment = wire(parse_plan(COMPLETE, FILE).plan, Path())
    change = Edit("router/routes.md", old="Explain your choice.", new="Use one word.")
    assert experiment.arms == [
        Arm("baseline", ref="main"),
        Arm("candidate"),
        Arm("terse", change=change),
    ]
    assert experiment.columns[1:] == [
        Scored("correct", "scorers:same_route", bool),
        Judged("polite", "Is the reply polite?", sees=["message"]),
    ]
    measure = experiment.measure
    assert (measure.act_at, measure.min_effect, measure.guardrail.at_most) == (0.8, 0.1, 0.05)
    assert [measure.metric.where(True, control) for control in (True, False)] == [False, True]


def test_a_column_follows_those_that_it_reads_however_long_the_chain():
    chain = {f"measure.columns.c{n}": f"c{n + 1}" for n in range(1200)}
    plan = read(chain | {"measure.columns.c1200": "acted"}).plan
    names = [column.name for column in wire(plan, Path()).columns]
    assert names == ["acted", "correct", *(f"c{n}" for n in range(1200, -1, -1))]
    assert typing_of(plan).columns["c0"] is bool


def test_column_types_are_stated_or_inferred():
    columns = {
        "share": "words / case.limit",
        "words": "len(output.split())",
        "spare": "case.limit - words",
        "said": "output.text",
        "clean": "said.strip()",
        "stated": "{expr: output.score, type: float}",
        "loop": "loop",
    }
    changes = {f"measure.columns.{name}": text for name, text in columns.items()}
    types = typing_of(read(changes | {"data.types.limit": "int"}).plan).columns
    assert [types[name] for name in columns] == [float, int, int, None, str, float, None]


def test_a_comma_is_blamed_for_an_unknown_key_only_on_a_line_with_other_keys():
    [braces] = read({"goal": "{decision: Ship it, or wait}"}).problems
    [block] = read({"goal.zzz": ""}).problems
    assert "holds a comma" in braces.finding.help
    assert "holds a comma" not in block.finding.help


def test_a_field_is_read_by_a_column_that_sums_inside_a_loop():
    plan = read({"measure.columns.fits": "all(sum(row) < case.limit for row in output.rows)"}).plan
    assert "limit" in wire(plan, Path()).cases.reads
