"""The variables that a run needs, and keeping secrets out of all that it prints or stores."""

import io
import json
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.files import read_text
from scaffolder.git.app_source import AppSource
from scaffolder.secret_detection import (
    Secrecy,
    credential_spans,
    is_plain,
    secrecy,
    secrets_in,
    without_logins,
)
from scaffolder.store.cache import REMOVED, UNNAMED_KEY, digest

_SHORTEST_SECRET = 8
_LARGEST_DOTENV = 256 * 1024
_DOTENV_NAME = re.compile(r"(^|/)\.env[^/]*$|\.env$")
# The first line that is no comment or section heading sets a variable.
_DOTENV_START = re.compile(r"(?:\s*+[#\[].*+)*+\s*+(?:export\s++)?[\w.-]++[ \t]*+=")
_CODE = (".py", ".pyc", ".so", ".js", ".ts")
_MARK = re.compile(re.escape(REMOVED) + r"([^\[\]]+)\]")
_KEY_TEXT = r"[\w+/=-]"
_HEAD = 16
"""A message that was cut short is searched for this much of a key's start."""


def read_dotenv(path: Path) -> dict[str, str]:
    return _variables(read_text(path))


def has_dotenv_name(path: str) -> bool:
    return bool(_DOTENV_NAME.search(path))


