"""Drafting the first plan of an eval, and writing its files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scaffolder.cases.case import column, field_names, fold
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.problems import Problems
from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.check.code.scripts import Export
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm, script_of
from scaffolder.files import write_text
from scaffolder.generate.starter import clues
from scaffolder.generate.starter.clues import EntrySignature, Parameter, read_call
from scaffolder.generate.starter.other_clues import CodeText, build_command, has_code
from scaffolder.git.app_source import AppSource
from scaffolder.git.baseline import find_baseline
from scaffolder.git.repository import Repository
from scaffolder.git.tree import Tree
from scaffolder.models.chat_prompt import decode_prompt
from scaffolder.plan.document import parse_plan
from scaffolder.plan.expressions import METHODS
from scaffolder.plan.values import is_identifier
from scaffolder.templating import template_environment
from scaffolder.yaml_text import to_yaml

_ID = ("id", "case_id", "uid", "uuid")
_EXPECTED = ("expected", "gold", "correct", "true", "reference", "target", "ideal")
_ANSWER = re.compile(rf"({'|'.join(_EXPECTED)})?(answer|label|output)?|groundtruth")
_SET_IN_DOTENV = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *["']?[^\s"'#]""", re.MULTILINE)

_PLACEHOLDER = re.compile(r"\{\{\s*(\w[\w -]*?)\s*\}\}|\{([A-Za-z_]\w*)\}")
_MESSAGE = re.compile(r"message|input|question|text|query|conversation", re.IGNORECASE)

_MOST_NAMED = 12


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """How the app is called, if not through an entry point. `prompt` is a file, for a `chat`."""

    command: str | None = None
    service: str | None = None
    post: str | None = None
    prompt: str | None = None
    build: str | None = None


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
        """Return the one field that is named like the expected output."""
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
    way: Invocation = field(default_factory=Invocation)
    possible_build: str | None = None
    user: str | None = None
    """A chat's `user`: an input, or the prompt's own file if it holds the whole message."""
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
        """Match a field to each parameter. An optional one without a match is left out."""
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
        """Return what an adapter passes to the entry point."""
        inputs = self.inputs
        return [each for each in self.call.parameters if each.is_required or each.name in inputs]

    @property
    def supplied(self) -> list[str]:
        """Return what the author has to make in the adapter."""
        inputs = self.inputs
        objects = [each for each in self.arguments if each.is_object or each.name not in inputs]
        return list(dict.fromkeys(each.name for each in self.call.constructor + objects))

    @property
    def needs_adapter(self) -> bool:
        by_position = any(each.is_positional for each in self.arguments)
        return bool(self.call.method or self.supplied or by_position)

    @property
    def labels(self) -> dict[str | None, str]:
        """Return the cases' field for each field of the output. None stands for a plain output."""
        if self.table is None or self.call.outputs is None:
            return {}
        found: dict[str | None, str | None] = {None: self.table.answer}
        if self.call.outputs:
            found = {name: self.table.label_for(name) for name in self.call.outputs}
        taken = (self.table.id, *self.inputs.values())
        return {name: label for name, label in found.items() if label and label not in taken}

    @property
    def correct(self) -> str | None:
        """Return the test of a right answer, if there is just one thing to compare."""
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


def draft_plan(
    folder: Path, entry_point: str | None, cases: Path | None, way: Invocation | None = None
) -> Draft:
    """Read the app and the cases for a plan in `folder`, which need not exist yet."""
    draft = Draft(folder.name, entry_point, way or Invocation())
    if code := _working_tree(folder, entry_point):
        _read_app(draft, code, leave_out=cases)
    if cases:
        draft.cases = Path(os.path.relpath(cases.resolve(), folder)).as_posix()
        draft.table = CaseFile(cases, [each.name for each in draft.call.parameters])
    if draft.way.prompt:
        _choose_message(draft)
    elif (draft.way.command or draft.way.service) and draft.table and draft.table.answer:
        draft.call = replace(draft.call, outputs={})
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
    are_set = {name for name, value in os.environ.items() if value}
    for name in (".env", ".env.local"):
        if (dotenv := repository.root / name).is_file() and repository.is_ignored(name):
            draft.env_file = f"../../{name}"
            are_set.update(_SET_IN_DOTENV.findall(dotenv.read_text("utf-8-sig", errors="replace")))
            break
    before, cases = code.tree, leave_out and os.path.relpath(leave_out.resolve(), repository.root)
    with suppress(ScaffoldError):
        branch = repository.default_branch()
        before = source.tree(Arm("baseline", ref=find_baseline(repository, branch, None).commit))
        draft.baseline = branch if set(before.changed(code.tree)) - {cases} else None
    way = draft.way
    is_other = script_of(draft.entry_point) or way.command or way.service or way.prompt
    if not is_other and (draft.entry_point or has_code(code.tree, ".py")):
        files = _read_python(draft, code, before, are_set)
    else:
        files = _read_other(draft, code.tree, before, are_set)
    draft.files = [file for file in files if file != cases]
    if not (is_other or draft.entry_point or has_code(code.tree)) and len(draft.files) == 1:
        draft.way = replace(way, prompt=draft.files[0])
    if draft.way.prompt:
        _read_prompt(draft, code.tree, draft.way.prompt)


