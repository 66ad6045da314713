"""The decision about one arm: the rule's ruling, and all that the run adds to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from scaffolder.cases.case import Case
from scaffolder.measures import Measure
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import cost_change, flips_of
from scaffolder.verdict.decision_rule import DecisionRule, runaway_shortfall
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import reaches
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.judges import untrusted_columns
from scaffolder.verdict.result import (
    HARMS,
    Change,
    Comparison,
    Figure,
    Gain,
    Gains,
    HarmedSlice,
    JudgeResult,
    MustPassResult,
    NumberResult,
    Settle,
    Slice,
    Verdict,
)
from scaffolder.verdict.stats.estimate import FEWEST_FOR_RUNAWAYS
from scaffolder.verdict.stats.power import MOST_UNITS
from scaffolder.verdict.stats.settle import what_would_settle
from scaffolder.verdict.wording import reasons


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that has been worked out from a table, before anything is decided."""

    table: Table
    measure: Measure
    cases: Sequence[Case]
    """Those in the headline, which `evidence` and `by_case` cover."""
    evidence: Sequence[Evidence]
    synthetic: Sequence[Evidence]
    by_case: Series
    """The metric without its filter, or a case on which an arm goes silent would not be lost."""
    slices: Sequence[Slice]
    harmed: Mapping[str, list[HarmedSlice]]
    judges: Sequence[JudgeResult]
    must_pass: Mapping[str, MustPassResult]

    @property
    def metric(self) -> Evidence:
        return next(each for each in self.evidence if each.role == "metric")


def compare(found: Findings, arm: str) -> Comparison:
    """Decide on one arm. A failed must-pass case comes first, then fairness, then the figures."""
    table, run, pinned = found.table, found.table.run, found.must_pass.get(arm)
    doubts = [*run.doubts.get(table.baseline.name, ()), *run.doubts.get(arm, ())]
    failures = list(reasons.must_pass_blockers(pinned, table))
    undecided = Comparison(
        arm=arm,
        verdict=with_pinned("no_verdict", pinned),
        ship=False,
        ready_for_holdout=False,
        change=found.metric.result.changes[arm],
        blockers=list(dict.fromkeys([*failures, *doubts])),
        cautions=[],
        advice=reasons.remedies(table, arm),
        flips=flips_of(found.by_case, arm, found.cases, table.sealed),
        must_pass=pinned,
        cost_change=cost_change(table.baseline, table.arms[arm]),
    )
    if doubts:
        return undecided
    if arm in run.unchanged:
        return replace(
            undecided,
            verdict=with_pinned("unchanged", pinned),
            blockers=[*failures, reasons.UNCHANGED],
            cautions=list(reasons.gates_broken_already(found.evidence, arm)),
        )
    return _by_figures(found, undecided)


def with_pinned(verdict: Verdict, pinned: MustPassResult | None) -> Verdict:
    """Let the must-pass cases overrule a verdict. Harm stands even if some of them are unknown."""
    if pinned is None or pinned.holds:
        return verdict
    return "must_pass_failed" if pinned.failures else verdict if verdict in HARMS else "no_verdict"


