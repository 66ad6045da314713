"""Each arm as it stands now: its files, its variables, and the cached rows that fit it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from scaffolder.apps.interface import ArmSetup
from scaffolder.experiment import Arm
from scaffolder.git.tree import Tree
from scaffolder.run.caller import Caller
from scaffolder.run.outside import OutsideState
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation, digest

_MOST_LISTED = 2000
"""Of a larger tree only the prompt files are remembered by name, to say what has changed."""
_MOST_NAMED = 5
_STEADY_SETS = {"PYTHONHASHSEED": "0"}
"""Without it, a prompt that lists a set would be a new request in every process."""


@dataclass(frozen=True)
class PreparedArm:
    """An arm with its files found and its place in the cache chosen."""

    arm: Arm
    tree: Tree
    generation: Generation
    caller: Caller
    changes: list[str]
    """What differs from the last time that this arm ran, if that is why nothing is cached."""

    @property
    def name(self) -> str:
        return self.arm.name

    @property
    def was_watched(self) -> bool:
        """Tell whether its routes and files are known. Version 1 of the cache did not keep them."""
        return bool(self._facts("watched"))

    @property
    def routes(self) -> set[str]:
        """Return the ways in which it reached outside unseen: `socket` and `child`."""
        return self._facts("route")

    @property
    def opened_files(self) -> set[str]:
        """Return the prompt files that it opened."""
        return self._facts("opened")

    @property
    def written_files(self) -> list[str]:
        """Return the files outside its snapshot that it both reads and writes."""
        return sorted(self._facts("written"))

    def _facts(self, kind: str) -> set[str]:
        return {name for each, name in self.generation.facts if each == kind}

    def why_stale(self) -> str | None:
        """Say why earlier rows are not reused, if there are any that are not."""
        if not self.changes:
            return self.caller.why_expired or None
        named, more = self.changes[:_MOST_NAMED], self.changes[_MOST_NAMED:]
        return ", ".join(named) + (f" and {len(more)} more" if more else "") + " changed"


def prepare_arms(session: Session, arms: Sequence[Arm]) -> list[PreparedArm]:
    """Prepare each arm. No two get one generation, even if they are identical."""
    prepared: list[PreparedArm] = []
    for arm in arms:
        prepared.append(_prepare(session, arm, {each.generation.id for each in prepared}))
    return prepared


def _prepare(session: Session, arm: Arm, taken: set[int | None]) -> PreparedArm:
    app, cache, tree = session.experiment.app, session.cache, session.source.tree(arm)
    setup = ArmSetup(
        name=arm.name,
        tree=tree,
        model=arm.model or app.model,
        environment={**_STEADY_SETS, **session.secrets.environment, **app.env, **arm.env},
        timeout=session.options.timeout,
        saw_files=session.secrets.saw_files,
    )
    outside = OutsideState(setup.environment, session.source.repository.root, session.secrets)
    parts, last = _identity(session, arm, setup), cache.last_used(arm.name)
    free = [each for each in cache.generations(parts) if each.id not in taken]
    free.sort(key=lambda each: last is None or each.id != last.id)
    found = next((each for each in free if not any(outside.changes(each.reads))), None)
    changes = []
    if last and not found:
        changes = [*_differences(last.parts, parts), *outside.changes(last.reads)]
    generation = found or Generation(parts)
    caller = Caller(
        name=arm.name,
        model=setup.model,
        start=partial(session.app.start, setup),
        cache=cache,
        generation=generation,
        outside=outside,
        retry_errors=session.options.retry_errors,
    )
    return PreparedArm(arm, tree, generation, caller, list(dict.fromkeys(changes)))


def _identity(session: Session, arm: Arm, setup: ArmSetup) -> dict[str, Any]:
    """Return all that is known to shape an arm's answers before it has run."""
    app, tree = session.experiment.app, setup.tree
    listed = tree.files if len(tree.files) <= _MOST_LISTED else set(app.files) & set(tree.files)
    search_path = {"PYTHONPATH": session.secrets.environment.get("PYTHONPATH", "")}
    return {
        "code": tree.fingerprint,
        "file": {path: tree.files[path].blob[:12] for path in listed},
        "model": setup.model,
        "variable": {n: digest(v) for n, v in {**search_path, **app.env, **arm.env}.items()},
        **session.app.identify(tree),
    }


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for part, value in now.items():
        if part == "model" and not then.get(part):
            continue  # `try` ran before the plan named the model, which is no change to the app.
        if isinstance(value, dict):
            names = dict(value.items() ^ then.get(part, {}).items())
            yield from (f"the {part} {name}" for name in sorted(names))
        elif value != then.get(part) and (part != "code" or now["file"] == then.get("file")):
            yield f"the {part}"