def _read_python(draft: Draft, code: Codebase, before: Tree, are_set: set[str]) -> list[str]:
    """Fill the draft in from a Python app, and return the files that may be its prompt."""
    if draft.entry_point:
        draft.call = read_call(_existing(code, draft.entry_point))
    modules = clues.app_modules(code, draft.entry_point and draft.entry_point.partition(":")[0])
    draft.models = clues.model_ids(code.tree, modules)
    draft.variables = clues.variables(modules, draft.models, are_set)
    return clues.changed_prompts(before, code.tree, modules)


def _read_other(draft: Draft, tree: Tree, before: Tree, are_set: set[str]) -> list[str]:
    """Do the same for any other kind of app."""
    text, way, script = CodeText(tree), draft.way, script_of(draft.entry_point)
    draft.models = text.model_ids()
    draft.variables = text.variables(draft.models, are_set)
    if not (way.build or way.prompt):
        draft.possible_build, is_needed = build_command(
            tree, script or way.command or way.service or ""
        )
        draft.way = replace(way, build=draft.possible_build if is_needed else None)
    if export := Export.of(tree, draft.entry_point):
        if fault := export.absence:
            raise ScaffoldError(f"the entry point is missing: {fault.what}", help=fault.help)
        keys = export.keys
        draft.call = EntrySignature([_input(key, keys[key] or len(keys) == 1) for key in keys])
    elif script and not draft.way.build:
        raise _no_file(script)
    return text.changed_prompts(before)


def _read_prompt(draft: Draft, tree: Tree, file: str) -> None:
    """Take a chat's placeholders as its inputs. A word in single braces may be only an example."""
    if not tree.find(file):
        raise _no_file(file)
    found = _PLACEHOLDER.findall(decode_prompt(file, tree.read(file)))
    names = {single: False for _, single in found} | {double: True for double, _ in found}
    draft.call = EntrySignature([_input(name, names[name]) for name in names if name], outputs={})


def _choose_message(draft: Draft) -> None:
    """Find the field that is the user's message. With none left over, the prompt is the message."""
    if not (table := draft.table):
        return
    taken = {table.id, table.answer, *draft.inputs.values()}
    free = [name for name in table.fields if name not in taken and "." not in name]
    likely = list(filter(_MESSAGE.search, free))
    if draft.inputs and not likely and (not free or any(map(_MESSAGE.search, draft.inputs))):
        draft.user = draft.way.prompt
    elif len(choices := likely or free) == 1:
        draft.user = choices[0]
        parameters = [*draft.call.parameters, _input(draft.user, is_required=True)]
        draft.call = replace(draft.call, parameters=parameters)


def _input(name: str, is_required: bool) -> Parameter:
    return Parameter(name, None, is_required, is_positional=False, is_object=False)


def _no_file(path: str) -> ScaffoldError:
    return ScaffoldError(
        f"the repository has no file {path}",
        help="give its path from the repository's root. Git must not ignore it",
    )


def _access(root: str, dotted: str | None) -> str:
    """Write a field's access as `case.route`, or `case['Expected route']`."""
    return root + "".join(map(_step, dotted.split("."))) if dotted else root


def _step(key: str) -> str:
    is_plain = is_identifier(key) and not key.startswith("_") and key not in METHODS
    return f".{key}" if is_plain else f"[{key!r}]"


def start_eval(
    here: Path,
    name: str | None = None,
    entry_point: str | None = None,
    cases: Path | None = None,
    way: Invocation | None = None,
) -> list[Path]:
    """Write `evals/NAME/plan.yaml`, and an adapter if needed, in the repository around `here`.

    Returns what was written, the plan first. No file is ever replaced.
    """
    root, way = _root(here), way or Invocation()
    if sum(map(bool, (entry_point, way.command, way.service or way.post, way.prompt))) > 1:
        raise ScaffoldError(
            "an app is called in one way",
            help="give one of --entry-point, --command, --service and --prompt",
        )
    if way.post and not way.service:
        raise ScaffoldError("--post is for a service", help="add --service with its command")
    if way.prompt and (file := here / way.prompt).is_file():
        way = replace(way, prompt=os.path.relpath(file.parent.resolve() / file.name, root))
    own = entry_point.rpartition(":")[2] if entry_point else Path(way.prompt or "").stem
    name = name or _name_from(own or root.name)
    _refuse_malformed(name, entry_point)
    plan, adapter = (root / "evals" / name / file for file in ("plan.yaml", "adapter.py"))
    if os.path.lexists(plan):
        raise ScaffoldError(
            f"there is already a plan at {plan}",
            help="run `scaffold check` to see what it lacks, or give the new eval another name",
        )
    draft = draft_plan(plan.parent, entry_point, cases, way)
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
    return (
        "-".join(re.findall("[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))[
            :64
        ].strip("-")
        or "prompt"
    )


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
