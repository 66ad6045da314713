"""OpenAI's Responses, whose input and output are lists of items."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from scaffolder.models.providers.counts import price_context, unknown_fields
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    as_list,
    count,
    field,
    latest,
    objects,
    string,
)
from scaffolder.models.providers.endings import read_ending, read_status
from scaffolder.models.providers.messages import (
    Message,
    Part,
    Unknown,
    call,
    instructions,
    messages,
    result,
)
from scaffolder.models.providers.openai_chat import read_message
from scaffolder.models.providers.openai_usage import read_usage

_SILENT = frozenset(
    {"reasoning", "reasoning_deadline", "current_time_reminder", "compaction", "mcp_list_tools"}
    | {"additional_tools", "configuration_update", "compaction_trigger"}
)
"""Items that say nothing and call nothing."""
_RESULTS = ("program_output", "tool_search_output")
_OTHER_CALLS = ("program", "mcp_approval_request")
_TOOLS_WITHOUT_FEE = frozenset(
    {"function", "custom_tool", "computer", "local_shell", "shell", "apply_patch", "mcp", "clock"}
    | {"tool_search", "video_metadata", "video_read"}
)
_PRICED_TOOLS = ("web_search", "file_search")
_OUTCOME_FIELDS = ("output", "outputs", "results", "error")
_BOOKKEEPING = ("type", "id", "call_id", "status", "result", "fingerprint", *_OUTCOME_FIELDS)


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    response, items = _response(documents), output_items(documents)
    usage = read_usage(response.get("usage"))
    facts = {
        **usage,
        **_tool_fees(response, items, usage),
        **read_status(response.get("status"), response.get("error")),
        **read_ending(field(response, "incomplete_details", "reason")),
        "answered": response.get("model") or latest(documents, "response", "model"),
        "response_id": string(response, "id"),
        "price_context": price_context(service_tier=response.get("service_tier")),
    }
    if any(each.get("type") in ("response.completed", "response.done") for each in documents[-3:]):
        facts.update(is_complete=True, is_pending=False)
    if any(part.get("type") == "refusal" for item in items for part in objects(item, "content")):
        facts["finish"] = "refusal"
    return facts


def _response(documents: Sequence[Document]) -> Document:
    """Find the response in its last state. An event with a `status` of its own is a tool's."""
    for each in reversed(documents):
        if isinstance(each.get("response"), dict):
            return dict(each["response"])
    return {} if "type" in documents[-1] else documents[-1]


def output_items(documents: Sequence[Document]) -> list[Document]:
    """List the output. Some hosts leave it out of a stream's last event."""
    if documents[-1].get("object") == "response.compaction":
        return []  # It lists the earlier items that it keeps, and none of them is new.
    done = [each.get("item") for each in documents if each.get("type") == _ITEM_DONE]
    return objects(_response(documents), "output") or [x for x in done if isinstance(x, dict)]


_ITEM_DONE = "response.output_item.done"


def _tool_fees(response: Document, items: list[Document], usage: Facts) -> Facts:
    """Count the provider's own tools, which are billed beside the tokens."""
    used = Counter(map(_billed_tool, items))
    stated = response.get("tool_usage")
    searches = count(field(stated, "web_search"), "num_requests") or used["web_search"]
    files = [("storage_searches", used["file_search"])] if used["file_search"] else []
    others = [name for name in used if name and name not in _PRICED_TOOLS]
    others += unknown_fields(stated, {"tool_usage.web_search.num_requests"}, "tool_usage")
    return {
        "web_searches": searches or usage.get("web_searches"),
        "other_counts": (*usage.get("other_counts", ()), *files),
        "unpriced": others[0][:80] if others else usage.get("unpriced"),
    }


def _billed_tool(item: Document) -> str | None:
    """Name what an item may be billed for. One of an unknown type may be a new tool."""
    kind = str(item.get("type") or "message")
    if kind in ("message", "mcp_approval_response", *_OTHER_CALLS, *_SILENT) or _is_result(kind):
        return None
    tool = kind.removesuffix("_call")
    if field(item, "environment", "type") == "container_reference":
        return f"{tool} in a container"
    is_page_read = tool == "web_search" and field(item, "action", "type") not in (None, "search")
    return None if tool in _TOOLS_WITHOUT_FEE or is_page_read else tool


def _is_result(kind: str) -> bool:
    return kind.endswith("_call_output") or kind in _RESULTS


def read_prompt(request: Document) -> list[Message]:
    said = [each for item in as_list(request.get("input")) for each in read_item(item)]
    return [*instructions(request.get("instructions")), *said]


def read_reply(documents: Sequence[Document]) -> list[Message]:
    """Read the output as the last event repeats it, so that a new type of event does no harm."""
    if not isinstance(_response(documents).get("output"), list) and not output_items(documents):
        return messages("assistant", [Unknown("a reply with no output")])
    return [each for item in output_items(documents) for each in read_item(item)]


def read_item(item: Any) -> list[Message]:
    kind = str(field(item, "type") or "message")
    if kind == "message" and (not isinstance(item, dict) or item.keys() & {"role", "content"}):
        return read_message(item)
    if kind in _SILENT:
        return []
    if kind == "mcp_approval_response":
        denial = result(item.get("reason") or "denied", item.get("approval_request_id"))
        return [] if item.get("approve") else [denial]
    if _is_result(kind):
        content = item.get("output", item.get("result", item.get("tools")))
        return [result(content, string(item, "call_id", "id"))]
    is_call = kind.endswith("_call") or kind in _OTHER_CALLS
    return messages("assistant", [_call(item, kind) if is_call else Unknown(kind)])


def _call(item: Document, kind: str) -> Part:
    """Read a call. A tool of the provider's own is named by its type."""
    # An approved call has the id of its request, since the two are one call.
    id = string(item, "approval_request_id", "call_id", "id")
    outcome = next((item[name] for name in _OUTCOME_FIELDS if item.get(name)), item.get("output"))
    if "name" in item:
        return call(item["name"], item.get("arguments") or item.get("input"), id, outcome)
    rest = {name: value for name, value in item.items() if name not in _BOOKKEEPING}
    arguments = rest.get("action") or rest.get("arguments") or rest
    return call(kind.removesuffix("_call"), arguments, id, outcome)
