"""Getting every arm's answer to every case, from the cache or from its worker."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from scaffolder.cases.case import Case
from scaffolder.run.crew import Crew
from scaffolder.run.dispatch import Job, Stage
from scaffolder.run.options import Progress
from scaffolder.run.session import Session
from scaffolder.run.versions import Version, hire
from scaffolder.store.answers import Outputs, Stored
from scaffolder.table.table import ArmRows, RowError

_NO_ANSWER = Stored(id=None, created=0)


def row_keys(cases: Sequence[Case], repeats: int) -> list[str]:
    """The cache key of each row of an arm, in the table's order."""
    return [f"{case.key}/{repeat}" for case in cases for repeat in range(repeats)]


def hire_needed(crew: Crew, session: Session, versions: Sequence[Version], keys: list[str]) -> int:
    """Start the arms that have calls to make, and count those calls."""
    total = 0
    for version in versions:
        name, missing = version.arm.name, version.lane.missing(keys)
        total += len(missing)
        if missing and name not in crew.workers:
            session.vault.require()
            if why := version.why_stale():
                session.listener.note(f"{name} runs again: {why}.")
            hire(crew, session, version)
    return total


def call_arms(
    crew: Crew, session: Session, versions: Sequence[Version], cases: Sequence[Case], repeats: int
) -> None:
    """A second pass follows if the first shows that the model behind reused answers has moved."""
    keys, lanes = row_keys(cases, repeats), [version.lane for version in versions]
    while total := hire_needed(crew, session, versions, keys):
        crew.wait_ready()
        Stage(session, crew, lanes, _jobs(versions, cases, repeats), Progress("app", total)).run()


def _jobs(versions: Sequence[Version], cases: Sequence[Case], repeats: int) -> Iterator[Job]:
    """Arms take turns, so that drift at the provider hits all alike. A key is as good as random."""
    lanes = [(version.lane, version.lane.answers) for version in versions]
    shuffled = sorted(cases, key=attrgetter("key"))
    for repeat in range(repeats):
        for case in shuffled:
            key = f"{case.key}/{repeat}"
            for lane, answers in lanes:
                if key not in answers and key not in lane.unanswered:
                    yield Job(lane, key, case.inputs)
            lanes.reverse()


def arm_rows(session: Session, version: Version, keys: list[str]) -> ArmRows:
    """The arm's rows with their built-in columns."""
    lane, tree = version.lane, version.tree
    answers = [lane.answers.get(key, _NO_ANSWER) for key in keys]
    errors = {
        row: [RowError("app", answer.error, detail=answer.detail or "")]
        if answer.error is not None
        else [lane.unanswered[keys[row]]]
        for row, answer in enumerate(answers)
        if answer.error is not None or answer.id is None
    }
    models = {(answer.snapshot or "", answer.others or "") for answer in answers}
    prompts = {path: tree.read(path) for path in session.experiment.app.files if tree.find(path)}
    redacted = session.cache.redacted(lane.generation)
    return ArmRows(
        name=lane.name,
        cells={
            name: list(map(attrgetter(name), answers)) for name in ("seconds", "tokens", "cost")
        },
        outputs=Outputs(session.store, [answer.id for answer in answers]),
        errors=errors,
        redacted=[row for row, answer in enumerate(answers) if answer.id in redacted],
        commit=tree.commit,
        dirty=tree.dirty,
        fingerprint=tree.fingerprint,
        model=lane.model,
        answered_by=sorted(
            {name for pair in models for name in "\n".join(pair).split("\n")} - {""}
        ),
        prompts={
            path: session.vault.redact(data.decode(errors="replace"))
            for path, data in prompts.items()
        },
    )
