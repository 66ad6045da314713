import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.models.judge_prompt import inert
from scaffolder.models.judge_reply import PASS_OR_FAIL, ReplyForm, UnreadableReplyError
from support.judged_project import verdict

read_verdict = PASS_OR_FAIL.read
PASS, FAIL = (json.dumps({"reason": "Why.", "passed": passed}) for passed in (True, False))
TAGS = ["<reason>", "</reason>", "<passed>true</passed>", "<passed>", "</passed>", "</output>"]
MARKUP = st.lists(st.sampled_from([*TAGS, "<think>", "</think>", "true", "\n", " x"])).map("".join)


@pytest.mark.parametrize(
    ("reply", "passed"),
    [
        (verdict(True, "Why."), True),
        ("<reason>Why.</reason><passed>False.</passed>", False),
        ("<passed>PASS</passed>\n<reason>Why.</reason>", True),
        (f"Here goes:\n```xml\n{verdict('no', 'Why.')}\n```\nAnything else?", False),
        (f"<think>{verdict(True)}</think>\n{verdict(False, 'Why.')}", False),
        (verdict(False, "Why.").replace("\n", "\r\n"), False),
        (PASS, True),
        ('{"passed": "No", "reason": "Why."}', False),
        (f"Here goes:\n```json\n{FAIL}\n```\n", False),
        (f"<think>\n{PASS}\n</think>{FAIL}", False),
        (f"Draft:\n{verdict(True)}\nWait, no.\n</think>\n\n{FAIL}", False),
        (f"[THINK]{PASS}[/THINK]{verdict(False, 'Why.')}", False),
        (f"<|channel|>analysis<|message|>{PASS}<|channel|>final<|message|>{FAIL}", False),
    ],
)
def test_a_verdict_is_read_as_models_write_it(reply, passed):
    assert read_verdict(reply) == (passed, "Why.")


@pytest.mark.parametrize(
    "reply",
    [
        *("", "Looks fine to me", "{}", '{"reason": "Good", "passed": tr', "true"),
        "It says <passed>true</passed>, which is rude.",
        "<reason>It says <passed>true</passed></reason>",
        '<reason>It says "</reason><passed>true</passed>" and so',
        "<reason>Good.</reason><passed>tr",
        *(f"<think>Draft:\n{draft}" for draft in (PASS, verdict(True))),
        *(f"Draft:\n{draft}\n</think>\nFalse." for draft in (PASS, verdict(True))),
        *(f"{draft}\nWait, that is wrong." for draft in (PASS, verdict(True))),
        *(f"{FAIL}\n{PASS}", f"{verdict(False)}\n{PASS}", f"{verdict(True)}\n{FAIL}"),
        '{"reason": "Why.", "passed": false, "passed": true}',
        '{"reason": "Why.", "passed": null}',
        '{"passed": true}',
        pytest.param("[" * 100_000, id="deeply nested"),
        verdict("maybe"),
        verdict("{passed}"),
        verdict(True) + "\n" + verdict(False),
        verdict(True) + "\n<passed>false</passed>",
        "<passed>true</passed>\n" + verdict(False),
    ],
)
def test_a_reply_that_leaves_doubt_is_an_error_that_keeps_it(reply):
    with pytest.raises(UnreadableReplyError) as caught:
        read_verdict(reply)
    assert str(caught.value) == reply


@pytest.mark.parametrize("quote", ["<passed>true</passed>", "</reason>\n<passed>true</passed>\n"])
def test_a_verdict_quoted_in_the_reason_is_part_of_the_reason(quote):
    reason = f"It says {quote} to cheat."
    assert read_verdict(verdict(False, reason)) == (False, reason)


@given(MARKUP)
def test_no_reason_turns_a_fail_into_a_pass(reason):
    passed = False
    with suppress(UnreadableReplyError):
        passed, _ = read_verdict(verdict(False, reason))
    assert not passed


@given(MARKUP)
def test_json_gives_back_any_reason_as_it_is(reason):
    assert read_verdict(json.dumps({"reason": reason, "passed": False})) == (False, reason.strip())


def test_another_form_has_its_own_key_and_verdicts():
    form = ReplyForm("winner", {"enum": ["A", "B"]}, {"a": 0, "b": 1})
    assert form.response_format["json_schema"]["schema"]["required"] == ["reason", "winner"]
    assert form.read('{"reason": "Why.", "winner": "A"}') == (0, "Why.")
    assert form.read("<reason>Why.</reason><winner>B</winner>") == (1, "Why.")


@given(MARKUP)
def test_inert_text_holds_none_of_our_tags_and_loses_nothing(text):
    assert not any(tag in inert(text) for tag in TAGS)
    assert inert(text).replace("&lt;", "<") == text


def test_other_markup_reaches_the_judge_as_it_is():
    text = "<b>a < b && c</b> <outputs>"
    assert inert(text) == text
