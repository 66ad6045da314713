"""Wrap a method of somebody else's class."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

Original = Callable[..., Any]


def around(owner: type, name: str) -> Callable[[Original], None]:
    """Replace a method by the decorated function, which is given the original first."""
    original = getattr(owner, name)

    def replace(wrapper: Original) -> None:
        @wraps(original)
        def method(*args: Any, **kw: Any) -> Any:
            return wrapper(original, *args, **kw)

        setattr(owner, name, method)

    return replace
