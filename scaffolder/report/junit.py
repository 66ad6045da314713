"""A result as JUnit XML, which most CI systems can show.

It has a failure exactly when the command exits with 1. So its tests are the verdict, the gates and
the must-pass cases. An ordinary case that fails is only listed: an eval is expected to have some.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from scaffolder.errors import ScaffoldError
from scaffolder.phrases import excerpt
from scaffolder.report.markdown import LEFT_OUT, TRACE_QUOTE
from scaffolder.verdict.amounts import budget, figure_value
from scaffolder.verdict.result import Result
from scaffolder.verdict.wording import details
from scaffolder.verdict.wording.decisions import decisions

Outcome = Literal["failure", "error", "skipped"] | None

_OUTCOMES: dict[int, Outcome] = {0: None, 1: "failure", 3: "error"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(result: Result, *, require_ship: bool = False) -> str:
    """Write the tests of the arm that sets the exit code."""
    name, (own, *others) = result.run.name, decisions(result)
    outcome = _OUTCOMES[result.exit_code(require_ship)]
    points = [*own.key_points, *own.further_points]
    verdict = _test(name, "verdict", outcome, own.headline, points)
    said = [own.headline, *points, *(x.headline for x in others), *details.case_lines(result)]
    SubElement(verdict, "system-out").text = _text(said)
    gates = _gates(result, own.arm, can_fail=outcome == "failure")
    return _document([_suite(name, [verdict, *gates, *_pinned(result)])])


def without_verdict(name: str, why: str) -> str:
    """Write the one test of a run that stopped, or could not start."""
    return _document([_suite(name, [_test(name, "verdict", "error", why)])])


def merged(documents: Iterable[str]) -> str:
    return _document([suite for document in documents for suite in fromstring(document)])


def withdraw(path: Path) -> None:
    """Remove the last run's file, which could pass for this run's, or count as one of the app's."""
    try:
        if not path.exists():
            return
        with path.open("rb") as file:
            start = file.read(500)
        if start and b"<testsuite" not in start:
            raise ScaffoldError(f"{path} is not a JUnit report", help="give --junit another name")
        if path.is_file():
            path.resolve().unlink()
    except OSError as error:
        help = "give --junit the name of a file that may be written"
        raise ScaffoldError(f"cannot replace {path}: {error.strerror}", help=help) from error


def _gates(result: Result, arm: str, *, can_fail: bool) -> Iterator[Element]:
    """Yield each gate. One that the verdict does not hold against the arm is skipped."""
    for number in result.numbers:
        if gate := (figure := number.figures[arm]).gate:
            outcome: Outcome = "failure" if gate == "broken" and can_fail else "skipped"
            said = f"{details.GATES[gate]}: {figure_value(figure, number.style)}"
            name = f"{number.name} is {budget(number)}"
            yield _test(f"{result.run.name}.gates", name, None if gate == "held" else outcome, said)


def _pinned(result: Result) -> Iterator[Element]:
    """Yield each must-pass case. A holdout's have no ids, so only the verdict speaks of them."""
    if pinned := result.must_pass:
        kinds: list[tuple[list[str], Outcome, str]] = [
            (pinned.failed, "failure", "This case must pass, and fails."),
            (pinned.unknown, "error", "An error hides the result of this case."),
            (pinned.passed, None, ""),
        ]
        for ids, outcome, said in kinds:
            for id in ids:
                name = [result.case_names[id]] if id in result.case_names else []
                yield _test(f"{result.run.name}.must_pass", id, outcome, said, name)


def _test(group: str, name: str, outcome: Outcome, said: str, more: Sequence[str] = ()) -> Element:
    test = Element("testcase", classname=_text([group]), name=_text([name]), time="0")
    if outcome:
        # GitLab shows only the text, and other systems only the message.
        SubElement(test, outcome, message=_text([said, *more[:1]])).text = _text([said, *more])
    return test


def _suite(name: str, tests: Sequence[Element]) -> Element:
    suite = Element("testsuite", name=_text([name]), time="0")
    suite.extend(tests)
    return _with_counts(suite)


def _document(suites: Sequence[Element]) -> str:
    root = Element("testsuites", name="plan-to-eval")
    root.extend(suites)
    indent(_with_counts(root))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _with_counts(element: Element) -> Element:
    for attribute, tag in {"tests": "testcase", **_COUNTS}.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    return element


def _text(lines: Iterable[str]) -> str:
    """Escape what XML cannot hold. CI keeps this file, so it quotes no request and no log."""
    return "\n".join(excerpt(TRACE_QUOTE.sub(LEFT_OUT, line), 2000) for line in lines)
