"""`experiment.py`: an experiment written back as the Python that builds it."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from scaffolder.experiment.experiment import Experiment
from scaffolder.generate.columns import Reference
from scaffolder.generate.layout import Group, Item, Source, Text, lay_out, literal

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
