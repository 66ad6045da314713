"""GEPA over a rubric: a model reads where the judge and people disagree, and rewrites it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, cast

from scaffolder.align.agreement import Judgements
from scaffolder.align.label_split import LabelSplit
from scaffolder.cases.labels import Labelled
from scaffolder.check.rules.measure.judged_columns import comparing_words
from scaffolder.errors import ScaffoldError
from scaffolder.measures import TIE, Compared, Judged
from scaffolder.model_calls import LabelJudge, Prompt, Writer
from scaffolder.models.judge_reply import after_thinking
from scaffolder.optimize.proposer import Halt, halting
from scaffolder.phrases import counted
from scaffolder.run.columns.batch import Graded
from scaffolder.run.session import Session
from scaffolder.store.row import RowError

BATCH = 6
"""The labels that each rewrite learns from."""

_MOST_UNJUDGED = 0.2
_LONGEST_VALUE = 2000
_MORE_WORDS = 100
_IDLE_ROUNDS = 10
_REQUEST = """\
A judge {task} by this rubric:
```
<curr_param>
```

People did the same, and they are right. Here are some of their verdicts beside the judge's:
```
<side_info>
```

Rewrite the rubric so that the judge would agree with people where it was WRONG, and still get the \
rest right. Keep the rubric's purpose, and add short, general rules for {rules}. It will be used \
on other cases, so mention no example. Say nothing about the form of the judge's reply.