class Secrets:
    """Holds the environment that workers get, and removes secrets from what they send back.

    The environment is the shell's, over that of `credentials.env_file`. Secrets are learnt from it,
    from the plan's `env`, and from dotenv files: those in the checkout and those that the app
    reads. A key from anywhere else is known by its shape.
    """

    def __init__(self, experiment: Experiment, source: AppSource, cases: Sequence[Case]) -> None:
        self._source, self._cases = source, cases
        self._experiment = experiment
        file = experiment.credentials.env_file
        # CI has the variables and no file.
        stored = _dotenv_if_there(experiment.folder / os.path.expanduser(file)) if file else {}
        self.environment = stored | {n: v for n, v in os.environ.items() if v or n not in stored}
        # Inside a git hook these would point an app's own git commands at the user's index.
        for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
            self.environment.pop(name, None)
        self._required = [*experiment.credentials.env]
        for each in (experiment.app.chat, experiment.judge):
            self._required += filter(None, (each.key_env, each.base_url_env) if each else ())
        search = experiment.optimize
        self._declared = {*self._required, search.key_env if search else None}
        self._values: dict[str, str] = {}
        """The text of each secret, by its label."""
        self._labels: dict[str, str] = {}
        """The label of each way to write a secret, the longest first."""
        self._output_labels: dict[str, str] = {}
        self._heads: dict[str, str] = {}
        self._names: dict[str, set[str]] = {}
        self._unread: deque[str] = deque()
        self._read: set[str] = set()
        self._scanned = False
        self._learning = threading.RLock()
        self._learn(self.environment)
        self._learn(stored, "the env file")
        self._learn(_quiet_dotenv(source.repository.root / ".env"), ".env")
        self._learn(experiment.app.env, "the plan")
        for arm in experiment.arms:
            self._learn(arm.env, arm.name)

    @property
    def required(self) -> list[str]:
        """List the variables that the app needs, and then the judge's."""
        return list(dict.fromkeys(self._required))

    def require(self, more: Iterable[str] = ()) -> None:
        """Raise unless every declared variable has a value."""
        credentials = self._experiment.credentials
        names = dict.fromkeys([*self._required, *more])
        if missing := [name for name in names if not self.environment.get(name)]:
            file = credentials.env_file or "a file named by `credentials.env_file`"
            access = f". To get access: {credentials.access}" if credentials.access else ""
            raise ScaffoldError(
                f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} not set",
                help=f"run `export {missing[0]}=...`, or put it in {file}{access}",
            )

    def saw_files(self, paths: Iterable[str]) -> None:
        """Note files that the app has read, since any may be a dotenv file. Safe on any thread."""
        self._unread.extend(paths)

    def without_secret(self, name: str, value: str) -> str:
        """Return what of a variable can change an answer. A key cannot, so it may be rotated."""
        is_key = secrecy(name, value, declared=name in self._declared) is Secrecy.KEY
        return "set" if is_key else without_logins(value)

    def labels_in(self, text: str) -> list[str]:
        """Name the known secrets that a text holds, in a way that rotating a key leaves alone.

        A value that may be a setting, such as `KB_KEY`, is named with its digest.
        """
        with self._learning:
            self._read_files()
            held = [names for secret, names in self._names.items() if secret in text]
            return sorted(set().union(*held))

    def redact(self, text: str) -> str:
        """Replace each secret in a message or a log with its label, such as `[STRIPE_KEY]`."""
        self._read_files()
        return self._without_heads(self._replace(text, self._labels, "["))

    def redact_cell(self, text: str) -> str:
        """Redact a column's value. As in outputs, a placeholder key and a number stay."""
        self._read_files()
        return self._without_heads(self._replace(text, self._output_labels, "["))

    def redact_output(self, text: str) -> str:
        """Redact JSON text so that `restore` can undo it."""
        self._read_files()
        return self._replace(text, self._output_labels, REMOVED)

    def restore(self, output: Any) -> Any:
        """Return a stored output as the app gave it, so that redaction never alters a score."""
        self._read_files()
        if isinstance(output, str):
            return _MARK.sub(lambda mark: self._values.get(mark[1], mark[0]), output)
        if isinstance(output, dict):
            return {self.restore(key): self.restore(value) for key, value in output.items()}
        return list(map(self.restore, output)) if isinstance(output, list) else output

    def _replace(self, text: str, labels: Mapping[str, str], opening: str) -> str:
        for secret, label in labels.items():
            if secret in text:
                text = text.replace(secret, f"{opening}{label}]")
        pieces, done = [], 0
        for start, end in sorted(credential_spans(text)):
            if start >= done and self._is_unnamed_key(key := text[start:end]):
                label = f"{UNNAMED_KEY} {digest(key)[:8]}"
                # A private key in JSON text has escaped line breaks, and no other escape.
                self._values[label] = re.sub(r"\\[\\nr]", lambda m: json.loads(f'"{m[0]}"'), key)
                pieces += [text[done:start], f"{opening}{label}]"]
                done = end
        return "".join([*pieces, text[done:]]) if pieces else text

    def _without_heads(self, text: str) -> str:
        for head, label in self._heads.items():
            if head in text:
                text = re.sub(f"{re.escape(head)}{_KEY_TEXT}*", f"[{label}]", text)
        return text

    def _is_unnamed_key(self, key: str) -> bool:
        """Tell a key from a manual's example, and from test data that the cases hold anyway."""
        is_example = is_plain(key) or key.endswith("EXAMPLE")
        return not (is_example or "[" in key or key in self._keys_in_cases)

    @cached_property
    def _keys_in_cases(self) -> set[str]:
        texts = (json.dumps([case.inputs, case.fields], default=str) for case in self._cases)
        return {text[start:end] for text in texts for start, end in credential_spans(text)}

    def _read_files(self) -> None:
        """Learn from the files seen so far. Responses are redacted on other threads."""
        with self._learning:
            if self._unread or not self._scanned:
                self._read_unread_files()

    def _read_unread_files(self) -> None:
        if not self._scanned:
            self._scanned = True
            # No read is reported if the file is tracked, or if a child process loads it.
            with suppress(ScaffoldError):
                paths = [*self._source.app_files, *self._source.extras.links]
                self.saw_files(sorted(filter(has_dotenv_name, paths)))
        while self._unread:
            root = self._source.repository.root
            path = root / self._unread.popleft()
            name = str(path).removeprefix(f"{root}/")
            if name not in self._read:
                self._read.add(name)
                self._learn(_quiet_dotenv(path), name, always_say_where=True)

    def _learn(
        self, variables: Mapping[str, str], where: str = "", *, always_say_where: bool = False
    ) -> None:
        """Give each secret a label that is its own, and the same in the next run."""
        known = len(self._labels)
        # Copies, because another thread may be going through them.
        self._labels, self._heads = dict(self._labels), dict(self._heads)
        for name, value in variables.items():
            for label, secret in secrets_in(name, value, declared=name in self._declared):
                if len(secret) >= _SHORTEST_SECRET:
                    is_taken = always_say_where or self._values.get(label, secret) != secret
                    self._add(f"{label} in {where}" if is_taken else label, secret)
                    is_unsure = (
                        secrecy(name, value, declared=name in self._declared) is Secrecy.UNSURE
                    )
                    lasting = f"{name} {digest(without_logins(value))[:8]}" if is_unsure else name
                    if not (always_say_where and secret in self._names):
                        self._names.setdefault(secret, set()).add(lasting)
        if len(self._labels) > known:
            self._labels = dict(sorted(self._labels.items(), key=lambda item: -len(item[0])))
            self._output_labels = {s: x for s, x in self._labels.items() if not _is_placeholder(s)}

    def _add(self, label: str, secret: str) -> None:
        label = re.sub(r"[^\w ./-]", "_", label, flags=re.ASCII)
        for suffix, text in _forms(secret):
            self._values[label + suffix] = text
            for spelling in (text, _in_json(text)):
                self._labels.setdefault(spelling, label + suffix)
        head = secret[:_HEAD]
        if re.fullmatch(f"{_KEY_TEXT}{{{_HEAD + 1},}}", secret) and not is_plain(head):
            self._heads.setdefault(head, label)


def _forms(secret: str) -> Iterator[tuple[str, str]]:
    """Yield the secret as it is and as a URL has it, each with a suffix for its label."""
    yield "", secret
    yield " URL-encoded", quote(os.fsencode(secret), safe="")
    yield " in a path", quote(os.fsencode(secret))


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _is_placeholder(secret: str) -> bool:
    """Say whether an output could hold this by chance: a word such as `anything`, or a number."""
    return bool(re.fullmatch(r"[a-z]{1,15}|-?\d+(\.\d+)?", secret))


def _variables(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}


def _dotenv_if_there(path: Path) -> dict[str, str]:
    return read_dotenv(path) if path.is_file() else {}


def _quiet_dotenv(path: Path) -> dict[str, str]:
    """Read the variables of a file that may be no dotenv file, and complain of nothing."""
    try:
        if path.suffix in _CODE or not path.is_file() or path.stat().st_size > _LARGEST_DOTENV:
            return {}
        text = read_text(path)
    except (OSError, ScaffoldError):
        return {}
    if not (has_dotenv_name(path.name) or _DOTENV_START.match(text)):
        return {}
    from dotenv.parser import parse_stream

    lines = parse_stream(io.StringIO(text))
    return _variables("".join(line.original.string for line in lines if not line.error))
