"""What earlier runs add to the verdict of a new one."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import NamedTuple

from scaffolder.history.comparable import clauses, grading_changes, incomparable
from scaffolder.history.entries import (
    AppVersion,
    Entry,
    Optimisation,
    Provenance,
    Run,
    ScoreRun,
    runs_among,
)
from scaffolder.history.shipped import last_shipped, shipped_arm
from scaffolder.store.run_records import Record
from scaffolder.verdict.amounts import change_text
from scaffolder.verdict.estimation.figures import possible_change
from scaffolder.verdict.result import Change, Figure, Gain, Verdict

_HARMS = {
    "must_pass_failed": "failed a must-pass case",
    "guardrail_broken": "broke a gate",
    "coverage_fell": "fell short on coverage",
    "worse": "was worse than the baseline",
}
_PINNED_UNTESTED = (
    "No dev run shows that it passes the must-pass cases, which are outside the holdout. "
    "Run dev, then this again: the holdout's answers are reused."
)
_MOST_DRAWS_LISTED = 10


class _DevVerdict(NamedTuple):
    verdict: Verdict
    source: str
    same_files: bool


def dev_blockers(
    entries: list[Entry], candidate: AppVersion, pinned: str | None = None
) -> list[str]:
    """Say what harm a holdout run's candidate showed in its latest verdict on dev.

    If these very files have no such verdict, the same prompt stands for them. Otherwise any
    unrelated edit would clear it. `pinned` is the fingerprint of the must-pass cases on dev.
    """
    verdicts = [each for entry in reversed(entries) for each in _dev_verdicts(entry, candidate)]
    # Equal to a baseline that has taken in the harmful prompt is no sign that the harm is gone.
    reached = [each for each in verdicts if each.verdict not in ("no_verdict", "unchanged")]
    latest = min(reached, key=lambda each: not each.same_files, default=None)
    if latest is None or latest.verdict not in _HARMS:
        return [_PINNED_UNTESTED] if pinned and not _has_passed(entries, candidate, pinned) else []
    return [
        f"{'It' if latest.same_files else 'Its prompt'} {_HARMS[latest.verdict]} on dev, in "
        f"{latest.source}, and the holdout does not undo that. Fix it, and run dev again."
    ]


def _has_passed(entries: list[Entry], candidate: AppVersion, pinned: str) -> bool:
    arms = (arm for x in entries if isinstance(x, Run | ScoreRun) for arm in x.arms.values())
    return any(arm.same(candidate) and arm.passed_pinned == pinned for arm in arms)


def _dev_verdicts(entry: Entry, candidate: AppVersion) -> Iterator[_DevVerdict]:
    if isinstance(entry, Optimisation) and entry.verdict and entry.saved_as(candidate):
        yield _DevVerdict(entry.verdict, f"optimisation {entry.id}", same_files=True)
    if isinstance(entry, Run) and entry.split == "dev":
        for name, decision in entry.comparisons.items():
            arm = entry.arms[name]
            if arm.same_prompt(candidate) and arm.same_settings(candidate):
                yield _DevVerdict(decision.verdict, f"run {entry.id}", arm.same(candidate))


def dev_gain(
    entries: list[Entry], now: Provenance, arms: Mapping[str, AppVersion]
) -> Record | None:
    """Find the latest dev figures of a holdout run's candidate, best against the same baseline.

    Figures of another metric are never offered.
    """
    baseline, candidate = arms.values()
    found = [
        gain
        for entry in reversed(entries)
        if isinstance(entry, Run | Optimisation)
        and (entry.split, entry.metric_fingerprint) == ("dev", now.metric_fingerprint)
        for gain in _gains(entry, now, baseline, candidate)
    ]
    best = min(found, key=lambda gain: gain.caveat is not None, default=None)
    return {"metric": now.metric, **asdict(best)} if best else None


def _gains(
    entry: Run | Optimisation, now: Provenance, baseline: AppVersion, candidate: AppVersion
) -> Iterator[Gain]:
    if isinstance(entry, Run):
        same_start = entry.baseline.same(baseline)
        source = "run"
        figures = [
            (entry.baseline.score, entry.arms[name].score, decision.change)
            for name, decision in entry.comparisons.items()
            if entry.arms[name].same(candidate)
        ]
    else:
        same_start = entry.tree == baseline.fingerprint
        source = "optimisation"
        is_own = entry.saved_as(candidate)
        figures = (
            [(entry.before, entry.after, _change(entry.before, entry.after))] if is_own else []
        )
    caveat = None if same_start else "against another baseline"
    if isinstance(entry, Run) and entry.stopped_early:
        caveat = "in a run that stopped early"
    if any(grading_changes(entry, now)):
        caveat = "with another judge"
    for before, after, change in figures:
        if before.value is not None and after.value is not None:
            yield Gain(
                source=f"{source} {entry.id}",
                before=before,
                after=after,
                change=change,
                caveat=caveat,
            )


def _change(before: Figure, after: Figure) -> Change:
    least, most = possible_change(before, after)
    return Change(delta=least) if least == most else Change(least=least, most=most)


def _draw_note(earlier: list[Run], run: Run, name: str) -> Iterator[str]:
    """Say what the same comparison found on other answers, since one draw of many may be luck."""
    own = (run.baseline.draw, run.arms[name].draw)
    draws: dict[object, str] = {}
    for other in earlier:
        if incomparable(other, run) or not other.baseline.same(run.baseline):
            continue
        arms = [arm for arm in other.comparisons if other.arms[arm].same(run.arms[name])]
        if not arms:
            continue
        arm = name if name in arms else arms[0]
        decision = other.comparisons[arm]
        draw: object = (other.baseline.draw, other.arms[arm].draw)
        if other.baseline.draw is None:
            # Only its figures tell an old record's draw from another.
            delta = decision.change.delta
            draw = own if delta == run.comparisons[name].change.delta else delta
        if (other.stopped_early or run.stopped_early) and other.date >= run.oldest_answer:
            draw = own  # A part and the whole share answers, though not always the oldest.
        draws[draw] = decision.verdict.replace("_", " ")
        if decision.change.delta is not None:
            draws[draw] += f", {change_text(decision.change, run.percent)}"
    draws.pop(own, None)
    if draws:
        shown = list(draws.values())[-_MOST_DRAWS_LISTED:]
        others = "The others" if len(shown) == len(draws) else f"The last {len(shown)} others"
        yield (
            f"This is draw {len(draws) + 1} of {name} against this baseline on these cases. "
            f"{others if len(draws) > 1 else 'The other'} found: {'; '.join(shown)}. "
            "If you repeat a run until it passes, it may pass by luck. Raise `repeats` instead."
        )


def notes_from(entries: list[Entry], run: Run) -> Iterator[str]:
    """Write the notes for a new run. Recent inputs get none, since samples always differ."""
    earlier = runs_among(entries, run.split)
    if run.split == "recent" or not earlier:
        return
    for arm in run.comparisons:
        yield from _draw_note(earlier, run, arm)
    if differences := incomparable(earlier[-1], run):
        yield (
            f"Not comparable with the last {run.split} run, of {earlier[-1].date:%Y-%m-%d}: "
            f"{clauses(differences)}."
        )
    shipped = last_shipped(runs_among(entries))
    if shipped and shipped.run.split == run.split and (name := shipped_arm(shipped, run.arms)):
        one_prompt = all(arm.same_prompt(run.arms[name]) for arm in run.arms.values())
        if not (one_prompt or incomparable(shipped.run, run)):
            return
        if run.arms[name].same_prompt(shipped.arm):
            yield (
                f"In this run, {name} is the version that was cleared to ship {shipped}. "
                "`scaffold status` says whether its score has dropped."
            )
        else:
            yield (
                f"The prompt of {name} differs from the one that was cleared to ship {shipped}. "
                "`scaffold status` compares their scores."
            )
