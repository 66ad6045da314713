"""Reviewing a plan's cases, a run's outputs and a judge's sample, and what the plan then reads."""

import json

import pytest

from scaffolder.cases.labels import read_labels
from scaffolder.cases.loader import load_cases
from scaffolder.cases.pinned import pinned_cases
from scaffolder.errors import ScaffoldError
from scaffolder.review.answers import Answer
from scaffolder.review.opening import review_of_plan
from scaffolder.review.page import batch, batches
from scaffolder.review.plans import ReviewedPlan
from scaffolder.review.review import Scope
from support.commands import scaffold
from support.judged_project import NEW, Project, fair, read_sheet, with_labels
from support.projects import PLAN, app_with_plan
from support.repos import write
from support.reviewing import answer, key_of
from support.server import ModelServer

JUDGED = "polite:\n      judge: Is the reply polite?\n      sees: [message]"
WITH_IDS = PLAN.replace("  inputs:", "  id: id\n  labels: [route]\n  inputs:")
WRITTEN = "id,message,route,labelled_by\n" + "".join(
    f"g{n},{topic} question {n},{topic},model\n" for n, topic in enumerate(["card", "loan"] * 3)
)


@pytest.fixture
def project(tmp_path):
    with ModelServer(fair, key="judge-key-7c1d9e") as server:
        yield Project(tmp_path / "app", server)


def with_a_run(project, *edits, **options):
    """Store a run with no judge, which is quicker, and then give the plan its judge."""
    project.create((JUDGED, "polite: output != 'go away'"), **options).command()
    return project.edit(("polite: output != 'go away'", JUDGED), *edits).folder / "plan.yaml"


def loaded(path):
    plan = ReviewedPlan(path)
    return {case.id: case for case in load_cases(plan.spec, plan.folder)}


def labels_of(path):
    plan = ReviewedPlan(path)
    return read_labels(plan.judged()["polite"], plan.spec, list(plan.cases.values()), plan.folder)


def label_politeness(review, keys):
    for key in keys:
        is_polite = "please" in review.item(key).outputs[0].value
        given = Answer(label="pass" if is_polite else "fail", reason="=By a script.")
        review.save({key: given}, "owner", decides=True)


def test_model_labelled_cases_are_confirmed_corrected_or_left_out(tmp_path):
    plan = app_with_plan(tmp_path, WITH_IDS, {"cases.csv": WRITTEN})
    review = review_of_plan(plan, Scope())
    assert plan.read_text() == WITH_IDS
    assert review.answer_fields[0].choices == ["card", "loan"]
    answer(review, "g0", "pass")
    answer(review, "g1", "fail", right_answer={"route": "none"})
    answer(review, "g2", "fail")
    cases = loaded(plan)
    assert {id: (x.get("route"), x.get("labelled_by"), x.control) for id, x in cases.items()} == {
        "g0": ("card", "person", False),
        "g1": ("none", "person", True),
        "g3": ("loan", "model", False),
        "g4": ("card", "model", False),
        "g5": ("loan", "model", False),
    }
    assert plan.with_name("cases.csv").read_text() == WRITTEN
    assert plan.read_text().replace("  reviews: reviews.jsonl\n", "") == WITH_IDS
    for id in ("g0", "g1", "g2"):
        answer(review_of_plan(plan, Scope()), id, None)
    assert [case.get("labelled_by") for case in loaded(plan).values()] == ["model"] * 6


def test_a_later_edit_of_the_case_file_wins_over_a_review(tmp_path):
    plan = app_with_plan(tmp_path, WITH_IDS, {"cases.csv": WRITTEN})
    review = review_of_plan(plan, Scope())
    for id in ("g0", "g1"):
        answer(review, id, "fail", right_answer={"route": "none"})
    answer(review, "g2", "fail")
    edited = (
        WRITTEN.replace("0,card", "0,gift").replace("question 1", "1").replace("2,card,", "2,x,")
    )
    write(plan.parent, {"cases.csv": edited})
    assert [case.get("route") for case in loaded(plan).values()][:3] == ["gift", "loan", "x"]


@pytest.mark.parametrize(
    ("text", "said"),
    [(None, "there is no file"), ('{"version": 2}\n', "version 2"), ('{"version": 1}\n', "`sets`")],
)
def test_a_file_of_reviews_that_cannot_be_read_stops_the_plan(tmp_path, text, said):
    files = {"reviews.jsonl": text} if text else {}
    plan = app_with_plan(
        tmp_path, PLAN.replace("  inputs:", "  reviews: reviews.jsonl\n  inputs:"), files
    )
    with pytest.raises(ScaffoldError, match=said):
        loaded(plan)


def test_a_failing_output_that_is_pinned_blocks_the_next_run_until_it_is_unpinned(tmp_path):
    cases = WRITTEN + "".join(f"w{n},weather {n},none,\n" for n in range(4)) + "bug,gift,gift,\n"
    plan = app_with_plan(tmp_path, WITH_IDS, {"cases.csv": cases})
    scaffold("run", cwd=tmp_path, expect=0)
    review = review_of_plan(plan, Scope())
    item = review.item(key_of(review, "bug"))
    assert (item.outputs[0].value, item.right_answer) == ({"route": "none"}, {"route": "gift"})
    old = review_of_plan(plan, Scope(arm="baseline"))
    assert old.item(key_of(old, "g1")).outputs[0].value == {"route": "none"}
    answer(review, "bug", "fail", must_pass=True)
    result = json.loads(scaffold("run", "--json", cwd=tmp_path, expect=1).stdout)
    assert result["must_pass"]["failed"] == ["bug"]
    again = review_of_plan(plan, Scope())
    assert again.item(key_of(again, "bug")).must_pass
    answer(again, "bug", "fail", must_pass=False)
    scaffold("run", cwd=tmp_path, expect=0)
    # A case that has been sealed since the run is no longer shown.
    sealed = "  splits: {by: route, dev: [card, none, gift], holdout: [loan]}\n  inputs:"
    plan.write_text(plan.read_text().replace("  inputs:", sealed))
    assert b"loan" not in batch(review_of_plan(plan, Scope()), 0)