Reply with only the new rubric, in at most {words} words, in one ``` block."""
_GRADING = {"task": "passes or fails an output", "rules": "when to pass and when to fail"}
_COMPARING = {"task": "picks the better of two outputs", "rules": "which output to prefer"}


class RubricJudge(ExitStack):
    """Judges labels by any rubric. Only the latest rubric's worker is kept running."""

    def __init__(self, session: Session, column: Judged) -> None:
        super().__init__()
        self._session, self.column = session, column
        self._open: tuple[str, LabelJudge] | None = None

    def verdicts(self, rubric: str, labels: Sequence[Labelled]) -> list[Graded | RowError]:
        if self._open is None or self._open[0] != rubric:
            self.close()
            # The space keeps a rubric that starts with `@` from naming a file.
            column = replace(self.column, question=f" {rubric}", human=None)
            self._open = rubric, self.enter_context(LabelJudge(self._session, column))
        return self._open[1].scores(labels)

    def judgements(self, rubric: str, labels: Sequence[Labelled]) -> Judgements:
        return _judgements(labels, self.verdicts(rubric, labels))

    def starting_point(self, rubric: str, labels: Sequence[Labelled]) -> Judgements:
        """Judge by the user's own rubric, and leave out what got no verdict: that is no error."""
        verdicts = self.verdicts(rubric, labels)
        failed = [each for each in verdicts if isinstance(each, RowError)]
        if len(failed) > _MOST_UNJUDGED * len(labels):
            raise ScaffoldError(
                f"the judge gave no verdict on {len(failed):,} of "
                f"{counted(len(labels), 'label')}: {failed[0].message}",
                help="check `models.judge` and --timeout. The answers so far are kept",
            )
        return _judgements(labels, verdicts).only([isinstance(x, Graded) for x in verdicts])


def _judgements(labels: Sequence[Labelled], verdicts: Sequence[Graded | RowError]) -> Judgements:
    return Judgements(labels, list(map(_score, verdicts)))


def _score(verdict: Graded | RowError) -> float | None:
    return float(cast(float, verdict.cell)) if isinstance(verdict, Graded) else None


@dataclass(frozen=True)
class Found:
    best: str | None
    """None unless a rewrite beat the start on the selection labels."""
    rewrites: int
    mistakes: int
    """The train labels on which the first rubric was wrong."""


def search_rubric(
    judge: RubricJudge,
    writer: Writer,
    start: str,
    split: LabelSplit,
    rewrites: int,
    note: Callable[[str], None],
) -> Found:
    """Run GEPA for at most that many rewrites. It is never given the unseen labels."""
    import gepa

    from scaffolder.optimize.gepa_optimizer import QuietLogger

    on_train = judge.starting_point(start, split.train)
    wrong = on_train.only([miss > 0 for miss in on_train.misses]).labels
    right = on_train.only([miss == 0 for miss in on_train.misses]).labels
    if not wrong:
        return Found(None, 0, 0)
    # Most verdicts are right, and a batch of those alone would teach nothing.
    train = [*wrong, *right[: max(len(wrong), BATCH - len(wrong))]]
    adapter = _Adapter(judge, writer, start, judge.starting_point(start, split.selection), note)
    wording = _COMPARING if isinstance(judge.column, Compared) else _GRADING
    words = len(start.split()) + _MORE_WORDS
    try:
        gepa.optimize(
            seed_candidate={"rubric": start},
            trainset=train,
            valset=list(range(len(adapter.selected[start].labels))),
            adapter=adapter,
            reflection_lm=adapter.rewrite,
            reflection_prompt_template=_REQUEST.format(**wording, words=words),
            reflection_minibatch_size=min(BATCH, len(train)),
            skip_perfect_score=False,
            stop_callbacks=lambda state: (
                adapter.rewrites >= rewrites or state.i >= adapter.rewrites + _IDLE_ROUNDS
            ),
            logger=QuietLogger(),
        )
    except Halt as halt:
        raise halt.__cause__ or halt from None
    first = adapter.selected[start]
    better = {rubric: own for rubric, own in adapter.selected.items() if own.beats(first)}
    best = min(better, key=lambda rubric: better[rubric].errors, default=None)
    return Found(best, adapter.rewrites, len(wrong))


class _Adapter:
    """Implements GEPA's adapter protocol. Its validation set is row numbers, and holds no text."""

    propose_new_texts = None

    def __init__(
        self,
        judge: RubricJudge,
        writer: Writer,
        start: str,
        on_selection: Judgements,
        note: Callable[[str], None],
    ) -> None:
        self._judge, self._writer, self._start, self._note = judge, writer, start, note
        self.selected = {start: on_selection}
        """How each rubric that was worth scoring did on the selection labels."""
        self.rewrites = 0

    def evaluate(
        self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        from gepa import EvaluationBatch

        rubric, nothing = candidate["rubric"].strip(), [None] * len(batch)
        if not self._is_usable(rubric):
            return EvaluationBatch(nothing, [-1.0] * len(batch), [])
        with halting():
            if not isinstance(batch[0], Labelled):
                misses = self._on_selection(rubric).misses
                return EvaluationBatch(nothing, [1 - misses[row] for row in batch])
            verdicts = self._judge.verdicts(rubric, batch)
        misses = _judgements(batch, verdicts).misses
        # Given no examples, GEPA moves on without asking for a rewrite.
        examples = list(map(_example, batch, verdicts)) if any(misses) else []
        return EvaluationBatch(nothing, [1 - miss for miss in misses], examples)

    def make_reflective_dataset(
        self, candidate: dict[str, str], batch: Any, names: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        return {"rubric": batch.trajectories}

    def rewrite(self, request: str) -> str:
        self.rewrites += 1
        with halting():
            [reply] = self._writer.ask([Prompt(request)])
            if reply.error:
                raise ScaffoldError(
                    f"the model that rewrites the rubric failed: {reply.error}",
                    help=f"check `{self._writer.settings}` and --timeout, and run this again",
                )
        if reply.is_cut:
            self._note(f"Rewrite {self.rewrites} was cut off by a cap on tokens, and is left out.")
        return "" if reply.is_cut else after_thinking(reply.text)

    def _is_usable(self, rubric: str) -> bool:
        """Refuse a rewrite that `scaffold check` would."""
        column = self._judge.column
        compares = not isinstance(column, Compared) and comparing_words(rubric, column.sees)
        return rubric == self._start or not (not rubric or compares or "<!--" in rubric)

    def _on_selection(self, rubric: str) -> Judgements:
        if rubric not in self.selected:
            first = self.selected[self._start]
            own = self.selected[rubric] = self._judge.judgements(rubric, first.labels)
            self._note(
                f"Rewrite {self.rewrites}: {counted(own.errors, 'error')} on "
                f"{len(own.labels):,} selection labels, against {first.errors:g} at the start."
            )
        return self.selected[rubric]


def _example(label: Labelled, verdict: Graded | RowError) -> dict[str, str]:
    """Describe one label for the model that rewrites. A pair is seen from its first output."""
    is_pair = len(label.outputs) == 2
    words = {1.0: "first", 0.0: "second", TIE: "tie"} if is_pair else {1.0: "pass", 0.0: "fail"}
    shown = {f"case.{name}": text for name, text in label.seen.items()}
    names = ("first", "second") if is_pair else ("output",)
    for name, output in zip(names, label.outputs, strict=True):
        shown[name] = output.text
        shown |= {f"{name}, {part}": text for part, text in output.beside.items()}
    shown["people"] = f"{words[label.passed]}. {label.reason}"
    if isinstance(verdict, Graded) and (score := _score(verdict)) is not None:
        shown["judge"] = f"{words[score]} ({'right' if score == label.passed else 'WRONG'}). "
        shown["judge"] += verdict.reason or ""
    lines = (f"{name}: {_shortened(text)}" for name, text in shown.items())
    return {"Verdicts": "\n".join(lines)}


def _shortened(text: str) -> str:
    return text.strip() if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} [cut]"
