"""Each arm as it stands now: its files, its variables, and the cached rows that fit it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from scaffolder.apps.interface import ArmSetup
from scaffolder.environments.arms import Libraries
from scaffolder.experiment import Arm
from scaffolder.git.ignored import is_in_packages
from scaffolder.git.tree import Tree
from scaffolder.run.calls.caller import Caller
from scaffolder.run.outside import OutsideState
from scaffolder.run.session import Session
from scaffolder.run.tools.arm_rules import identify_rules, rules_for, start_arm
from scaffolder.store.cache import READS_KNOWN, Generation, RowCache, digest
from scaffolder.store.database import identity_of
from scaffolder.store.run_records import Record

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
    libraries: Libraries
    parts: dict[str, Any]
    """All that is known to shape its answers before it has run."""
    prompt_files: Sequence[str]
    generation: Generation
    caller: Caller
    changes: list[str]
    """What differs from the last time that this arm ran, if that is why nothing is cached."""
    has_lost_its_rows: bool
    """They still fit, but another arm has them, as the baseline does once a change is merged."""

    @property
    def name(self) -> str:
        return self.arm.name

    @property
    def routes(self) -> set[str]:
        return self.caller.routes

    @cached_property
    def code(self) -> str:
        """Hash all that makes the arm but the text of its prompts."""
        prompts = {self.tree.find(path) for path in self.prompt_files if not path.endswith(".py")}
        files = sorted(
            (path, *file) for path, file in self.tree.files.items() if path not in prompts
        )
        return digest([identity_of(self.parts), files])

    @property
    def opened_files(self) -> set[str]:
        """Return the prompt files that it opened."""
        return {name for kind, name in self.generation.facts if kind == "opened"}

    @property
    def written_files(self) -> list[str]:
        return self.generation.written_files

    def may_have_read(self, paths: Sequence[str]) -> bool:
        """Tell whether it read any of these files of its own, or may have done so unseen."""
        reads, places = self.generation.reads, [self.tree.find(path) or path for path in paths]
        is_known = READS_KNOWN in self.generation.facts
        return not is_known or any(f"own file:{place}" in reads for place in places)

    def reads_the_same_as(self, other: "PreparedArm") -> bool:
        """Tell whether nothing that either arm has read differs in the other."""
        if identity_of(self.parts) != identity_of(other.parts):
            return False
        if self.tree.fingerprint == other.tree.fingerprint:
            return True
        return all(
            READS_KNOWN in one.generation.facts
            and another.caller.outside
            and not any(another.caller.outside.own_changes(one.generation.reads))
            for one, another in ((self, other), (other, self))
        )

    def why_stale(self) -> str | None:
        """Say why earlier rows are not reused, if there are any that are not."""
        if self.has_lost_its_rows:
            return "another arm has taken over its earlier answers, as after a merge"
        if not self.changes:
            return self.caller.why_expired or self.caller.why_asked_again
        named, more = self.changes[:_MOST_NAMED], self.changes[_MOST_NAMED:]
        return ", ".join(named) + (f" and {len(more)} more" if more else "") + " changed"


def prepare_arms(
    session: Session, arms: Sequence[Arm], *, among: Sequence[Arm] = ()
) -> list[PreparedArm]:
    """Prepare each arm. No two get one generation, even if they are identical.

    Arms get libraries of their own if their pins differ from those of the others, or of `among`.
    """
    libraries = session.environments.for_arms(among or arms)
    prepared: list[PreparedArm] = []
    for arm in arms:
        taken = {each.generation.id for each in prepared}
        prepared.append(_prepare(session, arm, libraries[arm.name], taken))
    return prepared


def _prepare(
    session: Session, arm: Arm, libraries: Libraries, taken: set[int | None]
) -> PreparedArm:
    app, cache, tree = session.experiment.app, session.cache, session.source.tree(arm)
    variables = {**_STEADY_SETS, **session.secrets.environment, **app.env, **arm.env}
    setup = ArmSetup(
        name=arm.name,
        tree=tree,
        model=arm.model or app.model,
        environment=libraries.activated(variables),
        timeout=session.options.timeout,
        saw_files=session.secrets.saw_files,
        libraries=libraries,
        tools=rules_for(session, tree, variables),
    )
    outside = OutsideState(setup.environment, session.source, tree, session.secrets)
    parts, last = _identity(session, arm, setup), cache.last_used(arm.name)
    free = (each for each in cache.generations(parts, first=last) if each.id not in taken)
    found = next((each for each in free if _fits(each, tree, outside, cache)), None)
    changes, has_lost = [], False
    if last and not found:
        is_same = identity_of(last.parts) == identity_of(parts)
        has_lost = last.id in taken and is_same and _fits(last, tree, outside, cache)
        changes = [*_differences(last.parts, parts), *outside.changes(last.reads)]
    generation = found or Generation(parts)
    caller = Caller(
        name=arm.name,
        model=setup.model,
        start=partial(start_arm, session, setup),
        tools=setup.tools,
        cache=cache,
        generation=generation,
        outside=outside,
        parts=parts,
        retry_errors=session.options.retry_errors,
    )
    changes = list(dict.fromkeys(changes))
    return PreparedArm(
        arm, tree, libraries, parts, app.files, generation, caller, changes, has_lost
    )


def _fits(generation: Generation, tree: Tree, outside: OutsideState, cache: RowCache) -> bool:
    """Tell whether nothing that a generation read has changed. Other files are no change."""
    is_known = READS_KNOWN in generation.facts or generation.parts["code"] == tree.fingerprint
    # An arm may have been stopped before its own first write, and after another arm's.
    written = [*generation.written_files, *cache.facts_beside(generation, "written")]
    reads = generation.reads_but(
        {*generation.own_doing, *cache.facts_beside(generation, "changed")}
    )
    return is_known and not any(outside.changes_by_others(reads, written))


def version_of(session: Session, arm: Arm) -> Record:
    """Describe an arm's files, prompts, model and variables, as `AppVersion` reads them."""
    app, tree = session.experiment.app, session.source.tree(arm)
    prompts = {path: tree.files[found].blob for path in app.files if (found := tree.find(path))}
    return {
        "fingerprint": tree.fingerprint,
        "prompts": digest(prompts)[:16] if prompts else None,
        "model": arm.model or app.model,
        "variables": digest({**app.env, **arm.env})[:8],
    }


