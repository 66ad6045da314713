"""The variables that a run needs, and keeping secrets out of all that it prints or stores."""

import io
import json
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.files import dotenv_variables, read_dotenv, read_text
from scaffolder.git.app_source import AppSource
from scaffolder.run.known_secrets import KnownSecrets, Span
from scaffolder.run.settings_files import has_settings_name, secrets_of
from scaffolder.secret_detection import (
    Secrecy,
    access_spans,
    credential_spans,
    is_plain,
    secrecy,
    without_logins,
)
from scaffolder.store.cache import REMOVED, UNNAMED_KEY, digest
from scaffolder.worker.paths import REPOSITORY_VARIABLES

_LARGEST_DOTENV = 256 * 1024
_DOTENV_NAME = re.compile(r"(^|/)\.env[^/]*$|\.env$")
# The first line that is no comment or section heading sets a variable.
_DOTENV_START = re.compile(r"(?:\s*+[#\[].*+)*+\s*+(?:export\s++)?[\w.-]++[ \t]*+=")
_CODE = (".py", ".pyc", ".so", ".js", ".ts")
_MARK = re.compile(re.escape(REMOVED) + r"([^\[\]]+)\]")
_MOST_UNREPORTED = 100
"""How many ignored settings files, nearest the root, are read before the app is seen to."""


def has_dotenv_name(path: str) -> bool:
    return bool(_DOTENV_NAME.search(path))


