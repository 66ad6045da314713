"""A prompt file as its author meant it: text or a list of messages, apart from its settings."""

import codecs
import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scaffolder.errors import ScaffoldError
from scaffolder.yaml_text import parse_yaml

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
}
_BOOKKEEPING = ("weight", "id", "createdAt", "created_at", "timestamp", "metadata")
"""What logs and rows for fine-tuning add to a message. Any other key is refused when it is sent."""
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".poml", ".baml")
_HOLDS_A_PROMPT = re.compile(r"system|user|instructions?|.*(prompt|template|message)s?", re.I)
_DESCRIBES = re.compile(
    r"name|title|id|description|summary|version|authors?|owners?|tags|date|created|updated"
    r"|licen[cs]e|metadata|inputs?|sample|testData|evaluators"
)
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.*?)\n\1[ \t]*(?:\n|\Z)", re.DOTALL)
_ROLE_LINE = re.compile(r"^(?:# )?(system|user|assistant):[ \t]*$", re.MULTILINE | re.IGNORECASE)
_CHATML = "<|im_start|>"
_OWN_FUNCTION = "name the function that builds the prompt as `prompts.entry_point`"
_AS_MESSAGES = 'write it as plain text, or as a list of {"role": ..., "content": ...}; or '


@dataclass(frozen=True)
class PromptFile:
    """`settings` are the keys beside the messages, less those that only describe the file."""

    messages: list[Message]
    settings: dict[str, Any] = field(default_factory=dict)


def read_prompt_file(path: str, data: bytes, role: str) -> PromptFile:
    """Read a file whose text, if it names no roles of its own, is spoken by `role`."""
    text, suffix = _decode(path, data), Path(path).suffix.lower()
    if suffix in _CODE or text.startswith(_CHATML):
        raise ScaffoldError(f"{path} is code or markup, which is not run", help=_OWN_FUNCTION)
    settings, text = ({}, text) if suffix in _DATA else _split_front_matter(path, text)
    listed = _parse(path, text, suffix)
    if isinstance(listed, dict) and isinstance(listed.get("messages"), list):
        settings |= listed
        listed = settings.pop("messages")
    elif listed is None and (suffix == ".prompty" or (settings and _ROLE_LINE.match(text))):
        before, *parts = _ROLE_LINE.split(text)
        listed = [[role, before.strip()]] if before.strip() else []
        listed += [[who, said.strip()] for who, said in zip(parts[::2], parts[1::2], strict=True)]
    settings = {key: value for key, value in settings.items() if not _DESCRIBES.fullmatch(key)}
    if isinstance(listed, list) and any(map(_names_a_role, listed)):
        messages = [_message(path, number, each) for number, each in enumerate(listed, 1)]
        return PromptFile(messages, settings)
    for key in listed if suffix in _DATA and isinstance(listed, dict) else ():
        if _HOLDS_A_PROMPT.fullmatch(key):
            raise ScaffoldError(
                f"{path} keeps a prompt under `{key}`, and only `messages` is read",
                help=_AS_MESSAGES + _OWN_FUNCTION,
            )
    return PromptFile([{"role": role, "content": text}] if text else [], settings)


def with_usual_role(message: Message) -> Message:
    """Call the speaker as OpenAI does. An unknown one raises a ValueError."""
    if (role := _ROLES.get(str(message.get("role")).lower())) is None:
        raise ValueError("has no role of system, user, assistant or tool")
    if not (isinstance(message.get("content"), str | list) or message.get("tool_calls")):
        raise ValueError("has no `content`")
    kept = {key: value for key, value in message.items() if key not in _BOOKKEEPING}
    return {**kept, "role": role}


def _decode(path: str, data: bytes) -> str:
    """Return a file's text, the same whichever editor saved it."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        if "\0" not in text and not text.startswith("{\\rtf"):
            return re.sub(r"\r\n?", "\n", text).strip()
    raise ScaffoldError(f"{path} is not plain UTF-8 text", help="save it as plain text, in UTF-8")


def _split_front_matter(path: str, text: str) -> tuple[dict[str, Any], str]:
    """Take off a mapping between two `---` or `+++`. Prose between two rules is prompt."""
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        found = _load(path, match[2], ".toml" if match[1] == "+++" else ".yaml")
    except ScaffoldError as error:
        if not re.match(r"\s*[\w-]+ ?[:=]\s", match[2]):
            return {}, text
        raise ScaffoldError(f"the front matter of {error.message}", help=error.help) from None
    return (dict(found), text[match.end() :].strip()) if isinstance(found, dict) else ({}, text)


def _parse(path: str, text: str, suffix: str) -> Any:
    """Return the data in a file of data, or in any other that is JSON from end to end."""
    if suffix in _DATA:
        return _load(path, text, suffix)
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if re.match(r'\[\s*\{\s*"role"', text):
        return _load(path, text, ".json")
    return None


def _load(path: str, text: str, suffix: str) -> Any:
    try:
        if suffix == ".toml":
            return tomllib.loads(text)
        if suffix == ".jsonl":
            lines = [json.loads(line) for line in text.split("\n") if line.strip()]
            return lines[0] if len(lines) == 1 and not _names_a_role(lines[0]) else lines
        if suffix == ".json":
            return json.loads(text)
        parsed = parse_yaml(text, Path(path))
    except (ValueError, RecursionError) as error:
        kind = "TOML" if suffix == ".toml" else "JSON"
        help = f"correct it, and keep each placeholder inside quotes; or {_OWN_FUNCTION}"
        raise ScaffoldError(f"{path} is not valid {kind}: {error}", help=help) from None
    except ScaffoldError as error:
        line = f", line {error.at.line}" if error.at else ""
        raise ScaffoldError(f"{path}{line}: {error.message}", help=error.help) from None
    if parsed.duplicates:
        help = "keep one, or start each message with `-`"
        raise ScaffoldError(f"{path}: {parsed.duplicates[0].message}", help=help)
    return _plain(parsed.root)


def _plain(value: Any) -> Any:
    """Copy parsed YAML into built-in types. Every scalar stays text."""
    return json.loads(json.dumps(value))


def _names_a_role(item: Any) -> bool:
    if isinstance(item, list):
        return len(item) == 2 and str(item[0]).lower() in _ROLES
    return isinstance(item, dict) and any(key.lower() in ("role", *_ROLES) for key in item)


def _message(path: str, number: int, item: Any) -> Message:
    """Read a mapping, or a pair of a role and its text as LangChain writes them."""
    if isinstance(item, list) and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    try:
        return with_usual_role(item if isinstance(item, dict) else {})
    except ValueError as error:
        raise ScaffoldError(
            f"message {number} of {path} {error}", help=_AS_MESSAGES + _OWN_FUNCTION
        ) from None
