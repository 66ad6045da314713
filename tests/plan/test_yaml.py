import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.errors import ScaffoldError
from scaffolder.yaml_text import MAX_DEPTH, YamlLimitError, native, parse_yaml

FILE = Path("a.yaml")
DATA = st.recursive(
    st.text(max_size=8) | st.integers(-99, 99) | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab é😀"), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("typed", ["0123456", "1e10", "1.10", "no", "2026-13-45", "123e456"])
def test_a_scalar_keeps_the_text_that_was_typed(typed):
    assert parse_yaml(f"a: {typed}", FILE).root == {"a": typed}


@given(DATA)
def test_json_is_read_back_as_it_was(data):
    assert native(parse_yaml(json.dumps(data), FILE).root) == data


@given(st.text("ab:-[]{},&*!|>'\"#%?<\\ \n\t", max_size=30))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        parse_yaml(text, FILE)
    except ScaffoldError as error:
        assert error.at.line <= text.count("\n") + 1


def test_an_alias_bomb_is_refused():
    levels = (f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 25))
    with pytest.raises(YamlLimitError, match="aliases expand"):
        parse_yaml("k0: &k0 lol\n" + "".join(levels), FILE)


@pytest.mark.parametrize("opening", ["[", "{a: ", "- ", "? "])
def test_nesting_ten_thousand_deep_is_refused(opening):
    with pytest.raises(YamlLimitError, match="nested"):
        parse_yaml(opening * 10_000, FILE)


def test_nesting_cannot_be_built_up_from_aliases():
    levels = (f"k{n}: &k{n} [*k{n - 1}]\n" for n in range(1, MAX_DEPTH + 2))
    with pytest.raises(YamlLimitError, match="nested"):
        parse_yaml("k0: &k0 a\n" + "".join(levels), FILE)


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: !!python/name:os.system", 'a: "\\ud800"'])
def test_a_cycle_a_tag_and_half_a_character_are_refused(text):
    with pytest.raises(ScaffoldError):
        parse_yaml(text, FILE)
