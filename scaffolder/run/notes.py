"""What a verdict should say about how the arms' answers came about."""

from collections.abc import Iterator, Mapping, Sequence

from scaffolder.apps.interface import RunningApp
from scaffolder.git.baseline import changed_dependencies, changes_without_a_prompt
from scaffolder.phrases import listed
from scaffolder.run.arms import PreparedArm
from scaffolder.run.caller import Caller
from scaffolder.run.session import Session
from scaffolder.store.table import Table


def what_is_compared(session: Session, arms: Sequence[PreparedArm]) -> Iterator[str]:
    """Say how the baseline was chosen, and what but a prompt sets the arms apart."""
    if (chosen := session.source.baseline) and chosen.why:
        yield f"The baseline is {chosen}."
    baseline, *others = arms
    files = {file for each in others for file in changed_dependencies(baseline.tree, each.tree)}
    if files:
        yield (
            f"Warning: the arms ask for different libraries in {listed(sorted(files))}, but ran in "
            "one environment. The effect of that change was not measured."
        )
    prompts = session.experiment.app.files
    for each in (each for each in others if each.arm == session.experiment.arms[1]):
        if changed := changes_without_a_prompt(baseline.tree, each.tree, prompts):
            yield (
                f"No prompt file differs between {baseline.name} and {each.name}. "
                f"What differs is {listed(changed)}."
            )


def worker_trouble(running: Mapping[Caller, RunningApp]) -> Iterator[str]:
    for caller, app in running.items():
        if app.serial_reason:
            yield f"Calls to {caller.name} ran one at a time, as it works on its main thread only."
        if app.reruns:
            yield (
                f"The process of {caller.name} had to be replaced, so calls were sent again "
                f"({app.reruns:,}). The cost may leave out what they had spent."
            )


def retire_unsteady(session: Session, arms: Sequence[PreparedArm]) -> Iterator[str]:
    """Retire an arm's rows if an ignored file that it reads has changed during the run."""
    for arm in arms:
        changes = arm.caller.outside.changes(arm.generation.reads) if arm.caller.outside else ()
        if arm.caller.calls and (changed := next(iter(changes), None)):
            session.cache.retire(arm.generation)
            yield (
                f"While {arm.name} ran, {changed} changed, and it reads that. "
                "Its answers may mix two states, and will not be reused."
            )


def answers_without_requests(table: Table) -> Iterator[str]:
    for arm in table.arms.values():
        answered = [row for row in arm.rows if not row.error]
        if 0 < (unasked := sum(not row.usage.sent for row in answered)) < len(answered):
            yield (
                f"{arm.name} gave {unasked:,} of its {len(answered):,} answers without asking a "
                "model. If the app has a cache of its own, turn it off: it merges repeats, and "
                "may hold another prompt's answers."
            )


def same_requests(table: Table) -> Iterator[str]:
    baseline, *others = table.arms.values()
    for arm in others:
        if arm.fingerprint == baseline.fingerprint and arm.name == "candidate":
            yield (
                "Warning: baseline and candidate have the same files, so this run tests no change. "
                "If yours is committed already, set `prompts.baseline` to a commit from before it."
            )
        if arm.prompts == baseline.prompts:
            continue
        pairs = ((a.usage.sent, b.usage.sent) for a, b in zip(baseline.rows, arm.rows, strict=True))
        if {one == two for one, two in pairs if one and two} == {True}:
            yield (
                f"Warning: {baseline.name} and {arm.name} sent identical requests, "
                "although their prompt files differ. The change never reached the model, "
                "so any difference is noise."
            )
