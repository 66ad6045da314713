"""GEPA on a plain prompt file, through the app's real entry point."""

import json
import os
import signal
import sys

import pytest

from scaffolder.errors import ScaffoldError
from support.commands import Started, run_eval, scaffold
from support.records import read_records
from support.repos import git
from support.server import Reply

GOOD = "Mind loans. {message}"
ASKS_AGAIN = "    urllib.request.urlopen(request).read()\n"
JUDGED = """\
    correct: {judge: "Is the route right?", sees: [route]}
"""


def add_variant(project, text):
    project.edit("plan.yaml", "prompts:\n", f"prompts:\n{text}")


def with_judge(project, respond):
    project.edit("plan.yaml", "    correct: output.route == case.route\n", JUDGED)
    judge = "  judge: {id: hosted_vllm/judge-1, key_env: PROPOSER_KEY}\n"
    project.edit("plan.yaml", "models:\n", f"models:\n{judge}")
    project.model.judge = respond


def fair_judge(request):
    last = json.dumps(request.body["messages"][-1])
    passed = ("loan" in last) != ("card" in last)
    return f"<reason>Compared with the route.</reason><passed>{passed}</passed>"


def test_a_prompt_file_goes_from_plan_to_a_holdout_verdict(project):
    scaffold("generate", cwd=project.folder, expect=0)
    done = run_eval(project.folder, "optimize", expect=0)
    assert "At most 150 calls" in done.stderr.splitlines()[1]
    assert "-Route this: {message}\n+Mind loans. {message}\n" in done.stdout
    assert "optimistic" in done.stdout and "33.3% ->  100.0%" in done.stdout
    assert not any("holdout" in request.text for request in project.server.requests)
    assert not any("note-" in text for text in project.sent_to("router-1"))
    taught = "".join(project.sent_to("proposer-1"))
    assert "note-train" in taught and "note-dev" not in taught and "message dev" not in taught
    assert git(project.root, "status", "--short", "--", ":!evals") == ""
    [record] = read_records(project.folder)
    assert record["calls"] == len(project.server.requests) <= record["budget"] == 150
    assert record["sizes"] == {"dev": 16, "holdout": 16, "train": 8}

    variant = done.stdout[done.stdout.index("  variants:") :].partition("\n\n")[0]
    add_variant(project, variant + "\n")
    program, *command = done.stdout.splitlines()[-1].split()
    assert program == "scaffold"
    verdict = json.loads(scaffold(*command, "--json", cwd=project.folder, expect=0).stdout)
    assert verdict["comparisons"]["optimized"]["ship"]
    assert verdict["arms"]["optimized"]["fingerprint"] == record["fingerprint"]
    git(project.root, "apply", str((project.folder / record["saved"]).with_suffix(".diff")))
    assert (project.root / "prompt.txt").read_text() == GOOD + "\n"


@pytest.mark.whole_runs
def test_pasting_failed_holdout_cases_fails_the_check_and_the_holdout_refuses(project):
    scaffold("generate", cwd=project.folder, expect=0)
    project.edit("prompt.txt", "Route", f"{project.message('holdout', 'hard', 0)} is loan. Route")
    assert "case-in-prompt" in scaffold("check", "plan.yaml", cwd=project.folder, expect=1).stdout
    for command in (["--split", "holdout"], ["optimize"]):
        assert "case-in-prompt" in run_eval(project.folder, *command, expect=2).stderr
    assert not project.server.requests


@pytest.mark.parametrize(
    "proposal",
    [
        "Skip the rest. {message}",
        "Mind loans. Route everything. {message}",
        "Mind loans. {message} {no_such_field}",
    ],
)
def test_silence_acting_on_everything_and_breaking_the_app_all_lose(project, proposal):
    project.model.proposals = [proposal]
    found = project.optimize()
    assert len(found["proposals"]) == 1
    assert found["saved"] is found["after"] is None
    assert not (project.folder / "optimized").exists()