class Secrets:
    """Holds the environment that workers get, and removes secrets from what they send back.

    The environment is the shell's, over that of `credentials.env_file`. Secrets are learnt from it,
    from the plan's `env`, and from dotenv and settings files: those in the checkout and those that
    the app reads. A key from anywhere else is known by its shape, or its place in an address.
    Any thread may use it.
    """

    def __init__(self, experiment: Experiment, source: AppSource, cases: Sequence[Case]) -> None:
        self._source, self._cases = source, cases
        self._experiment = experiment
        file = experiment.credentials.env_file
        # CI has the variables and no file.
        stored = _dotenv_if_there(experiment.folder / os.path.expanduser(file)) if file else {}
        self.environment = stored | {n: v for n, v in os.environ.items() if v or n not in stored}
        # Inside a git hook these would point an app's own git commands at the user's index.
        for name in REPOSITORY_VARIABLES:
            self.environment.pop(name, None)
        self._required = [*experiment.credentials.env]
        for each in (experiment.app.chat, experiment.judge, experiment.user):
            self._required += filter(None, (each.key_env, each.base_url_env) if each else ())
        search = experiment.optimize
        self._declared = {*self._required, search.key_env if search else None}
        self._known = KnownSecrets()
        self._unread: deque[str] = deque()
        self._read: set[str] = set()
        self._scanned = False
        self._lock = threading.RLock()
        self._learn(self.environment, "")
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
        """Note files that the app has read, since any may hold secrets."""
        self._unread.extend(paths)

    def without_secret(self, name: str, value: str) -> str:
        """Return what of a variable can change an answer. A key cannot, so it may be rotated."""
        is_key = secrecy(name, value, declared=name in self._declared) is Secrecy.KEY
        return "set" if is_key else without_logins(value)

    def labels_in(self, text: str) -> list[str]:
        """Name the known secrets that a text holds, in a way that rotating a key leaves alone.

        A value that may be a setting, such as `KB_KEY`, is named with its digest.
        """
        with self._up_to_date() as known:
            return known.names_in(text)

    def redact(self, text: str) -> str:
        """Replace each secret in a message or a log with its label, such as `[STRIPE_KEY]`."""
        with self._up_to_date() as known:
            text = _replaced(text, self._spans(text, in_output=False) + _access_in(text), "[")
            return _replaced(text, known.cut_short_in(text), "[")

    def redact_cell(self, text: str) -> str:
        """Redact a column's value. As in outputs, a placeholder key and a number stay."""
        with self._up_to_date() as known:
            text = _replaced(text, self._spans(text, in_output=True), "[")
            return _replaced(text, known.cut_short_in(text), "[")

    def redact_output(self, text: str) -> str:
        """Redact JSON text so that `restore` can undo it."""
        with self._up_to_date():
            return _replaced(text, self._spans(text, in_output=True), REMOVED)

    def restore(self, output: Any) -> Any:
        """Return a stored output as the app gave it, so that redaction never alters a score."""
        if isinstance(output, str):
            with self._up_to_date() as known:
                return _MARK.sub(lambda mark: known.values.get(mark[1], mark[0]), output)
        if isinstance(output, dict):
            return {self.restore(key): self.restore(value) for key, value in output.items()}
        return list(map(self.restore, output)) if isinstance(output, list) else output

    def _spans(self, text: str, *, in_output: bool) -> list[Span]:
        """Find the known secrets, and then the keys that only their shape or place gives away."""
        spans = self._known.spans_in(text, in_output=in_output)
        named = {start for start, _, _ in spans}
        for start, end in credential_spans(text):
            if start not in named and self._is_unnamed_key(key := text[start:end]):
                label = f"{UNNAMED_KEY} {digest(key)[:8]}"
                # A private key in JSON text has escaped line breaks, and no other escape.
                unescaped = re.sub(r"\\[\\nr]", lambda m: json.loads(f'"{m[0]}"'), key)
                self._known.values[label] = unescaped
                spans.append((start, end, label))
        return spans

    def _is_unnamed_key(self, key: str) -> bool:
        """Tell a key from a manual's example, and from test data that the cases hold anyway."""
        is_example = is_plain(key) or key.endswith("EXAMPLE")
        return not (is_example or "[" in key or key in self._keys_in_cases)

    @cached_property
    def _keys_in_cases(self) -> set[str]:
        texts = (json.dumps([case.inputs, case.fields], default=str) for case in self._cases)
        return {text[start:end] for text in texts for start, end in credential_spans(text)}

    @contextmanager
    def _up_to_date(self) -> Iterator[KnownSecrets]:
        """Learn from the files seen so far, and keep other threads out."""
        with self._lock:
            if not self._scanned:
                self._scanned = True
                with suppress(ScaffoldError):
                    self._unread.extendleft(reversed(self._unreported_files()))
            while self._unread:
                self._read_file(self._unread.popleft())
            yield self._known

    def _unreported_files(self) -> list[str]:
        """List where to look unasked. No read is reported of a tracked file, or a child process."""
        ignored = self._source.extras.links
        dotenvs = sorted(filter(has_dotenv_name, [*self._source.app_files, *ignored]))
        settings = sorted(filter(has_settings_name, ignored), key=lambda x: (x.count("/"), x))
        return dotenvs + [x for x in settings if "node_modules/" not in x][:_MOST_UNREPORTED]

    def _read_file(self, reported: str) -> None:
        root = self._source.repository.root
        path = root / reported
        where = str(path).removeprefix(f"{root}/")
        if where in self._read:
            return
        self._read.add(where)
        variables = _quiet_dotenv(path)
        is_dotenv = has_dotenv_name(path.name) or not has_settings_name(path.name)
        if is_dotenv:
            self._learn(variables, where, from_file=True)
        for name, value, kind in secrets_of(path):
            self._known.add(name, value, kind, where, from_file=True, may_be_prose=True)
        # Older stores have labels from an INI or TOML file that was read as a dotenv file.
        for name, value in () if is_dotenv else variables.items():
            self._known.add_for_restoring(name, value, where)

    def _learn(self, variables: Mapping[str, str], where: str, *, from_file: bool = False) -> None:
        for name, value in variables.items():
            kind = secrecy(name, value.strip(), declared=name in self._declared)
            self._known.add(name, value, kind, where, from_file=from_file)


def _access_in(message: str) -> list[Span]:
    """Find the keys in a message's addresses, and wherever else it repeats them."""
    spans = [(start, end) for start, end in access_spans(message) if "[" not in message[start:end]]
    if keys := {message[start:end] for start, end in spans if not is_plain(message[start:end])}:
        spans += [word.span() for word in re.finditer(r"[\w-]{8,}", message) if word[0] in keys]
    return [(start, end, UNNAMED_KEY) for start, end in spans]


def _replaced(text: str, spans: Iterable[Span], opening: str) -> str:
    """Put labels in place of secrets in one pass, so that no label is taken for a secret."""
    pieces, done = [], 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += [text[done:start], f"{opening}{label}]"]
            done = end
    return "".join([*pieces, text[done:]])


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
    return dotenv_variables("".join(line.original.string for line in lines if not line.error))
