"""Writing an experiment as Python: `experiment.py` and `columns.py`.

Both files switch formatters off, so their layout only has to be easy to read. The metric's
fingerprint is taken from the syntax tree of `columns.py`, which layout does not change.
"""

import ast
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from scaffolder.experiment import Experiment
from scaffolder.plan import operators
from scaffolder.plan.expressions import STOCK_CHECKS, Expression
from scaffolder.plan.formulas import SumExpression
from scaffolder.plan.inference import Inferred, Typing, typing_of
from scaffolder.plan.schema import Plan

_INDENT = "    "
_WIDTH = 64
"""The longest value that stays on one line. It leaves room for a keyword and the indentation."""

_TAKEN = frozenset({"Any", "TypeError", "dict", "isinstance", "list", "tuple"})
"""Names that `columns.py` needs, and that a plan allows for a column."""

_IMPORTED = frozenset(f"_{name}" for name in STOCK_CHECKS)

_COMMENTS = {
    "Experiment.arms": "Each arm runs from its own snapshot. No `ref` means the working tree.",
    "Experiment.columns": "What is recorded about every output.",
    "Experiment.repeats": "Calls for each case and arm.",
    "Experiment.judge": "The model behind every `Judged` column.",
    "Experiment.user": "The model that plays the user.",
    "Experiment.optimize": "What `scaffold optimize` rewrites. The budget is in calls.",
    "Experiment.waived": "Doubts about a run that hold back no verdict, each with its reason.",
    "App.build": "Run first, in each arm's snapshot.",
    "App.chat": "No app: the model is called directly.",
    "App.conversation": "A user talks to the app. Only the user sees the `goal` or the `turns`.",
    "App.files": "The files that hold the prompt, from the root of the app's repository.",
    "App.tools": "What becomes of each tool that the app reaches for.",
    "App.volatile": "Text that varies by itself, and so makes no request new.",
    "Cases.inputs": "All that the app sees of a case, as {parameter: field}.",
    "Cases.goal": "This input goes to the user, and never to the app.",
    "Cases.reads": "The other fields that expressions and judges read.",
    "Cases.labels": "These give the answer away, so they are never inputs.",
    "Cases.control": "Where the app should not act.",
    "Cases.generated": "A model wrote every case, so all are synthetic.",
    "Cases.splits": "Train teaches, dev chooses, and the holdout stays sealed.",
    "Measure.coverage": "Keeps an arm from raising the metric by staying silent.",
    "Measure.metric": "The number that decides.",
    "Measure.must_pass": "Pinned cases. Nothing ships while one of them fails.",
    "Measure.act_at": "What the metric must reach to ship. A rate is a fraction: 0.8 is 80%.",
    "Measure.min_effect": "The smallest change in the metric that matters.",
    "Measure.headline": "Synthetic cases count towards the verdict.",
    "Credentials.env": "The variables that must be set. Names only, never values.",
    "Credentials.expect": "What the preflight's one live answer must satisfy.",
}
"""For a reviewer of the generated file. A field that has its default is not written at all."""
_READING_ORDER = {"Measure": ("coverage", "metric", "guardrail", "also", "must_pass")}


@dataclass
class ExperimentCode:
    """The source of `experiment.py`: one assignment, and the imports that it needs."""

    imports: set[str] = field(default_factory=set)
    uses_columns: bool = False

    def assignment(self, experiment: Experiment) -> str:
        return f"experiment = {self._source(experiment)}"

    def import_statement(self) -> str:
        names = sorted(self.imports, key=str.lower)
        return f"from scaffolder import {_one_per_line('(', names, ')')}"

    def _source(self, value: Any) -> str:
        match value:
            case ColumnsFunction(name=name):
                self.uses_columns = True
                return f"columns.{name}"
            case type():
                return value.__name__
            case Path():
                return "Path(__file__).resolve().parent"
            case str():
                return wrapped_literal(value)
            case float():
                return repr(value).replace("inf", 'float("inf")')
            case Mapping():
                entries = [f"{literal(key)}: {self._source(value[key])}" for key in value]
                return _bracketed("{", entries, "}")
            case list() | tuple():
                return _bracketed("[", [self._source(each) for each in value], "]")
        return self._call(value) if is_dataclass(value) else repr(value)

    def _call(self, value: Any) -> str:
        """Write the call that builds a dataclass, without the fields that have their defaults."""
        kind = type(value).__name__
        self.imports.add(kind)
        first = _READING_ORDER.get(kind, ())
        parameters = [each for each in fields(value) if each.init]
        given = sorted(
            (each for each in parameters if not _is_default(each, getattr(value, each.name))),
            key=lambda each: first.index(each.name) if each.name in first else len(first),
        )
        arguments = []
        for each in given:
            keyword = f"{each.name}=" if each.kw_only else ""
            argument = keyword + self._source(getattr(value, each.name))
            comment = _COMMENTS.get(f"{kind}.{each.name}")
            arguments.append(f"# {comment}\n{argument}" if comment else argument)
        return _bracketed(f"{kind}(", arguments, ")")


def _is_default(declared: Field[Any], value: Any) -> bool:
    factory = declared.default_factory
    return _as_tuples(value) == _as_tuples(declared.default if factory is MISSING else factory())


