"""What `check` concludes about a test agrees with trying it on every possible row."""

from itertools import product
from random import Random

import pytest

from check.harness import cases
from scaffolder.check.context import CheckContext
from scaffolder.check.engine import check_plan
from scaffolder.check.logic import outcomes, truths
from scaffolder.plan.expressions import parse
from scaffolder.unknowns import UNKNOWN_BOOLEAN, UNKNOWN_OTHER, settle

ATOMS = ["output.a", "output.b", "output.c == 1", "1 != output.c", "control"]


def random_test(random, depth=3):
    if not depth or random.random() < 0.2:
        return random.choice(ATOMS)
    form = random.choice(["not {}", "{} and {}", "{} or {}", "{} if {} else {}", "bool({})"])
    return f"({form.format(*(random_test(random, depth - 1) for _ in range(3)))})"


def results(tests, control):
    for a, b, c in product((False, True), (False, True), (1, 2)):
        row = {"output": {"a": a, "b": b, "c": c}, "control": control}
        yield tuple(bool(test.function(*map(row.get, test.names))) for test in tests)


def test_random_tests_come_out_as_they_do_on_every_row(project):
    context, random = CheckContext(project(files={"cases.csv": cases(5)})), Random(0)
    for _ in range(300):
        tests = [parse(random_test(random)) for _ in range(2)]
        assert outcomes(context, *tests) == {*results(tests, True), *results(tests, False)}
        for case, said in zip(context.cases.cases, truths(context, tests[0]), strict=True):
            possible = {first for first, _ in results(tests, case.control)}
            if said is not None:
                assert possible == {said}
            elif "!=" not in tests[0].text:
                assert len(possible) == 2


def test_a_long_list_of_labels_is_compared(project):
    labels = [f"team {n}" for n in range(40)]
    tests = parse(f"output.route in {labels}"), parse(f"output.route not in {labels[::-1]}")
    assert outcomes(CheckContext(project()), *tests) == {(True, False), (False, True)}


@pytest.mark.parametrize("step", ["c{0} and c{0}", "c{0} != output.f{0}", "c{0} or output.f{0}"])
def test_a_deep_chain_of_columns_is_checked(project, step):
    columns = {f"measure.columns.c{n + 1}": step.format(n) for n in range(600)}
    changes = {"measure.columns.c0": "acted", **columns, "measure.guardrail.value": "c600"}
    assert not check_plan(project(changes | {"measure.metric.where": "c600"})).errors


def test_a_result_is_settled_only_if_no_unknown_can_change_it():
    assert settle(lambda a, b: a and b, [UNKNOWN_BOOLEAN, False]) is False
    assert settle(lambda a, b: a and b, [UNKNOWN_BOOLEAN, True]) is None
    assert settle(lambda a, b: a or b > 3, [True, UNKNOWN_OTHER]) is True
    assert settle(lambda a, b: a or b > 3, [False, UNKNOWN_OTHER]) is None
    with pytest.raises(ZeroDivisionError):
        settle(lambda a: 1 / a, [UNKNOWN_BOOLEAN])