def _by_figures(found: Findings, undecided: Comparison) -> Comparison:
    table, measure, metric = found.table, found.measure, found.metric
    arm, pinned = undecided.arm, undecided.must_pass
    untrusted, fixes = untrusted_columns(found.judges), bool(pinned and pinned.fixes)
    rule = DecisionRule(measure, found.evidence, arm, untrusted, fixes)
    ruling = rule.apply()
    if pinned and pinned.failures:  # That decides it, however the unknown rows would have gone.
        ruling = replace(ruling, hangs_between=None)
    verdict, blockers = ruling.verdict, reasons.blockers(ruling, table, measure, undecided.flips)
    if verdict == "no_worse" and arm in table.run.unproven:
        verdict, blockers = "no_verdict", [table.run.unproven[arm], *blockers]
    verdict = with_pinned(verdict, pinned)
    # The reason for the verdict comes first.
    is_for_pinned = verdict not in HARMS or verdict == "must_pass_failed"
    blockers = [*undecided.blockers, *blockers] if is_for_pinned else blockers + undecided.blockers
    ready = not blockers and table.run.split == "dev" and table.run.has_holdout
    blockers = [*blockers, *table.run.dev_blockers] or reasons.split_blockers(table)

    advice, settle = list(undecided.advice) if verdict == "no_verdict" else [], None
    gains = gains_of(table, metric.result, arm, verdict)
    objection = ruling.objections[0].reason if verdict == "inside_noise" else None
    if gains and gains.overfitted:
        advice.append(reasons.OVERFITTED)
    elif objection and objection != "runaway_not_ruled_out":
        aimed = replace(measure, aim="no_worse") if fixes else measure
        settle = settle_of(metric, arm, aimed)
        advice.append(reasons.settle_advice(metric, arm, aimed, settle))
    if table.sealed:
        advice += reasons.holdout_advice(table, measure, found.slices, arm)
    if ready:
        advice.append(reasons.holdout_command(table, arm))

    harmed = [] if set(metric.judged_by) & set(untrusted) else found.harmed[arm]
    pressing = list(reasons.harm_cautions(harmed, metric))
    tried = list(filter(None, [reasons.among_many(table, metric, arm, verdict)]))
    return replace(
        undecided,
        verdict=verdict,
        ship=not blockers,
        ready_for_holdout=ready,
        blockers=blockers,
        cautions=[
            *pressing,
            *tried,
            *reasons.judge_cautions(found.evidence, found.judges),
            *reasons.correction_cautions(found.evidence, arm),
            *(reasons.objection_text(each, table, measure) for each in rule.waived_doubts()),
            *reasons.gate_cautions(found.evidence, arm),
            *reasons.runaway_cautions(found.evidence, arm),
            *reasons.synthetic_cautions(found.synthetic, arm),
        ],
        pressing=len(pressing) + (len(tried) if verdict in ("better", "no_worse") else 0),
        advice=advice,
        settle=settle,
        gains=gains,
        harmed=harmed,
        needs_more_cases=objection in ("rare_loss_not_ruled_out", "runaway_not_ruled_out"),
    )


def gains_of(table: Table, metric: NumberResult, arm: str, verdict: Verdict) -> Gains | None:
    """Set the holdout's gain beside dev's.

    An arm is overfitted if the holdout shows no gain, and its interval rules out dev's.
    """
    stored = dict(table.run.dev_gain or {})
    if stored.pop("metric", None) != metric.name:
        return None
    stored |= {side: Figure(**stored[side]) for side in ("before", "after")}
    stored["change"] = Change(**stored["change"])
    dev = Gain(**stored)
    before, change = next(iter(metric.figures.values())), metric.changes[arm]
    holdout = Gain(
        source=f"run {table.run.id}", before=before, after=metric.figures[arm], change=change
    )
    sign = 1 if metric.rises else -1
    ends = (dev.change.delta, dev.change.least, dev.change.most)
    promised = min((sign * end for end in ends if end is not None), default=0)
    best = change.high if metric.rises else change.low
    refuted = best is not None and promised > 0 and not reaches(sign * best, promised)
    failed = verdict in ("inside_noise", "worse")
    return Gains(dev=dev, holdout=holdout, overfitted=failed and refuted and not dev.caveat)


def settle_of(metric: Evidence, arm: str, measure: Measure) -> Settle | None:
    """Size a run that would detect the difference seen, or `min_effect` if that is larger."""
    series, change = metric.series, metric.contrasts[arm].change
    estimator, pair = series.estimator, (series.baseline.known, series.arms[arm].known)
    if not isinstance(estimator, SumEstimator) or change.delta is None or change.raw:
        return None
    effect = max(abs(change.delta), measure.min_effect)
    if measure.aim == "no_worse":
        gain = change.delta if series.number.rises else -change.delta
        effect = abs(measure.min_effect + gain)
    repeats = range(pair[0].repeats) if pair[0].repeats > 1 else ()
    found = what_would_settle(
        estimator.totals(pair[0]),
        estimator.totals(pair[1]),
        estimator.quantity,
        effect=effect,
        comparisons=len(series.arms) - 1,
        by_repeat=[
            (estimator.totals(pair[0].of_repeat(n)), estimator.totals(pair[1].of_repeat(n)))
            for n in repeats
        ],
    )
    if found is None or found.units >= MOST_UNITS or effect < 1e-12:
        return None
    cases = round(found.units * pair[0].cases / len(estimator.totals(pair[0])))
    if runaway_shortfall(metric, arm) and cases <= FEWEST_FOR_RUNAWAYS:
        return Settle(effect=effect, cases=FEWEST_FOR_RUNAWAYS, repeats=None)
    return Settle(effect=effect, cases=cases, repeats=found.repeats)