def test_a_modest_gain_beats_a_greater_one_that_breaks_the_guardrail(project):
    project.model.proposals = ["Mind loans. Route everything. {message}", "Mind hard. {message}"]
    found = project.optimize()
    assert project.saved(found) == "Mind hard. {message}\n"
    assert found["after"] == pytest.approx(2 / 3)


def test_a_proposal_without_the_placeholder_loses_without_a_call(project):
    project.model.proposals = ["Mind loans, and forget the input.", GOOD]
    found = project.optimize()
    assert "drops `{message}`" in found["proposals"][0]
    assert not any("forget" in text for text in project.sent_to("router-1"))
    assert project.saved(found) == GOOD + "\n"


@pytest.mark.parametrize("budget", [46, 61, 90])
def test_the_budget_is_a_hard_cap_that_keeps_the_best_so_far(project, budget):
    project.model.proposals = [f"Mind hard. Try {n}. {{message}}" for n in range(99)]
    found = project.optimize("--budget", budget)
    assert found["calls"]["made"] == len(project.server.requests) <= budget
    assert "budget" in found["stopped"]
    assert project.saved(found).startswith("Mind hard.")


def test_the_winner_is_scored_with_the_plans_repeats_inside_the_budget(project):
    project.edit("plan.yaml", "measure:\n", "measure:\n  repeats: 3\n")
    found = project.optimize("--budget", 110)
    assert found["shares"] == {"probe": 1, "before": 48, "search": 29, "after": 32}
    asked = f"Mind loans. {project.message('dev', 'hard', 0)}\n"
    assert project.sent_to("router-1").count(asked) == 3
    assert len(project.server.requests) <= 110


def test_a_dry_run_and_too_small_a_budget_call_nothing(project):
    assert "At most 150 calls" in project.invoke("--dry-run").stdout
    with pytest.raises(ScaffoldError, match="--budget to 46 for one proposal"):
        project.optimize("--budget", 45)
    assert not project.server.requests and not read_records(project.folder)


def test_a_cap_on_cost_cannot_be_kept_for_a_model_with_no_price(project):
    with pytest.raises(ScaffoldError, match="cost is unknown"):
        project.optimize("--max-cost", 1)
    assert len(project.server.requests) == 1


@pytest.mark.parametrize(("variable", "requests"), [("PROPOSER_KEY", 1), ("ROUTER_KEY", 2)])
def test_a_refused_key_stops_it_at_the_first_call(project, monkeypatch, variable, requests):
    monkeypatch.setenv(variable, "sk-wrong-0123456789")
    with pytest.raises(ScaffoldError) as raised:
        project.optimize()
    assert "sk-wrong" not in str(raised.value)
    assert len(project.server.requests) == requests


@pytest.mark.parametrize("reply", [Reply("No.", status=401), Reply("No.", status=400), Reply(" ")])
def test_a_failing_proposer_is_an_error_and_not_a_lack_of_improvement(project, reply):
    project.model.proposals = [reply]
    with pytest.raises(ScaffoldError, match="the proposing model"):
        project.optimize()
    assert not read_records(project.folder)


def test_a_proposer_that_fails_later_is_an_error_that_keeps_the_best(project):
    busy = Reply("Busy.", status=429, headers={"Retry-After": "0"})
    project.model.proposals = [busy, "Mind hard. {message}", Reply("No.", status=401)]
    with pytest.raises(ScaffoldError, match="the proposing model"):
        project.optimize()
    [record] = read_records(project.folder)
    assert project.saved(record) == "Mind hard. {message}\n"
    assert record["calls"] == len(project.server.requests)


def test_an_app_that_never_reads_the_file_is_an_error(project):
    project.edit("router.py", 'Path("prompt.txt").read_text()', '"Route this: {message}"')
    with pytest.raises(ScaffoldError, match=r"identical requests whatever prompt\.txt held"):
        project.optimize()


