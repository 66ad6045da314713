"""Drafting the first plan of an eval, and writing its files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scaffolder.cases.assertions import holds_assertions
from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm, script_of
from scaffolder.files import write_text
from scaffolder.generate.starter import clues
from scaffolder.generate.starter.case_clues import CaseFile, is_message
from scaffolder.generate.starter.clues import EntrySignature, Parameter, read_call
from scaffolder.generate.starter.other_clues import CodeText, build_command, has_code
from scaffolder.generate.starter.script_clues import parameter_keys
from scaffolder.git.app_source import AppSource
from scaffolder.git.baseline import find_baseline
from scaffolder.git.repository import Repository
from scaffolder.git.tree import Tree
from scaffolder.models.chat_files import read_prompt_file
from scaffolder.models.chat_prompt import texts_of
from scaffolder.models.chat_template import placeholders
from scaffolder.plan.document import parse_plan
from scaffolder.plan.expressions import METHODS
from scaffolder.plan.values import is_identifier
from scaffolder.templating import template_environment
from scaffolder.yaml_text import to_yaml

_SET_IN_DOTENV = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *["']?[^\s"'#]""", re.MULTILINE)

_MOST_NAMED = 12


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """How the app is called, if not through an entry point. `prompt` is a file, for a `chat`."""

    command: str | None = None
    service: str | None = None
    post: str | None = None
    prompt: str | None = None
    build: str | None = None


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
    """The default branch, if the working tree differs from it and so has a change to compare."""
    changed: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    variables: clues.Variables = field(default_factory=lambda: clues.Variables([], []))
    env_file: str | None = None
    cases: str | None = None
    table: CaseFile | None = None
    text: str = ""
    """The app's code and prompts, in which the classes that it chooses from may be named."""

    @property
    def inputs(self) -> dict[str, str | None]:
        """Match a field to each parameter. An optional one without a match is left out."""
        found = self._inputs_by_name
        if self.table and (guessed := self.guessed_input):
            found[guessed] = self.table.message(found.values())
        return found

    @property
    def guessed_input(self) -> str | None:
        """Return the only parameter that no field is named after, if it can be the message."""
        found = self._inputs_by_name
        unmatched = [each for each in self.call.parameters if found.get(each.name, "") is None]
        if len(unmatched) != 1 or unmatched[0].kind not in (None, "text") or self.way.prompt:
            return None
        return unmatched[0].name if len(found) == 1 or is_message(unmatched[0].name) else None

    @property
    def _inputs_by_name(self) -> dict[str, str | None]:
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
        if self.table is None:
            return {}
        taken = (self.table.id, *self.inputs.values())
        found: dict[str | None, str | None] = {
            name: self.table.label_for(name) for name in self.call.outputs or ()
        }
        found = found or {None: self.table.label(taken, self.text)}
        return {name: label for name, label in found.items() if label and label not in taken}

    @property
    def correct(self) -> str | None:
        """Return the test of a right answer, if there is just one thing to compare."""
        table, talk = self.table, self.inputs.get(self.user or "")
        if table and talk and not self.labels and table.ends_with_answers(talk):
            return f"output == {self._last_message(talk)}"
        if table is None or len(self.labels) != 1:
            return None
        [(name, label)] = self.labels.items()
        if holds_assertions(label):
            kinds, columns = table.assertions(), sum(map(holds_assertions, table.fields))
            is_one = len(kinds) == columns == 1
            return kinds[0].as_expression(_access("case", label)) if is_one else None
        return f"{_access('output', name)} == {_access('case', label)}"

    def _last_message(self, talk: str) -> str:
        messages = _access("case", talk)
        is_text = self.table and self.table.holds_only_text
        return f"{f'json({messages})' if is_text else messages}[-1].content"

    @property
    def question(self) -> str:
        """Ask what `correct` could not guess."""
        if self.table and (kinds := [each.kind for each in self.table.assertions() if each.kind]):
            return (
                f"what makes an output right? promptfoo's assertions are not run ({_some(kinds)})."
                " Write a test such as case.answer in output."
            )
        return "what makes an output right? Write a test such as output == case.answer."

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
    elif (draft.way.command or draft.way.service) and draft.table and not draft.call.parameters:
        _choose_input(draft, draft.table)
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
    before = code.tree
    cases = os.path.relpath(leave_out.resolve(), repository.root) if leave_out else None
    with suppress(ScaffoldError):
        branch = repository.default_branch()
        before = source.tree(Arm("baseline", ref=find_baseline(repository, branch, None).commit))
        draft.changed = clues.changed_files(before, code.tree, leave_out=cases)
        draft.baseline = branch if draft.changed else None
    way = draft.way
    is_other = script_of(draft.entry_point) or way.command or way.service or way.prompt
    if not is_other and (draft.entry_point or has_code(code.tree, ".py")):
        files = _read_python(draft, code, before, are_set)
    else:
        files = _read_other(draft, code.tree, before, are_set)
    draft.files = [file for file in files if file != cases] or clues.only_change(draft.changed)
    draft.text = clues.app_text(code.tree, draft.files, leave_out=cases)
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
    if script and tree.find(script):
        name = (draft.entry_point or "").rpartition(":")[2]
        keys = parameter_keys(tree.read(script).decode(errors="replace"), name)
        draft.call = EntrySignature([_input(key, keys[key] or len(keys) == 1) for key in keys])
    elif script and not draft.way.build:
        raise _no_file(script)
    return text.changed_prompts(before)


def _read_prompt(draft: Draft, tree: Tree, file: str) -> None:
    """Take a chat's placeholders as its inputs. A word in single braces may be only an example."""
    if not tree.find(file):
        raise _no_file(file)
    prompt = read_prompt_file(file, tree.read(file), "system")
    texts = texts_of(prompt.messages)
    parameters = [_input(name, is_sure) for name, is_sure in placeholders(texts).items()]
    draft.call, draft.text = EntrySignature(parameters, outputs={}), "\n".join(texts)
    if prompt.messages and prompt.messages[-1]["role"] == "user":
        draft.user = file


def _choose_message(draft: Draft) -> None:
    """Find the field that is the user's message. With none left over, the prompt is the message."""
    if draft.user or not (table := draft.table):
        return
    taken = [*draft.inputs.values(), table.label(draft.inputs.values(), draft.text)]
    free = table.free(taken)
    is_left = any(map(is_message, free)) or (free and not any(map(is_message, draft.inputs)))
    if draft.inputs and not is_left:
        draft.user = draft.way.prompt
    elif message := table.message(taken):
        draft.user = message.rpartition(".")[2]
        parameters = [*draft.call.parameters, _input(draft.user, is_required=True)]
        draft.call = replace(draft.call, parameters=parameters)


def _choose_input(draft: Draft, table: CaseFile) -> None:
    """Give a command or a service the only field that has no other part to play."""
    if len(free := table.free([table.label([], draft.text)])) == 1:
        draft.call = replace(draft.call, parameters=[_input(free[0].rpartition(".")[2], True)])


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
            f"{repository.root} has no commit yet",
            help="commit the app as it is today, then run this again",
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
