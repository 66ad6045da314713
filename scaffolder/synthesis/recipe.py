"""A plan's recipe for generated cases: what the model is told, and the fields that it writes."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case, Record, is_filled, put_field
from scaffolder.cases.field_types import parse_boolean
from scaffolder.cases.formats.appending import require_appendable
from scaffolder.cases.labels import split_sees
from scaffolder.cases.loader import read_cases
from scaffolder.cases.named_fields import flags
from scaffolder.cases.reviews import LABELLED_BY
from scaffolder.check.leaks.pasted_cases import readings
from scaffolder.curation.grouping import GENERATED_BY
from scaffolder.curation.splitting import raise_at, read_spec
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases, Judge
from scaffolder.files import read_text
from scaffolder.plan.data_section import Generated
from scaffolder.plan.document import Document
from scaffolder.plan.expressions import Expression
from scaffolder.plan.formulas import parse_flag
from scaffolder.plan.values import UnreadableError
from scaffolder.run.session import Session

SETTINGS = ("data", "source", "generated")
MOST_CASES = 5000

_MOST_CHOICES = 30
_LONGEST_APP_PROMPT = 12_000
_KINDS = {bool: "bool", int: "int", float: "float", list: "json", dict: "json"}


@dataclass(frozen=True)
class CaseField:
    name: str
    is_input: bool
    is_answer: bool
    """The plan reads it to score an output."""
    kind: str
    """`text`, `int`, `float`, `bool` or `json`."""
    choices: Sequence[Any] = ()
    """The few values that ordinary cases have for it, if that is so."""
    is_goal: bool = False
    """Whether it is for the user of a conversation."""

    def typed(self, value: Any) -> Any:
        """Return a value as this field holds it. Raise a ValueError if it cannot."""
        if self.kind == "bool":
            return parse_boolean(value)
        if self.kind == "text":
            if isinstance(value, dict | list | None):
                raise ValueError(value)
            return value.strip() if isinstance(value, str) else json.dumps(value)
        value = json.loads(value, parse_constant=int) if isinstance(value, str) else value
        allowed = {"int": (int,), "float": (int, float)}.get(self.kind, (type(value),))
        if type(value) not in allowed:
            raise ValueError(value)
        return value


@dataclass(frozen=True)
class Recipe:
    document: Document
    spec: Cases
    """The plan's `data`."""
    given: Generated
    brief: str
    """What the model is told about the app."""
    prompts: list[str]
    """Every prompt whose examples a case may not repeat: each arm's, and the recipe's own."""
    fields: dict[str, CaseField]
    """All that a case needs, less what is filled in for it, such as its id."""
    varies: dict[str, list[Any]]
    """An empty list leaves the values to the model."""
    control_test: Expression | None
    cases: list[Case]
    """Those that the plan has already."""
    rejected: list[Case]
    """Those in its files that a review has left out. They must not be written again."""

    @property
    def model(self) -> Judge:
        given = self.given
        return Judge(
            given.model,
            options=given.options,
            base_url_env=given.base_url_env,
            key_env=given.key_env,
        )

    @property
    def file(self) -> Path:
        return self.document.folder / self.spec.files[0]

    @property
    def generated(self) -> list[Case]:
        return [case for case in self.cases if case.get(GENERATED_BY)]

    def is_control(self, values: Record) -> bool | None:
        """Apply the plan's test for controls to some dotted fields. None if they cannot tell."""
        row: Record = {}
        for name, value in values.items():
            put_field(row, name, value)
        try:
            return self.control_test.function(row) is True if self.control_test else None
        except Exception:  # The plan's own test, given only a part of a case.
            return None

    def control_values(self) -> list[Record]:
        """List the single values that make a case a control, as in `case.team == "none"`."""
        if (test := self.control_test) is None:
            return []
        named = [node.value for node in ast.walk(test.tree) if isinstance(node, ast.Constant)]
        found: list[Record] = []
        for name in filter(self.fields.__contains__, test.fields("case")):
            for value in [*self.varies.get(name, ()), *named]:
                with suppress(ValueError):
                    values = {name: self.fields[name].typed(value)}
                    if self.is_control(values) and values not in found:
                        found.append(values)
        return found


def find_recipe(plan: Path) -> tuple[Document, Cases, Generated]:
    """Read the plan's `data`, and refuse a recipe that cannot be carried out."""
    document, spec = read_spec(plan)
    places = ((each, each.finding.at) for each in document.problems)
    raise_at(
        document, [each for each, at in places if isinstance(at, tuple) and at[:3] == SETTINGS]
    )
    given = None
    with suppress(UnreadableError):
        given = document.plan.data.source.generated
    if given is None:
        raise ScaffoldError(
            "the plan has no recipe for generated cases",
            help="under `data.source`, add `generated: {model: PROVIDER/NAME, count: 60, "
            "varies: [topic, tone]}`",
            at=document.locate(SETTINGS[:2]),
        )
    if (given.count or 0) > MOST_CASES:
        raise ScaffoldError(
            f"`count` is above {MOST_CASES:,}, the most that can be generated",
            help="lower it: so many cases from one model would mostly repeat one another",
            at=document.locate((*SETTINGS, "count")),
        )
    if files := list(spec.file_fields):
        raise ScaffoldError(
            f"`{files[0]}` names a file, and a model can write only text",
            help="collect such cases from real use",
            at=document.locate(("data", "types", files[0])),
        )
    require_appendable(document.folder / spec.files[0])
    return document, spec, given


