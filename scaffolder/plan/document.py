"""Reading a plan file: the plan, where each value is, and what is wrong with its shape."""

import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from scaffolder.errors import Finding, KeyPath, Location, Place, Problem, ScaffoldError
from scaffolder.files import read_text
from scaffolder.plan.schema import Plan
from scaffolder.plan.values import ValidationContext
from scaffolder.yaml_text import Entries, Items, YamlLimitError, parse_yaml

MAX_BYTES = 1024 * 1024
MAX_VALUES = 50_000

_EXPECTED = {
    "string": ("must be text", "put quotes around it if it holds `: ` or starts with `[` or `{`"),
    "list": ("must be a list", "write `[a, b]`, or one `- item` on each line"),
    "dict": ("must be a mapping", "write `key: value` pairs under it"),
    "model": ("must be a mapping", "write `key: value` pairs under it"),
    "bool": ("must be true or false", "write `true` or `false`"),
    "int": ("must be a whole number", "write digits only"),
    "union": (
        "must be a mapping",
        "give it a `name`, a `value` and `at_most` or `at_least`; or write `{none: REASON}`",
    ),
    "too": ("is empty", "list at least one"),
}


@dataclass
class Document:
    """A plan file as read. With `problems`, parts of `plan` raise `UnreadableError`."""

    path: Path
    text: str = ""
    root: Entries = field(default_factory=Entries)
    plan: Plan = field(init=False)
    problems: list[Problem] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.path.resolve().parent

    @cached_property
    def lines(self) -> list[str]:
        return re.split(r"\r\n|\r|\n", self.text)

    @property
    def may_have_lost_keys(self) -> bool:
        """Tell whether something that was typed, such as a misplaced `splits`, is not in `plan`."""
        losing = ("unknown-key", "duplicate-key", "invalid-value")
        return any(problem.rule in losing for problem in self.problems)

    def locate(self, place: Place, word: str | None = None) -> Location:
        """Find a value, or else the nearest thing around it. `word` narrows to that text."""
        at = place if isinstance(place, Location) else self._find(place)[0]
        if not word or at.file != self.path:
            return at
        pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
        # A value with no width runs over several lines.
        for number, line in enumerate(self.lines[at.line - 1 : at.line + 20], at.line):
            start = at.column - 1 if number == at.line else 0
            if match := pattern.search(line, start, start + at.width if at.width else len(line)):
                return replace(at, line=number, column=match.start() + 1, width=len(word))
            if at.width:
                break
        return at

    def values_under(self, place: Place) -> list[Location]:
        """Find every value at or below this place. Keys are left out."""
        if isinstance(place, Location):
            return [place]
        found, pending = [], [self._find(place)]
        while pending:
            at, node = pending.pop()
            if isinstance(node, Entries):
                pending += [(node.values_at[key], value) for key, value in node.items()]
            elif isinstance(node, Items):
                pending += zip(node.values_at, node, strict=True)
            elif node is not None:
                found.append(at)
        return found

    def _find(self, path: KeyPath) -> tuple[Location, Any]:
        node: Any = self.root
        at = key_at = Location(self.path)
        for step in path:
            if step == "[key]":
                return key_at, step
            if isinstance(node, Entries) and isinstance(step, str) and step in node:
                at, key_at, node = node.values_at[step], node.keys_at[step], node[step]
            elif isinstance(node, Items) and isinstance(step, int) and step < len(node):
                at, node = node.values_at[step], node[step]
            elif isinstance(node, Items):
                # `data.inputs` is typed as a list and read as a mapping.
                named = [n for n, item in enumerate(node) if str(item).rpartition(".")[2] == step]
                return (node.values_at[named[0]], node[named[0]]) if named else (at, node)
            else:
                break
        return at, node


def read_plan(path: Path) -> Document:
    """Read a plan, whatever is in it. Faults are collected in `problems`, never raised."""
    try:
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise YamlLimitError(
                "the plan is larger than 1 MiB",
                help="keep cases, long prompts and long lists of families in files of their own",
            )
        return parse_plan(read_text(path), path)
    except ScaffoldError as error:
        return _unreadable(Document(path), error)


def parse_plan(text: str, path: Path) -> Document:
    """Read a plan from `text`, as if it were the file at `path`."""
    document = Document(path, text)
    try:
        parsed = parse_yaml(text, path, max_values=MAX_VALUES)
    except ScaffoldError as error:
        return _unreadable(document, error)
    if not isinstance(parsed.root, Entries):
        start = "`scaffold init` writes one to fill in"
        return _unreadable(document, ScaffoldError("this file holds no plan", help=start))
    root = document.root = parsed.root
    document.problems += [Problem("duplicate-key", finding) for finding in parsed.duplicates]
    try:
        document.plan = Plan.model_validate(
            root, context=ValidationContext(False, document.problems)
        )
    except ValidationError as error:
        document.problems += map(_describe, error.errors(include_url=False))
        document.plan = Plan.model_validate(root, context=ValidationContext(tolerant=True))
    return document


def _unreadable(document: Document, error: ScaffoldError) -> Document:
    rule = "limit-exceeded" if isinstance(error, YamlLimitError) else "invalid-yaml"
    document.problems.append(Problem(rule, Finding(error.message, error.at or (), error.help)))
    document.plan = Plan.blank()
    return document


_UNION_TAGS = ("<number>", "<none>", "<line>", "<mapping>")


def _describe(error: ErrorDetails) -> Problem:
    """Say a pydantic error in the plan's terms. The value is never repeated: it may be a secret."""
    path = tuple(step for step in error["loc"] if step not in _UNION_TAGS)
    name = dotted(path)
    kind, context = error["type"], error.get("ctx", {})
    if kind == "missing":
        help = f"add `{path[-1]}`: {_purpose(path)}"
        return Problem("missing-key", Finding(f"`{name}` is missing", path, help))
    if kind == "plan":
        said, help = context["said"], context["help"]
    elif error["input"] is None:
        said, help = "has no value", f"fill it in: {_purpose(path)}"
    elif kind == "literal_error":
        said, help = "is not one of the choices", f"write {context['expected']}".replace("'", "`")
    else:
        usual = ("is not valid", error["msg"].replace("Input", "it"))
        said, help = _EXPECTED.get(kind.partition("_")[0], usual)
    return Problem(context.get("rule", "invalid-value"), Finding(f"`{name}` {said}", path, help))


def dotted(path: KeyPath) -> str:
    """Write a key path as users would: `measure.also[0].value`."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != "[key]"
    )
    return "".join(steps).removeprefix(".")


@cache
def _schema() -> dict[str, Any]:
    return Plan.model_json_schema()


def _purpose(path: KeyPath) -> str:
    """Look up the description of the key at `path`, worded to follow a colon."""
    schema = _schema()

    def referred(node: dict[str, Any]) -> Any:
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def children(node: dict[str, Any], step: str | int) -> list[dict[str, Any]]:
        if "$ref" in node:
            return children(referred(node), step)
        if forms := node.get("anyOf") or node.get("oneOf"):
            return [child for form in forms for child in children(form, step)]
        named = node.get("properties", {}).get(step)
        child = named or node.get("items") or node.get("additionalProperties")
        return [child] if isinstance(child, dict) else []

    nodes = [schema]
    for step in path:
        nodes = [child for node in nodes for child in children(node, step)]
    # A key's description is left out where it repeats that of its model.
    described = (node for node in (*nodes, *map(referred, nodes)) if "description" in node)
    text: str = next((node["description"] for node in described), "a value")
    return text[0].lower() + text[1:]
