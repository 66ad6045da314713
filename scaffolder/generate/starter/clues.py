"""What an app's code suggests: its prompt files, its model and its variables."""

import ast
import posixpath
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from scaffolder.check.code.imports import Import, follow_imports
from scaffolder.check.code.model_mentions import names_in, searched_files, texts
from scaffolder.check.code.modules import Codebase, Module, parse_source
from scaffolder.experiment import script_of
from scaffolder.git.tree import Tree
from scaffolder.models.ids import bare_name, family, is_family_name, provider, usual_variables

_MOST_MODULES = 300
_MOST_PROMPTS = 3
_LONGEST_TEXT = 50_000
NOT_THE_APP = re.compile(
    r"(^|/)(\.[^/]+|benchmarks?|docs?|evals?|examples?|tests?)/|(^|/)(test_|conftest|requirements)"
    r"|(^|/)(readme|changelog|contributing|licen[cs]e|agents|claude)(\.\w+)?$",
    re.IGNORECASE,
)
_TEXT_FILE = re.compile(r"\.(md|txt|j2|jinja2?|prompty?|tmpl|tpl|hbs|xml|ya?ml|json|toml)$")
_RECORDS = re.compile(r"\.(csv|tsv|xlsx|(nd)?jsonl?|parquet)(\.gz)?$")
_SETTINGS_FILE = re.compile(r"\.(ya?ml|json|toml|ini|cfg|env\.\w+)$")
_MODEL_ID = re.compile(r"(?!http)(?=.*\d)(?!.*\.(py|md|txt|json|ya?ml)$)[\w.:/@-]{2,100}")
_HOLDS_A_MODEL = re.compile(r"model|llm|engine|deployment|chat|agent|\blm\b", re.IGNORECASE)
_SDK = re.compile(r"(?:langchain_)?(openai|anthropic|groq|mistral|cohere|google)(ai|[._]gen\w+)?\b")
WORDS_OF_PROSE = 5


@dataclass(frozen=True)
class Variables:
    needed: list[str]
    """Those without which the app cannot be imported, and the key that it seems to use."""
    optional: list[str]
    possible_keys: list[str] = field(default_factory=list)
    """The keys that it may use, if nothing tells which."""


def app_modules(code: Codebase, entry_module: str | None) -> list[ast.Module]:
    """Parse the modules that the entry point imports, directly or not. With none, parse all."""
    if entry_module is None:
        paths = [
            path
            for path in code.tree.files
            if path.endswith(".py") and not NOT_THE_APP.search(path)
        ]
        parsed = (parse_source(text.encode()) for text in texts(code.tree, paths[:_MOST_MODULES]))
        return list(filter(None, parsed))
    return [module.syntax for module in _imported_modules(code, entry_module) if module.syntax]


def _imported_modules(code: Codebase, entry_module: str) -> list[Module]:
    def imports_in(name: str) -> list[Import]:
        return module.imports if (module := code.module(name)) else []

    modules = map(code.module, follow_imports([entry_module], imports_in))
    return list(islice(filter(None, modules), _MOST_MODULES))


def changed_prompts(before: Tree, after: Tree, modules: list[ast.Module]) -> list[str]:
    """Guess the prompt files: code whose prose changed, and changed text that the code names."""
    literals = " ".join(_strings(modules))

    def is_prompt(path: str) -> bool:
        if path.endswith(".py"):
            return _prose(before, path) != _prose(after, path)
        return is_prompt_text(path, literals)

    return [
        path for path in before.changed(after) if not NOT_THE_APP.search(path) and is_prompt(path)
    ]


def unchanged_prompts(code: Codebase, entry_point: str | None) -> list[str]:
    """Guess the prompt files with no change to go by: text that looks like one, and the code."""
    paths = [script] if (script := script_of(entry_point)) else []
    if entry_point and not script:
        modules = [each.path for each in _imported_modules(code, entry_point.partition(":")[0])]
        paths = modules[:1] + [path for path in modules[1:] if "prompt" in path]
    named = "\n".join(texts(code.tree, list(filter(code.tree.find, paths))))
    # A file of data that the code names may hold customers' records.
    found = [
        path
        for path in searched_files(code.tree, paths[0] if paths else "")
        if is_prompt_text(path, named) and ("prompt" in path or not _SETTINGS_FILE.search(path))
    ]
    return [*found[:_MOST_PROMPTS], *filter(code.tree.find, paths[:_MOST_PROMPTS])]


def changed_files(before: Tree, after: Tree, leave_out: str | None) -> list[str]:
    """List what differs between two versions, less the evals, the cases and stray exports."""
    changed = [p for p in before.changed(after) if p != leave_out and not p.startswith("evals/")]
    exports = [path for path in changed if path not in before.files and _RECORDS.search(path)]
    code = app_text(before, [], leave_out) if exports else ""
    code += "".join(texts(after, [path for path in changed if exports and path not in exports]))
    return [path for path in changed if path not in exports or posixpath.basename(path) in code]


def only_change(changed: list[str]) -> list[str]:
    """Take the only file of the app that has changed for its prompt, or else the only file."""
    files = [path for path in changed if not NOT_THE_APP.search(path)] or changed
    return files if len(files) == 1 else []


