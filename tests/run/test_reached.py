"""What two arms' requests show about an edit to a prompt file."""

import json

import pytest

from scaffolder.models.exchange import TOOL, Exchange, Response
from scaffolder.run.checks.reached import changed_prompts, evidence_of
from scaffolder.store.row import Row, TraceOnDisk, Usage
from scaffolder.store.table import ArmRows
from scaffolder.store.traces import Trace

OLD, NEW = "Answer in a cold tone", "Answer in a warm tone"


def asks(text):
    body = json.dumps({"messages": [{"content": text}]}).encode()
    return Exchange("https://model.test", body, task="generation", identity=text)


def calls(text, gets=""):
    return asks(text)._replace(task=TOOL, response=Response(200, body=gets.encode()))


def arm(prompt, exchanges, *, has_trace=True):
    sent = " ".join(each.identity for each in exchanges if each.task != TOOL)
    trace = TraceOnDisk(lambda id: Trace(exchanges) if has_trace else None, 1)
    row = Row(None, "arm", usage=Usage(sent=sent), id=1, stored_trace=trace)
    return ArmRows(name="arm", rows=[row], prompts={"prompt.txt": prompt})


CASES = {
    "sent": ([asks(OLD)], [asks(NEW)], "edit"),
    "sent in a later step": ([asks("plan"), asks(OLD)], [asks("plan"), asks(NEW)], "edit"),
    "only logged to a service": (
        [calls(OLD), asks("At 10:15")],
        [calls(NEW), asks("At 10:16")],
        "other difference",
    ),
    "the old text in both": ([asks(f"1 {OLD}")], [asks(f"2 {OLD}")], "other difference"),
    "the new text in both": ([asks(f"1 {NEW}")], [asks(f"2 {NEW}")], "other difference"),
    "only more requests": (
        [asks(f"1 {NEW}")],
        [asks(f"2 {NEW}"), asks(f"3 {NEW}")],
        "other difference",
    ),
    "inside a longer word": ([asks("A crowd")], [asks("A swarm")], "other difference"),
    "another answer from a service": (
        [calls("stock", gets="5"), asks("5 left")],
        [calls("stock", gets="4"), asks("4 left")],
        "only through tools",
    ),
    "another question to a service": (
        [calls("tea", gets="5"), asks("5 left")],
        [calls("rice", gets="4"), asks("4 left")],
        "other difference",
    ),
    "the same requests": ([calls(OLD), asks(OLD)], [calls(NEW), asks(OLD)], "identical"),
}


@pytest.mark.parametrize(("then", "now", "shown"), CASES.values(), ids=CASES)
def test_only_the_edited_text_in_a_request_to_a_model_shows_the_edit(then, now, shown):
    assert evidence_of(arm(OLD, then), arm(NEW, now), ["prompt.txt"]) == shown


@pytest.mark.parametrize(
    ("then", "now", "shown"),
    [
        (["guide a", "b"], ["a", "guide b"], "identical"),
        (["guide a", "b"], ["a", "tips b"], "other difference"),
        (["a", "b"], ["a a", "b"], "other difference"),
    ],
    ids=["a cached step", "another step", "one more vote"],
)
def test_a_request_that_only_moved_to_another_row_shows_nothing(then, now, shown):
    def arm_of(prompt, rows):
        rows = [arm(prompt, list(map(asks, row.split()))).rows[0] for row in rows]
        return ArmRows(name="arm", rows=rows, prompts={"prompt.txt": prompt})

    assert evidence_of(arm_of(OLD, then), arm_of(NEW, now), ["prompt.txt"]) == shown


def test_without_their_traces_requests_that_differ_show_only_what_they_did_before():
    old, new = arm(OLD, [asks(OLD)], has_trace=False), arm(NEW, [asks(NEW)])
    assert evidence_of(old, new, ["prompt.txt"]) == "unknown"
    assert evidence_of(old, new, ["prompt.txt"], earlier="edit") == "edit"


@pytest.mark.parametrize("name", ["the old text in both", "the same requests"])
def test_what_other_rows_showed_before_does_not_stand_for_rows_that_can_be_read(name):
    then, now, shown = CASES[name]
    assert evidence_of(arm(OLD, then), arm(NEW, now), ["prompt.txt"], earlier="edit") == shown


@pytest.mark.parametrize(
    ("path", "new", "is_changed"),
    [
        ("prompt.py", "TONE = (\n    'cold'\n)  # Why not?", False),
        ("prompt.py", "TONE = 'warm'", True),
        ("prompt.txt", "TONE = 'cold'  # Why not?", True),
        ("uv.lock", "TONE = 'warm'", False),
    ],
)
def test_a_prompt_has_changed_if_a_request_could_show_it(path, new, is_changed):
    arms = (ArmRows(name="arm", rows=[], prompts={path: text}) for text in ("TONE = 'cold'", new))
    assert changed_prompts(*arms) == [path] * is_changed
