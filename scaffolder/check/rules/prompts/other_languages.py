"""Scripts, commands and services: the files, exports and programs that each arm needs."""

import json
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from itertools import dropwhile, takewhile

from scaffolder.check.code.references import Fault, first_fault
from scaffolder.check.code.scripts import Export
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.experiment import SCRIPT_SUFFIXES, script_of
from scaffolder.git.tree import REGULAR, Tree, is_inside, parents
from scaffolder.phrases import listed

_WRITTEN_BY_HAND = (".ts", ".mts", ".cts", ".tsx", ".py", ".rb", ".go", ".sh", ".php", ".pl")
_LIBRARIES = re.compile(r"(^|/)(node_modules|\.?venv|vendor)/")
_ASSIGNMENT = re.compile(r"\w+=")
_BUILT_INS = {".", ":", "echo", "exec", "export", "set", "source", "test", "trap", "true", "ulimit"}
_TOO_CLEVER = re.compile(r"[`(\n#]|(^|[\s;&|])(cd|pushd|if|for|while|case|\{)\s")
"""Shell that changes folder or has control flow is left to the preflight."""
_MOVES_OR_SEARCHES = re.compile(r"-[CFw]$|--(prefix|cwd|dir|workspace|filter|project|if-present)")


@rule("script-missing", Severity.ERROR)
def script_missing(context: CheckContext) -> Iterator[Finding]:
    """Every arm is called through the same file and export, so every version of the app must have
    them. A file that git ignores is in no version, unless `build` makes it.

    Correct the path, which starts at the root of the app's repository. For a compiled file, name
    its source, or add `build`.
    """
    entry_point = context.source.app.entry_point
    if not (entry_point and (file := script_of(entry_point))):
        return

    def examine(tree: Tree) -> Fault | None:
        if export := Export.of(tree, entry_point):
            return export.absence
        return _missing_file(context, tree, file, after_build=True)

    for fault, where in first_fault(context.trees, examine):
        message = f"the entry point is missing{where}: {fault.what}"
        yield Finding(message, ("prompts", "entry_point"), fault.help)


@rule("script-inputs-misfit", Severity.ERROR)
def script_inputs_misfit(context: CheckContext) -> Iterator[Finding]:
    """A JavaScript function gets the inputs as one object, such as `{message}`. This one expects
    something else, and JavaScript would not complain. Every case would reach the model as
    `undefined` or `[object Object]`.

    Rename with `data.inputs: {key: field}`, or name a function that takes one object.
    """
    entry_point, inputs = context.source.app.entry_point, context.plan.data.inputs

    def examine(tree: Tree) -> Fault | None:
        if not (export := Export.of(tree, entry_point)):
            return None
        if plain := export.plain_parameter:
            return Fault(
                f"takes `{plain}`, and would get the object `{{{', '.join(inputs)}}}`",
                "export a function that takes one object and calls this one, and commit it first",
            )
        keys = export.keys
        unfilled = [key for key, required in keys.items() if required and key not in inputs]
        if unfilled or (keys and keys.keys().isdisjoint(inputs)):
            help = "say which field goes to which key: `data.inputs: {key: field}`"
            return Fault(f"needs {listed(unfilled or keys)}, which no input gives", help)
        return None

    for fault, where in first_fault(context.trees, examine):
        yield Finding(f"the entry point{where} {fault.what}", ("data", "inputs"), fault.help)


@rule("command-missing", Severity.ERROR)
def command_missing(context: CheckContext) -> Iterator[Finding]:
    """The command's program must be installed, and its scripts must be in every arm. A script must
    not be ignored by git, or named by its absolute path. Every arm would then run the same file.

    Install the program, or correct the path, which starts at the root of the app's repository. If
    the file is compiled, add the command that makes it as `build`.
    """
    app = context.source.app
    if app.kind == "javascript" and not _is_installed(context, "node"):
        yield Finding("Node is not installed", ("prompts", "entry_point"), "put `node` on PATH")
    lines: dict[KeyPath, str | None] = {
        ("prompts", "build"): app.build,
        ("prompts", "command"): app.command,
        ("prompts", "service", "start"): app.service.start if app.service else None,
    }
    for at, line in lines.items():
        try:
            words = _first_command(line or "")
        except ValueError:
            yield Finding("the command has a quote that is not closed", at, "close the quote")
            continue
        examine = partial(_missing_part, context, words=words, after_build="build" not in at)
        for fault, where in first_fault(context.trees if words else {}, examine):
            yield Finding(f"the command cannot run{where}: {fault.what}", at, fault.help)


