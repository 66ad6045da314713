"""What a name can stand for. None stands for a value that reading cannot tell."""

import ast
from dataclasses import dataclass
from functools import cached_property

from scaffolder.check.code.bindings import Scope
from scaffolder.check.code.modules import Module


@dataclass(frozen=True)
class Absent:
    """Certainly not there. `owner` is None for a module, and otherwise lacks `name`."""

    name: str
    owner: str | None = None
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class External:
    """A built-in, or something of a library's: `str`, `pydantic.BaseModel`."""

    name: str


@dataclass(frozen=True)
class Literal:
    """Text, a number or a collection, written out."""


@dataclass(frozen=True)
class Class:
    node: ast.ClassDef
    module: Module

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.node.body)


@dataclass(frozen=True)
class Instance:
    of: Class


@dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    module: Module
    is_wrapped: bool = False
    """A decorator may have changed what it takes and returns."""
    is_bound: bool = False
    """Its first parameter is supplied."""
    needs_instance: Class | None = None


Value = Absent | External | Literal | Module | Class | Instance | Function | None
