"""Cases that a prompt has already seen, and cases that repeat one another."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from scaffolder.cases.case import Case
from scaffolder.check.code.references import arm_names
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.leaks.near_duplicates import near_duplicates
from scaffolder.check.leaks.pasted_cases import Leak, find_leaks, readings
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.phrases import more_cases
from scaffolder.plan.values import UnreadableError

_MOST_SHOWN = 10
_LEAVE_OTHER_CASES_SOUND = {"ragged-row", "duplicate-id"}


@rule("case-in-prompt", Severity.ERROR)
def case_in_prompt(context: CheckContext) -> Iterator[Finding]:
    """A prompt quotes a test case, so its score on that case says nothing about new inputs.

    A match is eight words in a row, in the prompt files of any arm. Spacing, letter case,
    punctuation and escapes are ignored. Wording that many cases share is not a match, and nor is a
    stock phrase inside a longer input. Train and withheld cases may be quoted.

    Take the text out of the prompt. Or set the case's `withheld` field to true, so that no arm is
    scored on it. If it is a holdout case, withhold it and add a fresh one.
    """
    return _first_few([finding for leak, finding in _leaks(context) if leak.is_certain])


@rule("short-case-in-prompt", Severity.WARNING)
def short_case_in_prompt(context: CheckContext) -> Iterator[Finding]:
    """A case's whole input, of three to seven words, is in a prompt. That may be chance. If it is
    there as a few-shot example, the case is easier than real inputs.

    If it is an example, reword it or mark the case in a `withheld` field.
    """
    return _first_few([finding for leak, finding in _leaks(context) if not leak.is_certain])


@rule("near-duplicate-inputs", Severity.WARNING)
def near_duplicate_inputs(context: CheckContext) -> Iterator[Finding]:
    """Two cases share four fifths of their words in every input, not counting words that most cases
    have. They tend to pass or fail together. So the set holds less evidence than its size suggests,
    and intervals are too narrow.

    Keep one of each. Or give them the same value in some field, and name that field in
    `measure.resample`. They then count as one observation, and are not reported.
    """
    pairs = [(a, b) for a, b in _near_duplicates(context) if a.split == b.split != "train"]
    for one, other in pairs[:1]:
        yield Finding(
            f"this case has nearly the same inputs as another{more_cases(len(pairs) - 1)}",
            other.location,
            "keep one of each, or group them by a field and name it in `measure.resample`",
            related={one.location: "the other one"},
        )


@rule("near-duplicates-across-splits", Severity.WARNING)
def near_duplicates_across_splits(context: CheckContext) -> Iterator[Finding]:
    """A case has a near copy in another split. Tuning on one helps with the other, so that split is
    not an independent test.

    Put both in one family, or remove one.
    """
    pairs = [(one, other) for one, other in _near_duplicates(context) if one.split != other.split]
    for one, other in pairs[:1]:
        yield Finding(
            f"this {other.split} case has nearly the same inputs as a {one.split} case"
            + more_cases(len(pairs) - 1),
            other.location,
            "put both in one family, or remove one",
            related={one.location: f"in {one.split}"},
        )


@once_per_check
def _near_duplicates(context: CheckContext) -> list[tuple[Case, Case]]:
    cases = [case for case in context.sound_cases.cases if not case.withheld]
    return near_duplicates(sorted(cases, key=lambda case: case.line))


@once_per_check
def _leaks(context: CheckContext) -> list[tuple[Leak, Finding]]:
    """Find the cases that any arm's prompt quotes, holdout cases first."""
    if {problem.rule for problem in context.cases.problems} - _LEAVE_OTHER_CASES_SOUND:
        raise UnreadableError("cases")
    if context.cases.deferred:
        raise UnreadableError("withheld")
    sources = [
        (text, file, arms)
        for (file, _), arms in _prompt_versions(context).items()
        for text in readings(file, context.trees[arms[0]].read(file))
    ]
    leaks = find_leaks([text for text, _, _ in sources], context.cases.cases)
    leaks.sort(key=lambda leak: (leak.case.split != "holdout", leak.case.line))
    return [(leak, _describe(leak, *sources[leak.text][1:])) for leak in leaks]


def _prompt_versions(context: CheckContext) -> dict[tuple[str, str], list[str]]:
    """List the arms that have each version of each prompt file, the candidate's first."""
    versions: dict[tuple[str, str], list[str]] = {}
    for arm in context.arms:
        tree = context.trees.get(arm.name)
        for file in _prompt_files(context):
            if tree and (found := tree.find(file)):
                versions.setdefault((file, tree.files[found].blob), []).append(arm.name)
    return dict(sorted(versions.items(), key=lambda item: "candidate" not in item[1]))


def _prompt_files(context: CheckContext) -> list[str]:
    prompts = context.plan.prompts
    files = [*prompts.files, *(each.change.file for each in context.arms if each.change)]
    with suppress(UnreadableError):
        files += [prompts.optimize.file] if prompts.optimize else []
    return list(dict.fromkeys(files))


def _describe(leak: Leak, file: str, arms: list[str]) -> Finding:
    case = leak.case
    part = "an input of" if leak.is_whole else f"a passage of {leak.words} words from"
    withhold = "set `withheld` to true for this case, so that no arm is scored on it"
    if case.split == "holdout":
        help = f"{withhold}, and add a fresh one to the holdout"
    elif "baseline" in arms:
        help = withhold
    else:
        help = f"take it out of the prompt, or {withhold}"
    message = f"{part} this {case.split} case is in {file}, line {leak.line}, in {arm_names(arms)}"
    return Finding(message, case.location, help)


def _first_few(findings: list[Finding]) -> Iterator[Finding]:
    """Keep the first findings, and say in the last of them how many more there are."""
    shown = findings[:_MOST_SHOWN]
    if hidden := len(findings) - len(shown):
        shown[-1] = replace(shown[-1], message=shown[-1].message + more_cases(hidden))
    return iter(shown)