@rule("key-misfits-app", Severity.ERROR)
def key_misfits_app(context: CheckContext) -> Iterator[Finding]:
    """This key would have no effect on this kind of app. `adapter` and `optimize.program` need a
    Python entry point. `build` does not apply to `chat`.

    Remove the key. To reshape the inputs of another kind of app, rename them with `data.inputs`.
    """
    prompts, kind = context.plan.prompts, context.source.app.kind
    if kind != "python" and prompts.adapter:
        help = "remove it, and name a function or a command that takes the inputs as they are"
        yield Finding("an adapter is for a Python entry point only", ("prompts", "adapter"), help)
    if kind == "chat" and prompts.build:
        yield Finding("a `chat` has nothing to build", ("prompts", "build"), "remove it")
    if kind != "python" and prompts.optimize and prompts.optimize.program:
        at, help = ("prompts", "optimize", "program"), "remove it: `gepa` rewrites any prompt file"
        yield Finding("a DSPy program needs a Python entry point", at, help)


def _first_command(line: str) -> list[str]:
    """Return the words of a line's first command. It may make what the later ones run."""
    if _TOO_CLEVER.search(line):
        return []
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = takewhile(lambda word: word[:1] not in tuple("&|;<>"), list(lexer))
    return list(dropwhile(_ASSIGNMENT.match, words))


def _missing_part(
    context: CheckContext, tree: Tree, words: list[str], *, after_build: bool
) -> Fault | None:
    program, *arguments = words
    if "/" not in program and not _is_installed(context, program):
        help = f"write `./{program}`" if tree.find(program) else "install it, or correct its name"
        return Fault(f"`{program}` is not on PATH", help)
    if "/" in program and (found := tree.find(program)) and tree.files[found].mode == REGULAR:
        help = f"run `chmod +x {program}` and commit that, or put its interpreter in front"
        is_built = after_build and context.source.app.build
        return None if is_built else Fault(f"{program} is not executable", help)
    if any(map(_MOVES_OR_SEARCHES.match, arguments)):
        return None
    if program == "npm" and arguments[1:] and arguments[0] == "run" and arguments[1][:1] != "-":
        return _missing_npm_script(tree, arguments[1])
    # After an option, a file's name may be that of an output.
    scripts = [
        word
        for before, word in zip(words, arguments, strict=False)
        if word.endswith((*SCRIPT_SUFFIXES, *_WRITTEN_BY_HAND))
        and not (word.startswith("-") or before.startswith("-"))
    ]
    files = [program] * ("/" in program) + scripts[:1]
    plain = (file for file in files if not re.search(r"[$*?{~=:]", file))
    faults = (_missing_file(context, tree, file, after_build=after_build) for file in plain)
    return next(filter(None, faults), None)


def _is_installed(context: CheckContext, program: str) -> bool:
    root, app = context.source.repository.root, context.source.app
    if program in _BUILT_INS or "$" in program or "PATH" in app.env:
        return True
    path = os.pathsep.join([os.environ.get("PATH", ""), f"{root}/node_modules/.bin"])
    return bool(shutil.which(program, path=path))


def _missing_file(
    context: CheckContext, tree: Tree, file: str, *, after_build: bool
) -> Fault | None:
    repository, path = context.source.repository, posixpath.normpath(file)
    live = repository.root / path
    if tree.find(path) and is_inside(path):
        return None
    if _LIBRARIES.search(path) or not is_inside(path):
        if not _LIBRARIES.search(path) and live.resolve().is_relative_to(repository.root):
            return Fault(
                f"every arm would run the checkout's own {file}",
                f"write it from the root: `./{live.resolve().relative_to(repository.root)}`",
            )
        is_there = live.exists() or (after_build and context.source.app.build)
        return None if is_there else Fault(f"there is no {file}", "install it, or correct the path")
    is_ignored = any(map(repository.is_ignored, [path, *(f"{each}/" for each in parents(path))]))
    may_be_built = is_ignored or not path.endswith(_WRITTEN_BY_HAND)
    if after_build and context.source.app.build and may_be_built:
        return None
    if is_ignored:
        return Fault(
            f"git ignores {file}, so the arms have no version of their own",
            "add the command that makes it as `prompts.build`, or name its source",
        )
    if path in context.source.app_files:
        help = "commit it by itself, and use that commit as the baseline"
        if context.source.app.paths:
            help = f"add it to `prompts.paths`, or {help}"
    elif live.is_file():
        help = "it is in an eval's folder, which arms do not get: move it, and commit it"
    elif nearest := get_close_matches(path[:200], tree.files, n=1, cutoff=0.7):
        help = f"did you mean `{nearest[0]}`?"
    else:
        help = "give the path from the root of the app's repository, or add a `build` that makes it"
    return Fault(f"there is no {file}", help)


def _missing_npm_script(tree: Tree, name: str) -> Fault | None:
    if not tree.find("package.json"):
        return Fault("there is no package.json at the root", "add `--prefix FOLDER` to the command")
    with suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(tree.read("package.json")).get("scripts", {})
        if name not in scripts:
            return Fault(f"package.json has no script `{name}`", suggest(name, scripts, "scripts"))
    return None