@pytest.mark.parametrize(
    ("where", "pinned"),
    [("case.bug", ["g1"]), ("case.get('bug') == true", ["g1"]), ("case.route == 'gift'", None)],
)
def test_a_pin_sets_the_field_that_the_plan_reads(tmp_path, where, pinned):
    rule = f'  must_pass: {{value: correct, where: "{where}"}}\n  act_at:'
    plan = app_with_plan(tmp_path, WITH_IDS.replace("  act_at:", rule), {"cases.csv": WRITTEN})
    review = review_of_plan(plan, Scope())
    assert review.can_pin == bool(pinned)
    answer(review, "g1", "pass", must_pass=True)
    found = pinned_cases(ReviewedPlan(plan).must_pass, [], list(loaded(plan).values()))
    assert [case.id for case in found] == (pinned or [])


def test_a_judges_labels_are_blind_and_correct_it_in_the_next_run(project):
    project.create().run()
    plan = project.folder / "plan.yaml"
    review = review_of_plan(plan, Scope(column="polite"))
    shown = b"".join(batch(review, n) for n in range(batches(review))).decode()
    for hidden in ("baseline", "candidate", "So it reads", "hidden"):
        assert hidden not in shown + review.title
    assert len(review.keys) == 20
    label_politeness(review, review.keys[:12])
    review.save({review.keys[0]: Answer(label="fail")}, "second", decides=False)
    sheet = read_sheet(project.folder / "labels.csv")
    assert [bool(row["label"]) for row in sheet] == [True] * 12 + [False] * 8
    assert sheet[0]["reason"] == "'=By a script."
    scaffold("run", cwd=project.root, env=project.env, expect=0)
    assert [(x.random, x.passed == x.judge_passed) for x in project.table.labels] == [
        (True, True)
    ] * 12

    # A new prompt's outputs continue the sheet, and the first draw's blank end is no skipping.
    write(project.root, {"replies.json": json.dumps(dict.fromkeys(NEW, "please hold"))})
    project.run()
    later = review_of_plan(plan, Scope(column="polite"))
    label_politeness(later, [key for key in later.keys if key not in later.answers()][:10])
    assert [each.random for each in labels_of(plan)] == [True] * 22
    label_politeness(later, later.keys[-1:])
    later.save(dict.fromkeys(later.keys[:6]), "owner", decides=True)
    assert not any(each.random for each in labels_of(plan))


def test_awkward_outputs_keep_their_labels_in_the_sheet(project):
    awkward = [
        "=1+1",
        "'-v' fails",
        " a\r\nb ",
        "",
        "00420",
        "TRUE",
        '{"b": 1,"a":2}',
        "\ud83d",
        "\0",
    ]
    awkward += ['a,"b";\tc', {"é": [None, 0.10]}, "cafe\u0301"]
    plan = with_a_run(project, new=dict(zip(NEW, awkward, strict=True)))
    review = review_of_plan(plan, Scope(column="polite"))
    for key in review.keys:
        review.save({key: Answer(label="fail")}, "owner", decides=True)
    assert len(review_of_plan(plan, Scope(column="polite")).answers()) == 24
    assert len(read_sheet(project.folder / "labels.csv")) == len(labels_of(plan)) == 24


def test_labels_of_ones_own_keep_their_rows_and_their_names(project):
    own = "id;reply;ok;mine\nm00;please wait;yes;kept\nm01;an old reply;no;too\n"
    human = with_labels("{file: own.csv, output: reply, label: ok}")
    plan = with_a_run(project, human, files={"own.csv": own})
    review = review_of_plan(plan, Scope(column="polite"))
    assert [review.item(key).id for key in review.answers()] == ["m00"]
    label_politeness(review, [key for key in review.keys if key not in review.answers()])
    assert [row["mine"] for row in read_sheet(project.folder / "own.csv")[:3]] == [
        "kept",
        "too",
        "",
    ]
    found = labels_of(plan)
    assert (len(found), found[1].case.id, found[-1].reason) == (21, "m01", "=By a script.")


def test_pairs_come_in_either_order_and_are_saved_as_shown(project):
    pairwise = ("judge: Is the reply polite?", "compare: Which reply is more polite?")
    plan = with_a_run(project, pairwise, ("value: polite}", "value: mean(polite)}"))
    review = review_of_plan(plan, Scope(column="polite"))
    chosen = []
    for key in review.keys:
        first, second = (each.value for each in review.item(key).outputs)
        chosen.append("tie" if first == second else "first" if "please" in first else "second")
        review.save({key: Answer(label=chosen[-1])}, "owner", decides=True)
    assert set(chosen) == {"first", "second", "tie"}
    winners = [x.outputs[0 if x.passed else 1].text for x in labels_of(plan)]
    assert winners == ["please wait"] * 12
    with pytest.raises(ScaffoldError, match="first or second or tie"):
        review.save({key: Answer(label="pass")}, "owner", decides=True)
