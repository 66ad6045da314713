"""The messages of a prompt that has no app: its files, with a case's inputs filled in."""

import base64
import codecs
import json
import mimetypes
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Chat

VERSION = 1
"""The version of how messages are made and replies are read. Raise it to drop cached answers."""

SETTINGS_FILE = "chat.json"

_TEMPLATE_TAG = re.compile(r"""\{\{[-~]?\s*[#/>$]?\w[^{}\n:]{0,80}\}\}|\{%.{1,200}?%\}""")
_BRACED_WORD = re.compile(r"(?<![{\w\\])\$?\{[A-Za-z_][\w.]{0,80}\}")

Message = dict[str, Any]


class Template:
    """Text in which `{{name}}` stands for an input. If it has none of those, `{name}` does."""

    def __init__(self, text: str, inputs: Collection[str]) -> None:
        self.text = text
        names = "|".join(map(re.escape, inputs)) or "(?!)"
        double = rf"\{{\{{(\{{)?\s*(?P<name>{names})\s*(?(1)\}})\}}\}}"
        single = rf"\{{(?P<name>{names})\}}"
        self.has_single_braces = not re.search(double, text) and bool(re.search(single, text))
        if self.has_single_braces and "{{" in text:
            single += r"|(?P<escaped>[{}])(?P=escaped)"  # As in Python's `str.format`.
        self._slot = re.compile(single if self.has_single_braces else double)

    @property
    def inputs(self) -> set[str]:
        return {slot["name"] for slot in self._slot.finditer(self.text) if slot["name"]}

    @property
    def unfilled(self) -> list[str]:
        """List what is surely meant to be filled in, and would reach the model as it is written."""
        pattern = _BRACED_WORD if self.has_single_braces else _TEMPLATE_TAG
        return pattern.findall(self._slot.sub(" ", self.text))

    @property
    def braced_words(self) -> list[str]:
        """List what may be a placeholder, or may be an example for the model."""
        return _BRACED_WORD.findall(self._slot.sub(" ", self.text))

    def fill(self, values: Mapping[str, str]) -> str:
        """Fill it in one pass, so that braces in a value stay as they are."""
        return self._slot.sub(
            lambda slot: values[slot["name"]] if slot["name"] else slot["escaped"], self.text
        )


@dataclass(frozen=True, kw_only=True)
class ChatPrompt:
    """One arm's prompt. It has either a `user` template or a `user_input`."""

    system: str
    user: str = ""
    user_input: str | None = None
    attached: Sequence[str] = ()
    """The inputs that are images or PDFs. They go with the user's last message."""

    @classmethod
    def read(
        cls, chat: Chat, read: Callable[[str], bytes], attached: Collection[str]
    ) -> "ChatPrompt":
        """Make the prompt from the files that `read` gives."""
        system = decode_prompt(chat.system, read(chat.system)) if chat.system else ""
        if chat.user_input:
            return cls(system=system, user_input=chat.user_input, attached=list(attached))
        user = decode_prompt(file, read(file)) if (file := chat.user_file) else chat.user
        return cls(system=system, user=user, attached=list(attached))

    def messages(self, inputs: Mapping[str, Any]) -> list[Message]:
        """Write the messages for one case, in the form of OpenAI's chat completions."""
        texts = {name: "" if name in self.attached else _text(inputs[name]) for name in inputs}
        system, user = (_filled(text, texts) for text in (self.system, self.user))
        turns: list[Message] = [{"role": "user", "content": user}]
        if name := self.user_input:
            turns = _conversation(inputs[name]) or [{"role": "user", "content": texts[name]}]
        if files := [_attachment(path) for name in self.attached for path in _paths(inputs[name])]:
            last = turns.pop()["content"] if turns[-1]["role"] == "user" else ""
            if isinstance(last, str):
                last = [{"type": "text", "text": last}] if last.strip() else []
            turns.append({"role": "user", "content": [*files, *last]})
        return [{"role": "system", "content": system}, *turns] if system else turns


def decode_prompt(path: str, data: bytes) -> str:
    """Return a prompt file's text, the same whichever editor saved it."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        if "\0" not in text and not text.startswith("{\\rtf"):
            return text.replace("\r\n", "\n").strip()
    raise ScaffoldError(f"{path} is not plain UTF-8 text", help="save it as plain text, in UTF-8")


def _filled(text: str, values: Mapping[str, str]) -> str:
    template = Template(text, values)
    if unfilled := template.unfilled:
        raise ValueError(f"no input fills `{unfilled[0]}` in the prompt")
    return template.fill(values)


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _conversation(value: Any) -> list[Message]:
    """Return the messages that an input holds, if it does. A spreadsheet holds them as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    is_one = isinstance(value, list) and all(isinstance(x, dict) and "role" in x for x in value)
    return list(value) if is_one else []


def _paths(value: Any) -> Iterator[Path]:
    return map(Path, value if isinstance(value, list) else filter(None, [value]))


def _attachment(path: Path) -> dict[str, Any]:
    kind = mimetypes.guess_type(path)[0] or f"image/{path.suffix[1:].lower()}"
    url = f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url}}
