"""The order of combinations, and adding records to a file."""

import tempfile
from collections import Counter
from itertools import islice, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.cases.formats.appending import with_records
from scaffolder.cases.formats.reading import read_records
from scaffolder.errors import ScaffoldError
from scaffolder.synthesis.design import combinations

texts = st.text("ab ,;\t\"'=\n\r\u00e9", min_size=1, max_size=8).map(lambda text: f"{text}x")


@given(st.lists(st.integers(1, 6), max_size=4), st.integers(1, 40))
def test_combinations_are_all_there_and_any_start_is_balanced(sizes, start):
    varies = {f"f{n}": range(size) for n, size in enumerate(sizes)}
    found = [tuple(each.values()) for each in combinations(varies)]
    assert sorted(found) == list(product(*varies.values()))
    for name, values in varies.items():
        used = Counter(each[name] for each in islice(combinations(varies), start))
        assert max(used.values()) - min(used[value] for value in values) <= 1


@given(st.sampled_from([".csv", ".tsv", ".jsonl"]), st.lists(texts, min_size=2, max_size=5))
def test_records_that_were_added_in_two_goes_are_read_back(suffix, values):
    first = [{"message": values[0], "team": "a"}]
    more = [{"message": text, "team": "b", "extra": {"tone": text}} for text in values[1:]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"cases{suffix}")
        path.write_bytes(with_records(path, first, ["message", "team"], None))
        path.write_bytes(with_records(path, more, ["message", "team", "extra.tone"], None))
        old, *new = read_records(path, ["message", "team"]).rows
    assert first[0].items() <= old.items() and new == more


NEW = {"team": "loans", "message": "Well, no", "tone": "calm"}


def test_the_old_cells_of_a_table_with_a_space_after_each_comma_stay_as_they_were(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text('team, message\ncards, Hello\ncards, "Two\nlines"\n')
    before = read_records(path, NEW).rows
    path.write_bytes(with_records(path, [NEW], list(NEW), None))
    assert read_records(path, NEW).rows == [*(row | {"tone": ""} for row in before), NEW]


def test_a_table_whose_padding_would_become_content_is_not_added_to(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("team  , message\ncards , Hello\n")
    with pytest.raises(ScaffoldError, match="padded with spaces"):
        with_records(path, [NEW], list(NEW), None)
