"""Fingerprints of what a score is measured with: the metric, its graders and the labels."""

import ast
import linecache
import sys
from dataclasses import is_dataclass, replace
from functools import cache, cached_property, partial
from types import FunctionType
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.labels import read_labels
from scaffolder.check.code.definitions import definitions, mentions, outline
from scaffolder.check.code.modules import Codebase, Module
from scaffolder.experiment import Arm, Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.measures import (
    Always,
    Compared,
    Computed,
    Judged,
    Mean,
    Number,
    NumberValue,
    Pooled,
    Quantile,
    Scored,
    Statistic,
)
from scaffolder.models.judge_prompt import question_text
from scaffolder.plan import operators
from scaffolder.row_functions import reads
from scaffolder.store.cache import digest

_LENGTH = 16
_LIBRARIES = tuple(f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix))


def metric_fingerprint(experiment: Experiment, source: AppSource) -> str:
    """Hash what the metric computes: its expressions, scorers and rubrics, and the rows it counts.

    Names, thresholds, layout and comments do not change the hash. Nor does a data file that a
    scorer opens, which cannot be seen without running it.
    """
    measure, defined = experiment.measure, _Definitions(experiment, source)
    parts = [defined.of(measure.metric.value), defined.of(measure.metric.where)]
    if any(
        measure.metric.value == Mean(x.name) for x in experiment.columns if isinstance(x, Compared)
    ):
        # Wins over one baseline say nothing about wins over another.
        app, baseline = experiment.app, experiment.arms[0]
        tree = source.tree(baseline)
        prompts = [tree.files[found].blob for path in app.files if (found := tree.find(path))]
        parts.append([prompts or tree.fingerprint, baseline.model or app.model])
    if talk := experiment.app.conversation:  # Another user, or more turns, is another test.
        user = experiment.user if talk.goal else None
        parts.append([talk.field, talk.most_turns, user and [user.model, dict(user.options)]])
    return digest([parts, measure.on_error, measure.headline])[:_LENGTH]


def grader_fingerprints(experiment: Experiment, source: AppSource) -> dict[str, str]:
    """Hash each scored column's code, and each judged column's rubric and judge, by name."""
    judge = experiment.judge and [experiment.judge.model, dict(experiment.judge.options)]
    found = {}
    for column in experiment.columns:
        if not isinstance(column, Computed):
            metric = Number(column.name, column.name)
            alone = replace(experiment.measure, metric=metric, on_error="unknown", headline="real")
            app = replace(experiment.app, conversation=None)
            own = metric_fingerprint(replace(experiment, app=app, measure=alone), source)
            found[column.name] = digest([own, isinstance(column, Judged) and judge])[:_LENGTH]
    return found


def scoring_fingerprint(experiment: Experiment, source: AppSource) -> str:
    """Hash all that turns rows into a verdict: every column, number and threshold."""
    defined = _Definitions(experiment, source)

    def described(value: Any) -> object:
        if is_dataclass(value):
            return {name: described(field) for name, field in vars(value).items()}
        if isinstance(value, list | tuple):
            return list(map(described, value))
        return defined.of(value) if callable(value) else repr(value)

    columns = {column.name: defined.of(column.name) for column in experiment.columns}
    graded_by = experiment.judge and experiment.judge.model
    return digest([columns, described(experiment.measure), experiment.repeats, graded_by])[:_LENGTH]


def labels_fingerprint(experiment: Experiment, cases: list[Case]) -> str:
    """Hash the cases' reference answers, and people's labels of outputs."""
    spec, must_pass = experiment.cases, experiment.measure.must_pass
    read = [field for field in spec.reads if not must_pass or field not in must_pass.marks]
    references = [
        sorted(f"{case.id}\0{value}" for case in cases if (value := case.get(field)) is not None)
        for field in sorted(spec.labels or read)
    ]
    verdicts = sorted(
        digest([label.seen, *label.outputs, label.passed])
        for column in experiment.columns
        if isinstance(column, Judged)
        for label in read_labels(column, spec, cases, experiment.folder)
    )
    return digest([references, verdicts])[:_LENGTH]


