"""Which rows left out their model, and whether a verdict rests on them."""

from dataclasses import replace

import pytest

from scaffolder.measures import Number
from scaffolder.run.checks.skipped import cases_out_of_reach, gains_by, skipped_rows
from scaffolder.store.row import Row, RowError, Usage
from support.sessions import experiment_of
from support.tables import edit_rows, set_cells, two_arms

NO_WORSE = experiment_of(aim="no_worse")


def table_where(letters, repeats=1):
    """For each case the candidate `a`sks and ties, asks and `l`oses, or ties and is `s`ilent."""
    letters = [letter for letter in letters for _ in range(repeats)]
    table = two_arms([True] * len(letters), [x != "l" for x in letters], repeats=repeats)
    usages = [Usage(sent=None if letter == "s" else "one") for letter in letters]
    edit_rows(table, "candidate", lambda n, row: row._replace(usage=usages[n]))
    return table


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("asking", "silent", "diluting"),
    [("a" * 50 + "l" * 10, 400, 400), ("a" * 60, 400, 0), ("a" * 3, 400, 400), ("l" * 60, 40, 0)],
    ids=["losses among ties", "enough by themselves", "too few", "worse anyway"],
)
def test_no_worse_must_hold_on_the_cases_that_asked(asking, silent, diluting, repeats):
    table = table_where("s" * silent + asking, repeats)
    assert cases_out_of_reach(table, "candidate", NO_WORSE) == diluting


def test_a_limit_is_about_every_case_whether_it_asked_or_not():
    table = table_where("s" * 400 + "a" * 60)
    for arm in table.arms:
        set_cells(table, arm, slow=[n >= 400 for n in range(460)])
    experiment = experiment_of(aim="no_worse", guardrail=Number("slow", "slow", at_most=0.3))
    assert cases_out_of_reach(table, "candidate", experiment) == 0


@pytest.mark.parametrize("why", ["its inputs were asked about", "it failed"])
def test_a_case_with_a_reason_not_to_ask_is_within_reach(why):
    table = table_where("s" * 400 + "a" * 3)
    if why == "it failed":
        failed = {"errors": (RowError("app", "ValueError"),), "cells": {"correct": None}}
        edit_rows(table, "candidate", lambda n, row: row if n else row._replace(**failed))
    else:
        first, last = table.cases[0], table.cases[-1]
        table.cases[0] = same = replace(last, id=first.id, unit=first.unit)
        edit_rows(table, "candidate", lambda n, row: row if n else row._replace(case=same))
    assert cases_out_of_reach(table, "candidate", NO_WORSE) == 399


@pytest.mark.parametrize(("skipped", "gains"), [(range(20), True), (range(2), False)])
def test_skipped_rows_matter_only_if_the_win_needs_them(skipped, gains):
    table = two_arms("0" * 20 + "1" * 20, "1" * 40)
    assert gains_by(skipped, table, "candidate", experiment_of()) == gains


def row(sent, *, answered=None, failed=False):
    usage = Usage(sent=sent or None, answered=len(sent.split()) if answered is None else answered)
    return Row(None, "arm", usage=usage, errors=(RowError("app", "ValueError"),) * failed)


@pytest.mark.parametrize(
    ("old", "new", "with_the_same_code", "with_other_code"),
    [
        (row("a"), row(""), True, True),
        (row("a"), row("b", answered=0), True, True),
        (row("a b"), row("a"), True, False),
        (row("a a"), row("a"), True, False),
        (row("a b"), row("c"), False, False),
        (row("a", answered=0), row(""), False, False),
        (row("a"), row("", failed=True), False, False),
        (row("a", failed=True), row(""), False, False),
    ],
)
def test_a_row_is_skipped_if_it_lacks_an_answer_that_the_baseline_got(
    old, new, with_the_same_code, with_other_code
):
    found = [bool(skipped_rows([old], [new], same_code=same)) for same in (True, False)]
    assert found == [with_the_same_code, with_other_code]
