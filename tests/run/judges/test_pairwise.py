"""A `compare` column, from the plan to the verdict, against a scripted judge."""

import json

import pytest

from scaffolder.generate.starter.bundled_examples import build_example
from support.commands import run_eval, scaffold
from support.judged_project import MESSAGES, read_sheet, shown, with_labels, write_sheet
from support.server import ModelServer

COMPARE = [
    ("judge: Is the reply polite?", "compare: Which reply is more polite?"),
    ("value: polite}", "value: mean(polite)}"),
]
OLD = {m: f"please {m}" if n < 3 else f"no {m}" for n, m in enumerate(MESSAGES)}
NEW = {m: f"please {m}" for m in MESSAGES}


def choice(better):
    return json.dumps({"reason": "So it reads.", "better": better})


def politer(first, second):
    first, second = "please" in first, "please" in second
    return "tie" if first == second else "first" if first else "second"


def fair(request):
    return choice(politer(*(shown(request, f'output name="{x}"') for x in ("first", "second"))))


def test_each_differing_pair_is_judged_in_both_orders_once(project, server):
    server.respond = fair
    project.create(*COMPARE, old=OLD, new=NEW)
    assert "25" in project.command("--dry-run", expect=0).stdout  # Two for each case, and a trial.
    text = " ".join(project.command(expect=0).stdout.split())
    assert "Ship candidate: better" in text
    assert "preferred candidate on 9 cases and the baseline on 0, with 3 ties" in text
    assert len(server.requests) == 1 + 2 * 9
    assert not any(
        word in request.text for request in server.requests for word in ("baseline", "hidden")
    )
    assert project.table.column("candidate", "polite") == [0.5] * 3 + [1] * 9
    assert project.table.column("baseline", "polite") == [0.5] * 12
    assert project.run()["calls"]["judge_made"] == 0
    project.command("--check", expect=0)
    assert len(server.requests) == 1 + 2 * 9 + 1


def test_a_judge_that_always_takes_the_first_names_no_winner_and_clears_nothing(project, server):
    server.respond = lambda request: choice("first")
    result = project.create(*COMPARE, old=OLD, new=NEW).run()
    assert result["comparisons"]["candidate"]["verdict"] == "inside_noise"
    assert any("9 of 9 pairs" in note for note in result["notes"])
    project.edit(("min_effect: 10pp", "min_effect: 20pp\n  aim: no_worse"))
    decision = project.run(expect=3)["comparisons"]["candidate"]
    assert "same position" in decision["blockers"][0]
    gate = "{name: lost, value: polite == 0, at_most: 10%}"
    project.edit(("aim: no_worse", "aim: better"), ("{none: A test}", gate))
    assert "same position" in project.run(expect=3)["comparisons"]["candidate"]["blockers"][0]


def test_a_crash_of_the_baseline_is_unknown_or_a_win_as_the_plan_says(project, server):
    server.respond = fair
    old = {message: reply for message, reply in OLD.items() if message != MESSAGES[0]}
    new = {message: reply for message, reply in NEW.items() if message != MESSAGES[1]}
    project.create(*COMPARE, old=old, new=new)
    figure = project.run(expect=None)["arms"]["candidate"]["numbers"]["polite"]
    assert (figure["least"], figure["most"]) == (9.5 / 12, 11.5 / 12)
    project.edit(("act_at:", "on_error: fail\n  act_at:"))
    assert project.run()["arms"]["candidate"]["numbers"]["polite"]["value"] == 10.5 / 12


def test_a_blind_sheet_rates_the_judge_and_corrects_it(project, server):
    """People take the judge's side, except on the last three cases."""
    server.respond = fair
    project.create(*COMPARE, old=OLD, new=NEW).run()
    assert "first, second or tie" in project.command("label", expect=0).stdout
    rows = read_sheet(sheet := project.folder / "labels.csv")
    assert len(rows) == 12
    for row in rows:
        pair = row["first_output"], row["second_output"]
        row["label"] = politer(*pair) if row["case_id"] < "m09" else politer(*pair[::-1])
    assert {row["label"] for row in rows if "m03" <= row["case_id"] < "m09"} == {"first", "second"}
    write_sheet(sheet, rows)
    result = project.edit(with_labels()).run()
    figure = result["arms"]["candidate"]["numbers"]["polite"]
    assert (figure["raw"]["value"], figure["value"]) == (10.5 / 12, 7.5 / 12)
    assert result["comparisons"]["candidate"]["delta"] == 1.5 / 12
    assert result["calls"]["judge_made"] == 0
    [judge] = result["judges"]
    assert (judge["accuracy"]["labels"], judge["accuracy"]["ties"], judge["disagreed"]) == (9, 3, 3)
    assert judge["standing"] == "too_few_labels"
    project.command(expect=0)
    assert "a person saw a loss" in project.command("report", "--format=text", expect=0).stdout


def test_a_search_is_refused_before_any_call(project, server):
    search = ("baseline: main}", "baseline: main, optimize: {file: replies.json}}")
    splits = ("  id: id\n", "  id: id\n  splits: {field: split}\n")
    rows = (f"m{n},{m},{'dev' if n % 2 else 'train'}\n" for n, m in enumerate(MESSAGES))
    project.create(
        *COMPARE, search, splits, files={"cases.csv": "id,message,split\n" + "".join(rows)}
    )
    assert "compares two arms" in project.command("optimize", expect=2).stderr
    assert not server.requests


@pytest.mark.preloaded("openai")
def test_the_summariser_example_ships_the_summaries_that_the_judge_prefers(tmp_path):
    def respond(request):
        if request.model.startswith("claude"):
            first = shown(request, 'output name="first"')
            return choice("first" if first.startswith("Next") else "second")
        return "Next, call them." if "must do next" in request.text else "They have a problem."

    plan = build_example("summariser", tmp_path)
    scaffold("generate", plan, cwd=tmp_path, expect=0)
    with ModelServer(respond) as server:
        done = run_eval(plan.parent, env=server.env(), expect=0)
    assert "Ship candidate: better" in done.stdout
    assert "on 30 cases and the baseline on 0" in " ".join(done.stdout.split())
