"""Writing an experiment as Python: `experiment.py` and `columns.py`."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from scaffolder.experiment import Experiment
from scaffolder.generate.formatting import (
    INDENT,
    Group,
    Item,
    Source,
    Text,
    escape,
    lay_out,
    literal,
    return_statement,
)
from scaffolder.plan import operators
from scaffolder.plan.expressions import Expression
from scaffolder.plan.formulas import parse_value
from scaffolder.plan.inference import Inferred, Typing, typing_of
from scaffolder.plan.schema import Plan

_TAKEN = frozenset({"Any", "TypeError", "dict", "isinstance", "list", "tuple"})
"""Names that `columns.py` needs, and that a plan allows for a column."""

_COMMENTS = {
    "Experiment.arms": "Each arm runs from its own snapshot. No `ref` means the working tree.",
    "Experiment.columns": "What is recorded about every output.",
    "Experiment.repeats": "Calls for each case and arm.",
    "Experiment.judge": "The model behind every `Judged` column.",
    "Experiment.optimize": "What `run_eval.py optimize` rewrites. The budget is in calls.",
    "App.files": "The files that hold the prompt, from the root of the app's repository.",
    "Cases.inputs": "All that the app sees of a case, as {parameter: field}.",
    "Cases.reads": "The other fields that expressions and judges read.",
    "Cases.labels": "These give the answer away, so they are never inputs.",
    "Cases.control": "Where the app should not act.",
    "Cases.generated": "A model wrote every case, so all are synthetic.",
    "Cases.splits": "Train teaches, dev chooses, and the holdout stays sealed.",
    "Measure.coverage": "Keeps an arm from raising the metric by staying silent.",
    "Measure.metric": "The number that decides.",
    "Measure.act_at": "What the metric must reach to ship. A rate is a fraction: 0.8 is 80%.",
    "Measure.min_effect": "The smallest change in the metric that matters.",
    "Measure.headline": "Synthetic cases count towards the verdict.",
    "Credentials.env": "The variables that must be set. Names only, never values.",
    "Credentials.expect": "What the preflight's one live answer must satisfy.",
}
"""For a reviewer of the generated file. A field that has its default is not written at all."""
_READING_ORDER = {"Measure": ("coverage", "metric", "guardrail", "also")}


@dataclass(frozen=True)
class Reference:
    """Stands in an experiment for a function of `columns.py`, so that it can be written out."""

    name: str

    def __call__(self, *values: Any) -> Any:
        raise TypeError(f"columns.{self.name} exists only in the generated project")


@dataclass
class Functions:
    """Collects the expressions that `wire` meets, each under a name of its own."""

    expressions: dict[str, Expression] = field(default_factory=dict)

    def link(self, name: str, expression: Expression) -> Reference:
        while name in self.expressions or name in _TAKEN:
            name += "_"
        self.expressions[name] = expression
        return Reference(name)

    def definitions(self, plan: Plan) -> list[str]:
        """Their source, then that of the helpers which they call."""
        formulas = (parse_value(number.value) for number in plan.measure.numbers().values())
        pooled = [formula.expression for formula in formulas if formula.kind == "pooled"]
        typing = typing_of(plan)
        own = [
            # A pooled formula is given arrays of sums, whatever the types of its columns.
            _define(name, each, None if each in pooled else typing)
            for name, each in self.expressions.items()
        ]
        return own + _helpers([each.python for each in self.expressions.values()])


def _define(name: str, expression: Expression, typing: Typing | None) -> str:
    columns, result = (typing.columns, typing.of(expression.tree)) if typing else ({}, None)
    parameters = [Item(f"{each}: {_annotation(columns.get(each))}") for each in expression.names]
    signature = Group(f"def {name}(", parameters, ")")
    header = lay_out(signature, after=f" -> {_annotation(result)}:")
    return "\n".join([*header, _docstring(expression.text), *return_statement(expression.python)])


def _annotation(inferred: Inferred) -> str:
    return inferred.__name__ if inferred else "Any"


def _docstring(text: str) -> str:
    lines = [escape(line.strip()).replace('"""', r"\"\"\"") for line in text.strip().split("\n")]
    return f'{INDENT}"""`' + f"\n{INDENT}".join(filter(None, lines)) + '`"""'


def _helpers(sources: list[str]) -> list[str]:
    """The definitions in `operators` that `sources` need, directly or through one another."""
    offered = {name: value for name, value in vars(operators).items() if not name.startswith("__")}
    needed: dict[str, str] = {}
    pending = list(sources)
    while pending:
        for node in ast.walk(ast.parse(pending.pop())):
            name = node.id if isinstance(node, ast.Name) else ""
            if name.startswith("_") and name not in needed:
                needed[name] = _source(name, offered[name])
                pending.append(needed[name])
    return [needed[name] for name in offered if name in needed]


def _source(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f"{name} = {literal(value)}"
    return inspect.getsource(value).rstrip()


@dataclass
class ExperimentCode:
    """The assignment that builds an experiment, and the names that it needs imported."""

    imports: set[str] = field(default_factory=set)
    uses_columns: bool = False

    def assignment(self, experiment: Experiment) -> str:
        return "\n".join(lay_out(self._source(experiment), "experiment = "))

    def import_statement(self) -> str:
        names = [Item(name) for name in sorted(self.imports, key=str.lower)]
        return "\n".join(lay_out(Group("(", names, ")", spread=True), "from scaffolder import "))

    def _source(self, value: Any) -> Source:
        match value:
            case Reference(name=name):
                self.uses_columns = True
                return f"columns.{name}"
            case type():
                return value.__name__
            case Path():
                return "Path(__file__).resolve().parent"
            case str():
                return Text(value)
            case float():
                return repr(value).replace("e+", "e").replace("inf", 'float("inf")')
            case Mapping():
                entries = [Item(self._source(value[key]), f"{literal(key)}: ") for key in value]
                return Group("{", entries, "}")
            case list() | tuple():
                spread = len(value) > 1 and is_dataclass(value[0])
                return Group("[", [Item(self._source(each)) for each in value], "]", spread)
        return self._call(value) if is_dataclass(value) else repr(value)

    def _call(self, value: Any) -> Group:
        kind = type(value).__name__
        self.imports.add(kind)
        first = _READING_ORDER.get(kind, ())
        parameters = [each for each in fields(value) if each.init]
        given = sorted(
            (each for each in parameters if not _is_default(each, getattr(value, each.name))),
            key=lambda each: first.index(each.name) if each.name in first else len(first),
        )
        arguments = [
            Item(
                self._source(getattr(value, each.name)),
                f"{each.name}=" if each.kw_only else "",
                _COMMENTS.get(f"{kind}.{each.name}"),
            )
            for each in given
        ]
        return Group(f"{kind}(", arguments, ")")


def _is_default(declared: Field[Any], value: Any) -> bool:
    factory = declared.default_factory
    return _as_tuples(value) == _as_tuples(declared.default if factory is MISSING else factory())


def _as_tuples(value: Any) -> object:
    """A plan gives `[]` where the default is `()`."""
    if is_dataclass(value):
        return type(value), *(_as_tuples(getattr(value, each.name)) for each in fields(value))
    return tuple(value) if isinstance(value, list) else value