def _identity(session: Session, arm: Arm, setup: ArmSetup) -> dict[str, Any]:
    """Return all that is known to shape an arm's answers before it has run."""
    app, tree = session.experiment.app, setup.tree
    listed = tree.files if len(tree.files) <= _MOST_LISTED else set(app.files) & set(tree.files)
    search_path = {"PYTHONPATH": session.secrets.environment.get("PYTHONPATH", "")}
    parts: dict[str, Any] = {
        "code": tree.fingerprint,
        "file": {path: tree.files[path].blob[:12] for path in listed},
        "model": setup.model,
        "variable": {n: digest(v) for n, v in {**search_path, **app.env, **arm.env}.items()},
        **session.app.identify(tree),
        **identify_rules(session),
    }
    # What the user has installed is no part of an arm that has its own.
    if setup.libraries.python:
        parts.pop("package", None)
    if setup.libraries.packages:
        ignored = parts.get("ignored file", {}).items()
        parts["ignored file"] = {path: x for path, x in ignored if not is_in_packages(path)}
    if setup.libraries.fingerprint:
        parts["libraries"] = setup.libraries.fingerprint
    return parts


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for part, value in now.items():
        if part == "model" and not then.get(part):
            continue  # `try` ran before the plan named the model, which is no change to the app.
        if part == "package" and part not in then:  # It had libraries of its own.
            yield "the libraries"
            continue
        if isinstance(value, dict):
            names = dict(value.items() ^ then.get(part, {}).items())
            yield from (f"the {part} {name}" for name in sorted(names))
        elif value != then.get(part) and (part != "code" or now["file"] == then.get("file")):
            yield f"the {part}"
