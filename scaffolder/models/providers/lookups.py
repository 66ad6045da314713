"""What a request takes from its provider, beyond what it holds itself."""

import re
from typing import Any

from scaffolder.models.providers.documents import Document, field, objects, string

_SEARCH_MODEL = r"(?i)search|sonar|:online$|(?:^|/)compound"
_LOOKUP_FIELDS = (
    "web_search_options search_parameters enable_search data_sources connectors plugins "
    "mcp_servers container conversation conversation_id cachedContent cached_content "
    "background agent agent_id promptVariables"
)
_HOSTED_TOOL = (
    r"(?i)web_?search|web_fetch|file_?search|x_search|google_?search|google_?maps|url_?context"
    r"|retrieval|^mcp|browser_search|document_library|systemTool|^openrouter:"
)
_STORED_FILE = frozenset({"file_id", "file_ids", "fileUri", "file_uri", "s3Location"})
_LINK = frozenset({"url", "uri", "image_url", "file_url", "document_url", "video_url"})
_OWN_DATA = frozenset(
    {"tools", "functions", "toolConfig", "response_format", "text", "metadata", "args", "json"}
    | {"response", "citations", "annotations"}
)
"""Fields whose names and values the app or the model chose, so that a link there is mere text."""


def earlier_response(request: Document) -> str | None:
    """Give the id of the stored response that a request goes on from."""
    named = string(request, "previous_response_id", "previous_interaction_id")
    return named or string(request.get("thread"), "previous_message_id")


def conversation_of(request: Document) -> str | None:
    """Give the id of the stored conversation that a request adds to."""
    return string(request, "conversation") or string(request.get("conversation"), "id")


def looks_up(model: str, request: Document) -> bool:
    """Tell whether the provider will consult something that can change while the request does not.

    `previous_response_id` does not count, because a stored response never changes.
    """
    if re.search(_SEARCH_MODEL, model) or any(map(request.get, _LOOKUP_FIELDS.split())):
        return True
    if request.get("web_search_options") == {}:  # Empty options ask for the default search.
        return True
    if field(request, "prompt", "id") or ":prompt/" in model:  # A prompt stored at the provider.
        return True
    for tool in (*objects(request, "tools"), *objects(request.get("toolConfig"), "tools")):
        # Gemini and Bedrock name a tool's kind with a key.
        kinds = [tool["type"]] if "type" in tool else list(tool)
        if any(re.search(_HOSTED_TOOL, str(kind)) for kind in kinds):
            return True
        if field(tool, "container", "file_ids") or isinstance(tool.get("container"), str):
            return True
    return _refers_to_file(request)


def _refers_to_file(request: Document) -> bool:
    pending: list[Any] = [request]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict) and value.get("type") != "tool_use":
            for name, inner in value.items():
                if name in _STORED_FILE and inner:
                    return True
                if name in _LINK and isinstance(inner, str) and "://" in inner[:12]:
                    return True
                if name not in _OWN_DATA and not isinstance(inner, str):
                    pending.append(inner)
    return False
