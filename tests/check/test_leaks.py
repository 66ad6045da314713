import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from check.harness import cases, message
from scaffolder.cases.case import Case
from scaffolder.check.engine import check_plan
from scaffolder.check.leaks.near_duplicates import (
    COMPARED_IN_FULL,
    _earlier_candidates,
    are_alike,
    near_duplicates,
)
from scaffolder.check.leaks.pasted_cases import find_leaks, readings
from scaffolder.check.rendering import render_github, render_json, render_sarif, render_text

STOLEN = "My card wasn't returned by the café's machine,\nso cancel it today"
TEMPLATE = "Read the following customer review and decide how its writer feels:"
FILLER = [message(n) for n in range(50)]


def make(inputs, **fields):
    rows = [each if isinstance(each, dict) else {"text": each} for each in inputs]
    return [
        Case(id=str(n), key=f"k{n}", unit=str(n), inputs=row, fields=row, **fields)
        for n, row in enumerate(rows)
    ]


def leaked(prompt, inputs, path="prompt.md"):
    leaks = find_leaks(readings(path, prompt.encode()), make(inputs))
    return {int(leak.case.id): leak.is_certain for leak in leaks}


def alike(inputs):
    return [(int(one.id), int(other.id)) for one, other in near_duplicates(make(inputs))]


@pytest.mark.parametrize(
    ("path", "prompt"),
    [
        (
            "p.md",
            "> MY CARD WASN\u2019T  returned\r\nby the *CAFE\u0301S* machine-so cancel it today!",
        ),
        ("p.json", json.dumps({"demos": [{"message": STOLEN}]})),
        ("p.json", json.dumps({"instructions": json.dumps([STOLEN])})),
        ("p.yaml", f"example: {STOLEN!a}"),
        ("p.py", f"EXAMPLE = {STOLEN!a}"),
        ("p.py", f"P = ({STOLEN[:20]!r}  # why\n f{STOLEN[20:]!r} f'{{x}}')"),
        ("p.py", f"P = {STOLEN[:17]!r} + {STOLEN[17:37]!r} + {STOLEN[37:]!r}"),
        ("p.py", f"P = ' '.join({STOLEN.split()!r})"),
        ("p.py", f"class Route:\n    {STOLEN!r}"),
        ("p.py", f"type Newer[T] = str\nP = {STOLEN!a}"),
    ],
)
def test_a_case_is_found_however_the_prompt_spells_it(path, prompt):
    [leak] = find_leaks(readings(path, prompt.encode()), make([STOLEN, *FILLER]))
    assert (leak.case.id, leak.is_whole, leak.is_certain) == ("0", True, True)


def test_a_comment_in_code_reaches_no_model():
    assert leaked(f"# {message(1)}\nP = 'Route it.'", FILLER, "p.py") == {}


def test_a_leak_in_code_has_the_line_of_its_text():
    source = f'import os\n\nA = "x\\ny"\nP = """Route it.\n\n{message(1)}\n"""'
    assert find_leaks(readings("p.py", source.encode()), make(FILLER))[0].line == 6


def test_a_passage_of_a_long_input_counts_but_a_stock_phrase_does_not():
    polite = "please let me know if you have any questions"
    letter = f"{message(90)} {STOLEN} {message(91)} {polite}"
    assert leaked(f"For example: {STOLEN}", [letter, *FILLER]) == {0: True}
    assert leaked(f"End with: {polite}", [letter, *FILLER]) == {}


def test_texts_inside_a_conversation_are_searched():
    assert leaked(STOLEN, [{"turns": [{"role": "user", "content": STOLEN}]}]) == {0: True}


def test_writing_without_spaces_is_measured_by_its_characters():
    text = "カードを盗まれたので今すぐ利用を止めてください"
    assert leaked(f"例「{text}」", [text, "カード", *FILLER]) == {0: True}


