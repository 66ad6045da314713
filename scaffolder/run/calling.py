"""Getting every arm's answer to every case, from the cache or from its worker."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.cases.case import Case
from scaffolder.run.arms import Version, start_arm
from scaffolder.run.dispatch import Dispatcher, Job
from scaffolder.run.options import Progress
from scaffolder.run.session import Session
from scaffolder.store.cache import Outputs, Stored
from scaffolder.store.table import ArmRows, RowError

_NO_ANSWER = Stored(id=None, created=0)


def row_keys(cases: Sequence[Case], repeats: int) -> list[str]:
    """The cache key of each row of an arm, in the table's order."""
    return [_row_key(case, repeat) for case in cases for repeat in range(repeats)]


def _row_key(case: Case, repeat: int) -> str:
    return f"{case.key}/{repeat}"


def start_needed_arms(
    group: WorkerGroup, session: Session, versions: Sequence[Version], keys: list[str]
) -> int:
    """Start the arms that have calls to make, and count those calls."""
    total = 0
    for version in versions:
        name, missing = version.arm.name, version.caller.missing(keys)
        total += len(missing)
        if missing and name not in group.workers:
            session.secrets.require()
            if why := version.why_stale():
                session.listener.note(f"{name} runs again: {why}.")
            start_arm(group, session, version)
    return total


def call_arms(
    group: WorkerGroup,
    session: Session,
    versions: Sequence[Version],
    cases: Sequence[Case],
    repeats: int,
    keys: list[str],
) -> None:
    """A second pass follows if the first shows that the model behind reused answers has moved."""
    callers = [version.caller for version in versions]
    while total := start_needed_arms(group, session, versions, keys):
        group.wait_ready()
        jobs = _jobs(versions, cases, repeats)
        Dispatcher(session, group, callers, jobs, Progress("app", total)).run()


def _jobs(versions: Sequence[Version], cases: Sequence[Case], repeats: int) -> Iterator[Job]:
    """Arms take turns, so that drift at the provider hits all alike."""
    callers = [(version.caller, version.caller.answers) for version in versions]
    shuffled = sorted(cases, key=attrgetter("key"))  # A key is a hash.
    for repeat in range(repeats):
        for case in shuffled:
            key = _row_key(case, repeat)
            for caller, answers in callers:
                if key not in answers and key not in caller.unanswered:
                    yield Job(caller, key, case.inputs)
            callers.reverse()


def arm_rows(session: Session, version: Version, keys: list[str]) -> ArmRows:
    """The arm's rows with their built-in columns."""
    caller, tree = version.caller, version.tree
    answers = [caller.answers.get(key, _NO_ANSWER) for key in keys]
    errors = {}
    for row, answer in enumerate(answers):
        if answer.error is not None:
            errors[row] = [RowError("app", answer.error, detail=answer.detail or "")]
        elif answer is _NO_ANSWER:
            errors[row] = [caller.unanswered[keys[row]]]
    models = {(answer.snapshot or "", answer.others or "") for answer in answers}
    prompts = {path: tree.read(path) for path in session.experiment.app.files if tree.find(path)}
    redacted = session.cache.redacted(caller.generation)
    return ArmRows(
        name=caller.name,
        cells={
            name: list(map(attrgetter(name), answers)) for name in ("seconds", "tokens", "cost")
        },
        outputs=Outputs(session.store, [answer.id for answer in answers]),
        errors=errors,
        redacted=[row for row, answer in enumerate(answers) if answer.id in redacted],
        finishes=dict(Counter(answer.finish or "unknown" for answer in answers if answer.sent)),
        commit=tree.commit,
        dirty=tree.dirty,
        fingerprint=tree.fingerprint,
        model=caller.model,
        answered_by=sorted(
            {name for pair in models for name in "\n".join(pair).split("\n")} - {""}
        ),
        prompts={
            path: session.secrets.redact(data.decode(errors="replace"))
            for path, data in prompts.items()
        },
    )
