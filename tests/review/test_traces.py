"""Reviewing a file of traces: the case file that results, the holdout, merging and the server."""

import json
import random
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from scaffolder.cases.loader import load_cases
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.review.answers import Answer
from scaffolder.review.merging import FORMAT, merge, read_sent_back
from scaffolder.review.opening import review_of_file
from scaffolder.review.review import Scope
from support.commands import scaffold
from support.projects import PLAN, app_with_plan
from support.reviewing import answer, key_of, read_lines, serving, trace, write_lines


@pytest.fixture
def traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_lines(tmp_path / "traces.jsonl", map(trace, range(8)))


def ids(review):
    return [review.item(key).id for key in review.keys]


def sent_back(folder, answers, **changes):
    sent = {"format": FORMAT, "version": 1, "scope": {}, "reviewer": "second", "answers": answers}
    return read_sent_back(write_lines(folder / "answers.json", [sent | changes]))


def test_answered_traces_become_cases_and_the_source_is_untouched(traces):
    before, review = traces.read_bytes(), review_of_file(traces, Scope())
    assert not review.path.exists()
    answer(review, "t0", "pass")
    answer(review, "t1", "fail", failure="late", right_answer={"expected": "No."}, must_pass=True)
    answer(review, "t2", "fail")
    answer(review, "t3", "pass")
    answer(review, "t3", None)
    rows = read_lines(review.path)
    assert [(x["id"], x["expected"], x["failure"], x["must_pass"]) for x in rows] == [
        ("t0", "Order 7000 has shipped.", None, False),
        ("t1", "No.", "late", True),
        ("t2", None, None, False),
    ]
    assert rows[0].items() >= trace(0).items()
    assert "No right answer was given for 1 failing trace." in next(review.advice())
    assert traces.read_bytes() == before


@pytest.mark.parametrize(("output", "logged"), [("logged_output", "@@a.txt"), ("output", "@a.txt")])
def test_text_that_looks_like_a_fixture_reads_no_file(traces, output, logged):
    traces.with_name("a.txt").write_text("private")
    write_lines(traces, [{"id": id, "input": logged, output: logged} for id in "xy"])
    review = review_of_file(traces, Scope())
    assert review.item(review.keys[0]).inputs == {"input": "@a.txt"}
    answer(review, "x", "pass")
    answer(review, "y", "fail", right_answer={"expected": "@./a.txt"})
    spec = Cases(files=[review.path.name], inputs={"input": "input"}, id="id", labels=["expected"])
    found = [(x.get("input"), x.get("expected")) for x in load_cases(spec, traces.parent)]
    assert found == [("@a.txt", "@a.txt"), ("@a.txt", "@./a.txt")]
    typed = [first.right_answer for first, *_ in review.answers().values()]
    assert typed == [{}, {"expected": "@./a.txt"}]


def test_edits_by_hand_and_answers_outlive_a_new_import(traces):
    review = review_of_file(traces, Scope())
    answer(review, "t0", "pass")
    answer(review, "t1", "pass")
    first, second = read_lines(review.path)
    write_lines(review.path, [first | {"input": "A name taken out.", "expected": "Mine."}, second])
    answer(review, "t2", "pass")
    write_lines(traces, [trace(n, feedback={"stars": 2}) for n in (5, 0, 2)])
    again = review_of_file(traces, Scope())
    assert again.answers()[key_of(again, "t0")][0].right_answer == {"expected": "Mine."}
    answer(again, "t0", "fail")
    rows = read_lines(review.path)
    assert [row["id"] for row in rows] == ["t0", "t1", "t2"]
    assert (rows[0]["input"], rows[0]["expected"]) == ("A name taken out.", None)


def test_any_sequence_of_answers_by_three_people_reads_back_as_given(traces):
    chance, review = random.Random(1), review_of_file(traces, Scope())
    said = {key: {} for key in review.keys}
    for _ in range(150):
        key, who = chance.choice(review.keys), chance.choice(["owner", "second", "third"])
        given = Answer(label=chance.choice(["pass", "fail"]), reason=str(chance.random()))
        given = chance.choice([given, given, None])
        review.save({key: given}, who, decides=who == "owner")
        said[key][who] = given and (given.label, given.reason)
    stored = review_of_file(traces, Scope()).answers()
    for key, own in said.items():
        found = {each.reviewer: (each.label, each.reason) for each in stored.get(key, [])}
        assert found == {who: each for who, each in own.items() if each}
        assert "owner" not in list(found)[1:]


def test_the_order_is_random_and_a_larger_sample_begins_with_a_smaller(traces):
    whole = ids(review_of_file(traces, Scope()))
    assert sorted(whole) == [f"t{n}" for n in range(8)] != whole
    assert ids(review_of_file(traces, Scope(cases=3))) == whole[:3]
    assert ids(review_of_file(traces, Scope(seed=1))) != whole


