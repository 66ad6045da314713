"""The notes on a run: what a reader must know to believe its figures."""

from collections.abc import Iterator, Sequence

from scaffolder.cases.pinned import is_only_pinned
from scaffolder.measures import Measure, NoGuardrail
from scaffolder.phrases import counted
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import figure_value, threshold
from scaffolder.verdict.estimation.evidence import Evidence


def notes_on(
    table: Table, measure: Measure, evidence: Sequence[Evidence], synthetic: int
) -> list[str]:
    notes = [
        *_on_cases(table, measure, synthetic),
        *_on_finishes(table),
        *_on_measure(table, measure),
    ]
    for each in evidence:
        if each.role == "metric" and len(table.arms) > 1:
            notes += _on_baseline(each, measure)
        if each.role != "unfiltered":
            notes += [*_on_correction(each), *_on_unknown_rows(each, table, measure)]
    kinds = {kind for arm in table.arms.values() for kind in arm.error_kinds}
    figures = [figure for each in evidence for figure in each.figures.values()]
    if kinds == {"scorer"} and not synthetic and not any(x.unknown or x.reason for x in figures):
        notes.append("No number uses the scores that failed, so those errors change nothing.")
    return [*notes, *table.run.notes]


def _on_cases(table: Table, measure: Measure, synthetic: int) -> Iterator[str]:
    run, cases = table.run, counted(len(table.cases), "case")
    if table.sealed and run.looks > 1:
        yield f"This holdout has had {run.looks} looks. Each one makes its figures more optimistic."
    if measure.headline == "all":
        yield f"The verdict includes synthetic cases ({synthetic:,} of {cases}): `headline: all`."
    elif synthetic and synthetic == len(table.cases):
        yield "Every case is synthetic. Add real ones, or set `data.headline: all`."
    elif synthetic:
        yield f"The verdict leaves out {counted(synthetic, 'synthetic case')}."
    if measure.diagnostic:
        yield "This diagnostic set over-samples failures, so its rates do not predict production's."
    for name, arm in table.arms.items():
        if arm.redacted:
            yield (
                f"A credential's value is in {counted(len(arm.redacted), 'output')} of {name}. "
                "Expressions and scorers saw it. It is hidden from the judge and in reports."
            )
    if extra := sum(map(is_only_pinned, table.cases)):
        yield f"In no number, being withheld or in train: {counted(extra, 'must-pass case')}."
    if run.withheld:
        yield f"Not scored, because a prompt quotes them: {counted(run.withheld, 'withheld case')}."


def _on_finishes(table: Table) -> Iterator[str]:
    def rows(reason: str) -> dict[str, int]:
        return {name: arm.finishes.get(reason, 0) for name, arm in table.arms.items()}

    for reason, what in (
        ("length", "A token limit cut off the model's answer"),
        ("refusal", "The model or its filter refused to answer"),
    ):
        if any(rows(reason).values()):
            counts = [f"{counted(count, 'row')} of {arm}" for arm, count in rows(reason).items()]
            note = f"{what} on {' and '.join(counts)}. They are scored like any other."
            if unknown := sum(rows("unknown").values()):
                note += f" The counts leave out {counted(unknown, 'row')} cached by release 0.1."
            yield note


def _on_measure(table: Table, measure: Measure) -> Iterator[str]:
    if isinstance(measure.guardrail, NoGuardrail) and len(table.arms) > 1:
        yield f"There is no guardrail: {measure.guardrail.reason}"
    if len(table.arms) > 2:
        yield (
            f"The intervals of changes are widened to hold over {len(table.arms) - 1} comparisons."
        )
    if _errors_count_as_failures(table, measure):
        yield "A call on which the app failed gets the worst score (`on_error: fail`)."


def _on_baseline(metric: Evidence, measure: Measure) -> Iterator[str]:
    figure, stated = next(iter(metric.figures.values())), measure.baseline_score
    if stated is None or figure.value is None or figure.low is None or figure.high is None:
        return
    style = metric.style
    if abs(figure.value - stated) > measure.min_effect / 2 and not (
        figure.low <= stated <= figure.high
    ):
        yield (
            f"The baseline measures {figure_value(figure, style)}, far from the plan's "
            f"`baseline_score` of {threshold(stated, style)}. Check the wiring and the cases."
        )


def _on_correction(evidence: Evidence) -> Iterator[str]:
    if evidence.corrected_by:
        yield (
            f"`{evidence.number.name}` is corrected by people's labels on "
            f"{counted(evidence.corrected_by, 'random case')}, and the corrected figures count."
        )


def _on_unknown_rows(evidence: Evidence, table: Table, measure: Measure) -> Iterator[str]:
    name, figures = evidence.number.name, evidence.figures
    for arm, figure in figures.items():
        if figure.value is not None and figure.reason:
            yield f"`{name}` is unknown on some rows of {arm}: {figure.reason}."
    bounded = any(figure.least is not None for figure in figures.values())
    failed = _errors_count_as_failures(table, measure)
    if (bounded or failed) and not evidence.series.boolean:
        floor = ", or as low as 0" if evidence.series.score else ""
        yield f"For `{name}`, an errored row is taken to lie in the range seen on others{floor}."


def _errors_count_as_failures(table: Table, measure: Measure) -> bool:
    return measure.on_error == "fail" and any("app" in x.error_kinds for x in table.arms.values())
