"""`scaffold align`, against a judge that is only as good as its rubric."""

import json
import re

import pytest

from support.commands import scaffold
from support.judged_project import Project, shown, verdict, with_labels
from support.server import ModelServer, Reply

MESSAGES = [f"message {n}" for n in range(60)]
REPLIES = ("please wait", "go away", "please go away")
OUTPUTS = {message: f"{REPLIES[n % 3]} #{n}" for n, message in enumerate(MESSAGES)}
CASES = "id,message,split\n" + "".join(
    f"m{n},{message},{'dev' if n < 54 else 'holdout'}\n" for n, message in enumerate(MESSAGES)
)
LABELS = "case_id,output,label,reason\n" + "".join(
    f"m{n},{output},{'fail' if n % 3 else 'pass'},reason {n}.\n"
    for n, output in enumerate(OUTPUTS.values())
)
BETTER = "Is the reply polite? Fail one that sends the customer away."


def is_rewriting(request):
    return "<criterion>" not in request.text


def model(rewrite):
    def respond(request):
        if is_rewriting(request):
            return f"Here it is.\n```\n{rewrite}\n```"
        rubric, output = shown(request, "criterion"), shown(request, "output")
        if "by heart" in rubric:
            return verdict(f"#{output.partition('#')[2]};" not in rubric and "please" in output)
        return verdict("please" in output and not ("away" in rubric and "away" in output))

    return respond


@pytest.fixture
def project(tmp_path):
    with ModelServer(model(BETTER), key="judge-key-7c1d9e") as server:
        yield Project(tmp_path / "app", server).create(
            with_labels(),
            ("  id: id\n", "  id: id\n  splits: {field: split}\n"),
            old=dict.fromkeys(MESSAGES, "no"),
            new=OUTPUTS,
            files={"cases.csv": CASES, "labels.csv": LABELS},
        )


def align(project, *arguments, expect=0):
    return scaffold("align", *arguments, cwd=project.root, env=project.env, expect=expect)


def numbers_in(requests):
    return {int(n) for request in requests for n in re.findall(r"#(\d+)", request.text)}


def test_a_real_gain_is_adopted_and_only_unseen_labels_vouch_for_it(project):
    planned = json.loads(align(project, "--dry-run", "--json").stdout)
    assert project.server.requests == []
    stopped = align(project, "--max-calls", "10", expect=2)
    assert "cap of 10 calls" in stopped.stderr and len(project.server.requests) == 10

    result = json.loads(align(project, "--column", "polite", "--json").stdout)
    requests = list(project.server.requests)
    assert len({request.raw for request in requests}) == len(requests) <= planned["most_calls"]
    unseen = planned["labels"]["unseen"]
    tested = numbers_in(requests[-unseen:])
    assert len(tested) == unseen and tested.isdisjoint(numbers_in(requests[: -2 * unseen]))
    assert max(numbers_in(requests)) < 54
    assert all("reason " in request.text for request in filter(is_rewriting, requests))
    wrong = sum(n % 3 == 2 for n in tested)
    assert (result["before"]["wrong_passes"], result["after"]["errors"]) == (wrong, 0)
    assert result["gain"] and result["p_value"] == pytest.approx(0.5**wrong)
    saved = project.folder / result["saved"]
    assert f"@{result['saved']}" in (project.folder / "plan.yaml").read_text()
    assert "Is the reply polite?\n" in {file.read_text() for file in saved.parent.iterdir()}

    project.edit()
    notes = project.run(expect=None)["notes"]
    assert {int(label.case_id[1:]) for label in project.table.labels} == tested
    assert all(label.random for label in project.table.labels)
    assert [note for note in notes if "rubric" in note] == [
        f"The rubric of `polite` was learned from cases that hold {54 - unseen} labels. "
        "Those neither test nor correct its judge."
    ]
    later = project.server.requests[len(requests) :]
    assert {shown(request, "criterion") for request in later} == {BETTER}
    assert numbers_in(later).isdisjoint(tested)

    saved.write_text(saved.read_text().replace("polite?", "courteous?"))
    notes = project.run(expect=None)["notes"]
    assert len(project.table.labels) == unseen
    assert any(note.startswith("3 rubrics for `polite` have been tried") for note in notes)


def test_a_rewrite_that_only_fits_the_searched_labels_is_not_adopted(project):
    before = (project.folder / "plan.yaml").read_text()
    project.server.respond = model("Which answer is better?")  # `check` would refuse this one.
    assert "No rewrite beat it" in align(project, "--rewrites", "1").stdout
    assert not any("Which answer" in request.text for request in project.server.requests)

    requests = project.server.requests
    searched = numbers_in(requests[: requests.index(next(filter(is_rewriting, requests)))])
    project.server.respond = model("by heart " + "".join(f"#{n};" for n in searched if n % 3))
    said = align(project, "--rewrites", "2").stdout
    assert "No gain was found" in said and "no fewer errors on unseen labels" in said
    assert (project.folder / "plan.yaml").read_text() == before
    assert not (project.folder / "rubrics").exists()


def test_a_rewriting_model_that_is_refused_is_an_error_and_no_finding(project):
    judge = project.server.respond
    project.server.respond = lambda r: Reply("No.", status=400) if is_rewriting(r) else judge(r)
    done = align(project, expect=2)
    assert "the model that rewrites the rubric failed" in done.stderr and not done.stdout


def test_too_few_labels_and_an_unknown_column_are_refused_before_any_call(project):
    assert "did you mean `polite`" in align(project, "--column", "polit", expect=2).stderr
    (project.folder / "labels.csv").write_text("\n".join(LABELS.splitlines()[:13]))
    assert "labels on 12 cases are too few" in align(project, expect=2).stderr
    assert project.server.requests == []


def test_a_pairwise_judge_is_aligned_in_both_orders(project):
    def choosing(request):
        if is_rewriting(request):
            return "```\nWhich reply is kinder? Prefer the one that says please.\n```"
        is_first = "please" in shown(request, 'output name="first"')
        knows = "Prefer" in shown(request, "criterion")
        return json.dumps({"reason": "", "better": "first" if is_first or not knows else "second"})

    pairs = "".join(
        f"m{n},go #{n},please #{n},second\n" if n % 2 else f"m{n},please #{n},stop #{n},first\n"
        for n in range(30)
    )
    (project.folder / "labels.csv").write_text(f"case_id,first_output,second_output,label\n{pairs}")
    plan = (project.folder / "plan.yaml").read_text().replace(", reason: reason", "")
    plan = plan.replace("judge: Is the reply polite?", "compare: Which reply is kinder?")
    (project.folder / "plan.yaml").write_text(plan.replace("value: polite", "value: mean(polite)"))
    project.server.respond = choosing
    result = json.loads(align(project, "--json").stdout)
    assert (result["before"]["agreement"], result["after"]["agreement"]) == (0.5, 1)
    assert f'compare: "@{result["saved"]}"' in (project.folder / "plan.yaml").read_text()
