"""What a Python entry point takes and returns, as its code declares it."""

import ast
import re
from dataclasses import dataclass, field

from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Class, Function
from scaffolder.check.code.signatures import Parameters, called, parameters, returned_fields

_KINDS = {"str": "text", "Literal": "text", "int": "int", "float": "float", "bool": "bool"}
_KINDS |= dict.fromkeys(("list", "dict", "List", "Dict", "Sequence", "Mapping"), "json")
_SERVICE = re.compile(r"(\w+_)?(cfg|client|config|conn|ctx|db|llm|lm|session|settings)")
_SETTING = re.compile(r"model(_name|_id)?|temperature|top_p|max_tokens|stream|cach(e|ing)|verbose")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str | None
    """As `data.types` has it, or `text`. None if it is not declared to be plain data."""
    is_required: bool
    is_positional: bool
    is_object: bool
    """It looks like a client or a configuration, which no case file holds."""

    @property
    def is_setting(self) -> bool:
        """Tell whether it looks like something that production fixes, such as `temperature`."""
        return bool(_SETTING.fullmatch(self.name))


@dataclass(frozen=True)
class EntrySignature:
    """How to call the entry point, and what it returns."""

    parameters: list[Parameter] = field(default_factory=list)
    method: str | None = None
    """The entry point is this method, of a class that has to be made first."""
    constructor: list[Parameter] = field(default_factory=list)
    """What making it needs."""
    outputs: dict[str, str | None] | None = None
    """The kind of each field. Empty for a plain value; None if it is not declared."""


def read_call(target: Target) -> EntrySignature:
    """Read the entry point's signature. A decorator is assumed to pass its arguments on."""
    function = called(target.resolver, target.value)
    if function is None:
        return EntrySignature()
    fields, owner = returned_fields(target.resolver, function), function.needs_instance
    return EntrySignature(
        _parameters(function),
        method=target.reference.rpartition(".")[2] if owner else None,
        constructor=_needs(target, owner) if owner else [],
        outputs=None if fields is None else {name: _kind(each[0]) for name, each in fields.items()},
    )


def _needs(target: Target, kind: Class) -> list[Parameter]:
    if function := called(target.resolver, kind):
        return [each for each in _parameters(function) if each.is_required]
    declared = (each for each in kind.node.body if isinstance(each, ast.AnnAssign))
    return [
        Parameter(ast.unparse(each.target), None, True, is_positional=False, is_object=True)
        for each in declared
        if kind.node.decorator_list and each.value is None
    ]


def _parameters(function: Function) -> list[Parameter]:
    taken = parameters(function)
    declared = (each for each in ast.walk(function.node.args) if isinstance(each, ast.arg))
    annotations = {each.arg: each.annotation for each in declared}
    return [_parameter(name, annotations[name], taken) for name in taken.names]


def _parameter(name: str, annotation: ast.expr | None, taken: Parameters) -> Parameter:
    kind = _kind(annotation)
    is_class = annotation is not None and kind is None and "Any" not in ast.unparse(annotation)
    return Parameter(
        name,
        kind,
        is_required=name in taken.required,
        is_positional=name not in taken.by_keyword,
        is_object=is_class or (kind != "text" and bool(_SERVICE.fullmatch(name))),
    )


def _kind(annotation: ast.expr | None) -> str | None:
    words = re.findall(r"\w+", ast.unparse(annotation)) if annotation else []
    wrappers = ("None", "Optional", "Annotated", "typing")
    return _KINDS.get(next((word for word in words if word not in wrappers), ""))
