"""What a verdict should say about how the arms' answers came about."""

from collections.abc import Iterator, Sequence

from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.git.baseline import changed_dependencies, changes_without_a_prompt
from scaffolder.phrases import listed
from scaffolder.run.arms import Version
from scaffolder.run.session import Session
from scaffolder.store.table import Table


def what_is_compared(session: Session, versions: Sequence[Version]) -> Iterator[str]:
    """Say how the baseline was chosen, and what but a prompt sets the arms apart."""
    if (chosen := session.source.baseline) and chosen.why:
        yield f"The baseline is {chosen}."
    baseline, *others = versions
    files = {file for each in others for file in changed_dependencies(baseline.tree, each.tree)}
    if files:
        yield (
            f"Warning: the arms ask for different libraries in {listed(sorted(files))}, but ran in "
            "one environment. The effect of that change was not measured."
        )
    prompts = session.experiment.app.files
    for version in (each for each in others if each.arm == session.experiment.arms[1]):
        if changed := changes_without_a_prompt(baseline.tree, version.tree, prompts):
            yield (
                f"No prompt file differs between {baseline.arm.name} and {version.arm.name}. "
                f"What differs is {listed(changed)}."
            )


def worker_trouble(group: WorkerGroup) -> Iterator[str]:
    for name, worker in group.workers.items():
        if worker.serial_reason:
            yield f"Calls to {name} ran one at a time, as it works on its main thread only."
        if worker.reruns:
            yield (
                f"The process of {name} had to be replaced, so calls were sent again "
                f"({worker.reruns:,}). The cost may leave out what they had spent."
            )


def retire_unsteady(session: Session, versions: Sequence[Version]) -> Iterator[str]:
    """An arm's snapshot cannot change during a run, but an ignored file that it reads can."""
    for caller in (version.caller for version in versions):
        changes = caller.outside.changes(caller.generation.reads) if caller.outside else ()
        if caller.calls and (changed := next(iter(changes), None)):
            session.cache.retire(caller.generation)
            yield (
                f"While {caller.name} ran, {changed} changed, and it reads that. "
                "Its answers may mix two states, and will not be reused."
            )


def answers_without_requests(versions: Sequence[Version], keys: list[str]) -> Iterator[str]:
    for caller in (version.caller for version in versions):
        answers = [each for each in map(caller.answers.get, keys) if each and each.error is None]
        if 0 < (unasked := sum(not each.sent for each in answers)) < len(answers):
            yield (
                f"{caller.name} gave {unasked:,} of its {len(answers):,} answers without asking a "
                "model. If the app has a cache of its own, turn it off: it merges repeats, and "
                "may hold another prompt's answers."
            )


def same_requests(table: Table, versions: Sequence[Version], keys: list[str]) -> Iterator[str]:
    baseline, *others = versions
    for version in others:
        is_the_baseline = version.tree.fingerprint == baseline.tree.fingerprint
        if is_the_baseline and version.arm.name == "candidate":
            yield (
                "Warning: baseline and candidate have the same files, so this run tests no change. "
                "If yours is committed already, set `prompts.baseline` to a commit from before it."
            )
        if table.arms[version.arm.name].prompts == table.arms[baseline.arm.name].prompts:
            continue
        pairs = zip(*(map(v.caller.answers.get, keys) for v in (baseline, version)), strict=True)
        same = {one.sent == two.sent for one, two in pairs if one and two and one.sent and two.sent}
        if same == {True}:
            yield (
                f"Warning: {baseline.arm.name} and {version.arm.name} sent identical requests, "
                "although their prompt files differ. The change never reached the model, "
                "so any difference is noise."
            )
