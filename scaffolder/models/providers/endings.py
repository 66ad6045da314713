"""How an answer ended, or why it failed. The providers share most of their words for that."""

import re
from typing import Any

from scaffolder.models.providers.documents import Facts, objects

_LENGTH = (
    "length model_length max_tokens max_output_tokens model_context_window_exceeded error_limit "
    "server_timeout"
)
_REFUSAL = (
    "refusal content_filter content-filter content_filtered guardrail_intervened error_toxic "
    "safety recitation blocklist prohibited_content spii image_safety image_prohibited_content "
    "image_recitation model_armor"
)
_BROKEN = "error timeout abort network_error insufficient_system_resource"
_ENDINGS: dict[str, Facts] = {
    **{reason: {"finish": "length"} for reason in _LENGTH.split()},
    **{reason: {"finish": "refusal"} for reason in _REFUSAL.split()},
    **{reason: {"error": f"finish_reason {reason}"} for reason in _BROKEN.split()},
}
"""The providers' reasons for ending an answer, in lower case. Any other is an ordinary end."""

LASTING_CODES = frozenset(
    {"invalid_prompt", "data_residency_mismatch", "bio_policy", "misalignment_policy_violation"}
    | {"invalid_image", "invalid_image_format", "invalid_base64_image", "invalid_image_url"}
    | {"invalid_image_mode", "image_too_large", "image_too_small", "image_parse_error"}
    | {"image_content_policy_violation", "image_file_too_large", "image_file_not_found"}
    | {"unsupported_image_media_type", "empty_image_file", "failed_to_download_image"}
    | {"invalid_request_error", "request_too_large", "context_length_exceeded", "content_filter"}
    | {"validationException", "INVALID_ARGUMENT"}
)
"""Failures that may come after a 200, and that the same request would meet again."""

_CODE = re.compile(r"[A-Za-z_]{1,60}(?:\d\d?[a-z_]{1,30})?|\d{3,4}")
_CAUSES = {
    "insufficient_quota": "credit balance is too low|reached your specified .{0,20}usage limits",
    "invalid_api_key": "api key not valid|api key expired|incorrect api key",
    "context_length_exceeded": "prompt is too long|context (?:length|window|size)",
    "content_filter": "requires moderation",
}
"""Causes that some providers give in prose only, under a code that says nothing."""


def read_ending(reason: Any) -> Facts:
    """Read a provider's reason for ending an answer."""
    if not isinstance(reason, str) or reason in ("", "FINISH_REASON_UNSPECIFIED"):
        return {}
    return {"is_complete": True, **_ENDINGS.get(reason.lower(), {})}


def read_endings(reasons: list[Any], answers: int) -> Facts:
    """Read the reasons of a response that is complete only once all its answers have ended."""
    endings = list(filter(None, map(read_ending, reasons)))
    facts = {name: value for ending in endings for name, value in ending.items()}
    return {**facts, "is_complete": len(endings) >= answers}


def read_status(status: Any, error: Any) -> Facts:
    """Read the state of an API that treats an answer as a job."""
    if status in ("failed", "cancelled") or (error and status != "completed"):
        return {"is_complete": True, **(read_error(error) if error else {"error": status})}
    if status in ("incomplete", "budget_exceeded"):
        return {"is_complete": True, "finish": "length"}
    if status in ("queued", "in_progress"):
        return {"is_pending": True}
    return {"is_complete": status is not None}


def read_error(error: Any) -> Facts:
    """Find a failure's code and the wait it asks for. Its message may quote the key or prompt."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message"))[:1000].lower()
    causes = (code for code, wording in _CAUSES.items() if re.search(wording, message))
    codes = [str(fields[name]) for name in ("code", "type", "status") if fields.get(name)]
    code = min(filter(_CODE.fullmatch, codes), key=str.isdigit, default="error")
    # Google sends no `Retry-After`. It gives the wait in a `RetryInfo`, or only in the message.
    waits = [f"retry in {each.get('retryDelay')}" for each in objects(fields, "details")]
    wait = re.search(r"retry in (\d{1,9}(?:\.\d+)?)s", " ".join([*waits, message]))
    return {"error": next(causes, code), "retry_after": float(wait[1]) if wait else None}
