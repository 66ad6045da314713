"""The secrets whose values a run knows, each with a label, and where a text holds them."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from scaffolder.secret_detection import (
    SHORTEST_SECRET,
    Secrecy,
    is_plain,
    secret_parts,
    secrets_in,
    without_logins,
)
from scaffolder.store.cache import digest

Span = tuple[int, int, str]
"""Where a secret starts and ends in a text, and its label."""

_KEY_TEXT = r"[\w+/=-]"
_HEAD = 16
"""A message that was cut short is searched for this much of a key's start."""


class KnownSecrets:
    """Gives each secret a label that is its own, and the same in the next run."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        """The text of each secret, by its label."""
        self._labels: dict[str, str] = {}
        """The label of each way to write a secret."""
        self._output_labels: dict[str, str] = {}
        """The same, less what an output could hold by chance."""
        self._heads: dict[str, str] = {}
        self._names: dict[str, set[str]] = {}
        self._repeats: Counter[str] = Counter()

    def add(
        self,
        name: str,
        value: str,
        kind: Secrecy,
        where: str,
        *,
        from_file: bool = False,
        may_be_prose: bool = False,
    ) -> None:
        """Learn the secrets in a variable or a setting. `where` tells equal names apart."""
        is_unsure = kind is Secrecy.UNSURE
        lasting_name = f"{name} {digest(without_logins(value))[:8]}" if is_unsure else name
        for part, secret in secret_parts(name, value, kind):
            if len(secret) < SHORTEST_SECRET:
                continue
            # Files are read as the run goes on, and must not rename what is known.
            if not (from_file and secret in self._names):
                self._names.setdefault(secret, set()).add(lasting_name)
            label = self._free_label(secret, _safe(part), _safe(where), from_file=from_file)
            self._add(label, secret, in_outputs=not (may_be_prose and _is_words(secret)))

    def add_for_restoring(self, name: str, value: str, where: str) -> None:
        """Learn the labels that a variable of a dotenv file has, without hiding its value."""
        for part, secret in secrets_in(name, value):
            label = _safe(f"{part} in {where}")
            for suffix, text in _forms(secret):
                self.values.setdefault(label + suffix, text)

    def names_in(self, text: str) -> list[str]:
        held = (names for secret, names in self._names.items() if secret in text)
        return sorted({name for names in held for name in names})

    def spans_in(self, text: str, *, in_output: bool) -> list[Span]:
        labels = self._output_labels if in_output else self._labels
        return [
            (*match.span(), label)
            for secret, label in labels.items()
            if secret in text
            for match in re.finditer(re.escape(secret), text)
        ]

    def cut_short_in(self, text: str) -> list[Span]:
        return [
            (*match.span(), label)
            for head, label in self._heads.items()
            if head in text
            for match in re.finditer(f"{re.escape(head)}{_KEY_TEXT}*", text)
        ]

    def _free_label(self, secret: str, name: str, where: str, *, from_file: bool) -> str:
        for label in [f"{name} in {where}"] if from_file else [name, f"{name} in {where}"]:
            if self.values.get(label, secret) == secret:
                return label
        self._repeats[label] += 1  # As in a list of keys.
        return f"{name} number {self._repeats[label] + 1} in {where}"

    def _add(self, label: str, secret: str, *, in_outputs: bool) -> None:
        for suffix, text in _forms(secret):
            self.values[label + suffix] = text
            for spelling in (text, json.dumps(text)[1:-1]):
                self._labels.setdefault(spelling, label + suffix)
                if in_outputs and not _is_placeholder(spelling):
                    self._output_labels.setdefault(spelling, label + suffix)
        head = secret[:_HEAD]
        if re.fullmatch(f"{_KEY_TEXT}{{{_HEAD + 1},}}", secret) and not is_plain(head):
            self._heads.setdefault(head, label)


def _safe(label: str) -> str:
    return re.sub(r"[^\w ./-]", "_", label, flags=re.ASCII)


def _forms(secret: str) -> Iterator[tuple[str, str]]:
    """Yield the secret as it is and as a URL has it, each with a suffix for its label."""
    yield "", secret
    yield " URL-encoded", quote(os.fsencode(secret), safe="")
    yield " in a path", quote(os.fsencode(secret))
    yield " in a form", quote_plus(os.fsencode(secret))


def _is_placeholder(secret: str) -> bool:
    """Say whether an output could hold this by chance: a word such as `anything`, or a number."""
    return bool(re.fullmatch(r"[a-z]{1,15}|-?\d+(\.\d+)?", secret))


def _is_words(text: str) -> bool:
    """Say whether this reads like a caption, as a file of translations has under `password`."""
    return is_plain(text) and (text.isalpha() or " " in text)
