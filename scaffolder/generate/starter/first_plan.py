"""Drafting the first plan of an eval, and writing its files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scaffolder.cases.case import column, field_names, fold
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.problems import Problems
from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm
from scaffolder.files import write_text
from scaffolder.generate.starter import clues
from scaffolder.generate.starter.clues import EntrySignature, Parameter, read_call
from scaffolder.git.app_source import AppSource
from scaffolder.git.baseline import find_baseline
from scaffolder.git.repository import Repository
from scaffolder.plan.document import parse_plan
from scaffolder.plan.expressions import METHODS
from scaffolder.plan.values import is_identifier
from scaffolder.templating import template_environment
from scaffolder.yaml_text import to_yaml

_ID = ("id", "case_id", "uid", "uuid")
_EXPECTED = ("expected", "gold", "correct", "true", "reference", "target", "ideal")
_ANSWER = re.compile(rf"({'|'.join(_EXPECTED)})?(answer|label|output)?|groundtruth")
_SET_IN_DOTENV = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *["']?[^\s"'#]""", re.MULTILINE)

_MOST_NAMED = 12


class CaseFile:
    """The fields of a file of cases. `wanted` helps to find the header. Bad rows are ignored."""

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        self._records = read_records(path, [*wanted, "control"], problems=Problems())
        self.fields = list(field_names(self._records.rows)) or self._records.header

    @property
    def holds_only_text(self) -> bool:
        return bool(self._records.header)

    @property
    def id(self) -> str | None:
        field = self.find(*_ID)
        values = list(map(str, column(self._records.rows, field, ""))) if field else [""]
        return field if all(values) and len(set(values)) == len(values) else None

    @property
    def answer(self) -> str | None:
        """The one field that is named like the expected output."""
        named = [field for field in self.fields if _ANSWER.fullmatch(fold(field))]
        return named[0] if len(named) == 1 else None

    def find(self, *names: str) -> str | None:
        """Find the field with one of these names, in any spelling. A top-level one comes first."""
        for name in map(fold, names):
            exact = [field for field in self.fields if fold(field) == name]
            nested = [field for field in self.fields if fold(field.rpartition(".")[2]) == name]
            if len(matches := exact or nested) == 1:
                return matches[0]
        return None

    def label_for(self, output_field: str) -> str | None:
        return self.find(*(prefix + output_field for prefix in _EXPECTED), output_field)


@dataclass
class Draft:
    """What could be read from the app and the cases for a first plan."""

    name: str
    entry_point: str | None
    call: EntrySignature = field(default_factory=EntrySignature)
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
            elif each.is_required and not (each.is_object or each.is_setting):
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
        inputs = self.inputs
        objects = [each for each in self.arguments if each.is_object or each.name not in inputs]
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
    """Read the app and the cases for a plan in `folder`, which need not exist yet."""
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
    """Open the app's code, or return None for a problem that `check` will report."""
    with suppress(ScaffoldError):
        source = AppSource(App(entry_point=entry_point or "", model="", repo="../.."), folder)
        return Codebase(source, source.tree(Arm("candidate")))
    return None


def _existing(code: Codebase, entry_point: str) -> Target:
    target = Target(Resolver(code), entry_point)
    if fault := target.absence:
        raise ScaffoldError(f"the entry point is missing: {fault.what}", help=fault.help)
    return target


def _read_app(draft: Draft, code: Codebase, leave_out: Path | None) -> None:
    source, repository = code.source, code.source.repository
    modules = clues.app_modules(code, draft.entry_point and draft.entry_point.partition(":")[0])
    draft.models = clues.model_ids(code.tree, modules)
    are_set = {name for name, value in os.environ.items() if value}
    if (dotenv := repository.root / ".env").is_file() and repository.is_ignored(".env"):
        draft.env_file = "../../.env"
        are_set.update(_SET_IN_DOTENV.findall(dotenv.read_text("utf-8-sig", errors="replace")))
    draft.variables = clues.variables(modules, draft.models, are_set)
    with suppress(ScaffoldError):
        branch = repository.default_branch()
        before = source.tree(Arm("baseline", ref=find_baseline(repository, branch, None).commit))
        cases = leave_out and os.path.relpath(leave_out.resolve(), repository.root)
        draft.files = [f for f in clues.changed_prompts(before, code.tree, modules) if f != cases]
        draft.baseline = branch if set(before.changed(code.tree)) - {cases} else None


def _access(root: str, dotted: str | None) -> str:
    """Write a field's access as `case.route`, or `case['Expected route']`."""
    return root + "".join(map(_step, dotted.split("."))) if dotted else root


def _step(key: str) -> str:
    is_plain = is_identifier(key) and not key.startswith("_") and key not in METHODS
    return f".{key}" if is_plain else f"[{key!r}]"


def start_eval(
    here: Path, name: str | None = None, entry_point: str | None = None, cases: Path | None = None
) -> list[Path]:
    """Write `evals/NAME/plan.yaml`, and an adapter if needed, in the repository around `here`.

    Returns what was written, the plan first. No file is ever replaced.
    """
    root = _root(here)
    name = name or _name_from(entry_point.rpartition(":")[2] if entry_point else root.name)
    _refuse_malformed(name, entry_point)
    plan, adapter = (root / "evals" / name / file for file in ("plan.yaml", "adapter.py"))
    if os.path.lexists(plan):
        raise ScaffoldError(
            f"there is already a plan at {plan}",
            help="run `scaffold check` to see what it lacks, or give the new eval another name",
        )
    draft = draft_plan(plan.parent, entry_point, cases)
    wanted = [plan, adapter] if draft.needs_adapter and not os.path.lexists(adapter) else [plan]
    texts = {path: _render(path.name, draft) for path in wanted}
    # The plan comes last, so that a failure leaves nothing in the way of a second attempt.
    for path in reversed(wanted):
        write_text(path, texts[path])
    return wanted


def _root(here: Path) -> Path:
    try:
        repository = Repository.find(here)
    except ScaffoldError:
        return here.resolve()
    if not repository.git.attempt("rev-parse", "--quiet", "--verify", "HEAD").ok:
        raise ScaffoldError(
            f"{repository.root} has no commit yet, so there is no baseline to compare with",
            help="commit the app with its old prompt, change the prompt, then run this again",
        )
    return repository.root


def _name_from(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:64].strip("-") or "prompt"


def _refuse_malformed(name: str, entry_point: str | None) -> None:
    """Raise the error that `check` would give for this name or entry point."""
    given = f"name: {to_yaml(name)}\nprompts: {{entry_point: {to_yaml(entry_point or 'a:b')}}}"
    for problem in parse_plan(given, Path("plan.yaml")).problems:
        if problem.finding.at in (("name",), ("prompts", "entry_point")):
            raise ScaffoldError(problem.finding.message, help=problem.finding.help)


def _render(name: str, draft: Draft) -> str:
    environment = template_environment("init", {"yaml": to_yaml, "some": _some})
    return environment.get_template(f"{name}.jinja").render(vars(draft), draft=draft)


def _some(names: Iterable[str]) -> str:
    """List the first few names, made safe for a comment or a question."""
    shown = [re.sub(r"[^\w ./:@-]", "?", name[:60]) for name in names]
    return ", ".join(shown[:_MOST_NAMED]) + (" and more" if shown[_MOST_NAMED:] else "")
