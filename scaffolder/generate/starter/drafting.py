"""Reading the app and the cases, to fill in the draft of a first plan."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.environments.comparison import lists_libraries
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm, script_of
from scaffolder.generate.starter import clues
from scaffolder.generate.starter.call_clues import guess_object, guess_script
from scaffolder.generate.starter.case_clues import CaseFile, is_message
from scaffolder.generate.starter.draft import Draft, Invocation
from scaffolder.generate.starter.entry_signature import EntrySignature, Parameter, read_call
from scaffolder.generate.starter.other_clues import CodeText, build_command, has_code
from scaffolder.git.app_source import AppSource
from scaffolder.git.baseline import find_baseline
from scaffolder.git.tree import Tree
from scaffolder.models.chat_files import read_prompt_file
from scaffolder.models.chat_prompt import texts_of
from scaffolder.models.chat_template import placeholders

_SET_IN_DOTENV = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *["']?[^\s"'#]""", re.MULTILINE)


def draft_plan(
    folder: Path, entry_point: str | None, cases: Path | None, way: Invocation | None = None
) -> Draft:
    """Read the app and the cases for a plan in `folder`, which need not exist yet."""
    draft = Draft(folder.name, entry_point, way or Invocation())
    if code := _working_tree(folder, entry_point):
        _read_app(draft, code, leave_out=cases)
        if not (cases or draft.files):  # The model that writes the cases is shown them.
            draft.files = clues.unchanged_prompts(code, entry_point)
    if cases:
        draft.cases = Path(os.path.relpath(cases.resolve(), folder)).as_posix()
        draft.table = CaseFile(cases, [each.name for each in draft.call.parameters])
    if code and entry_point:
        _guess_call(draft, code, entry_point)
    if draft.way.prompt:
        _choose_message(draft)
    elif draft.way.stdin or draft.way.arguments:
        _name_the_commands_inputs(draft)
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
    draft.files = [file for file in files if file in draft.changed and not lists_libraries(file)]
    draft.is_upgrade = bool(draft.changed) and all(map(lists_libraries, draft.changed))
    if draft.is_upgrade:
        draft.files = clues.unchanged_prompts(code, draft.entry_point) or draft.changed[:1]
    draft.files = draft.files or clues.only_change(draft.changed)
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
    if script and not (tree.find(script) or draft.way.build):
        raise _no_file(script)
    return text.changed_prompts(before)


def _guess_call(draft: Draft, code: Codebase, entry_point: str) -> None:
    """Guess the inputs of a script, or of a Python object that has no signature to read."""
    module, _, name = entry_point.rpartition(":")
    if script := script_of(entry_point):
        if not code.tree.find(script):
            return
        text = code.tree.read(script).decode(errors="replace")
        draft.guess = guess_script(text, name, draft.table.fields if draft.table else ())
    elif not _existing(code, entry_point).value and (
        file := code.source.module_file(code.tree, module)
    ):
        draft.guess = guess_object(code.tree.read(file).decode(errors="replace"))
    if keys := draft.guess.keys:
        draft.call = EntrySignature([_input(key, keys[key]) for key in keys])


def _name_the_commands_inputs(draft: Draft) -> None:
    names, stdin = draft.way.arguments, draft.way.stdin
    if stdin and stdin != "json":
        names.append(stdin)
    draft.call = EntrySignature([_input(name, is_required=True) for name in dict.fromkeys(names)])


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
    if draft.user:
        return
    if not (table := draft.table):
        draft.user = draft.way.prompt if draft.inputs else "message"
        if not draft.inputs:
            draft.call = replace(draft.call, parameters=[_input("message", is_required=True)])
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