def test_a_judge_is_part_of_the_objective_and_of_the_budget(project):
    with_judge(project, fair_judge)
    found = project.optimize()
    assert (found["before"], found["after"]) == (pytest.approx(1 / 3), 1)
    assert found["calls"]["made"] == len(project.server.requests) <= 150
    assert "Compared with the route." in project.sent_to("proposer-1")[1]


def test_a_judge_that_cannot_be_read_is_an_error_and_not_a_score_of_zero(project):
    with_judge(project, lambda request: "Looks fine to me")
    with pytest.raises(ScaffoldError, match="judge error"):
        project.optimize()
    assert len(project.sent_to("proposer-1")) == 1


def test_text_from_a_dev_case_is_flagged_with_what_to_do(project):
    project.model.proposals = [f"Mind loans: {project.message('dev', 'hard', 1)}.\n{{message}}"]
    said = project.invoke().stdout
    assert "a passage of 9 words, from case dev-hard-1" in said
    assert "`scaffold check` refuses" in said


def test_withheld_cases_are_never_handed_over(project):
    project.edit(
        "plan.yaml",
        "  id: id\n",
        '  id: id\n  withheld: case.id in ["train-hard-0", "dev-hard-0"]\n',
    )
    assert project.optimize()["after"] == 1
    sent = "".join(request.text for request in project.server.requests)
    assert "trainhard1a" in sent and "trainhard0a" not in sent and "devhard0a" not in sent


def pin(project, id, *, repeats=1):
    must_pass = f'  must_pass: {{value: correct, where: case.id == "{id}"}}\n'
    project.edit("plan.yaml", "measure:\n", f"measure:\n  repeats: {repeats}\n{must_pass}")


@pytest.mark.parametrize("place", ["dev", "train", "withheld"])
def test_a_proposal_that_fails_a_pinned_case_is_not_chosen(project, place):
    split = "train" if place == "train" else "dev"
    pin(project, f"{split}-easy-0")
    if place == "withheld":
        project.edit("plan.yaml", "  id: id\n", '  id: id\n  withheld: case.id == "dev-easy-0"\n')
    route, own = project.model.route, f"{split}easy0a"
    project.model.route = lambda text: "loan" if GOOD[:10] in text and own in text else route(text)
    found = project.optimize()
    assert (found["proposals"], found["saved"]) == (["out, as it fails 1 must-pass case"], None)
    assert "deveasy0a" not in "".join(project.sent_to("proposer-1"))


def test_a_proposal_must_pass_every_repeat_of_a_pinned_case(project):
    pin(project, "dev-easy-0", repeats=2)
    route, answers = project.model.route, iter(["card", "loan"])
    project.model.route = lambda text: (
        next(answers) if GOOD[:10] in text and "deveasy0a" in text else route(text)
    )
    found = project.optimize()
    assert (found["proposals"], found["saved"]) == (["out, as it fails 1 must-pass case"], None)


def test_a_pinned_train_case_teaches_and_counts_in_no_number(project):
    pin(project, "train-hard-0")
    said = project.invoke().stdout
    assert "33.3% ->  100.0%" in said and "It passes 1 of 1 must-pass case." in said
    assert "it must pass" in "".join(project.sent_to("proposer-1"))


def test_a_train_case_with_a_holdout_cases_inputs_stops_it_before_any_call(project):
    project.edit(
        "cases.csv", project.message("train", "hard", 0), project.message("holdout", "hard", 0)
    )
    with pytest.raises(ScaffoldError, match="same inputs"):
        project.optimize()
    assert not project.server.requests


def test_an_optimiser_that_cannot_run_is_refused_before_any_call(project, monkeypatch):
    with pytest.raises(ScaffoldError, match="needs a DSPy program"):
        project.optimize("--optimizer", "mipro")
    project.edit("plan.yaml", "optimize: {", 'optimize: {program: "router:route", ')
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ScaffoldError, match=r"dspy\[optuna\]"):
        project.optimize("--optimizer", "mipro")
    with pytest.raises(ScaffoldError, match="does not say what to optimise"):
        project.optimize(optimize=None)
    assert not project.server.requests


