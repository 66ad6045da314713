"""OpenTelemetry spans and log records, in OTLP's JSON or as Python's console exporter prints them.

The GenAI conventions have kept messages in events, in numbered attributes, and now in one
attribute. Several SDKs have names of their own. All are read.
"""

from collections.abc import Iterator
from typing import Any

from scaffolder.trace_import.span import Kind, Span, decoded, kind_of, mapping, name_in, seconds

Fields = dict[str, Any]

_INPUTS = (
    *("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.tool.call.arguments"),
    *("langfuse.observation.input", "langfuse.trace.input", "traceloop.entity.input"),
    *("ai.prompt.messages", "ai.prompt", "ai.toolCall.args", "input.value"),
)
_OUTPUTS = (
    *("gen_ai.output.messages", "gen_ai.completion", "gen_ai.tool.call.result", "final_result"),
    *("langfuse.observation.output", "langfuse.trace.output", "traceloop.entity.output"),
    *("ai.response.text", "ai.response.object", "ai.toolCall.result", "output.value"),
)
_NUMBERED = (
    ("gen_ai.prompt.", "gen_ai.completion.", "0.role", "0.content"),
    ("llm.input_messages.", "llm.output_messages.", "0.message.role", "0.message.content"),
)
"""The prefixes of a call's numbered inputs and outputs, and the keys by which they show."""
_SESSIONS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
    *("traceloop.association.properties.session_id", "ai.telemetry.metadata.sessionId"),
    *("langsmith.metadata.session_id", "langsmith.metadata.thread_id"),
)
_KIND_KEYS = (
    *("langfuse.observation.type", "openinference.span.kind", "gen_ai.operation.name"),
    *("traceloop.span.kind", "langsmith.span.kind", "llm.request.type"),
)
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_SYSTEM = "gen_ai.system_instructions"
_READ = frozenset(
    {*_INPUTS, *_OUTPUTS, *_SESSIONS, *_KIND_KEYS, *_TOOL_NAMES, _SYSTEM, "events", "error.type"}
    | {"gen_ai.tool.call.id", "ai.toolCall.id", "gen_ai.request.model", "gen_ai.system"}
    | {prefix + key for prefix, _, *keys in _NUMBERED for key in keys}
)
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")


def is_opentelemetry(record: Fields) -> bool:
    return (
        "spanId" in record
        or "observedTimeUnixNano" in record
        or "timeUnixNano" in record
        or (type(context := record.get("context")) is dict and "span_id" in context)
    )


def opentelemetry_spans(record: Fields) -> Iterator[Span]:
    ids = record.get("context") or record
    trace, id = name_in(ids, "traceId", "trace_id") or "", name_in(ids, "spanId", "span_id") or ""
    start = record.get("startTimeUnixNano") or record.get("start_time")
    if start is None and "name" not in record:
        yield from _event(trace, id, record) if trace else ()
        return
    fields = _attributes(record, _READ)
    given, said = _content(record, fields)
    kind, status = _kind(fields), record.get("status") or {}
    has_failed = status and (status.get("code") or status.get("status_code")) in _FAILED
    failure = has_failed and (name_in(status, "message", "description") or fields.get("error.type"))
    yield Span(
        trace,
        id,
        kind,
        parent=record.get("parentSpanId") or record.get("parent_id") or None,
        start=seconds(start),
        input=given,
        output=said,
        name=name_in(fields, *_TOOL_NAMES) or record.get("name") if kind == "tool" else None,
        call_id=name_in(fields, "gen_ai.tool.call.id", "ai.toolCall.id")
        if kind == "tool"
        else None,
        session=_first(fields, _SESSIONS),
        error=str(failure or "error") if has_failed else None,
    )
    for event in record.get("events") or ():
        yield from _event(trace, id, event)
    for event in decoded(fields.get("events")) or ():  # Pydantic AI's first format.
        yield from _event(trace, id, {"attributes": event}) if type(event) is dict else ()


def _kind(fields: Fields) -> Kind:
    if stated := _first(fields, _KIND_KEYS):
        return kind_of(stated)
    if "gen_ai.tool.name" in fields or "ai.toolCall.name" in fields:
        return "tool"
    is_model = any(key.startswith(("gen_ai.", "llm.")) and key not in _SESSIONS for key in fields)
    return "model" if is_model else "other"


