"""What the host, `check` and the worker must agree on about a conversation."""

from __future__ import annotations

from collections.abc import Container, Sequence

USER_URL = "http://user.invalid/"
"""Where a call asks for the user's next message. No such host can exist, and nothing is sent."""
USER = "user"
"""The parameter by which an adapter asks to drive the talk."""


def adapter_inputs(inputs: Sequence[str], messages: str, taken: Container[str]) -> list[str]:
    """List what an adapter is given. One that takes `user` gets that in place of the messages."""
    drives = USER in taken and USER not in inputs
    return [USER if drives and name == messages else name for name in inputs]
