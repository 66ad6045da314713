import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scaffolder.errors import ScaffoldError
from scaffolder.plan.editing import edit_plan
from scaffolder.yaml_text import parse_yaml

EDITS = {
    "new keys": (
        "d:\n  x: 1  # c\n\n# next\ne: 2\n",
        "d:\n  x: 1  # c\n  s:\n    l: [a, b]\n\n# next\ne: 2\n",
    ),
    "no last line break": ("d:\n  s:\n    x: 1", "d:\n  s:\n    x: 1\n    l: [a, b]"),
    "after a block scalar": (
        "d:\n  s:\n    x: |\n      t\ne: 2\n",
        "d:\n  s:\n    x: |\n      t\n    l: [a, b]\ne: 2\n",
    ),
    "braces": ("d: {x: 1}  # c\n", "d: {x: 1, s: {l: [a, b]}}  # c\n"),
    "empty key": ("d:\n  s:  # c\ne: 2\n", "d:\n  s: {l: [a, b]}  # c\ne: 2\n"),
    "one value": ("d: {s: {l: a}}\n", "d: {s: {l: [a, b]}}\n"),
    "brackets": ("d: {s: {l: [x, 'a', y]}}\n", "d: {s: {l: ['a', b]}}\n"),
    "brackets with comments": (
        "d:\n s:\n  l: [\n   a,  # c\n   x,  # d\n  ]\n",
        "d:\n s:\n  l: [\n   a,  # c\n   b,  # d\n  ]\n",
    ),
    "dashes": (
        "d:\n s:\n  l:\n  - x\n  - y # c\n  - a # d\ne: 2\n",
        "d:\n s:\n  l:\n   # c\n  - a # d\n  - b\ne: 2\n",
    ),
}


@pytest.mark.parametrize(("before", "after"), EDITS.values(), ids=EDITS)
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff# é 🙂\r\n", "\r\n")])
def test_nothing_but_the_list_changes(tmp_path, before, after, start, newline):
    (path := tmp_path / "plan.yaml").write_bytes((start + before.replace("\n", newline)).encode())
    assert edit_plan(path, {("d", "s", "l"): ["a", "b"]}) == start + after.replace("\n", newline)


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text() | st.sampled_from(["null", "007", "a\n", "x" * 120]), unique=True))
def test_any_names_are_read_back_as_they_were_given(tmp_path, names):
    (path := tmp_path / "plan.yaml").write_text("d:\n  l: [old]\n")
    assert parse_yaml(edit_plan(path, {("d", "l"): names}), path).root == {"d": {"l": names}}


def test_a_list_that_is_shared_through_an_alias_is_refused(tmp_path):
    (path := tmp_path / "plan.yaml").write_text("a: &shared [x]\nd: {l: *shared}\n")
    with pytest.raises(ScaffoldError, match="alias"):
        edit_plan(path, {("d", "l"): ["x", "y"]})


def test_a_list_that_would_take_the_plan_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("scaffolder.plan.editing.MAX_VALUES", 10)
    path = tmp_path / "plan.yaml"
    path.write_text("l: [a]\n")
    with pytest.raises(ScaffoldError, match="more than 10 keys"):
        edit_plan(path, {("l",): list("abcdefgh")})
