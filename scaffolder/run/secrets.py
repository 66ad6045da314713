"""The variables that a run needs, and keeping their values out of all that it prints or stores."""

import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.experiment import Experiment
from scaffolder.files.text import read_text
from scaffolder.store.answers import REMOVED

_SHORTEST_SECRET = 8
_ALWAYS_SECRET = re.compile(
    r"(API_?KEY|ACCESS_KEY(_ID)?|SECRET(_KEY)?|PASSWORD|PASSWD"
    r"|(API|AUTH|ACCESS|SESSION|BEARER|HF|HUB|GH|GITLAB)_TOKEN)$"
)
# The last word says what a name holds: TOKEN_LIMIT and AUTH_MODE are settings.
_SECRET_IF_DECLARED = re.compile(
    r"(^|_)(KEYS?|TOKEN|SECRET|PASS(PHRASE)?|PAT|AUTH|CREDENTIALS?)(_\d+)?$|API_?KEY_"
)
_SETTING = re.compile(r"(^|_)(MODEL|REGION|VERSION|DEPLOYMENT|LOCATION)(_|$)")
_USER_IN_URL = re.compile(r"(?<=://)[^/@\s:]*:([^/@\s]+)@")


def read_dotenv(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path)))
    return {name: value for name, value in values.items() if value is not None}


class Secrets:
    """The environment that workers get: the shell's, over that of `credentials.env_file`."""

    def __init__(self, experiment: Experiment, app_root: Path) -> None:
        self._experiment = experiment
        file = experiment.credentials.env_file
        # CI has the variables and no file.
        stored = _dotenv_if_there(experiment.folder / os.path.expanduser(file)) if file else {}
        self.environment = stored | {n: v for n, v in os.environ.items() if v or n not in stored}
        # Inside a git hook these would point an app's own git commands at the user's index.
        for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
            self.environment.pop(name, None)
        judge = experiment.judge
        self._required = [*experiment.credentials.env]
        self._required += filter(None, (judge.key_env, judge.base_url_env) if judge else ())
        search = experiment.optimize
        self._declared = {*self._required, search.key_env if search else None}
        self._spellings: dict[str, str] = {}
        """Each way that a secret may be written, the longest first, with its label."""
        self._values: dict[str, str] = {}
        # The app may load its own .env, whatever the plan says.
        for values in (_dotenv_if_there(app_root / ".env"), stored, self.environment):
            self._learn(values)

    @property
    def required(self) -> list[str]:
        """The app's variables, then the judge's."""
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

    def without_secret(self, name: str, value: str) -> str:
        """What of a variable can change an answer. A key cannot, so it may be rotated freely."""
        return "set" if value and self._is_key(name) else _USER_IN_URL.sub("", value)

    def redact(self, text: str) -> str:
        for secret, name in self._spellings.items():
            if secret in text:
                text = text.replace(secret, f"[{name}]")
        return text

    def redact_output(self, text: str) -> str:
        """For JSON text. A placeholder key such as `anything` stays, and so does a number."""
        for secret, name in self._spellings.items():
            is_word = secret.isalpha() and secret.islower() and len(secret) < 16
            if secret in text and not (is_word or secret.isdigit()):
                text = text.replace(secret, f"{REMOVED}{name}]")
        return text

    def restore(self, output: Any) -> Any:
        """A stored output as the app gave it, so that removing a value never alters a score."""
        text = json.dumps(output)
        for name, secret in self._values.items():
            text = text.replace(f"{REMOVED}{name}]", json.dumps(secret)[1:-1])
        return json.loads(text)

    def _is_key(self, name: str) -> bool:
        pattern = _SECRET_IF_DECLARED if name in self._declared else _ALWAYS_SECRET
        return bool(pattern.search(name.upper()) or _ALWAYS_SECRET.search(name.upper()))

    def _learn(self, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            found = {
                f"{name} password {n}": each
                for n, each in enumerate(_USER_IN_URL.findall(value), 1)
            }
            if self._is_key(name) or (name in self._declared and not _SETTING.search(name.upper())):
                found[name] = value.strip()
            for label, secret in found.items():
                if len(secret) >= _SHORTEST_SECRET:
                    spellings = (json.dumps(secret)[1:-1], quote(os.fsencode(secret), safe=""))
                    self._spellings |= dict.fromkeys((secret, *spellings), label)
                    self._values[label] = secret
        self._spellings = dict(sorted(self._spellings.items(), key=lambda item: -len(item[0])))


def _dotenv_if_there(path: Path) -> dict[str, str]:
    return read_dotenv(path) if path.is_file() else {}
