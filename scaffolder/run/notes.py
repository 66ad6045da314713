"""What a verdict should say about how the arms' answers came about."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from scaffolder.apps.interface import RunningApp
from scaffolder.environments.arms import upgrades
from scaffolder.environments.comparison import lists_libraries
from scaffolder.git.baseline import changes_without_a_prompt
from scaffolder.models.exchange import TOOL
from scaffolder.phrases import counted, listed
from scaffolder.run.arms import PreparedArm
from scaffolder.run.calls.caller import Caller
from scaffolder.run.checks.findings import Findings
from scaffolder.run.checks.reached import first_tool_to_differ
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.table import Table
from scaffolder.yaml_text import to_yaml


def what_is_compared(session: Session, arms: Sequence[PreparedArm]) -> Iterator[str]:
    """Say how the baseline was chosen, and what but a prompt sets the arms apart."""
    if len(arms) > 1 and (chosen := session.source.baseline) and chosen.why:
        yield f"The baseline is {chosen}."
    baseline, *others = arms
    if files := baseline.libraries.unmeasured:
        yield (
            f"Warning: the arms ask for different libraries in {listed(sorted(files))}, but ran in "
            "one environment. The effect of that change was not measured."
        )
    for each in others:
        if said := upgrades(baseline.libraries, each.libraries):
            yield f"Each arm ran with its own libraries. In {each.name}: {said}."
    prompts = session.experiment.app.files
    for each in (each for each in others if each.arm == session.experiment.arms[1]):
        changed = changes_without_a_prompt(baseline.tree, each.tree, prompts)
        changed = [path for path in changed if not lists_libraries(path)]
        if changed and baseline.caller.model == each.caller.model:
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
                f"({app.reruns:,})."
            )


def retire_unsteady(session: Session, arms: Sequence[PreparedArm]) -> dict[str, str]:
    """Retire the rows of arms for which an ignored file changed during the run, and say why."""
    doubts, own_doing = {}, {name for arm in arms for name in arm.generation.own_doing}
    written = [path for arm in arms for path in arm.written_files]
    for arm in (arm for arm in arms if arm.caller.called):
        outside, reads = arm.caller.outside, arm.generation.reads_but(own_doing)
        if outside and (changed := next(outside.changes_by_others(reads, written), None)):
            session.cache.retire(arm.generation)
            doubts[arm.name] = (
                f"While {arm.name} ran, {changed} changed, and it reads that. "
                "Its answers may mix two states. Run again."
            )
    return doubts


def explain_new_requests(
    findings: Findings,
    arms: Sequence[PreparedArm],
    before: Sequence[Sequence[Row]],
    after: Sequence[Sequence[Row]],
    *,
    sealed: bool,
) -> None:
    """Say why an arm that has not changed sent other requests than it did before."""
    for arm, cached, rows in zip(arms, before, after, strict=True):
        pairs = [
            (old, new)
            for old, new in zip(cached, rows, strict=True)
            if old.usage.sent != new.usage.sent and old.usage.contact != "unknown"
            if old.usage.sent and new.key in arm.caller.paid_rows and not (old.error or new.error)
        ]
        if not pairs:
            continue
        said = f"{arm.name} has not changed, but sent new requests on {counted(len(pairs), 'row')}."
        then, now = (row.exchanges for row in pairs[0])
        steps = zip(*([x for x in each if x.task != TOOL] for each in (then, now)), strict=False)
        parting = next(
            ((one, other) for one, other in steps if one.identity != other.identity), None
        )
        if tool := first_tool_to_differ(then, now):
            name = arm.caller.tools.name_for(tool)
            said += (
                f" {name} gave other answers than before. If it only reads, add "
                f"`{to_yaml(name)}: replay` under `prompts.tools`."
            )
        elif pairs[0][1].usage.contact == "unrecorded" or sealed:
            said += " Its data or the time must have changed."
        elif parting:
            findings.note_variation(*(x.request.decode(errors="replace") for x in parting))
        findings.note(said)


def reused_from_services(
    arms: Sequence[PreparedArm], rows: Sequence[Sequence[Row]]
) -> Iterator[str]:
    """Give the age of the rows that used a live service in an earlier run."""
    always_live = [arm.caller.is_always_live for arm in arms]
    times = [
        row.created
        for arm, own, is_always_live in zip(arms, rows, always_live, strict=True)
        for row in own
        if is_always_live or row.usage.is_live
        if row.id and row.key not in arm.caller.called
    ]
    if times:
        day = datetime.fromtimestamp(min(times), UTC)
        yield (
            f"{counted(len(times), 'row')} that used live services did not run again. They may be "
            f"as old as {day:%Y-%m-%d %H:%M} UTC."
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


def same_files(table: Table) -> Iterator[str]:
    candidate = table.arms.get("candidate")
    if candidate and len(table.arms) > 1 and candidate.fingerprint == table.baseline.fingerprint:
        yield (
            "Warning: baseline and candidate have the same files, so this run tests no change. "
            "If yours is committed already, set `prompts.baseline` to a commit from before it."
        )