def read_recipe(session: Session, document: Document, spec: Cases, given: Generated) -> Recipe:
    control = document.plan.data.control
    test = parse_flag(control) if control else None
    open_cases = [case for case in session.cases if case.split != "holdout"]
    names = _field_names(spec, given, session.cases)
    fields = {name: _field(name, spec, open_cases) for name in names}
    own = read_text(document.folder / given.prompt) if given.prompt else None
    app_prompts = _app_prompts(session)
    return Recipe(
        document=document,
        spec=spec,
        given=given,
        brief=session.secrets.redact(_brief(document, own, app_prompts[1])),
        prompts=list(dict.fromkeys([*_all_readings(app_prompts), own or ""])),
        fields=fields,
        varies={
            name: _values(document, fields[name], values)
            for name, values in given.varies.items()
            # An input with no list of values varies anyway.
            if name in fields and (values or not fields[name].is_input)
        },
        control_test=test if isinstance(test, Expression) else None,
        cases=session.cases,
        rejected=_rejected(spec, document.folder, session.cases),
    )


def _rejected(spec: Cases, folder: Path, kept: Sequence[Case]) -> list[Case]:
    unreviewed = read_cases(replace(spec, reviews=None), folder).cases if spec.reviews else []
    ids = {case.id for case in kept}
    return [case for case in unreviewed if case.id not in ids]


def _field_names(spec: Cases, given: Generated, cases: Sequence[Case]) -> list[str]:
    """List the inputs first, so that the model writes a case before it answers it."""
    filled_in = {spec.id, GENERATED_BY, LABELLED_BY, *flags(spec).values()}
    if spec.splits:
        filled_in.add(spec.splits.field)
    grouping = {spec.resample, spec.splits and spec.splits.by}
    others = [*spec.labels, *split_sees(spec.reads, cases)[0], *spec.slices, spec.category]
    others = [name for name in others if name not in grouping] + list(given.varies)
    names = [*spec.inputs.values(), *(name for name in others if name and name not in filled_in)]
    whole = tuple(f"{name}." for name in names)
    return [name for name in dict.fromkeys(names) if not name.startswith(whole)]


def _field(name: str, spec: Cases, cases: Sequence[Case]) -> CaseField:
    values = [value for case in cases if not case.control and is_filled(value := case.get(name))]
    kind = spec.types.get(name) or _KINDS.get(type(next(iter(values), "")), "text")
    is_input = name in spec.inputs.values()
    distinct = sorted(set(map(str, values))) if kind == "text" and not is_input else []
    are_few = 1 < len(distinct) <= min(_MOST_CHOICES, len(values) / 3)
    is_answer = name in (*spec.labels, *spec.reads) and not is_input
    return CaseField(
        name, is_input, is_answer, kind, distinct if are_few else (), name == spec.goal
    )


def _values(document: Document, field: CaseField, listed: Sequence[str]) -> list[Any]:
    try:
        return [field.typed(value) for value in dict.fromkeys(listed)] or list(field.choices)
    except ValueError:
        raise ScaffoldError(
            f"a value of `{field.name}` is not of its type, `{field.kind}`",
            help="correct the value, or the field's entry in `data.types`",
            at=document.locate((*SETTINGS, "varies", field.name)),
        ) from None


def _app_prompts(session: Session) -> list[dict[str, bytes]]:
    """Read each arm's prompt files. The candidate's are second."""
    experiment = session.experiment
    files = [*experiment.app.files, *(arm.change.file for arm in experiment.arms if arm.change)]
    trees = map(session.source.tree, experiment.arms)
    return [{file: tree.read(file) for file in files if tree.find(file)} for tree in trees]


def _all_readings(arms: Sequence[dict[str, bytes]]) -> list[str]:
    return [text for files in arms for file, data in files.items() for text in readings(file, data)]


def _brief(document: Document, own: str | None, app_prompts: dict[str, bytes]) -> str:
    """Prefer the recipe's own prompt: cases written from the app's would share its blind spots."""
    parts = []
    with suppress(UnreadableError):
        parts.append(document.plan.goal.background)
    if own is not None:
        parts.append(own.strip())
    elif app_prompts:
        text = "\n\n".join(data.decode(errors="replace").strip() for data in app_prompts.values())
        parts.append(f"The app's prompt:\n<prompt>\n{text[:_LONGEST_APP_PROMPT]}\n</prompt>")
    if not any(parts):
        raise ScaffoldError(
            "nothing tells the model what the app does",
            help="describe the cases in a file, and name it in the recipe's `prompt`; or list the "
            "app's own prompt in `prompts.files`",
            at=document.locate(SETTINGS),
        )
    return "\n\n".join(filter(None, parts))
