"""The lines below the decision: on numbers, cases, errors, the judge and the calls."""

from collections.abc import Iterator, Sequence

from scaffolder.phrases import counted, excerpt, with_counts
from scaffolder.store.table import Calls
from scaffolder.verdict.amounts import (
    NOT_AVAILABLE,
    amount,
    bounds,
    budget,
    plain,
)
from scaffolder.verdict.breakdown import MOST_FAILING, MOST_NAMED, MOST_PINNED
from scaffolder.verdict.result import (
    ArmResult,
    Disagreement,
    Gate,
    JudgeAccuracy,
    JudgeResult,
    NumberResult,
    Result,
    Standing,
)
from scaffolder.verdict.stats.estimate import Estimate

GATES: dict[Gate | None, str] = {
    None: "",
    "held": "held",
    "broken": "broken",
    "in_doubt": "in doubt",
    "too_few_cases": "too few cases",
    "not_measured": "not measured",
}
STANDINGS: dict[Standing, str] = {
    "validated": "better than chance",
    "unvalidated": "unvalidated, with no labels from people",
    "too_few_labels": "unvalidated, with too few labels to tell",
    "chance": "no better than chance",
}


def number_heading(number: NumberResult) -> str:
    """Head a number, as in `routed off-topic (guardrail, at most 5%)`."""
    detail = number_detail(number)
    return f"{number.name} ({detail})" if detail else number.name


def number_detail(number: NumberResult) -> str:
    parts = [
        number.role if number.role in ("coverage", "metric", "guardrail") else "",
        "in tokens" if number.unit == "tokens" and "token" not in number.name.lower() else "",
        budget(number) or ("" if number.rises else "lower is better"),
    ]
    return ", ".join(filter(None, parts))


def arm_source(arm: ArmResult) -> str:
    """Name the code and the model behind an arm's answers."""
    # A variant's own edit makes it differ from its commit, even in a clean checkout.
    changes = "uncommitted changes" if arm.name in ("baseline", "candidate") else "changes"
    parts = [arm.commit[:10] + (f" with {changes}" if arm.dirty else ""), arm.model]
    if arm.answered_by in ([arm.model], [arm.model.partition("/")[2]]):
        parts[1] = f"answered by {arm.model}"
    elif arm.answered_by:
        parts.append(f"answered by {' and '.join(arm.answered_by)}")
    return ", ".join(filter(None, parts)).strip()


def sources(result: Result) -> dict[str, str]:
    """Name what stands behind each arm and the judge, where it is known."""
    known = {"judge": result.run.judge} if result.run.judge else {}
    return {name: text for name, arm in result.arms.items() if (text := arm_source(arm))} | known


def case_lines(result: Result) -> Iterator[str]:
    """List the cases that flipped each way, and those that vary between repeats."""
    if (score := result.score) and score.failing:
        which = "fails" if result.metric.percent else "does worse than usual on"
        cases = _cases(result, score.failing, score.failing_ids, MOST_FAILING)
        yield f"{score.arm} {which} {cases}"
    for arm, comparison in result.comparisons.items():
        flips = comparison.flips
        if flips.lost:
            yield f"{arm} did worse on {_cases(result, flips.lost, flips.lost_ids)}"
        if flips.gained:
            yield f"{arm} did better on {_cases(result, flips.gained, flips.gained_ids)}"
    for arm, facts in result.arms.items():
        if facts.varying:
            varying = _cases(result, facts.varying, facts.varying_ids)
            yield f"{arm} varies between repeats on {varying}"


def must_pass_lines(result: Result) -> Iterator[str]:
    """List the pinned cases that each arm fails, at greater length than its main reason does."""
    for arm in [result.score.arm] if result.score else result.comparisons:
        if (pinned := result.must_pass_of(arm)) and pinned.failures:
            yield f"{arm} fails {counted(pinned.failures, 'case')}"
            yield from (f"  {case_name(result, id)}" for id in pinned.failed[:MOST_PINNED])
            if rest := len(pinned.failed[MOST_PINNED:]):
                yield f"  and {rest:,} more"


def error_lines(result: Result) -> Iterator[str]:
    """List each arm's errors by kind, each followed by its commonest messages, indented."""
    for arm in result.arms.values():
        for group in arm.error_groups:
            kind = "timeouts" if group.kind == "timeout" else f"{group.kind} errors"
            where = f"{group.cases:,} of {counted(arm.rows // result.repeats, 'case')}"
            if result.repeats > 1:
                where += f" ({group.rows:,} of {counted(arm.rows, 'call')})"
            yield f"{arm.name}: {kind} on {where}"
            yield from (f"  {count:,} x {message}" for message, count in group.messages.items())
            if group.messages and (rest := group.rows - sum(group.messages.values())):
                yield f"  and {rest:,} more"


def judge_heading(judge: JudgeResult) -> str:
    return f"Judge of `{judge.column}`: {STANDINGS[judge.standing]}"


