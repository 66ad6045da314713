"""An alignment from its labels to its outcome: search, test on unseen labels, and save a gain."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from scaffolder.align.agreement import CHANCE, Judgements, chance_of_gain
from scaffolder.align.label_split import LabelSplit, split_labels
from scaffolder.align.rubric_search import BATCH, Found, RubricJudge, search_rubric
from scaffolder.cases.labels import read_labels
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment, Judge
from scaffolder.files import write_text
from scaffolder.history.rubrics import RubricTrials, case_mark
from scaffolder.measures import Compared, Judged
from scaffolder.model_calls import Writer
from scaffolder.models.judge_rubric import Rubric, read_rubric
from scaffolder.plan.editing import edit_plan
from scaffolder.report.label_sheet import choose_column
from scaffolder.run.options import Listener, Progress
from scaffolder.run.session import Session
from scaffolder.store.cache import digest

_FOLDER = "rubrics"
_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")
_ROOM_FOR_A_RUBRIC = 1000


@dataclass(frozen=True)
class Alignment:
    """What is to be done. It is worked out with no call."""

    column: Judged
    start: Rubric
    split: LabelSplit
    trials: RubricTrials
    rewriter: Judge
    rewriter_settings: str
    rewrites: int

    @property
    def most_calls(self) -> int:
        """Count the calls if none is cached or retried, and every rewrite looks promising."""
        split, each = self.split, 2 if isinstance(self.column, Compared) else 1
        verdicts = len(split.searched) + 2 * len(split.unseen)
        verdicts += self.rewrites * (2 * BATCH + len(split.selection))
        return each * verdicts + self.rewrites


@dataclass(frozen=True)
class Outcome:
    found: Found
    before: Judgements
    """On the unseen labels, like `after`."""
    after: Judgements | None = None
    p_value: float | None = None
    threshold: float = CHANCE

    @property
    def is_gain(self) -> bool:
        if self.after is None or self.p_value is None:
            return False
        return self.p_value <= self.threshold and self.after.beats(self.before)


def prepare(session: Session, name: str | None, rewrites: int) -> Alignment:
    experiment = session.experiment
    judged = {each.name: each for each in experiment.columns if isinstance(each, Judged)}
    column = choose_column(judged, name)
    if column.human is None:
        raise ScaffoldError(
            f"`{column.name}` has no labels to learn from",
            help=f"label some outputs with `scaffold review --column {column.name}`, and name "
            "their file under the column's `human`",
        )
    start = read_rubric(column, experiment.folder)
    labels = read_labels(column, experiment.cases, session.cases, experiment.folder)
    trials = RubricTrials(session.store, column.name, labels)
    trials.authors()  # A damaged record should stop a search before it spends, not after.
    split = split_labels(labels, start.learned_from)
    return Alignment(column, start, split, trials, *_rewriter(experiment), rewrites)


def align(session: Session, alignment: Alignment) -> Outcome:
    """Search for a better rubric, and test the best against the first."""
    start, split, listener = alignment.start.text, alignment.split, session.listener
    session.listener = progress = _AllCalls(session, alignment.most_calls)
    rewriter = alignment.rewriter, alignment.rewriter_settings
    with (
        RubricJudge(session, alignment.column) as judge,
        Writer(session, "the model that rewrites the rubric", *rewriter) as writer,
    ):
        found = search_rubric(judge, writer, start, split, alignment.rewrites, listener.note)
        before = judge.starting_point(start, split.unseen)
        after = judge.judgements(found.best, before.labels) if found.best else None
    progress.finish()
    alignment.trials.record(start, "hand")
    if found.best is None or after is None:
        return Outcome(found, before)
    # Each rubric that these labels test is one more chance of a fluke, so the bar rises.
    attempt = alignment.trials.record(found.best, "align").count("align")
    return Outcome(found, before, after, chance_of_gain(before, after), CHANCE / max(attempt, 1))


def adopt(plan: Path, alignment: Alignment, text: str) -> tuple[str, str]:
    """Point the plan at a new file with this rubric. Return its name, and the old rubric's."""
    column, start = alignment.column, alignment.start
    learned_from = start.learned_from.union(map(case_mark, alignment.split.searched))
    new = _save(plan.parent, column, Rubric(text, learned_from))
    is_file = column.question.startswith("@")
    old = column.question[1:] if is_file else _save(plan.parent, column, start)
    key = "compare" if isinstance(column, Compared) else "judge"
    write_text(plan, edit_plan(plan, {("measure", "columns", column.name, key): f"@{new}"}))
    return new, old


def _save(folder: Path, column: Judged, rubric: Rubric) -> str:
    """Write a rubric under a name that no other has, not even one that was edited since."""
    content, stem = rubric.as_file(), re.sub(r"[^\w-]", "_", column.name)
    mark = digest(content)
    while (path := folder / _FOLDER / f"{stem}-{mark[:8]}.md").exists():
        if path.read_bytes() == content.encode():
            break
        mark = digest(mark)
    write_text(path, content)
    return f"{_FOLDER}/{path.name}"


def _rewriter(experiment: Experiment) -> tuple[Judge, str]:
    """Choose the model that rewrites, and name the part of the plan that describes it."""
    if (search := experiment.optimize) and search.model:
        model = Judge(
            search.model,
            options=search.options,
            base_url_env=search.base_url_env,
            key_env=search.key_env,
        )
        return model, "prompts.optimize"
    if (judge := experiment.judge) is None:
        raise ScaffoldError("the plan has no judge", help="name a model under `models.judge`")
    # A judge's cap is set for one sentence.
    caps = {key: judge.options[key] for key in _TOKEN_CAPS if judge.options.get(key)}
    roomy = {key: cap + _ROOM_FOR_A_RUBRIC for key, cap in caps.items()}
    return replace(judge, options={**judge.options, **roomy}), "models.judge"


class _AllCalls(Listener):
    """Shows one count for the whole search, in place of one for each of its many batches."""

    def __init__(self, session: Session, most: int) -> None:
        self._listener, self._budget = session.listener, session.budget
        self._progress = Progress("align", most)

    def progress(self, progress: Progress) -> None:
        own = self._progress
        own.done, own.cost = self._budget.calls, self._budget.cost
        own.total = max(own.total, own.done + 1)
        self._listener.progress(own)

    def finish(self) -> None:
        own = self._progress
        own.total = own.done = self._budget.calls
        self._listener.progress(own)
