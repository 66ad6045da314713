import pytest

from scaffolder.models.talk import Talk, script_in, shared_start, text_of
from scaffolder.models.user_prompt import message_in, request_for


@pytest.mark.parametrize(
    "reply",
    [
        "Done.",
        {"reply": "Done."},
        {"role": "assistant", "content": "Done.", "refusal": None},
        {"content": [{"type": "thinking"}, {"type": "text", "text": "Done."}]},
        {"role": "assistant", "parts": [{"type": "text", "text": "Done."}]},
        [{"role": "tool", "content": "secret"}, {"role": "assistant", "content": "Done."}],
        {"messages": [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Done."}]},
    ],
)
def test_the_user_reads_the_text_of_a_reply(reply):
    assert text_of(reply) == "Done."


def test_other_data_is_shown_whole():
    assert text_of({"say": "Oui", "total": 3}) == '{"say": "Oui", "total": 3}'


def test_a_script_is_texts_or_a_log():
    log = [{"role": x, "content": x.lower()} for x in ("system", "User", "assistant", "human")]
    assert script_in(log) == ["user", "human"]
    assert script_in('["Hello", 1042]') == ["Hello", "1042"]


@pytest.mark.parametrize("value", ["Hello", "[Hello", [], [None], [["a"]], {"a": 1}, None])
def test_anything_else_is_no_script(value):
    with pytest.raises(ValueError, match=r"^(is|has) "):
        script_in(value)


def test_the_user_cannot_end_before_it_has_opened():
    assert message_in("Bye. [ end ]", is_opening=False) is None
    assert message_in("Cancel it. [END]", is_opening=True) == "Cancel it."


@pytest.mark.parametrize("roles", [[], ["assistant"], ["user", "assistant"]])
def test_the_users_model_gets_alternating_turns_and_none_is_empty(roles):
    said = [{"role": role, "content": "Hi" * (role == "user")} for role in roles]
    system, *turns = request_for({"wish": "{a} refund"}, said)
    assert "{a} refund" in system["content"]
    assert [each["role"] for each in turns] == ["user", "assistant", "user"][: len(turns)]
    assert turns[-1]["role"] == "user"
    assert all(each["content"] for each in turns)


def test_talks_part_at_the_first_difference_of_any_arm():
    talks = [
        Talk([{"role": "user", "content": x} for x in text]) for text in ("abcd", "abxd", "abc")
    ]
    assert (shared_start(talks), shared_start(talks[::2])) == (2, 3)