def accuracy_cells(accuracy: JudgeAccuracy) -> dict[str, str]:
    passes, fails = ("passes", "fails") if accuracy.ties is None else ("wins", "losses")
    return {
        "labels": f"{accuracy.labels:,}",
        **({} if accuracy.ties is None else {"ties left out": f"{accuracy.ties:,}"}),
        f"{passes} found (TPR)": _share(accuracy.true_positive_rate),
        f"{fails} found (TNR)": _share(accuracy.true_negative_rate),
        "agreement": _share(accuracy.agreement),
        "kappa": _kappa(accuracy.kappa),
    }


def disagreement_line(result: Result, each: Disagreement) -> str:
    words = ("passed", "failed") if each.against is None else ("saw a win", "saw a loss")
    person, judge = words if each.person_passed else words[::-1]
    person += f" ({excerpt(each.person_reason, 80)})" if each.person_reason else ""
    judge += f" ({excerpt(each.judge_reason, 80)})" if each.judge_reason else ""
    return f"{case_name(result, each.case_id)}: a person {person}, the judge {judge}"


def drift_lines(result: Result) -> list[str]:
    return list(result.run.drift["lines"]) if result.run.drift else []


def note_lines(result: Result) -> list[str]:
    gaps = (f"Known gap: {gap}" for gap in result.run.known_gaps)
    return [line.strip() for line in (*result.notes, *gaps)]


def fairness_lines(result: Result) -> list[str]:
    """Say in one line how many fairness checks the run has, and name those that it lacks."""
    proofs = result.run.proofs
    failed = [name for name in proofs if name in result.run.failed_checks]
    lacking = [name for name, shown in proofs.items() if not (shown or name in failed)]
    count = f"Fairness checks: {len(proofs) - len(lacking) - len(failed)} of {len(proofs)}."
    if failed:
        count += f" In doubt: {'; '.join(failed)}."
    if lacking:
        count += f" Could not be checked: {'; '.join(lacking)}."
    return [count] if proofs and not result.score else []  # They are about a comparison.


def calls_line(result: Result) -> str:
    """Say what the run called, reused and spent."""
    calls = result.run.calls
    text = f"Calls: {calls.made:,} made, {calls.cached:,} cached"
    if (replayed := min(calls.ran - calls.made, calls.cached)) > 0:
        text = f"Calls: {calls.made:,} made, {replayed:,} replayed"
        if cached := calls.cached - replayed:
            text += f", {cached:,} cached"
    if calls.oldest_reused is not None:
        text += f" (up to {_age(calls.oldest_reused)} old)"
    if calls.errors_replaced:
        text += f", {counted(calls.errors_replaced, 'stored error')} replaced"
    if calls.judge_made or calls.judge_cached:
        text += f". Judge: {calls.judge_made:,} made, {calls.judge_cached:,} cached"
    text += _requests(calls)
    if (cost := calls.cost_at_most or calls.cost) is not None:
        bound = "at most " if calls.cost is None else ""
        text += f". Cost: {bound}${f'{cost:,.2f}' if cost >= 0.1 else plain(cost)}"
    elif calls.made or calls.judge_made:
        text += ". Cost: unknown"
        if any(arm.mean_cost for arm in result.arms.values()):
            text += " in total, as some requests could not be priced"
    return f"{text}.{_effects(calls)}"


def _requests(calls: Calls) -> str:
    """Count the model requests, unless the count of calls says it all."""
    text = f". Model requests: {calls.requests_paid:,}"
    batched = f" ({calls.requests_batched:,} batched)" if calls.requests_batched else ""
    if calls.requests_replayed:
        return f"{text} paid{batched}, {calls.requests_replayed:,} replayed"
    is_news = batched or calls.requests_paid not in (0, calls.made + calls.judge_made)
    return text + batched if is_news else ""


def _effects(calls: Calls) -> str:
    """Say how often the app ran, and what it reached, unless the count of calls says it all."""
    if not (calls.outside or calls.stubbed) and calls.ran in (0, calls.made):
        return ""
    called = f", and called {with_counts(calls.outside)}" if calls.outside else ""
    stubbed = f" Stubs stood in for {with_counts(calls.stubbed)}." if calls.stubbed else ""
    return f" The app ran {counted(calls.ran, 'time')}{called}.{stubbed}"


def _cases(result: Result, count: int, ids: Sequence[str], most: int = MOST_NAMED) -> str:
    named = ", ".join(case_name(result, id) for id in ids[:most])
    more = ", ..." if len(ids) > most else ""
    return counted(count, "case") + (f": {named}{more}" if ids else "")


def case_name(result: Result, id: str) -> str:
    return result.case_names.get(id) or excerpt(id, 40)


def _share(estimate: Estimate) -> str:
    if estimate.value is None:
        return NOT_AVAILABLE
    return f"{amount(estimate.value, True)} {bounds(estimate.low, estimate.high, True)}"


def _kappa(kappa: Estimate) -> str:
    if kappa.value is None:
        return NOT_AVAILABLE
    ends = "" if kappa.low is None else f" [{kappa.low:.2f}, {kappa.high:.2f}]"
    return f"{kappa.value:.2f}{ends}"


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(max(round(seconds), 1), "second")
