"""Everything that could be read, put together. What is None or empty is left to the author."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.reader import Reader
from scaffolder.check.code.references import Target
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.app import App, Arm
from scaffolder.plan.expressions import METHODS
from scaffolder.plan.values import is_identifier
from scaffolder.repo.arms import AppSource
from scaffolder.repo.baseline import find_baseline
from scaffolder.starter import clues
from scaffolder.starter.call import Call, Parameter, read_call
from scaffolder.starter.case_file import CaseFile


@dataclass
class Draft:
    name: str
    entry_point: str | None
    call: Call = field(default_factory=Call)
    baseline: str | None = None
    files: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    variables: clues.Variables = field(default_factory=lambda: clues.Variables([], []))
    env_file: str | None = None
    cases: str | None = None
    table: CaseFile | None = None

    @property
    def inputs(self) -> dict[str, str | None]:
        """The field for each parameter. An optional one is an input only if a field matches."""
        found: dict[str, str | None] = {}
        for each in self.call.parameters:
            match = self.table.find(each.name) if self.table else None
            if self.table and match and (each.is_required or match != self.table.answer):
                found[each.name] = match
            elif each.is_required and not each.is_object:
                found[each.name] = None if self.table else each.name
        return found

    @property
    def arguments(self) -> list[Parameter]:
        """What an adapter passes to the entry point."""
        inputs = self.inputs
        return [each for each in self.call.parameters if each.is_required or each.name in inputs]

    @property
    def supplied(self) -> list[str]:
        """What the author has to make in the adapter."""
        objects = [each for each in self.arguments if each.is_object]
        return list(dict.fromkeys(each.name for each in self.call.constructor + objects))

    @property
    def needs_adapter(self) -> bool:
        by_position = any(each.is_positional for each in self.arguments)
        return bool(self.call.method or self.supplied or by_position)

    @property
    def labels(self) -> dict[str | None, str]:
        """The cases' field for each field of the output. None stands for a plain output."""
        if self.table is None or self.call.outputs is None:
            return {}
        found: dict[str | None, str | None] = {None: self.table.answer}
        if self.call.outputs:
            found = {name: self.table.label_for(name) for name in self.call.outputs}
        taken = (self.table.id, *self.inputs.values())
        return {name: label for name, label in found.items() if label and label not in taken}

    @property
    def correct(self) -> str | None:
        """The test of a right answer, if there is just one thing to compare."""
        if len(self.labels) != 1:
            return None
        [(name, label)] = self.labels.items()
        return f"{_access('output', name)} == {_access('case', label)}"

    @property
    def types(self) -> dict[str, str]:
        if self.table is None or not self.table.holds_only_text:
            return {}
        inputs, outputs = self.inputs, self.call.outputs or {}
        kinds = {inputs.get(each.name): each.kind for each in self.call.parameters}
        kinds |= {label: outputs[name] for name, label in self.labels.items() if name}
        return {name: kind for name, kind in kinds.items() if name and kind and kind != "text"}


def draft_plan(folder: Path, entry_point: str | None, cases: Path | None) -> Draft:
    """For a plan in `folder`, which is `evals/NAME` and need not exist."""
    draft = Draft(folder.name, entry_point)
    if code := _working_tree(folder, entry_point):
        if entry_point:
            draft.call = read_call(_existing(code, entry_point))
        _read_app(draft, code, leave_out=cases)
    if cases:
        draft.cases = Path(os.path.relpath(cases.resolve(), folder)).as_posix()
        draft.table = CaseFile(cases, [each.name for each in draft.call.parameters])
    return draft


def _working_tree(folder: Path, entry_point: str | None) -> Codebase | None:
    """None where the checker will have something to say, such as that there is no repository."""
    with suppress(ScaffoldError):
        source = AppSource(App(entry_point=entry_point or "", model="", repo="../.."), folder)
        return Codebase(source, source.tree(Arm("candidate")))
    return None


def _existing(code: Codebase, entry_point: str) -> Target:
    target = Target(Reader(code), entry_point)
    if fault := target.absence:
        raise ScaffoldError(f"the entry point is missing: {fault.what}", help=fault.help)
    return target


def _read_app(draft: Draft, code: Codebase, leave_out: Path | None) -> None:
    source, repository = code.source, code.source.repository
    modules = clues.app_modules(code, draft.entry_point and draft.entry_point.partition(":")[0])
    draft.models = clues.model_ids(code.tree, modules)
    draft.variables = clues.variables(modules, draft.models)
    if (repository.root / ".env").is_file() and repository.is_ignored(".env"):
        draft.env_file = "../../.env"
    with suppress(ScaffoldError):
        branch = repository.default_branch()
        before = source.tree(Arm("baseline", ref=find_baseline(repository, branch, None).commit))
        cases = leave_out and os.path.relpath(leave_out.resolve(), repository.root)
        draft.files = [f for f in clues.changed_prompts(before, code.tree, modules) if f != cases]
        draft.baseline = branch if set(before.changed(code.tree)) - {cases} else None


def _access(root: str, dotted: str | None) -> str:
    """`case.route`, or `case['Expected route']`."""
    return root + "".join(map(_step, dotted.split("."))) if dotted else root


def _step(key: str) -> str:
    is_plain = is_identifier(key) and not key.startswith("_") and key not in METHODS
    return f".{key}" if is_plain else f"[{key!r}]"
