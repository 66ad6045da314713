"""From a table and a measure to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scaffolder.cases.pinned import is_only_pinned
from scaffolder.errors import ScaffoldError
from scaffolder.measures import Column, Measure, Number, for_one_arm
from scaffolder.row_functions import USAGE
from scaffolder.store.table import Table
from scaffolder.verdict.arm_ranking import ArmRanking, rank_arms
from scaffolder.verdict.breakdown import describe_arm, names_of, shown_ids, values_by_case
from scaffolder.verdict.comparison import Findings, compare
from scaffolder.verdict.decision_rule import shortfall
from scaffolder.verdict.estimation.cells import Lineage
from scaffolder.verdict.estimation.evidence import Evidence, EvidenceReader
from scaffolder.verdict.judges import assess_judges, untrusted_columns
from scaffolder.verdict.must_pass import must_pass_results
from scaffolder.verdict.one_arm import score_of
from scaffolder.verdict.result import NumberResult, Result
from scaffolder.verdict.slices import harmed_slices, slices_of
from scaffolder.verdict.wording.caveats import notes_on


def decide(table: Table, measure: Measure, *, columns: Sequence[Column] = ()) -> Result:
    """Compare every arm with the first, or score one alone. One table always gives one result.

    `columns` lets computed columns be worked out again: under people's labels, and on rows where
    an error hid only some of what they read.
    """
    _refuse_repeated_names(measure)
    baseline, *others = table.arms
    if not others:
        measure, columns = for_one_arm(measure, columns)
    measure = measure.map(lambda number: _directed(number, table, columns))
    reader = EvidenceReader(table, measure, columns)
    counts = np.array([not is_only_pinned(case) for case in table.cases], dtype=np.bool_)
    is_synthetic = counts & np.array([case.synthetic for case in table.cases], dtype=np.bool_)
    left_out = is_synthetic & (measure.headline == "real")
    headline = np.flatnonzero(counts & ~left_out)
    cases = [table.cases[index] for index in headline.tolist()]
    evidence = reader.evidence(headline)
    synthetic = reader.evidence(np.flatnonzero(left_out)) if left_out.any() else []
    metric, *unfiltered = (x.series for x in evidence if x.role in ("metric", "unfiltered"))
    subject = "candidate" if "candidate" in others else next(iter(others), baseline)
    slices, omitted = slices_of(table, cases, metric, subject)
    found = Findings(
        table=table,
        measure=measure,
        cases=cases,
        evidence=evidence,
        synthetic=synthetic,
        by_case=next(iter(unfiltered), metric),
        slices=slices,
        harmed=harmed_slices(table, cases, [metric, *unfiltered]),
        judges=(judges := assess_judges(table)),
        must_pass=must_pass_results(table, measure, columns),
    )
    arms = {arm: describe_arm(table, arm, found.by_case, cases) for arm in table.arms}
    comparisons = {arm: compare(found, arm) for arm in others}
    score, ranking = None if others else score_of(found), ArmRanking()
    if others:
        ranking = rank_arms(evidence, arms, comparisons, table.run, untrusted_columns(judges))
    case_values = [
        values_by_case(each.series, _reported(each), counts & (left_out == apart), synthetic=apart)
        for apart, numbers in ((False, evidence), (True, synthetic))
        for each in numbers
        if not table.sealed
    ]
    shown = shown_ids(arms.values(), comparisons.values(), judges, score)
    return Result(
        run=table.run,
        cases=len(cases),
        units=len(cases) if reader.units is None else len(np.unique(reader.units[headline])),
        resampled_by=table.resampled_by,
        repeats=table.repeats,
        aim=measure.aim,
        act_at=measure.act_at if others else None,
        min_effect=measure.min_effect if others else None,
        arms=arms,
        numbers=[_reported(each) for each in evidence],
        comparisons=comparisons,
        ranking=ranking.order,
        tied_with_best=ranking.tied_with_best,
        set_aside=ranking.set_aside,
        slices=slices,
        slices_omitted=omitted,
        synthetic_cases=int(is_synthetic.sum()),
        synthetic=[_reported(each) for each in synthetic],
        judges=judges,
        notes=notes_on(table, measure, evidence, int(is_synthetic.sum())),
        score=score,
        case_names=names_of(table.cases, shown),
        case_values=case_values,
    )


def _directed(number: Number, table: Table, columns: Sequence[Column]) -> Number:
    """Find a number's direction. It is unknown if usage lies behind a column that is not given."""
    number, behind = number.over(columns), Lineage(table, columns).of_value(number)
    is_hidden = number.by_usage is None and any(name in USAGE for name in behind)
    return number.going("unknown") if is_hidden else number


def _reported(evidence: Evidence) -> NumberResult:
    result = evidence.result
    figures = {
        arm: replace(figure, gate="too_few_cases")
        if figure.gate == "held" and shortfall(evidence, arm)
        else figure
        for arm, figure in result.figures.items()
    }
    return replace(result, figures=figures, direction_known=evidence.number.direction != "unknown")


def _refuse_repeated_names(measure: Measure) -> None:
    name, count = Counter(number.name for number in measure.numbers).most_common(1)[0]
    if count > 1:
        raise ScaffoldError(f"{count} numbers are called `{name}`", help="give each its own name")