def app_text(tree: Tree, prompts: list[str], leave_out: str | None) -> str:
    """Join the prompts and the files near them that can hold code or settings."""
    near = searched_files(tree, prompts[0] if prompts else "")
    others = [path for path in near if path != leave_out and not NOT_THE_APP.search(path)]
    paths = [*filter(tree.find, prompts), *others[:_MOST_MODULES]]
    return "\n".join(text[:_LONGEST_TEXT] for text in texts(tree, paths))


def is_prompt_text(path: str, literals: str) -> bool:
    """Tell whether a text file is named like a prompt, or by one of the code's strings."""
    name = posixpath.basename(path)
    is_named = name in literals or f" {name.partition('.')[0]} " in literals
    is_likely = is_named or re.search("prompt|instruction|template", path.lower())
    return bool(is_likely and _TEXT_FILE.search(path) and not NOT_THE_APP.search(path))


def model_ids(tree: Tree, modules: list[ast.Module]) -> list[str]:
    """List what the code, or else its settings, gives as a model, with providers where known."""
    settings = [
        p
        for p in searched_files(tree, "")
        if _SETTINGS_FILE.search(p) and not NOT_THE_APP.search(p)
    ]
    lines = (line for text in texts(tree, settings[:_MOST_MODULES]) for line in text.splitlines())
    in_settings = (name for line in lines if _HOLDS_A_MODEL.search(line) for name in names_in(line))
    in_code = (
        text
        for module in modules
        for name, value in _named_values(module)
        if _HOLDS_A_MODEL.search(name)
        for text in _strings([value])
    )
    found = list(filter(is_model, in_code)) or list(filter(is_model, in_settings))
    return sorted({with_provider(id) for id in found})


def variables(modules: list[ast.Module], models: list[str], are_set: Container[str]) -> Variables:
    """Sort the variables that the app reads. Of several keys, those that `are_set` are needed."""
    read = {name for module in modules for name, _ in _variables_read(ast.walk(module))}
    needed = {
        name
        for module in modules
        for name, raises in _variables_read(_run_on_import(module))
        if raises
    }
    keys = _possible_keys(modules, models, read, are_set)
    chosen = keys if len(keys) == 1 else {key for key in keys if key in are_set or key in needed}
    needed |= chosen
    return Variables(sorted(needed), sorted(read - needed), [] if chosen else sorted(keys))


def _possible_keys(
    modules: list[ast.Module], models: list[str], read: set[str], are_set: Container[str]
) -> set[str]:
    """Find the variables that are passed as `api_key`, and those that SDKs read by themselves."""
    keys = {
        variable
        for module in modules
        for name, value in _named_values(module)
        if name == "api_key"
        for variable, _ in _variables_read(ast.walk(value))
    }
    sdks = [f"{sdk}/" for module in modules for sdk in _sdks(module)]
    for usual in filter(None, map(usual_variables, sdks or models)):
        keys.add(next((name for name in usual if name in read or name in are_set), usual[0]))
    return keys


def _sdks(module: ast.Module) -> Iterator[str]:
    """Yield the provider of each SDK that the module imports."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            package = getattr(node, "module", None)
            for each in node.names:
                name = f"{package}.{each.name}" if package else each.name
                if (match := _SDK.match(name)) and (match[1] != "google" or "gen" in match[0]):
                    yield match[1]


def _named_values(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Yield each value with the name that it is assigned to, or passed as or to."""
    for node in ast.walk(module):
        match node:
            case (
                ast.Assign(targets=[target, *_], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.Call(func=target, args=[ast.Constant() as value, *_])
            ):
                yield getattr(target, "id", "") or getattr(target, "attr", ""), value
            case ast.keyword(arg=str(name), value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                named = (str(getattr(key, "value", "")) for key in keys)
                yield from zip(named, values, strict=True)
            case ast.arguments(args=args, defaults=defaults):
                pairs = zip(reversed(args), reversed(defaults), strict=False)
                every = [*pairs, *zip(node.kwonlyargs, node.kw_defaults, strict=True)]
                yield from ((each.arg, default) for each, default in every if default)


def _run_on_import(module: ast.Module) -> Iterator[ast.AST]:
    """Yield the nodes that importing the module is sure to run."""
    may_not_run = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.If, ast.IfExp, ast.Try)
    pending: list[ast.AST] = [module]
    while pending:
        yield (node := pending.pop())
        pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, may_not_run))


def _strings(trees: Iterable[ast.AST]) -> Iterator[str]:
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def _prose(tree: Tree, path: str) -> set[str]:
    syntax = parse_source(tree.read(path)) if tree.find(path) else None
    strings = _strings([syntax] if syntax else [])
    return {text for text in strings if len(text.split()) >= WORDS_OF_PROSE}


def is_model(text: str) -> bool:
    return bool(_MODEL_ID.fullmatch(text) and family(text)) and not (
        text.isupper() or is_family_name(text)
    )


def with_provider(id: str) -> str:
    """Add the provider to a bare name, if only its maker serves it."""
    is_bare = bare_name(id) == id and "/" not in id
    return f"{provider(id)}/{id}" if is_bare and provider(id) else id


def _variables_read(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Yield each variable's name, and whether its absence raises."""
    for node in nodes:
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
