"""Each arm as it stands now: its files, its environment, and the cached answers that fit it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scaffolder.apps.messages import Guard, Launch
from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.experiment import Arm
from scaffolder.git.snapshots import snapshot
from scaffolder.git.tree import Tree
from scaffolder.run.caller import Caller
from scaffolder.run.outside import OutsideState
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation, digest

_MOST_LISTED = 2000
"""Of a larger tree only the prompt files are remembered by name, to say what has changed."""
_MOST_NAMED = 5


@dataclass(frozen=True)
class Version:
    arm: Arm
    tree: Tree
    environment: Mapping[str, str]
    caller: Caller
    changes: list[str]
    """What differs from the last time that this arm ran, if that is why nothing is cached."""

    def why_stale(self) -> str | None:
        """Why earlier answers are not reused, if there are any that are not."""
        if not self.changes:
            return self.caller.why_expired or None
        named, more = self.changes[:_MOST_NAMED], self.changes[_MOST_NAMED:]
        return ", ".join(named) + (f" and {len(more)} more" if more else "") + " changed"


def find_versions(session: Session, arms: Sequence[Arm]) -> list[Version]:
    """No two arms get one generation, even if they are identical: that is how noise is measured."""
    versions: list[Version] = []
    for arm in arms:
        versions.append(_version(session, arm, {each.caller.generation.id for each in versions}))
    return versions


def start_arm(group: WorkerGroup, session: Session, version: Version) -> None:
    """Check the arm out and start its worker. The group holds the snapshot until it closes."""
    experiment, source = session.experiment, session.source
    folder = group.enter_context(snapshot(source, version.tree))
    guard = Guard(
        live_root=source.repository.root, eval_folder=source.folder, app_files=source.app_files
    )
    launch = Launch(
        name=version.arm.name,
        python=source.python,
        folder=folder,
        env=version.environment,
        timeout=session.options.timeout,
        import_roots=[folder / root for root in source.import_roots(version.tree)],
        entry_point=experiment.app.entry_point,
        parameters=list(experiment.cases.inputs),
        adapter=experiment.app.adapter,
        helper_folder=source.folder,
        guard=guard,
        saw_files=session.secrets.saw_files,
    )
    group.start(launch)


def _version(session: Session, arm: Arm, taken: set[int | None]) -> Version:
    app, cache, tree = session.experiment.app, session.cache, session.source.tree(arm)
    environment = {**session.secrets.environment, **app.env, **arm.env}
    outside = OutsideState(environment, session.source.repository.root, session.secrets)
    parts, last = _identity(session, arm, tree), cache.last_used(arm.name)
    free = [each for each in cache.generations(parts) if each.id not in taken]
    free.sort(key=lambda each: last is None or each.id != last.id)
    found = next((each for each in free if not any(outside.changes(each.reads))), None)
    changes = []
    if last and not found:
        changes = [*_differences(last.parts, parts), *outside.changes(last.reads)]
    caller = Caller(
        name=arm.name,
        model=parts["model"],
        cache=cache,
        generation=found or Generation(parts),
        outside=outside,
        retry_errors=session.options.retry_errors,
    )
    return Version(arm, tree, environment, caller, list(dict.fromkeys(changes)))


def _identity(session: Session, arm: Arm, tree: Tree) -> dict[str, Any]:
    """All that is known to shape an arm's answers before it has run."""
    app = session.experiment.app
    listed = tree.files if len(tree.files) <= _MOST_LISTED else set(app.files) & set(tree.files)
    search_path = {"PYTHONPATH": session.secrets.environment.get("PYTHONPATH", "")}
    return {
        "code": tree.fingerprint,
        "file": {path: tree.files[path].blob[:12] for path in listed},
        "model": arm.model or app.model,
        "entry point": [app.entry_point, session.source.import_roots(tree)],
        "adapter": app.adapter,
        "variable": {n: digest(v) for n, v in {**search_path, **app.env, **arm.env}.items()},
        "package": session.packages,
    }


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for part, value in now.items():
        if isinstance(value, dict):
            names = dict(value.items() ^ then.get(part, {}).items())
            yield from (f"the {part} {name}" for name in sorted(names))
        elif value != then.get(part) and (part != "code" or now["file"] == then.get("file")):
            yield f"the {part}"