def _content(record: Fields, fields: Fields) -> tuple[Any, Any]:
    given, said = _first(fields, _INPUTS), _first(fields, _OUTPUTS)
    for inputs, outputs, role, content in _NUMBERED:
        if inputs + role in fields or inputs + content in fields:
            every = _attributes(record)
            given = _numbered(every, inputs, "user")
            said = _numbered(every, outputs, "assistant")[:1] or said
    if given is not None and _SYSTEM in fields:
        given = {"system": decoded(fields[_SYSTEM]), "messages": decoded(given)}
    return given, said


def _event(trace: str, id: str, event: Fields) -> Iterator[Span]:
    """Read a span's event, or a log record, which is how newer SDKs write one."""
    fields = _attributes(event)
    name = event.get("eventName") or fields.get("event.name") or event.get("name")
    body = mapping(_value(event.get("body")) or fields.get("gen_ai.event.content")) or fields
    given = said = feedback = None
    if name in _MESSAGE_EVENTS:
        # An SDK that is not told to record content still sends the events, empty.
        if own := {key: body[key] for key in ("content", "tool_calls") if body.get(key)}:
            answers = {"tool_call_id": body["id"]} if body.get("id") else {}
            given = [{"role": _MESSAGE_EVENTS[name], **own, **answers}]
    elif name == "gen_ai.choice":
        message = decoded(body.get("message"))
        message = message if type(message) is dict else {"content": body.get("message")}
        said = None if body.get("index") else [{"role": "assistant", "content": "", **message}]
    elif name == "gen_ai.evaluation.result":
        score = _first(fields, ("gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value"))
        feedback = {str(fields.get("gen_ai.evaluation.name")): score}
    else:
        given, said = _content(event, fields)
    if given or said or feedback:
        time = seconds(event.get("timeUnixNano") or event.get("observedTimeUnixNano"))
        session = _first(fields, _SESSIONS)
        yield Span(trace, id, "event", None, time, given, said, session=session, feedback=feedback)


def _numbered(fields: Fields, prefix: str, role: str) -> list[Fields]:
    """Put attributes such as `gen_ai.prompt.0.tool_calls.1.name` together as messages."""
    tree: Fields = {}
    for key, value in fields.items():
        if key.startswith(prefix):
            *parents, last = key[len(prefix) :].split(".")
            node = tree
            for step in parents:
                node = node.setdefault(step, {})
            node[last] = value
    return [{"role": role, **message} for message in _as_lists(tree) if type(message) is dict]


def _as_lists(node: Any) -> Any:
    if type(node) is not dict:
        return node
    if numbers := [key for key in node if key.isdecimal()]:
        return [_as_lists(node[key]) for key in sorted(numbers, key=int)]
    if len(node) == 1 and next(iter(node)) in ("message", "tool_call", "message_content"):
        return _as_lists(*node.values())  # OpenInference wraps each item in its kind.
    return {"content" if key == "contents" else key: _as_lists(x) for key, x in node.items()}


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in fields:
            return fields[key]
    return None


def _attributes(record: Fields, wanted: frozenset[str] | None = None) -> Fields:
    listed = record.get("attributes") or {}
    if type(listed) is dict:
        return listed
    if wanted is None:
        return {each["key"]: _value(each.get("value")) for each in listed}
    return {each["key"]: _value(each.get("value")) for each in listed if each["key"] in wanted}


def _value(typed: Any) -> Any:
    """Read OTLP's `AnyValue`, such as `{"intValue": "7"}`."""
    if type(typed) is not dict:
        return typed
    if "stringValue" in typed:
        return typed["stringValue"]
    if "kvlistValue" in typed:
        return {x["key"]: _value(x.get("value")) for x in typed["kvlistValue"].get("values", ())}
    if "arrayValue" in typed:
        return list(map(_value, typed["arrayValue"].get("values", ())))
    if "intValue" in typed:
        return int(typed["intValue"])
    return next(iter(typed.values()), None)
