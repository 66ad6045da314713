"""The split of labels, the test of a gain, and the record of rubrics."""

from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.align.agreement import Judgements, chance_of_gain, sign_flip_p_value
from scaffolder.align.label_split import split_labels
from scaffolder.cases.case import Case
from scaffolder.cases.labels import Labelled, ShownOutput
from scaffolder.errors import Location, ScaffoldError
from scaffolder.history.rubrics import RubricTrials, case_mark, rubric_notes
from scaffolder.measures import Judged
from scaffolder.models.judge_rubric import Rubric, read_rubric


def label(n, output="a", *, unit=None, passed=None):
    case = Case(id=f"c{n}", key=f"k{n}", inputs={"q": n}, fields={}, unit=unit or f"c{n}")
    return Labelled(
        case=case,
        seen={},
        outputs=(ShownOutput(output, {}),),
        passed=bool(n % 2) if passed is None else passed,
        reason="",
        random=True,
        at=Location(Path("labels.csv")),
    )


@given(st.lists(st.integers(-4, 4), max_size=8))
def test_the_p_value_is_the_share_of_all_sign_flips(gains):
    sums = [sum(flipped) for flipped in product(*[(gain, -gain) for gain in gains])]
    expected = sum(total >= sum(gains) for total in sums) / len(sums)
    assert sign_flip_p_value(gains) == pytest.approx(expected)


def test_many_labels_on_one_case_are_one_piece_of_evidence():
    labels = [label(1, output) for output in "abcdefgh"]
    assert chance_of_gain(Judgements(labels, [0] * 8), Judgements(labels, [1] * 8)) == 0.5


def test_passing_everything_is_no_gain_though_it_errs_less():
    labels = [label(n, passed=n >= 10) for n in range(100)]
    strict = Judgements(labels, [float(n >= 30) for n in range(100)])
    lenient = Judgements(labels, [1.0] * 100)
    assert lenient.errors < strict.errors and not lenient.beats(strict)


def test_a_family_stays_on_one_side_and_more_labels_move_no_unseen_case():
    labels = [label(n, output, unit=f"f{n // 2}") for n in range(200) for output in "ab"]
    split = split_labels(labels, ())
    parts = [{x.case.unit for x in part} for part in vars(split).values()]
    assert sum(map(len, parts)) == 100 and len(parts[2]) in range(35, 66)
    fewer = split_labels(labels[:200][::-1], ())
    assert {x.case.unit for x in fewer.unseen} == parts[2] & {f"f{n}" for n in range(50)}
    taught = {case_mark(split.unseen[0])}
    assert not taught & set(map(case_mark, split_labels(labels, taught).unseen))


def test_the_footer_is_read_back_and_a_damaged_one_is_refused(tmp_path):
    rubric, column = Rubric("Is it kind?", frozenset({"0a1b", "ff02"})), Judged("kind", "@r.md")
    (tmp_path / "r.md").write_bytes(rubric.as_file().replace("\n", "\r\n").encode())
    assert read_rubric(column, tmp_path) == rubric
    (tmp_path / "r.md").write_text(rubric.as_file().replace("-->", ""))
    with pytest.raises(ScaffoldError, match="cannot be read"):
        read_rubric(column, tmp_path)


def test_rubrics_are_counted_while_the_labels_grow_and_anew_on_other_labels(tmp_path):
    def notes(text, numbers):
        return rubric_notes(tmp_path, "kind", Rubric(text), [label(n) for n in numbers])

    assert notes("one", range(50)) == notes("one", range(60)) == []
    assert notes("two", range(80))[0].startswith("2 rubrics")
    assert notes("one", range(80))[0].startswith("2 rubrics")
    assert notes("two", range(100, 150)) == []
    with (tmp_path / "rubrics.jsonl").open("a") as file:
        file.write("<<<<<<< HEAD\n")
    with pytest.raises(ScaffoldError, match=r"rubrics\.jsonl:4: this line is not"):
        RubricTrials(tmp_path, "kind", []).authors()
