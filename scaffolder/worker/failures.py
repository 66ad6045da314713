"""Describes the app's exceptions as plain data for the host."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

_OURS = (os.path.dirname(__file__) + os.sep, "<frozen importlib")
_FRAMES_KEPT = 8


class StartError(Exception):
    """The worker cannot start. Its arguments are what went wrong and the fix."""


def describe(error: BaseException) -> dict[str, Any]:
    """Return the fields of the host's `Failure` for an exception."""
    names = (base.__name__ for cause in causes(error) for base in type(cause).__mro__[:-1])
    message = _shorten(" ".join(headline(error).split()), 1000)
    if (host := _unreachable_host(error)) and host not in message:
        message += f" (in a request to {host})"
    return {
        "kind": "raised",
        "message": message,
        "detail": traceback_tail(error),
        "types": list(dict.fromkeys(names)),
        "text": _shorten(headline(error).partition(": ")[2], 4000),
    }


def causes(error: BaseException) -> list[BaseException]:
    """List the exception, then those that led to it or that it groups."""
    found = [error]
    for each in found:
        grouped = each.exceptions if "ExceptionGroup" in type(each).__name__ else ()  # type: ignore[attr-defined]
        for cause in (each.__cause__ or each.__context__, *grouped):
            if cause is not None and len(found) < 20 and all(cause is not old for old in found):
                found.append(cause)
    return found


def _unreachable_host(error: BaseException) -> str | None:
    """Find the host of a connection that failed, which most clients leave out of their message."""
    from .lazy import traceback

    for cause in causes(error):
        if not isinstance(cause, OSError) and "Transport" not in str(type(cause).__mro__):
            continue
        with suppress(Exception):  # httpx
            return str(cause.request.url.host)  # type: ignore[attr-defined]
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            if frame.f_globals.get("__name__") in ("http.client", "urllib3.connection"):
                connection = getattr(frame.f_locals.get("self"), "__dict__", {})
                if host := connection.get("host") or connection.get("_dns_host"):
                    return str(host)
    return None


def headline(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def traceback_tail(error: BaseException) -> str:
    """Format the app's last frames, for the exception and for its first cause."""
    chain = causes(error)
    shown = [chain[-1], error] if len(chain) > 1 else [error]
    return "\n\nwhich led to:\n".join(
        _frames(each) + _shorten(headline(each), 4000) for each in shown
    )


def _frames(error: BaseException) -> str:
    from .lazy import traceback

    steps = traceback.walk_tb(error.__traceback__)
    theirs = [step for step in steps if not step[0].f_code.co_filename.startswith(_OURS)]
    summary = traceback.StackSummary.extract(iter(theirs[-_FRAMES_KEPT:]))
    return _shorten("".join(summary.format()), 8000)


def _shorten(text: str, limit: int) -> str:
    """Cut text between words only: half of a credential would slip past redaction."""
    if len(text) > limit:
        text = text[:limit].rpartition(" ")[0] + " ..."
    return text.encode(errors="replace").decode()
