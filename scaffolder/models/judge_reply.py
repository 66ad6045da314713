"""The form that a judge's reply must take, and how one is read. Any doubt is an error."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scaffolder.models.thinking import THINKING_ENDS, THINKING_STARTS

Verdict = TypeVar("Verdict")

_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|correction|on second thought)", re.I)
_OBJECT_STARTS = re.compile(r"^[ \t]*(?:```(?:json)?[ \t]*)?(?=\{)", re.MULTILINE)


class UnreadableReplyError(Exception):
    """The reply holds no clear verdict. The error's text is the whole reply."""


class CutReplyError(Exception):
    """The reply met a token cap. The error's text is a line that names the cap, then the reply."""


class RejectedRequestError(Exception):
    """The provider will not take the request, with or without a schema."""


def structured_output(name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `response_format` that asks for JSON of this schema."""
    named = {"name": name, "schema": schema, "strict": True}
    return {"type": "json_schema", "json_schema": named}


def after_thinking(reply: str) -> str:
    """Return what follows a model's thinking, which is nothing if the thinking never ends."""
    answer = THINKING_ENDS.split(reply)[-1]
    return "" if THINKING_STARTS.search(answer) else answer


@dataclass(frozen=True)
class ReplyForm(Generic[Verdict]):
    """A reason, then a verdict under `key`, as in `{"reason": "It is rude.", "passed": false}`."""

    key: str
    schema: Mapping[str, Any]
    """The JSON schema of the verdict alone."""
    spellings: Mapping[str, Verdict]
    """Maps each way to write a verdict, in lower case, to the verdict."""

    @property
    def response_format(self) -> dict[str, Any]:
        """Return the structured-output option that asks for this form, with the reason first."""
        schema = {
            "type": "object",
            "properties": {"reason": {"type": "string"}, self.key: dict(self.schema)},
            "required": ["reason", self.key],
            "additionalProperties": False,
        }
        return structured_output("verdict", schema)

    def read(self, reply: str) -> tuple[Verdict, str]:
        """Return the verdict and the reason, from JSON or tags. Thinking is never read."""
        # A reply that is one object has no thinking, whatever markers its reason quotes.
        found = self._from_object(reply.strip())
        if found is None:
            answer = after_thinking(reply)
            found = self._from_json(answer) or self._from_tags(answer)
        words, reason = found or ([], "")
        verdicts = [self.spellings.get(word.strip().rstrip(".").lower()) for word in words]
        if len(set(verdicts)) != 1 or verdicts[0] is None:
            raise UnreadableReplyError(reply)
        return verdicts[0], reason.strip()

    def _from_object(self, text: str) -> tuple[list[str], str] | None:
        """Return every verdict in one JSON object, which may repeat its key, and the reason."""
        try:
            pairs = json.loads(text, object_pairs_hook=tuple, strict=False)
        except (ValueError, RecursionError):
            return None
        reason = dict(pairs).get("reason") if isinstance(pairs, tuple) else None
        if not isinstance(reason, str):
            return None
        return [str(value) for key, value in pairs if key == self.key], reason

    def _from_json(self, answer: str) -> tuple[list[str], str] | None:
        """Read an object that ends the answer, after a code fence or words with no verdict."""
        start = _OBJECT_STARTS.search(answer)
        before = answer[: start.start()] if start else ""
        if not start or any(each in before for each in (f'"{self.key}"', self._tag, "<reason>")):
            return None
        return self._from_object(answer[start.end() :].rstrip().removesuffix("```"))

    def _from_tags(self, answer: str) -> tuple[list[str], str] | None:
        """Read tags. The reason runs to its last closing tag, so nothing it quotes is a verdict."""
        tagged = f"{self._tag}([^<]*)</{self.key}>"
        before, _, rest = answer.partition("<reason>")
        reason, closed, after = rest.rpartition("</reason>")
        follows = re.match(rf"\s*{tagged}[ \t\r`]*$", after, re.MULTILINE)
        leads = re.search(rf"^[ \t]*{tagged}\s*\Z", before, re.MULTILINE)
        # A reason that closes and opens again may be two answers, and then they must agree.
        between = reason.partition("</reason>")[2].rpartition("<reason>")[0]
        outside = f"{before}\n{between}\n{after}"
        doubtful = _SECOND_THOUGHTS.search(after) or f'"{self.key}"' in outside
        if doubtful or not (closed and (follows or leads)):
            return None
        return re.findall(tagged, outside), reason

    @property
    def _tag(self) -> str:
        return f"<{self.key}>"


FIRST_OR_SECOND = ReplyForm(
    key="better",
    schema={"type": "string", "enum": ["first", "second", "tie"]},
    spellings={"first": 1.0, "second": 0.0, "tie": 0.5},
)
"""The verdict is the first output's score."""

PASS_OR_FAIL = ReplyForm(
    key="passed",
    schema={"type": "boolean"},
    spellings={
        **dict.fromkeys(("true", "yes", "pass", "1"), True),
        **dict.fromkeys(("false", "no", "fail", "0"), False),
    },
)
