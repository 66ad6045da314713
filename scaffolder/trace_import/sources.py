"""Which tool wrote a record, and its spans: Langfuse's, LangSmith's, or a plain log's."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from scaffolder.cases.case import fold
from scaffolder.trace_import.opentelemetry import is_opentelemetry, opentelemetry_spans
from scaffolder.trace_import.span import Span, decoded, kind_of, mapping, name_in, seconds

Fields = dict[str, Any]
"""A record by its folded keys, since the same export may say `traceId` or `trace_id`."""

_OBSERVATIONS = {
    *("generation", "span", "event", "agent", "tool", "chain"),
    *("retriever", "evaluator", "embedding", "guardrail"),
}
_SESSIONS = ("sessionid", "session", "conversationid", "threadid", "chatid")
_TIMES = ("timestamp", "time", "createdat", "created", "starttime", "date")
_IDS = ("id", "traceid", "requestid")
_INPUTS = ("messages", "conversation", "conversations", "request", "input", "inputs", "prompt")
_OUTPUTS = ("loggedoutput", "response", "output", "outputs", "completion", "reply", "choices")
_FEEDBACK = ("feedback", "rating", "score")
_READ = {*_SESSIONS, *_TIMES, *_IDS, *_INPUTS, *_OUTPUTS, *_FEEDBACK, "system", "error"}
_NO_SCORE = {*_READ, "tags", "observations", "scores", "comments", "metadata"}

_fold = lru_cache(maxsize=4096)(fold)


def read_spans(record: Any) -> list[Span] | None:
    """Return a record's spans, or None if it is of no known kind."""
    if type(record) is list:
        record = {"messages": record}
    if type(record) is not dict:
        return None
    if is_opentelemetry(record):
        return list(opentelemetry_spans(record))
    fields = _folded(record)
    if "runtype" in fields:
        return list(_langsmith_runs(fields))
    if fields.get("traceid") and str(fields.get("type")).lower() in _OBSERVATIONS:
        return [_langfuse_observation(fields, str(fields["traceid"]))]
    if fields.get("traceid") and {"name", "value"} <= fields.keys():
        return [_langfuse_score(fields, str(fields["traceid"]))]
    if "role" in fields and (session := name_in(fields, *_SESSIONS)):
        return [_lone_message(record, fields, session)]
    if "id" in fields and fields.keys() & {"projectid", "htmlpath", "bookmarked", "observations"}:
        return list(_langfuse_trace(record, fields))
    return [_logged_call(record, fields)] if fields.keys() & _INPUTS else None


def _folded(record: dict[str, Any]) -> Fields:
    return {_fold(key): value for key, value in record.items()}


def _langsmith_runs(run: Fields, trace: str | None = None) -> Iterator[Span]:
    id = name_in(run, "id") or ""
    # `dotted_order` starts with the root's time and id.
    root = (name_in(run, "dottedorder") or "").partition(".")[0].partition("Z")[2]
    trace = name_in(run, "traceid") or trace or root or id
    # A run's own `session_id` is its project. The conversation is in its metadata.
    metadata = _folded(mapping(mapping(run.get("extra")).get("metadata") or run.get("metadata")))
    outputs = decoded(run.get("outputs"))
    if type(outputs) is dict and outputs.keys() == {"output"}:
        outputs = outputs["output"]
    yield Span(
        trace,
        id,
        kind_of(run["runtype"]),
        parent=name_in(run, "parentrunid"),
        start=seconds(run.get("starttime")),
        input=run.get("inputs") or None,
        output=None if outputs == {} else outputs,
        name=name_in(run, "name"),
        session=name_in(metadata, *_SESSIONS) or name_in(run, "threadid"),
        error=name_in(run, "error"),
        feedback={key: _usual(x) for key, x in mapping(run.get("feedbackstats")).items()} or None,
    )
    for child in decoded(run.get("childruns")) or ():
        yield from _langsmith_runs({"parentrunid": id} | _folded(child), trace)


def _usual(statistics: Any) -> Any:
    """Sum up the feedback under one key: its mean score, or its commonest value."""
    statistics = mapping(statistics)
    values = mapping(statistics.get("values"))
    mean = statistics.get("avg")
    return max(values, key=values.__getitem__, default=None) if mean is None else mean


def _langfuse_observation(fields: Fields, trace: str) -> Span:
    is_root = str(fields.get("isrootobservation")).lower() == "true"
    has_failed = fields.get("level") == "ERROR"
    return Span(
        trace,
        name_in(fields, "id", "spanid") or "",
        kind_of(fields.get("type")),
        parent=None if is_root else name_in(fields, "parentobservationid"),
        start=seconds(fields.get("starttime")),
        input=fields.get("input") or None,
        output=None if fields.get("output") == "" else fields.get("output"),
        name=name_in(fields, "name"),
        session=name_in(fields, "sessionid"),
        error=name_in(fields, "statusmessage") or "error" if has_failed else None,
    )


def _langfuse_score(fields: Fields, trace: str) -> Span:
    value = fields.get("stringvalue") or fields.get("value")
    return Span(trace, "", "event", feedback={str(fields.get("name")): value})


def _langfuse_trace(record: dict[str, Any], fields: Fields) -> Iterator[Span]:
    trace = name_in(fields, "id") or ""
    yield _logged_call(record, fields)._replace(more=None)
    # An export from the interface has a column for each score, which lists its values.
    for name, value in record.items():
        if _fold(name) not in _NO_SCORE and type(values := decoded(value)) is list and values:
            yield Span(trace, "", "event", feedback={name: values[-1]})
    # The API lists only their ids, unless one trace is asked for.
    for key, read in (("observations", _langfuse_observation), ("scores", _langfuse_score)):
        listed = decoded(fields.get(key)) or ()
        yield from (read(_folded(each), trace) for each in listed if type(each) is dict)


def _lone_message(record: dict[str, Any], fields: Fields, session: str) -> Span:
    """Read a log that has a line for each message. A conversation is then one trace."""
    start = seconds(name_in(fields, *_TIMES))
    message = record | {key: fields[key] for key in ("role", "content") if key in fields}
    feedback = _first(fields, _FEEDBACK)
    return Span(session, "", "event", None, start, [message], session=session, feedback=feedback)


def _logged_call(record: dict[str, Any], fields: Fields) -> Span:
    """Read one whole call: a conversation, or an input and its output."""
    given, said = _first(fields, _INPUTS), _first(fields, _OUTPUTS)
    if fields.get("system") and "messages" in fields:
        given = {"system": fields["system"], "messages": decoded(given)}
    if said is not None and said is fields.get("choices"):
        said = {"choices": said}
    metadata = mapping(fields.get("metadata"))
    own = {x: y for x, y in record.items() if _fold(x) not in _READ and type(y) not in (dict, list)}
    own.pop("metadata", None)
    id = name_in(fields, *_IDS) or ""
    return Span(
        id,
        id,
        "trace",
        start=seconds(name_in(fields, *_TIMES)),
        input=given,
        output=said,
        session=name_in(fields, *_SESSIONS) or name_in(_folded(metadata), *_SESSIONS),
        error=name_in(fields, "error"),
        feedback=decoded(_first(fields, _FEEDBACK)),
        more={"metadata": own | metadata} if own or metadata else None,
    )


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
