"""Asks a DSPy model for a reply in a given form. Only workers import this."""

import json
import re
from typing import Any

import dspy

from scaffolder.models.judge_reply import (
    CutReplyError,
    RejectedRequestError,
    ReplyForm,
    UnreadableReplyError,
    Verdict,
)

_NAMES_THE_SCHEMA = re.compile(r"response_format|json_schema|grammar", re.I)
# DSPy hands what it cannot send itself to LiteLLM, which may not be installed.
_REJECTIONS = (dspy.LMInvalidRequestError, dspy.LMUnsupportedFeatureError, ImportError)


class JudgeClient:
    """Uses structured output until the server shows that it has none. For any thread."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._sends_schema = "response_format" not in lm.kwargs

    def ask(self, prompt: str, form: ReplyForm[Verdict]) -> tuple[Verdict, str]:
        """Return the verdict and the reason. At most one request is answered, and so billed."""
        response = self.respond(prompt, form.response_format)
        reply = reply_text(response)
        # Even a whole verdict may be a draft, if the model had more to say.
        if response.finish_reason == "length":
            raise CutReplyError(f"{self._cap(response)}\n{reply}")
        if response.finish_reason != "stop":
            raise UnreadableReplyError(reply)
        return form.read(reply)

    def respond(self, prompt: str, response_format: dict[str, Any] | None) -> Any:
        """Return the model's whole response."""
        try:
            return self._respond(prompt, response_format)
        except dspy.LMError as error:
            drop_advice(error)
            if isinstance(error, _REJECTIONS):
                raise RejectedRequestError(str(error)) from error
            raise

    def _respond(self, prompt: str, response_format: dict[str, Any] | None) -> Any:
        if not (response_format and self._sends_schema):
            return self._send(prompt)
        try:
            return self._send(prompt, response_format=response_format)
        except dspy.ContextWindowExceededError:
            raise
        except dspy.LMServerError as error:
            if not _NAMES_THE_SCHEMA.search(str(error)):
                raise
        except _REJECTIONS:
            pass
        # Servers word a refusal in many ways. The schema was at fault if all is well without it.
        response = self._send(prompt)
        self._sends_schema = False
        return response

    def _send(self, prompt: str, **options: Any) -> Any:
        """Return the whole response, which DSPy gives only in the model's history."""
        lm = self._lm.copy()  # It shares the connections, but has a history of its own.
        lm(prompt, n=1, **options)
        return lm.history[-1]["response"]

    def _cap(self, response: Any) -> str:
        options = self._lm.kwargs
        if cap := options.get("max_tokens") or options.get("max_completion_tokens"):
            return f"its cap of {cap:,} tokens: raise `max_tokens` in `models.judge.options`"
        used = response.usage.output_tokens
        return (
            f"the default token cap{f', after {used:,} tokens' if used else ''}: "
            "set a higher `max_tokens` in `models.judge.options`"
        )


def drop_advice(error: Exception) -> None:
    """Keep a DSPy error's first paragraph. The rest is for someone who calls DSPy from code."""
    error.args = (str(error).partition("\n\n")[0],)


def reply_text(response: Any) -> str:
    return "".join(map(_text, response.message.parts))


def _text(part: Any) -> str:
    """Return what a part adds to the reply. Thinking adds nothing."""
    if part.type == "data":  # DSPy has already parsed a reply that is all JSON.
        return json.dumps(part.value, ensure_ascii=False)
    return str(part.text) if part.type in ("text", "refusal") else ""
