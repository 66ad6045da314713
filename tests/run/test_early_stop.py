"""`--stop-early`, from the command line to the history."""

import json

from support.commands import scaffold
from support.evals import cases, number_in
from support.judged_project import Project, fair, with_labels
from support.repos import write
from support.server import ModelServer

IN_PLAN = ("  act_at: 60%", "  stop_early: true\n  act_at: 60%")


def verdict(result):
    return result["comparisons"]["candidate"]["verdict"]


def asked(result):
    return {text.split()[-1] for text in result["sent"]}


def test_a_run_stops_and_later_runs_pay_only_for_what_is_new(make_eval):
    shop = make_eval(count=120, plan=[IN_PLAN])
    first = shop.run(expect=0)
    ran = first["stopped_early"]["ran"]
    assert first["stopped_early"] == {"ran": ran, "of": 120}
    assert (verdict(first), first["cases"], len(first["sent"])) == ("better", ran, 2 * ran)
    assert first["arms"]["candidate"]["numbers"]["right"]["denominator"] == ran < 100
    assert f"{2 * ran} of {2 * ran} calls" in first["said"]

    again = shop.run()
    assert (again["sent"], again["comparisons"]) == ([], first["comparisons"])
    [summary] = shop.folder.glob(".scaffold/latest/*.md")
    assert f"stopped after {ran} of 120 cases" in summary.read_text()

    full = shop.run("--no-stop-early")
    assert (full["stopped_early"], len(full["sent"])) == (None, 2 * (120 - ran))
    assert not any("draw" in note for note in full["notes"])
    for edit in [{}, {"shop/notes.py": "# This runs the app again, under replay."}]:
        write(shop.root, edit)
        later = shop.run()
        assert (later["stopped_early"], later["cases"], later["sent"]) == (None, 120, [])

    assert shop.command("history").stdout.count("(stopped early)") == 2
    status = json.loads(shop.command("status", "--json").stdout)
    assert status["shipped"]["stopped_early"] == first["stopped_early"]
    assert status["shift"]["test"] == "two_samples"

    write(shop.root, {"shop/prompt.txt": "newer"})
    mended = shop.run()
    assert mended["stopped_early"]
    assert len(asked(mended) & asked(first)) < ran * 0.7, "a new prompt meets other cases"
    done = scaffold("run", "--json", "--no-stop-early", cwd=shop.root, env=shop.env, expect=0)
    assert json.loads(done.stdout)["cases"] == 120


def test_a_change_to_a_rare_path_is_not_said_to_miss_the_model(make_eval, server):
    app = "def answer(question): return ask(f'{PROMPT * (question == RARE)} {question}')\n"
    no_worse = ("min_effect: 10pp", "min_effect: 20pp\n  aim: no_worse")
    app += "RARE = os.environ['RARE']"
    shop = make_eval(count=70, app=app, plan=[IN_PLAN, no_worse])
    never = shop.run(env={"RARE": "none"})
    assert (never["stopped_early"], verdict(never)) == (None, "no_verdict")
    last = server.requests[-1]
    rarely = shop.run("--fresh", env={"RARE": f"q{number_in(last)}"})
    assert (rarely["doubts"], verdict(rarely)) == ({}, "no_worse")


def test_a_holdout_runs_in_full(make_eval):
    splits = ("  id: id", "  id: id\n  splits: {field: split}")
    shop = make_eval(count=1)
    header, *lines = cases(range(80)).splitlines()
    lines = [f"{line},{'holdout' if n >= 20 else 'dev'}\n" for n, line in enumerate(lines)]
    write(shop.folder, {"cases.csv": f"{header},split\n{''.join(lines)}"})
    shop.replan(splits)
    result = shop.run("--split", "holdout", "--stop-early")
    assert (result["stopped_early"], result["cases"]) == (None, 60)
    assert "Every case ran, as only a dev run stops early." in result["notes"]


def test_a_timed_run_keeps_families_whole_and_warms_up_only_when_it_has_to_call(make_eval):
    gate = "also: [{name: slow, value: seconds > 60, at_most: 20%}]\n  resample: kind\n  act_at"
    shop = make_eval(count=1, plan=[("act_at", gate)])
    lines = "".join(f"c{n},q{n},a{n},k{n // 3}\n" for n in range(240))
    write(shop.folder, {"cases.csv": f"id,question,answer,kind\n{lines}"})
    first = shop.run("--stop-early")
    assert first["stopped_early"]["ran"] == 3 * first["units"] == len(asked(first))
    again = shop.run("--stop-early")
    assert (again["stopped_early"], again["sent"]) == (first["stopped_early"], [])


def test_a_judge_grades_only_the_cases_that_ran_unless_labels_correct_it(tmp_path):
    messages = [f"message {n}" for n in range(60)]
    files = {
        "cases.csv": "id,message\n" + "".join(f"m{n},{x}\n" for n, x in enumerate(messages)),
        "labels.csv": "id,output,label\nm1,please,pass\n",
    }
    old, new = dict.fromkeys(messages, "please"), dict.fromkeys(messages, "no")
    with ModelServer(fair, key="judge-key-7c1d9e") as server:
        project = Project(tmp_path / "app", server)
        project.create(("  act_at", "  stop_early: true\n  act_at"), old=old, new=new, files=files)
        result = project.run(expect=1)
        assert (verdict(result), result["stopped_early"]) == ("worse", {"ran": 50, "of": 60})
        assert len(server.requests) == 1 + 2 * 50
        project.edit(with_labels("{file: labels.csv, random_sample: true}"))
        result = project.run(expect=1)
    assert result["stopped_early"] is None
    assert any("could not stop early: people's labels" in note for note in result["notes"])
