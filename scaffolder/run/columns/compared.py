"""A `compare` column: a judge chooses between each arm's output and the baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scaffolder.cases.case import Case
from scaffolder.cases.labels import Labelled, ShownOutput, as_text
from scaffolder.measures import TIE
from scaffolder.phrases import counted
from scaffolder.run.columns.batch import Graded, Score
from scaffolder.run.columns.judged import JudgeScorer
from scaffolder.store.row import Row, RowError
from scaffolder.store.table import Table

_SAME = "Both arms gave this output."
_CRASHED = "The baseline crashed."
_BY_POSITION = "The judge's choice followed the order, so this is a tie."
_OUTCOMES = {1.0: "won", 0.0: "lost", TIE: "tied"}


class PairwiseScorer(JudgeScorer):
    """Asks about each pair in both orders, since judges tend to favour one position.

    Only a choice that survives the swap counts. Each repeat meets the baseline's same repeat.
    """

    _program = "compare"
    _outputs = ("first", "second")

    def finish(self, table: Table) -> None:
        table.compared.append(self.name)
        super().finish(table)
        for arm in list(table.arms)[1:]:
            self._report_position_bias(table, arm)

    def _groups(self, rows: Sequence[Row]) -> list[tuple[Row, ...]]:
        if len({row.arm for row in rows}) == 1:  # The preflight runs one arm, and tests the judge.
            return [(row, row) for row in rows]
        baseline = self._session.experiment.arms[0].name
        others = {(id(row.case), row.repeat): row for row in rows if row.arm == baseline}
        return [
            () if row.arm == baseline else (row, others[id(row.case), row.repeat]) for row in rows
        ]

    def _cases_of(self, group: Sequence[Row]) -> list[Case] | RowError:
        if group[0] is group[1]:
            return [self._to_judge({}, [ShownOutput(as_text(row.output), {}) for row in group])] * 2
        return super()._cases_of(group)

    def _questions(self, fields: Mapping[str, str], outputs: Sequence[ShownOutput]) -> list[Case]:
        if outputs[0] == outputs[1]:
            return []
        return [self._to_judge(fields, order) for order in (outputs, outputs[::-1])]

    def _score_from(self, verdicts: Sequence[Row]) -> Graded | RowError:
        if not verdicts:
            return Graded(TIE, _SAME)
        if failed := [verdict for verdict in verdicts if verdict.error]:
            return super()._score_from(failed)
        (as_first, why_first), (swapped, why_second) = (verdict.output for verdict in verdicts)
        as_second = 1 - swapped
        reason = (
            f"Shown first, it {_OUTCOMES[as_first]}: {why_first} "
            f"Shown second, it {_OUTCOMES[as_second]}: {why_second}"
        )
        if as_first == as_second:
            return Graded(float(as_first), reason)
        return Graded(TIE, f"{_BY_POSITION} {reason}" if as_first == swapped else reason)

    def _score_unjudged(self, group: Sequence[Row]) -> Score:
        if not group:
            return TIE
        own, theirs = (row.error and row.error.kind for row in group)
        measure = self._session.experiment.measure
        if theirs == "app" and measure.on_error == "fail" and measure.metric.rises:
            # The verdict counts an arm's own crash as a loss. The baseline's must count too.
            return TIE if own == "app" else None if own else Graded(1.0, _CRASHED)
        return None if own else RowError("judge", "the baseline gave no output to compare it with")

    def _readings(self, label: Labelled) -> list[Labelled]:
        mirrored = replace(label, outputs=label.outputs[::-1], passed=1 - label.passed)
        return [label] if mirrored == label else [label, mirrored]

    def _report_position_bias(self, table: Table, arm: str) -> None:
        """Say how often the order decided. Such ties are no evidence that an arm is no worse."""
        run, rows = table.run, table.arms[arm].rows
        reasons = [row.reasons.get(self.name) for row in rows]
        judged = sum(reason not in (None, _SAME, _CRASHED) for reason in reasons)
        swayed = sum(reason.startswith(_BY_POSITION) for reason in reasons if reason)
        if not swayed:
            return
        said = (
            f"On {swayed:,} of {counted(judged, 'pair')} for {arm}, the judge of `{self.name}` "
            "chose the same position in both orders."
        )
        run.notes.append(f"{said} Those count as ties.")
        if 2 * swayed <= judged:
            return
        from scaffolder.verdict.estimation.cells import Lineage  # numpy is slow to import.

        said += " Those ties could hide a loss: sharpen its question, or use a stronger judge."
        experiment, share = self._session.experiment, swayed / len(rows)
        measure, lineage = experiment.measure, Lineage(table, experiment.columns)
        for number in (each for each in measure.numbers if self.name in lineage.columns(each)):
            if number.is_gate and share * number.cases_needed > 1:
                run.doubts.setdefault(arm, []).append(said)
            elif number is measure.metric and share > measure.min_effect:
                run.unproven.setdefault(arm, said)
