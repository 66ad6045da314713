"""The messages of a prompt that has no app: its files, with a case's inputs filled in."""

import base64
import json
import mimetypes
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from scaffolder.experiment import Chat
from scaffolder.models.chat_files import Message, read_prompt_file, with_usual_role
from scaffolder.models.chat_template import Template

VERSION = 2
"""The version of how messages are made and replies are read. Raise it to drop cached answers."""

SETTINGS_FILE = "chat.json"

_STARTS_A_CONVERSATION = re.compile(r"""\s*\[\s*\{\s*["'“]?(role|content)\b""")
_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"....ftyp(heic|heix|mif1)": "image/heic",
    rb"....ftypavif": "image/avif",
    rb"II\*\0|MM\0\*": "image/tiff",
    rb"%PDF-": "application/pdf",
}
"""How the files that models take begin. Providers refuse a type that the bytes contradict."""


@dataclass(frozen=True, kw_only=True)
class ChatPrompt:
    """One arm's prompt, not filled in. It has either `user` messages or a `user_input`."""

    system: Sequence[Message] = ()
    user: Sequence[Message] = ()
    user_input: str | None = None
    attached: Sequence[str] = ()
    """The inputs that are images or PDFs. They go with the user's last message."""

    @classmethod
    def read(
        cls, chat: Chat, read: Callable[[str], bytes], attached: Collection[str]
    ) -> "ChatPrompt":
        """Make the prompt from the files that `read` gives."""

        def messages(file: str | None, role: str) -> list[Message]:
            return read_prompt_file(file, read(file), role).messages if file else []

        user = messages(chat.user_file, "user")
        if not (chat.user_file or chat.user_input):
            user = [{"role": "user", "content": chat.user}]
        system = messages(chat.system, "system")
        return cls(system=system, user=user, user_input=chat.user_input, attached=list(attached))

    def messages(self, inputs: Mapping[str, Any]) -> list[Message]:
        """Write the messages for one case, in the form of OpenAI's chat completions."""
        texts = {name: "" if name in self.attached else _text(inputs[name]) for name in inputs}
        turns = _filled(self.user, texts)
        if name := self.user_input:
            turns = Conversation.of(inputs[name]).turns or [_from_user(texts[name])]
        if files := [_attachment(path) for name in self.attached for path in _paths(inputs[name])]:
            _attach(turns, files)
        return [*_filled(self.system, texts), *turns]


@dataclass(frozen=True)
class Conversation:
    """The messages in a case, as a log or a row for fine-tuning has them.

    Only `turns` are sent. The prompt under test replaces `old_prompt`, and the model's reply takes
    the place of `answer`: whatever the assistant did after the last message to it.
    """

    turns: list[Message]
    old_prompt: list[Message]
    answer: list[Message]

    @classmethod
    def of(cls, value: Any) -> "Conversation":
        """Read an input, which may be no conversation. A broken one raises a ValueError."""
        turns, old_prompt, answer = _messages_in(value), [], list[Message]()
        while turns and turns[0]["role"] in ("system", "developer"):
            old_prompt.append(turns.pop(0))
        while turns and turns[-1]["role"] == "assistant":
            answer.insert(0, turns.pop())
        if (old_prompt or answer) and not turns:
            raise ValueError("the conversation has no message from the user")
        return cls(turns, old_prompt, answer)


def texts_of(messages: Sequence[Message]) -> list[str]:
    """List every text in which a placeholder may stand."""
    found: list[str] = []
    _map_texts([each.get("content") for each in messages], found.append)
    return found


def _messages_in(value: Any) -> list[Message]:
    """Return the messages that an input holds, if it does. A spreadsheet holds them as JSON."""
    if isinstance(value, str) and _STARTS_A_CONVERSATION.match(value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError("the conversation is not valid JSON") from None
    items = value if isinstance(value, list) else []
    if not any(isinstance(each, dict) and "role" in each for each in items):
        return []
    messages = []
    for number, each in enumerate(items, 1):
        try:
            messages.append(with_usual_role(each if isinstance(each, dict) else {}))
        except ValueError as error:
            raise ValueError(f"message {number} of the conversation {error}") from None
    return messages


def _filled(messages: Sequence[Message], values: Mapping[str, str]) -> list[Message]:
    fill = partial(_template(tuple(texts_of(messages)), tuple(values)).fill, values=values)
    return [each | {"content": _map_texts(each.get("content"), fill)} for each in messages]


@lru_cache(maxsize=8)
def _template(texts: tuple[str, ...], inputs: tuple[str, ...]) -> Template:
    """Search a prompt once, and not for every case."""
    template = Template(texts, inputs)
    if unfilled := template.unfilled:
        raise ValueError(f"no input fills `{unfilled[0]}` in the prompt")
    return template


def _map_texts(content: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(content, list):
        return [_map_texts(each, change) for each in content]
    if isinstance(content, dict):
        return {key: _map_texts(each, change) for key, each in content.items()}
    return change(content) if isinstance(content, str) else content


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _from_user(content: Any) -> Message:
    return {"role": "user", "content": content}


def _attach(turns: list[Message], files: list[dict[str, Any]]) -> None:
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "user"]
    if not asked:
        turns.append(_from_user(files))
        return
    said = turns[asked[-1]]["content"]
    if isinstance(said, str):
        said = [{"type": "text", "text": said}] if said.strip() else []
    turns[asked[-1]] = _from_user([*files, *said])


def _paths(value: Any) -> Iterator[Path]:
    return map(Path, value if isinstance(value, list) else filter(None, [value]))


def _attachment(path: Path) -> dict[str, Any]:
    data = path.read_bytes()
    by_bytes = (kind for start, kind in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    kind = next(by_bytes, mimetypes.guess_type(path)[0] or f"image/{path.suffix[1:].lower()}")
    url = f"data:{kind};base64,{base64.b64encode(data).decode()}"
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url}}
