"""Handing the app a case's image or PDF, as a path or as bytes.

A case holds only a reference, `scans/a.png#DIGEST`. The file is opened when its call begins, so
memory holds no more files than there are calls in flight.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NoReturn

from .arguments import Inputs, declares_text
from .paths import handed_over, real

_DIGEST_LENGTH = 32
_BLOCK = 2**20
_LEAVE_ALONE = (
    "restore it and run again. If the app changes its input, declare the field as `bytes`"
)


def reference(name: str, sha256: str) -> str:
    """Write what a case holds in place of a file."""
    return f"{name}#{sha256[:_DIGEST_LENGTH]}"


def referenced_name(text: str) -> str:
    return text.rpartition("#")[0]


class InputFiles:
    """`kinds` gives `path` or `bytes` by parameter, dotted for a field of a parameter's record.

    `stop` gets a message and a fix, and ends the run.
    """

    def __init__(
        self, folder: str, kinds: Mapping[str, str], stop: Callable[[str, str], NoReturn]
    ) -> None:
        self._folder, self._kinds, self._stop = folder, kinds, stop
        if kinds:  # Now, before the app's own modules can shadow them.
            self._sha256 = import_module("hashlib").sha256
            self._path = import_module("pathlib").Path

    def opener(self, function: Any) -> Callable[[Inputs], Inputs]:
        """Return the step that puts files in place of references, as this function takes them."""
        forms: dict[str, Callable[[str], Any]] = {}
        for name, kind in self._kinds.items():
            # Inside a record a path is text, which the record's own model may convert.
            as_text = "." in name or declares_text(function, name)
            forms[name] = self._bytes if kind == "bytes" else self._text if as_text else self._file

        def opened(inputs: Inputs) -> Inputs:
            for name, form in forms.items():
                inputs = _replaced(inputs, name.split("."), form)
            return inputs

        return opened

    def _bytes(self, text: str) -> bytes:
        blocks: list[bytes] = []
        self._verify(text, blocks.append)
        return b"".join(blocks)

    def _text(self, text: str) -> str:
        return self._verify(text, lambda _: None)

    def _file(self, text: str) -> Any:
        return self._path(self._text(text))

    def _verify(self, text: str, keep: Callable[[bytes], object]) -> str:
        """Return the file's path, or stop: an answer to other content would be cached wrongly."""
        name = referenced_name(text)
        path, digest = os.path.join(self._folder, name), self._sha256()
        handed_over.update((path, real(path)))
        try:
            with open(path, "rb") as file:
                while block := file.read(_BLOCK):
                    digest.update(block)
                    keep(block)
        except OSError as error:
            self._stop(f"cannot read {name} any more: {error.strerror}", _LEAVE_ALONE)
        if reference(name, digest.hexdigest()) != text:
            self._stop(f"{name} has changed since the run began", _LEAVE_ALONE)
        return path


def _replaced(value: Any, keys: list[str], form: Callable[[str], Any]) -> Any:
    """Return a copy in which each reference under these keys is its file."""
    if keys:
        if not isinstance(value, dict) or keys[0] not in value:
            return value
        return {**value, keys[0]: _replaced(value[keys[0]], keys[1:], form)}
    if isinstance(value, list):
        return [form(each) for each in value]
    return None if value is None else form(value)
