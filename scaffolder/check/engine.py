"""Running the rules over a plan."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from scaffolder.cases.loader import CaseSet
from scaffolder.check.context import CheckContext
from scaffolder.check.diagnostics import Diagnostic, Excerpts, Report
from scaffolder.check.masking import conceal
from scaffolder.check.rule import Rule, Severity, all_rules
from scaffolder.errors import Finding, Location, Problem, ScaffoldError
from scaffolder.git.app_source import AppSource
from scaffolder.plan.values import UnreadableError


def check_plan(
    path: Path,
    *,
    errors_only: bool = False,
    cases: CaseSet | None = None,
    source: AppSource | None = None,
) -> Report:
    """Check the plan at `path`. `cases` and `source` are used in place of reading them again."""
    context = CheckContext(path, cases=cases, source=source)
    rules = [r for r in all_rules().values() if r.severity is Severity.ERROR or not errors_only]
    report = apply_rules(context, rules)
    if errors_only or report.errors:
        return report
    from scaffolder.check.plan_summary import summarise  # A run never shows it.

    return replace(report, summary=tuple(map(conceal, summarise(context))))


def apply_rules(context: CheckContext, rules: Iterable[Rule]) -> Report:
    """Run these rules, and add the problems found while reading the plan and its cases."""
    problems = list(context.document.problems)
    with suppress(UnreadableError):
        problems += context.cases.problems
    for rule in rules:
        problems += (Problem(rule.name, finding) for finding in _search(rule, context))
    found = list(_diagnose(context, problems))
    silenced = context.plan.readable("ignore", {})
    kept = [each for each in found if each.severity is Severity.ERROR or each.rule not in silenced]
    path = context.document.path
    kept.sort(key=lambda each: _order(each.span.at, path))
    return Report(path, tuple(kept), ignored=len(found) - len(kept))


def _search(rule: Rule, context: CheckContext) -> Iterator[Finding]:
    try:
        yield from rule.search(context)
    except UnreadableError:
        return
    except ScaffoldError as error:
        yield Finding(f"this could not be checked: {error.message}", error.at or (), error.help)
    except OSError as error:
        said = f"this could not be checked: {error.strerror}: {error.filename}"
        yield Finding(said, (), "check the path and its permissions")


def _diagnose(context: CheckContext, problems: list[Problem]) -> Iterator[Diagnostic]:
    """Turn problems into diagnostics: locate each, mask secrets and drop repeats."""
    hidden = {
        problem.finding.at: context.document.values_under(problem.finding.at)
        for problem in problems
        if problem.rule == "value-for-name"
    }
    excerpts = Excerpts(context, chain.from_iterable(hidden.values()))
    secret = set(chain.from_iterable(_characters(each.at) for each in context.secrets))
    said: set[tuple[str, Location]] = set()
    for problem in problems:
        finding = problem.finding
        span = excerpts.span(finding.at, finding.word)
        places = hidden.get(finding.at, [span.at]) if secret else []
        # A secret is reported once: removing it mends whatever else is wrong with that value.
        is_on_a_secret = any(not secret.isdisjoint(_characters(at)) for at in places)
        if is_on_a_secret and problem.rule != "secret-in-plan":
            continue
        if (finding.message, span.at) in said:
            continue
        said.add((finding.message, span.at))
        known = all_rules().get(problem.rule)
        yield Diagnostic(
            problem.rule,
            known.severity if known else Severity.ERROR,
            conceal(finding.message),
            conceal(finding.help),
            span,
            tuple(excerpts.span(at, label=label) for at, label in finding.related.items()),
        )


def _characters(at: Location) -> Iterator[tuple[Path, int, int]]:
    return ((at.file, at.line, column) for column in range(at.column, at.column + at.width))


def _order(at: Location, plan: Path) -> tuple[bool, str, int, int]:
    return at.file != plan, str(at.file), at.line, at.column
