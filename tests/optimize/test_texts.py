"""Rewriting a prompt file, and noticing what a rewrite has copied."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.cases.case import Case
from scaffolder.optimize.prompt_files import PromptFile, placeholders
from scaffolder.optimize.saving import find_copied


@pytest.mark.parametrize(
    "slot",
    [
        "{text}",
        "{{ text }}",
        "{{text|trim}}",
        "${text}",
        "$text",
        "%(text)s",
        "%s",
        "{}",
        "{0:>5}",
        "{% endif %}",
    ],
)
def test_a_rewrite_must_keep_each_kind_of_placeholder(slot):
    file = PromptFile("prompt.txt", f"Label {slot} now.".encode())
    assert slot in file.why_unfit(b"Label it now.")
    assert file.why_unfit(f"Be brief.\n{slot}".encode()) is None


def test_an_example_of_json_a_price_and_a_percentage_are_no_placeholders():
    assert placeholders('Reply {"label": "a"} or {{"label": 1}}, for $5 or 20% discounts.') == []


def test_in_python_only_the_text_of_strings_may_change():
    file = PromptFile("prompts.py", b'def prompt(text):\n    return f"Label {text}"\n')
    assert file.why_unfit(b'def prompt(text):\n    return f"Label {text}, briefly."\n') is None
    for other in (b'def prompt(text):\n    return f"{print(1)} {text}"', b"Label {text}"):
        assert "changes code" in file.why_unfit(other)


def test_a_rewrite_keeps_the_files_line_endings():
    file = PromptFile("prompt.txt", b"One\r\nTwo\r\n")
    assert file.written({"prompt.txt": "Three\nFour"}) == b"Three\r\nFour\r\n"


@given(st.text())
def test_a_file_with_its_own_text_is_the_same_bytes(text):
    file = PromptFile("prompt.txt", text.encode())
    assert file.written(dict(file.texts)) == text.encode()


def case(id, split, question, answer):
    fields = {"question": question, "answer": answer}
    return Case(id=id, key=id, unit=id, split=split, inputs={"question": question}, fields=fields)


CASES = [
    case("t1", "train", "Is the Leeds branch open until 17:30?", "Yes"),
    case("d1", "dev", "Refund order 48213 to Marisol in Leeds. Never call.", "Okonkwo"),
    case("h1", "holdout", "Is the Harwich branch open?", "No"),
]


def test_names_and_numbers_that_only_dev_has_are_flagged():
    new = (
        "1. Never guess. Leeds shuts at 17:30. Refund Marisol for 48213, or ask Okonkwo in Harwich."
    )
    found = find_copied("Answer.", new, CASES, ["answer"])
    assert {(each.kind, each.text, each.case) for each in found} == {
        ("number", "48213", "d1"),
        ("name", "Marisol", "d1"),
        ("name", "Okonkwo", "d1"),
    }
    assert find_copied(new, new + " Be brief.", CASES, ["answer"]) == []
