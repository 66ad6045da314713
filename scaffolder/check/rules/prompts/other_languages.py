"""Scripts, commands and services: the files, exports and programs that each arm needs."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from itertools import dropwhile, takewhile
from pathlib import Path
from shutil import which

from scaffolder.apps.command_line import PLACEHOLDER, CommandLine
from scaffolder.check.code.references import Fault, first_fault
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath, ScaffoldError, suggest
from scaffolder.experiment import SCRIPT_SUFFIXES, script_of
from scaffolder.git.tree import REGULAR, Tree, is_inside, parents
from scaffolder.plan.wiring import app_inputs

_WRITTEN_BY_HAND = (".ts", ".mts", ".cts", ".tsx", ".py", ".rb", ".go", ".sh", ".php", ".pl")
_MAKE_IT_AN_ADAPTER = "name it as `prompts.adapter`, with the app's own export as the entry point"
_LIBRARIES = re.compile(r"(^|/)(node_modules|\.?venv|vendor)/")
_ASSIGNMENT = re.compile(r"\w+=")
_BUILT_INS = {".", ":", "echo", "exec", "export", "set", "source", "test", "trap", "true", "ulimit"}
_TOO_CLEVER = re.compile(r"[`(\n#]|(^|[\s;&|])(cd|pushd|if|for|while|case|\{)\s")
"""Shell that changes folder or has control flow is left to the preflight."""
_MOVES_OR_SEARCHES = re.compile(r"-[CFw]$|--(prefix|cwd|dir|workspace|filter|project|if-present)")


@rule("script-missing", Severity.ERROR)
def script_missing(context: CheckContext) -> Iterator[Finding]:
    """Every version of the app must have the entry point's file. A file that git ignores is in no
    version, unless `build` makes it. An adapter or a set-up may be beside the plan instead.

    Correct the path, which starts at the root of the app's repository. For a compiled file, name
    its source, or add `build`.
    """
    app = context.source.app
    if app.kind != "javascript":
        return
    named = {"entry_point": "entry point", "adapter": "adapter", "setup": "set-up"}
    for key, role in named.items():
        file = script_of(getattr(app, key))
        if not file or (key != "entry_point" and (context.source.folder / file).is_file()):
            continue
        examine = partial(_missing_file, context, file=file, after_build=True)
        for fault, where in first_fault(context.trees, examine):
            help = fault.help if key == "entry_point" else f"write {file} beside the plan"
            yield Finding(f"the {role} is missing{where}: {fault.what}", ("prompts", key), help)


@rule("command-inputs-misfit", Severity.ERROR)
def command_inputs_misfit(context: CheckContext) -> Iterator[Finding]:
    """Each input must reach the command, as a `{{placeholder}}` in `run` or through `stdin`. A
    placeholder must not stand where a case's text would be run, as in the code for `sh -c`.

    Name each input once, and pass it as an argument of its own.
    """
    if command := context.source.app.command:
        try:
            CommandLine.of(command, app_inputs(context.plan))
        except ScaffoldError as error:
            yield Finding(error.message, ("prompts", "command"), error.help or "")


@rule("command-braces-sent", Severity.WARNING)
def command_braces_sent(context: CheckContext) -> Iterator[Finding]:
    """A command that is written as one line runs as it is, so its `{{placeholder}}` is not filled.

    Write `command: {run: ...}`.
    """
    if isinstance(command := context.source.app.command, str):
        for name in sorted(set(PLACEHOLDER.findall(command)) & set(app_inputs(context.plan))):
            help = "to fill it in, write `command: {run: ...}`"
            yield Finding(f"`{{{{{name}}}}}` is passed as it is", ("prompts", "command"), help)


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
        ("prompts", "service", "start") if app.service else ("prompts", "command"): app.shell_line,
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
    """This key would have no effect on this kind of app. `adapter` and `setup` need an entry point
    in their own language, and `optimize.program` a Python one. `build` does not apply to `chat`.

    Remove the key. To reshape the inputs of another kind of app, rename them with `data.inputs`.
    """
    prompts, kind = context.plan.prompts, context.source.app.kind
    for key, reference in {"adapter": prompts.adapter, "setup": prompts.setup}.items():
        if reference and kind not in ("python", "javascript"):
            help = "remove it. A command takes its inputs through `run` and `stdin`"
            yield Finding(f"`{key}` is for an entry point only", ("prompts", key), help)
        elif reference and (kind == "javascript") != bool(script_of(reference)):
            form = "call.mjs:name" if kind == "javascript" else "adapter:name"
            message = f"`{key}` is not in the entry point's language"
            yield Finding(message, ("prompts", key), f"write it beside the plan, as `{form}`")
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
    if "/" not in program and (linked := _linked_into_checkout(tree, program)):
        return Fault(f"every arm would run the checkout's own {linked}", f"write `./{linked}`")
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
    return bool(which(program, path=path))


def _linked_into_checkout(tree: Tree, program: str) -> str | None:
    """Find the app's file that a program outside it is a link to, as after `npm link`."""
    found = None if os.path.exists(f"{tree.root}/node_modules/.bin/{program}") else which(program)
    if found is None or Path(found).parent.resolve().is_relative_to(tree.root):
        return None
    target = os.path.relpath(os.path.realpath(found), tree.root)
    return target if is_inside(target) and not _LIBRARIES.search(target) else None


def _missing_file(
    context: CheckContext, tree: Tree, file: str, *, after_build: bool
) -> Fault | None:
    repository, path = context.source.repository, posixpath.normpath(file)
    live = repository.root / path
    if tree.find(path) and is_inside(path):
        return None
    is_python = any((repository.root / each / "pyvenv.cfg").is_file() for each in parents(path))
    if is_python and is_inside(path) and not (after_build and context.source.app.build):
        return Fault(
            f"{file} is in a virtual environment, which arms do not get",
            "activate it, and write `python -m MODULE`, which runs each arm's own code",
        )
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
    return Fault(f"there is no {file}", _how_to_supply(context, tree, path))


def _how_to_supply(context: CheckContext, tree: Tree, path: str) -> str:
    source = context.source
    as_glue = f". If it only calls the app, {_MAKE_IT_AN_ADAPTER}" * (
        source.app.kind == "javascript"
    )
    if path in source.app_files:
        help = f"commit it by itself, and use that commit as the baseline{as_glue}"
        return f"add it to `prompts.paths`, or {help}" if source.app.paths else help
    if (source.repository.root / path).is_file():
        return f"it is in an eval's folder, which arms do not get: move it, and commit it{as_glue}"
    if nearest := get_close_matches(path[:200], tree.files, n=1, cutoff=0.7):
        return f"did you mean `{nearest[0]}`?"
    return "give the path from the root of the app's repository, or add a `build` that makes it"


def _missing_npm_script(tree: Tree, name: str) -> Fault | None:
    if not tree.find("package.json"):
        return Fault("there is no package.json at the root", "add `--prefix FOLDER` to the command")
    with suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(tree.read("package.json")).get("scripts", {})
        if name not in scripts:
            return Fault(f"package.json has no script `{name}`", suggest(name, scripts, "scripts"))
    return None