def _as_tuples(value: Any) -> object:
    """Turn lists into tuples, since a plan gives `[]` where the default is `()`."""
    if is_dataclass(value):
        return type(value), *(_as_tuples(getattr(value, each.name)) for each in fields(value))
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class ColumnsFunction:
    """A placeholder for a function of `columns.py`, in an experiment that is being written out."""

    name: str

    def __call__(self, *values: Any) -> Any:
        raise TypeError(f"columns.{self.name} exists only in the generated project")


@dataclass
class ColumnsCode:
    """The source of `columns.py`: a function for each expression that `wire` meets."""

    expressions: dict[str, Expression] = field(default_factory=dict)

    def link(self, name: str, expression: Expression) -> ColumnsFunction:
        """Add an expression under a name that is free, and return its placeholder."""
        while name in self.expressions or name in _TAKEN:
            name += "_"
        self.expressions[name] = expression
        return ColumnsFunction(name)

    def definitions(self, plan: Plan) -> list[str]:
        """Return the imports, the source of each function, and the helpers which they call."""
        typing = typing_of(plan)
        own = [
            # A pooled formula is given arrays of sums, whatever the types of its columns.
            _define(name, each, None if isinstance(each, SumExpression) else typing)
            for name, each in self.expressions.items()
        ]
        sources = [each.python for each in self.expressions.values()]
        return [*filter(None, [_imports(sources)]), *own, *_helpers(sources)]


def _define(name: str, expression: Expression, typing: Typing | None) -> str:
    columns, result = (typing.columns, typing.of(expression.tree)) if typing else ({}, None)
    parameters = [f"{each}: {_annotation(columns.get(each))}" for each in expression.names]
    header = f"def {name}{_bracketed('(', parameters, ')')} -> {_annotation(result)}:"
    body = f"{_docstring(expression.text)}\n{return_statement(expression.python)}"
    return f"{header}\n{textwrap.indent(body, _INDENT)}"


def _annotation(inferred: Inferred) -> str:
    return inferred.__name__ if inferred and inferred is not dict else "Any"


def _docstring(text: str) -> str:
    lines = [_escape(line.strip()).replace('"""', r"\"\"\"") for line in text.strip().split("\n")]
    return '"""`' + "\n".join(filter(None, lines)) + '`"""'


def return_statement(python: str) -> str:
    """Write `return EXPRESSION`. A long chain of `and` or `or` gets a line for each operand."""
    tree = ast.parse(python, mode="eval").body
    if len(python) <= _WIDTH or not isinstance(tree, ast.BoolOp):
        return f"return {python}"
    looser = ast.BoolOp | ast.IfExp
    operands = [
        f"({ast.unparse(x)})" if isinstance(x, looser) else ast.unparse(x) for x in tree.values
    ]
    operator = "and" if isinstance(tree.op, ast.And) else "or"
    return "return " + _block("(", f"\n{operator} ".join(operands), ")")


def _imports(sources: list[str]) -> str:
    """Import the stock checks that `sources` call."""
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    names = {node.id for node in nodes if isinstance(node, ast.Name)} & _IMPORTED
    return "\n".join(
        f"from scaffolder import {getattr(operators, name).__name__} as {name}"
        for name in sorted(names)
    )


def _helpers(sources: list[str]) -> list[str]:
    """Return the definitions in `operators` that `sources` need, directly or through others."""
    offered = {name: value for name, value in vars(operators).items() if not name.startswith("__")}
    needed: dict[str, str] = {}
    pending = list(sources)
    while pending:
        for node in ast.walk(ast.parse(pending.pop())):
            name = node.id if isinstance(node, ast.Name) else ""
            if name.startswith("_") and name not in needed and name not in _IMPORTED:
                needed[name] = _helper_source(name, offered[name])
                pending.append(needed[name])
    return [needed[name] for name in offered if name in needed]


def _helper_source(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f"{name} = {literal(value)}"
    return inspect.getsource(value).rstrip()


def literal(text: str) -> str:
    """Write a string literal: in double quotes, unless that takes more escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _escape(text).replace(quote, f"\\{quote}") + quote


def wrapped_literal(text: str) -> str:
    """Write a string literal, split between words over several lines if it is long."""
    parts = textwrap.wrap(
        text,
        _WIDTH,
        expand_tabs=False,
        replace_whitespace=False,
        drop_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return _block("(", "\n".join(map(literal, parts)), ")") if parts[1:] else literal(text)


def _escape(text: str) -> str:
    """Escape backslashes and unprintable characters as Python does. Leave quotes alone."""
    return "".join(repr(character)[1:-1] for character in text)


def _bracketed(opening: str, items: Sequence[str], closing: str) -> str:
    """Put items between brackets: on one line if they are short, or else one on each line."""
    line = f"{opening}{', '.join(items)}{closing}"
    fits = len(line) <= _WIDTH and "\n" not in line
    return line if fits else _one_per_line(opening, items, closing)


def _one_per_line(opening: str, items: Sequence[str], closing: str) -> str:
    return _block(opening, "\n".join(f"{item}," for item in items), closing)


def _block(opening: str, body: str, closing: str) -> str:
    return f"{opening}\n{textwrap.indent(body, _INDENT)}\n{closing}"