class _Definitions:
    """Describes values by what they compute, with each column replaced by its definition."""

    def __init__(self, experiment: Experiment, source: AppSource) -> None:
        self._folder, self._source = experiment.folder, source
        self._columns = {column.name: column for column in experiment.columns}
        self._repeats = experiment.repeats
        self._column = cache(lambda name: digest(self._define(name)))

    def of(self, value: NumberValue | None) -> object:
        match value:
            case None:
                return None
            case str():
                return self._column(value) if value in self._columns else value
            case Mean(of=inner):
                return ["mean", self.of(inner)]
            case Quantile(of=inner, share=share):
                return ["quantile", share, self.of(inner)]
            case Always(of=inner):
                # More repeats make it a harder test.
                return ["always", self._repeats, self.of(inner)]
            case Pooled(formula=function) | Statistic(function=function):
                return [type(value).__name__, self._function(function)]
        return digest(self._function(value))

    def _define(self, name: str) -> object:
        match self._columns[name]:
            case Computed(function=function):
                return self._function(function)
            case Scored(function=reference):
                path, _, attribute = reference.partition(":")
                module = self._code.module(path, helpers_first=True)
                return (module and definitions(module, {attribute}, self._find)) or reference
            case Compared() as column:
                return ["compare", question_text(column, self._folder), sorted(column.sees)]
            case Judged() as column:
                return [question_text(column, self._folder), sorted(column.sees)]

    def _function(self, function: Any) -> object:
        """Describe a function's body, with each parameter replaced by that column's definition."""
        given = {name: str(self.of(name)) for name in reads(function)}
        return self._body(function, given)

    def _body(self, function: Any, given: dict[str, str]) -> object:
        if isinstance(function, partial):
            bound = _constants([*function.args, *sorted(function.keywords.items())])
            return [self._body(function.func, given), bound]
        if not isinstance(function, FunctionType):
            return [getattr(function, "__name__", type(function).__name__), [*given.values()]]
        code = function.__code__
        if code.co_filename.startswith(_LIBRARIES):
            return [function.__module__, function.__qualname__, [*given.values()]]
        module = _module_of(function)
        bodies = _bodies(module, function)
        if not bodies:  # Typed at a prompt, so only its bytecode is left.
            return [code.co_code.hex(), code.co_names, _constants(code.co_consts), given]
        # The helpers that a generated project copies may be reworded by a new release.
        copied = vars(operators) if function.__module__ == "columns" else {}
        outer = {n for n in mentions(bodies) if n.partition(".")[0] not in (*given, *copied)}
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        return [
            outline(bodies, given),
            definitions(module, outer, self._find),
            _constants([*held, *(function.__defaults__ or ())]),
        ]

    def _find(self, name: str) -> Module | None:
        return self._code.module(name, helpers_first=True)

    @cached_property
    def _code(self) -> Codebase:
        return Codebase(self._source, self._source.tree(Arm("working tree")))


def _module_of(function: FunctionType) -> Module:
    path = function.__code__.co_filename
    linecache.checkcache(path)
    try:
        syntax = ast.parse("".join(linecache.getlines(path, function.__globals__)))
    except SyntaxError:
        syntax = ast.Module([], [])
    return Module(function.__module__ or "", path, syntax, is_package=False)


def _bodies(module: Module, function: FunctionType) -> list[object]:
    """Find a function's body in its source. Lambdas that share a line give one each."""
    line, found = function.__code__.co_firstlineno, list[object]()
    for node in ast.walk(module.syntax) if module.syntax else ():
        if isinstance(node, ast.Lambda) and function.__name__ == "<lambda>":
            found += [[ast.Return(node.body)]] if node.lineno == line else []
        elif isinstance(node, ast.FunctionDef) and node.name == function.__code__.co_name:
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            found += [node.body] if first == line else []
    return found


def _constants(values: Any) -> list[str]:
    """Spell out the values whose text is the same in every process."""
    texts = (ascii(sorted(map(ascii, v)) if isinstance(v, set | frozenset) else v) for v in values)
    return [text for text in texts if " at 0x" not in text]
