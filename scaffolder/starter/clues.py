"""What an app's files suggest: which hold the prompt, and the model and variables that it uses."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scaffolder.check.code.mentions import names_in, searched_files, texts
from scaffolder.check.code.modules import Codebase, parse_source
from scaffolder.providers.models import bare_name, family, is_family_name, provider, usual_variables
from scaffolder.repo.tree import Tree

_MOST_MODULES = 300
_NOT_THE_APP = re.compile(
    r"(^|/)(\.[^/]+|docs?|evals?|examples?|tests?)/|(^|/)(test_|conftest|requirements)"
    r"|(^|/)(readme|changelog|contributing|licen[cs]e|agents|claude)(\.\w+)?$",
    re.IGNORECASE,
)
_TEXT_FILE = re.compile(r"\.(md|txt|j2|jinja2?|prompty?|tmpl|tpl|hbs|xml|ya?ml|json|toml)$")
_SETTINGS_FILE = re.compile(r"\.(ya?ml|json|toml|ini|cfg|env\.\w+)$")
_MODEL_ID = re.compile(r"(?!http)(?=.*\d)(?!.*\.(py|md|txt|json|ya?ml)$)[\w.:/@-]{2,100}")
_SECRET = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|CREDENTIALS)$")
_WORDS_OF_PROSE = 5


@dataclass(frozen=True)
class Variables:
    needed: list[str]
    """Secrets, and those without which the app fails."""
    optional: list[str]


def app_modules(code: Codebase, entry_module: str | None) -> list[ast.Module]:
    """Those that the entry point's module imports, however indirectly. Without one, all."""
    if entry_module is None:
        paths = [
            path
            for path in code.tree.files
            if path.endswith(".py") and not _NOT_THE_APP.search(path)
        ]
        parsed = (parse_source(text.encode()) for text in texts(code.tree, paths[:_MOST_MODULES]))
        return list(filter(None, parsed))
    found: dict[str, ast.Module] = {}
    names = [entry_module]
    for name in names:
        module = code.module(name) if name and len(found) < _MOST_MODULES else None
        if not (module and module.syntax) or name in found:
            continue
        found[name] = module.syntax
        names.append(name.rpartition(".")[0])
        for node in ast.walk(module.syntax):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names += [f"{module.absolute(node)}.{alias.name}" for alias in node.names]
                names.append(module.absolute(node))
    return list(found.values())


def changed_prompts(before: Tree, after: Tree, modules: list[ast.Module]) -> list[str]:
    """Code whose prose changed, and changed text files that the code names or calls prompts."""
    literals = " ".join(_strings(modules))

    def is_prompt(path: str) -> bool:
        if path.endswith(".py"):
            return _prose(before, path) != _prose(after, path)
        folder, name = posixpath.split(path)
        is_named = name in literals or f" {name.partition('.')[0]} " in literals
        is_for_prompts = re.search("prompt|instruction|template", f"{folder}/{name}".lower())
        return bool(_TEXT_FILE.search(path) and (is_named or is_for_prompts))

    return [
        path for path in before.changed(after) if not _NOT_THE_APP.search(path) and is_prompt(path)
    ]


def model_ids(tree: Tree, modules: list[ast.Module]) -> list[str]:
    """Those in the code; failing that, in its settings. Each with its provider, if known."""
    settings = [
        p
        for p in searched_files(tree, "")
        if _SETTINGS_FILE.search(p) and not _NOT_THE_APP.search(p)
    ]
    in_settings = (
        name for text in texts(tree, settings[:_MOST_MODULES]) for name in names_in(text)
    )
    found = list(filter(_is_model, _strings(modules))) or list(filter(_is_model, in_settings))
    return sorted({_with_provider(id) for id in found})


def variables(modules: list[ast.Module], models: list[str]) -> Variables:
    """SDKs read their provider's key themselves, so it is needed even if the app never names it."""
    read = sorted(each for module in modules for each in _variables_read(module))
    needed = [name for name, is_required in read if is_required or _SECRET.search(name)]
    usual = {usual_variables(id) for id in models}
    if len(usual) == 1 and not any(map(_SECRET.search, needed)):
        needed += usual.pop()[:1]
    optional = {name for name, _ in read} - set(needed)
    return Variables(sorted(set(needed)), sorted(optional))


def _strings(modules: Iterable[ast.Module]) -> Iterator[str]:
    for module in modules:
        for node in ast.walk(module):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def _prose(tree: Tree, path: str) -> set[str]:
    syntax = parse_source(tree.read(path)) if tree.find(path) else None
    strings = _strings([syntax] if syntax else [])
    return {text for text in strings if len(text.split()) >= _WORDS_OF_PROSE}


def _is_model(text: str) -> bool:
    return bool(_MODEL_ID.fullmatch(text) and family(text)) and not (
        text.isupper() or is_family_name(text)
    )


def _with_provider(id: str) -> str:
    is_bare = bare_name(id) == id and "/" not in id
    return f"{provider(id)}/{id}" if is_bare and provider(id) else id


def _variables_read(module: ast.Module) -> Iterator[tuple[str, bool]]:
    """Each name, and whether its absence raises."""
    for node in ast.walk(module):
        match node:
            case ast.Subscript(value=how, slice=ast.Constant(value=str(name)), ctx=ast.Load()):
                ending = r"environ"
            case ast.Call(func=how, args=[ast.Constant(value=str(name)), *_]):
                ending = r"getenv|environ\.get"
            case _:
                continue
        is_plain = (
            isinstance(how, ast.Name | ast.Attribute) and name.isascii() and name.isidentifier()
        )
        if is_plain and re.fullmatch(rf"(\w+\.)?({ending})", ast.unparse(how)):
            yield name, isinstance(node, ast.Subscript)
