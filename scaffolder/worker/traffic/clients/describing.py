"""Turns what clients hold of a request into plain data."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

DOWN = "connection refused"


def as_bytes(body: Any) -> bytes | None:
    """Return a body that is in memory, and None for a file or an iterator."""
    if body is None:
        return b""
    with suppress(TypeError):
        return body.encode() if isinstance(body, str) else bytes(memoryview(body))
    return None


def as_pairs(headers: Any) -> list[tuple[str, str]]:
    def text(value: Any) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    pairs = headers.items() if hasattr(headers, "items") else headers or ()
    return [(text(name), text(value)) for name, value in pairs]


def as_seconds(timeout: Any) -> float | None:
    """Return a timeout, or None for the objects by which clients say that there is none."""
    return timeout if isinstance(timeout, (int, float)) else None


def whole_url(secure: bool, host: str, port: int | None, target: str) -> str:
    """Put the host before a request's path. A request through a proxy already names its own."""
    if target and not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return (
        f"https://{host}:{port or 443}{target}" if secure else f"http://{host}:{port or 80}{target}"
    )