@pytest.mark.parametrize("count", [2, 50])
def test_a_template_is_no_leak_though_a_case_in_it_is(count):
    inputs = [f"{TEMPLATE} {text}" for text in FILLER[:count]]
    assert leaked(f"{TEMPLATE} {FILLER[1].split()[0]} and so on", inputs) == {}
    assert leaked(f"{TEMPLATE} Such as: {FILLER[1]}", inputs) == {1: True}


def test_an_input_that_all_cases_share_is_no_leak_but_copies_of_a_case_are():
    assert leaked(TEMPLATE, [{"task": TEMPLATE, "text": text} for text in FILLER]) == {}
    assert leaked(STOLEN, [STOLEN] * 3) == {0: True, 1: True, 2: True}


def test_a_demonstration_does_not_condemn_its_lookalike():
    [shown] = make([f"{message(90)} in ohio"], split="train")
    assert (
        find_leaks([shown.inputs["text"]], [shown, *make([f"{message(90)} in utah", *FILLER])])
        == []
    )


@given(
    st.text(), st.lists(st.sampled_from([" ", "\n", ", ", " -- ", "\t"]), min_size=9, max_size=9)
)
def test_no_surroundings_or_separators_hide_a_case(around, separators):
    pasted = "".join(map("".join, zip(separators, message(3).split(), strict=True)))
    assert leaked(f"{around}{pasted} {around}", FILLER) == {3: True}


def test_no_format_shows_a_holdout_case(project):
    table = cases(
        split=lambda n: ("dev", "holdout")[n % 2],
        message=lambda n: message(n) if n != 3 else f"{message(1)} again",
    )
    plan = project(
        {"data.splits": "{field: split}", "data.id": "message"},
        files={"cases.csv": table},
        app={"router/routes.md": message(1)},
    )
    report = check_plan(plan)
    assert {"case-in-prompt", "near-duplicate-inputs"} <= {each.rule for each in report.diagnostics}
    shown = [render([report]) for render in (render_json, render_github, render_sarif)]
    assert message(1)[:12] not in "".join([render_text(report), *shown])


@pytest.mark.parametrize("count", [COMPARED_IN_FULL - 40, COMPARED_IN_FULL * 5])
def test_planted_near_duplicates_are_found_and_a_template_makes_none(count):
    chance = random.Random(1)
    texts = [" ".join(f"w{n}" for n in chance.sample(range(3000), 14)) for _ in range(count)]
    texts += [f"{text.partition(' ')[2]} thanks" for text in texts[:30]]
    found = alike([f"{TEMPLATE} {message(1) * 5} {text}" for text in texts])
    assert found == [(n, count + n) for n in range(30)]


@pytest.mark.parametrize("count", [40, COMPARED_IN_FULL * 2])
def test_one_long_context_with_different_questions_is_no_duplicate(count):
    contexts = [" ".join(map(message, range(n, 900, 10))) for n in range(10)]
    assert alike([{"context": contexts[n % 10], "ask": message(n)} for n in range(count)]) == []


def test_inputs_without_words_are_compared_as_they_are():
    assert alike(["?", "!", "", {"text": 3}, {"text": 4}]) == []


def test_real_queries_draw_no_error_from_a_prompt_that_teaches_with_the_train_split(public_data):
    data = json.loads((public_data / "clinc150/data_full.json").read_text())
    shown = [text for text, _ in data["train"][::50]]
    scored = make([text for text, _ in data["test"] + data["oos_test"]])
    leaks = find_leaks(["\n".join(shown)], scored + make(shown, split="train"))
    assert all(leak.is_whole for leak in leaks)


@given(st.lists(st.sets(st.sampled_from(b"a b c d e f".split()), min_size=1)))
def test_narrowing_the_pairs_loses_none_that_is_alike(rows):
    for row, candidates in enumerate(_earlier_candidates(rows)):
        assert {n for n in range(row) if are_alike(rows[n], rows[row])} <= set(candidates)