def test_traces_that_a_holdout_was_drawn_from_are_never_shown(traces):
    splits = "  splits: {by: session, dev: [s3], holdout: [s0]}\n  source:"
    cases = 'message,route,session\n"where is  ORDER 7004?",card,s0\nWhere is order 7006?,loan,s3\n'
    app_with_plan(traces.parent, PLAN.replace("  source:", splits), {"cases.csv": cases})
    quoting = trace(9, messages=trace(4)["messages"] + trace(9)["messages"][1:])
    write_lines(traces, [*map(trace, range(8)), quoting, trace(10, split="Holdout")])
    review = review_of_file(traces, Scope())
    assert sorted(ids(review)) == ["t2", "t3", "t5", "t6", "t7"]
    assert review.notes == ["Left out 5 traces of a holdout."]
    own = review_of_file(traces.parent / "evals/router/cases.csv", Scope())
    assert [own.item(key).inputs for key in own.keys] == [{"message": "Where is order 7006?"}]


@pytest.mark.parametrize("broken", ["{by: session, holdout: [s0], dve: [s1]}", "{by: [session"])
def test_no_trace_is_shown_while_a_plans_holdout_cannot_be_read(traces, broken):
    app_with_plan(traces.parent, PLAN.replace("  source:", f"  splits: {broken}\n  source:"))
    with pytest.raises(ScaffoldError, match=r"cannot tell which traces .* has sealed"):
        review_of_file(traces, Scope())


def test_merging_twice_changes_nothing_and_a_withdrawn_answer_goes(traces):
    review = review_of_file(traces, Scope())
    one, two, *_ = review.keys
    review.save({one: Answer(label="pass")}, "owner", decides=True)
    answers = {one: {"label": "fail"}, two: {"label": "pass"}, "gone": {"label": "pass"}}
    assert merge(review, sent_back(traces.parent, answers)) == (2, 1, [one], 1, 0)
    before = review.path.read_bytes()
    merge(review, sent_back(traces.parent, answers))
    assert review.path.read_bytes() == before
    assert merge(review, sent_back(traces.parent, {two: None})).replaced == 1
    assert [each.label for each in review.answers()[one]] == ["pass", "fail"]
    assert two not in review.answers()


@pytest.mark.parametrize(
    ("answers", "changes", "said"),
    [
        ({}, {"version": 2}, "has version 2"),
        ({}, {"format": "other"}, "does not hold a review's answers"),
        ({}, {"reviewer": " "}, "`reviewer`"),
        ({"x": {"label": "maybe"}}, {}, "`answers.x.label`"),
        ({"x": {"label": "pass"}}, {}, "none of second's answers"),
    ],
)
def test_a_file_that_is_not_this_reviews_is_refused(traces, answers, changes, said):
    review = review_of_file(traces, Scope())
    with pytest.raises(ScaffoldError, match=said):
        merge(review, sent_back(traces.parent, answers, **changes))
    assert not review.path.exists()


def test_a_damaged_file_of_answers_is_named_with_its_line_and_left_alone(traces):
    review = review_of_file(traces, Scope())
    answer(review, "t0", "pass")
    answer(review, "t1", "fail")
    damaged = review.path.read_text().replace('"label":"fail"', '"label":"flail"')
    review.path.write_text(damaged)
    with pytest.raises(ScaffoldError, match=r"reviewed.jsonl:2: this answer cannot be read"):
        answer(review, "t2", "pass")
    assert review.path.read_text() == damaged


def test_a_raw_export_or_the_file_of_answers_gets_the_next_step(traces):
    review = review_of_file(traces, Scope())
    answer(review, "t0", "pass")
    with pytest.raises(ScaffoldError, match="name the file of traces"):
        review_of_file(review.path, Scope())
    with pytest.raises(ScaffoldError, match="scaffold cases import"):
        review_of_file(write_lines(traces, [{"traceId": "a"}, {"traceId": "b"}]), Scope())


def test_a_page_for_a_colleague_replaces_no_other_page(traces):
    (page := traces.with_name("index.html")).write_text("<p>The shop</p>")
    said = scaffold("review", traces.name, "--out", page, cwd=traces.parent, expect=2).stderr
    assert "is not a review" in said
    assert page.read_text() == "<p>The shop</p>"


def test_the_server_is_on_loopback_and_answers_only_its_own_page(traces):
    review = review_of_file(traces, Scope())
    body = json.dumps({review.keys[0]: {"label": "pass"}})
    with serving(traces.parent, traces.name) as served:
        address = urlsplit(served.address)

        def ask(method, path, body=None, **headers):
            connection = HTTPConnection(address.netloc, timeout=30)
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            assert "access-control" not in str(response.headers).lower()
            return response.status, response.headers

        sockets = psutil.Process(served.process.pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        saving = f"{address.path}answers"
        refused = [
            ask("GET", "/"),
            ask("GET", "/guess/items/0"),
            ask("GET", address.path, Host=f"other.test:{address.port}"),
            ask("POST", "/guess/answers", body),
            ask("POST", saving, body, Origin="http://other.test"),
            ask("POST", saving, body, Origin="http://127.0.0.1:1"),
            ask("POST", saving, body, Origin="null"),
        ]
        assert {status for status, _ in refused} == {403}
        assert ask("POST", saving, "{")[0] == 409
        assert ask("POST", saving, body.replace("pass", "tie"))[0] == 409
        assert not review.path.exists()
        status, headers = ask("POST", saving, body, Origin=f"http://{address.netloc}")
    assert (status, headers["Cross-Origin-Resource-Policy"]) == (200, "same-origin")
    assert list(review.answers()) == review.keys[:1]