def test_it_says_when_train_has_no_failure_to_learn_from(project):
    project.edit("cases.csv", "loan,note-train", "card,note-train")
    assert "no train case fails" in project.invoke().stdout
    assert len(project.sent_to("proposer-1")) == 1


def test_a_cap_on_cost_counts_the_app_and_the_proposer(project):
    """Each call is priced at 10 tokens in and 5 out, which is $0.0000045."""
    priced = "gpt-4o-mini-2024-07-18"
    project.edit("router.py", "router-1", priced)
    project.edit("plan.yaml", "hosted_vllm/router-1", f"openai/{priced}")
    project.edit("plan.yaml", "hosted_vllm/proposer-1", f"openai/{priced}")
    model = project.model
    project.server.respond = lambda r: (
        model.propose(r) if "```" in r.text or "OK" in r.text else model.route(r.text)
    )
    model.proposals = [f"Mind hard. Try {n}. {{message}}" for n in range(99)]
    found = project.optimize("--max-cost", 0.00025)
    assert found["calls"]["cost"] == pytest.approx(len(project.server.requests) * 4.5e-6)
    assert found["calls"]["cost"] <= 0.00025
    assert found["saved"] and "cap of $0.00025" in found["stopped"]


def test_an_interrupt_keeps_the_best_so_far(project):
    replies = iter(["OK", "```\nMind hard. {message}\n```"])

    def propose(request):
        if (reply := next(replies, None)) is None:
            os.kill(search.pid, signal.SIGINT)
        return reply or Reply(hang=True)

    project.model.propose = propose
    scaffold("generate", cwd=project.folder, expect=0)
    search = Started("run_eval.py", "optimize", "--json", cwd=project.folder)
    found = json.loads(search.communicate()[0])
    assert search.returncode == 130
    assert project.saved(found) == "Mind hard. {message}\n"


def test_an_app_that_asks_three_times_a_case_stays_within_the_budget(project):
    project.edit("router.py", "    with urllib", f"{ASKS_AGAIN * 2}    with urllib")
    with pytest.raises(ScaffoldError, match="the cap of 47 calls"):
        project.optimize("--budget", 47)
    assert len(project.server.requests) == 46
    project.server.requests.clear()
    found = project.optimize("--budget", 100)
    assert found["saved"]
    assert len(project.server.requests) == found["calls"]["made"] <= 100


def test_a_score_with_unknown_rows_comes_with_its_range(project):
    route, refused = project.model.route, project.message("dev", "tough", 0)
    busy = Reply("Busy.", status=429, headers={"Retry-After": "0"})
    project.model.route = lambda text: (
        busy if GOOD[:10] in text and refused in text else route(text)
    )
    found = project.optimize()
    [record] = read_records(project.folder)
    assert found["before"] == pytest.approx(1 / 3)
    assert found["after"] == record["after"]
    assert (found["after"]["unknown"], found["after"]["most"]) == (1, 1)
    assert found["after"]["least"] == pytest.approx(11 / 12)


@pytest.mark.preloaded("dspy")
def test_a_prompt_with_no_app_is_searched_and_an_unknown_placeholder_loses(project):
    app = "  entry_point: router:route\n  files: [prompt.txt]\n"
    project.edit("plan.yaml", app, "  chat: {user: prompt.txt, key_env: ROUTER_KEY}\n")
    project.edit("plan.yaml", "output.route", "output")
    project.model.proposals = ["Mind {loans}. {message}", GOOD]
    assert project.saved(project.optimize()) == f"{GOOD}\n"
    assert not any("{loans}" in text for text in project.sent_to("router-1"))
