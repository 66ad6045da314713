"""Finds the function that `module:name` means, and has its calls diverted.

One that the module defines is caught as it is defined, below its decorators. Any other, such as a
re-export or an object's method, is looked up once the module has been imported.
"""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..channel import Channel
from ..failures import StartError, traceback_tail
from ..patching import Original, around, when_imported
from ..traffic.asking import Gate
from .calling import Tool
from .sources import DEFINITIONS, file_of, members

_HOOK = "__scaffold_tool__"
_HOLDERS = ("func", "coroutine", "function", "fn", "__wrapped__")
"""Where the frameworks' tool objects keep their function."""
_METHODS = ("_run", "_arun", "forward")
"""What a subclass of LangChain's or smolagents' tool defines."""


class ListedFunctions:
    """Make it once the search path is the app's, and before any of the app is imported.

    Each of `rules` is a function's name, its rule's word, and its fake if it has one.
    """

    def __init__(
        self, rules: list[list[Any]], gate: Gate, channel: Channel, load: Callable[[str, str], Any]
    ) -> None:
        tools = self._tools = [
            Tool(name, rule, fake and cache(partial(load, "fake", fake)), gate, channel)
            for name, rule, fake in rules
        ]
        self._caught: set[Tool] = set()
        self._in_file: dict[str, list[Tool]] = {}
        for tool in tools:
            if tool.module not in sys.modules and (file := file_of(tool.module)):
                self._in_file.setdefault(os.path.realpath(file), []).append(tool)
        setattr(builtins, _HOOK, lambda number: partial(self._defined, tools[number]))
        # By file, so that it holds for a reload, and for an import under another name.
        around(SourceFileLoader, "get_code")(self._code)
        for tool in tools:
            when_imported(tool.module, partial(self._look_up, tool))

    def require_all(self, announce: Callable[[str], object]) -> None:
        """Import what the app has not, and raise if any function is still out of reach."""
        for tool in self._tools:
            announce(f"importing the tool `{tool.name}`")
            try:
                module = import_module(tool.module)
            except Exception as error:
                raise StartError(
                    f"importing the tool `{tool.name}` failed\n{traceback_tail(error)}",
                    "correct its name under `prompts.tools`",
                ) from None
            if why := self._look_up(tool, module):
                raise StartError(
                    f"the rule for `{tool.name}` cannot be enforced: {why}",
                    "under `prompts.tools`, name a function or a method where its `def` is",
                )
            if tool.load_fake and not callable(tool.load_fake()):
                raise StartError(f"the fake for `{tool.name}` is no function", "name a function")

    def _code(self, original: Original, loader: Any, name: str) -> Any:
        tools = self._in_file.get(os.path.realpath(loader.path))
        if not tools:
            return original(loader, name)
        tree = ast.parse(loader.get_data(loader.path), loader.path)
        for tool in tools:
            for node in _definitions(tree, tool.attributes):
                hook = ast.parse(f"{_HOOK}({self._tools.index(tool)})")
                decorator = hook.body[0].value  # type: ignore[attr-defined]
                for part in ast.walk(decorator):
                    ast.copy_location(part, node)
                node.decorator_list.append(decorator)
                if len(tool.attributes) > 1 and _is_local(tree, tool.attributes):
                    self._caught.add(tool)  # It is defined when the function around it runs.
        return compile(tree, loader.path, "exec", dont_inherit=True)

    def _defined(self, tool: Tool, function: FunctionType) -> FunctionType:
        self._caught.add(tool)
        tool.take_over(function)
        return function

    def _look_up(self, tool: Tool, module: ModuleType) -> str | None:
        """Divert a function that was not caught as it was defined, or say why that cannot be."""
        if tool in self._caught:
            return None
        owner: Any = None
        found: Any = module
        for name in tool.attributes:
            if not hasattr(found, name):
                known = [each for each in dir(found) if not each.startswith("_")]
                return f"there is no `{name}`; the names there are: {', '.join(known[:30])}"
            owner, found = found, getattr(found, name)
        functions = dict(_functions_in(found, owner, tool.attributes[-1]))
        for function, receiver in functions.items():
            tool.take_over(function, receiver=receiver)
            self._caught.add(tool)
        if functions:
            return None
        kind = "class" if isinstance(found, type) else type(found).__name__
        return f"it is a {kind}, and no function that is written in Python"


def _definitions(scope: ast.AST, names: list[str]) -> Iterator[Any]:
    for node in members(scope, names[0]):
        if names[1:]:
            yield from _definitions(node, names[1:])
        elif isinstance(node, DEFINITIONS):
            yield node


def _is_local(tree: ast.AST, names: list[str]) -> bool:
    return any(next(_definitions(tree, names[:end]), None) for end in range(1, len(names)))


def _functions_in(found: Any, owner: Any, name: str) -> Iterator[tuple[FunctionType, Any]]:
    """Yield each function behind a value, with the object or class whose calls of it are meant."""
    receiver = None
    if isinstance(found, MethodType):
        found, receiver = found.__func__, found.__self__
    elif isinstance(owner, type) and isinstance(found, FunctionType):
        # An inherited method also serves other classes.
        is_plain = any(vars(base).get(found.__name__) is found for base in owner.__mro__)
        receiver = owner if is_plain else None
    if isinstance(found, FunctionType):
        # Below a wrapper of another name is a function that others may use.
        while found.__name__ == name and isinstance(vars(found).get("__wrapped__"), FunctionType):
            found = vars(found)["__wrapped__"]
        yield found, receiver
    elif not isinstance(found, partial):
        held = [getattr(found, each, None) for each in _HOLDERS if not isinstance(found, type)]
        methods = [getattr(found, each) for each in _METHODS if each in vars(_class_of(found))]
        for each in [*filter(callable, held)] or methods:
            yield from _functions_in(each, found if isinstance(found, type) else None, name)


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)
