"""From the spans of one trace to a case: what the user said, what came of it, and by what steps."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from scaffolder.cases.case import Record
from scaffolder.cases.labels import as_text
from scaffolder.models.conversation import Message, ToolCall
from scaffolder.trace_import.logged_messages import messages_given, messages_said
from scaffolder.trace_import.span import Span, decoded

_Key = tuple[bool, str]
"""Whether a span is a whole trace, and its id: a trace and its root may share one."""

_MESSAGE_NAMES = ("input", "message", "user_message", "question", "query", "prompt", "text")
_OF_THE_APP = ("self", "cls")


def assemble(spans: Sequence[Span]) -> Record | None:
    """Make a case of a trace, or return None if it shows no message from a user."""
    steps = _merged(spans)
    calls = [step for step in steps if step.kind == "model" and step.input is not None]
    root = _root(steps, calls)
    arguments = _arguments(root.input) if root else None
    seen = _seen_by_model(calls)
    talk = _conversation(root, arguments, seen)
    if (turn := _last_user(talk)) is None:
        return None
    history, replies = talk[: turn + 1], [x for call in calls for x in _replies(call.output)]
    returned = messages_said(root.output) if root and root.output is not None else None
    # Each of these tells what followed the user's message, and any may be missing or partial.
    accounts = [replies, _since_user(returned or []), _since_user(talk), _since_user(seen)]
    output = _last_text(accounts[1]) or _last_text(replies[-1:]) or _last_text(accounts[2])
    if root and root.output is not None and returned is None:
        output = _as_logged(root.output)
    final = root or (calls or steps)[-1]
    start = min((step.start for step in steps if step.start), default=None)
    case: Record = {
        "input": talk[turn].content,
        "messages": [_as_record(message) for message in history if message.role != "system"],
        "logged_output": output,
        "tool_calls": _tool_calls(history, accounts, steps),
        "session": next((str(span.session) for span in spans if span.session), None),
        "time": start and datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds"),
        "feedback": _feedback(spans),
    }
    # Left among the messages, it would be sent to every arm in place of that arm's own prompt.
    system = "\n\n".join(each.content for each in seen or talk if each.role == "system")
    is_own = root is not None and type(arguments) is dict and messages_given(arguments) is None
    extras = {"system": system, "inputs": arguments if is_own else None, "error": final.error}
    return case | {name: value for name, value in extras.items() if value} | (final.more or {})


def _merged(spans: Sequence[Span]) -> list[Span]:
    """Join each span with its events and with other reports of it, and sort them by time."""
    if len(spans) == 1 and spans[0].kind != "event":
        return list(spans)
    steps: dict[_Key, Span] = {}
    for n, span in enumerate(spans):
        if span.kind != "event":
            key = span.kind == "trace", span.id or str(n)
            steps[key] = _updated(steps[key], span) if key in steps else span
    logged: defaultdict[_Key, list[Span]] = defaultdict(list)
    for event in spans:
        if event.kind == "event" and (event.input or event.output):
            logged[False, event.id].append(event)
    for key, events in logged.items():
        if all(event.start for event in events):
            # Exports that overlap hold the same event twice.
            once = {repr(event): event for event in events}
            events = sorted(once.values(), key=lambda event: event.start or 0)
        step = steps.get(key) or events[0]._replace(kind="model", input=None, output=None)
        steps[key] = step._replace(
            kind="model" if step.kind == "other" and not step.input else step.kind,
            input=step.input or _joined([event.input for event in events if event.input]),
            output=step.output or _joined([event.output for event in events if event.output]),
        )
    return sorted(steps.values(), key=lambda step: step.start or 0)


def _updated(old: Span, new: Span) -> Span:
    return Span._make(x if y is None else y for x, y in zip(old, new, strict=True))


def _joined(parts: list[Any]) -> Any:
    if all(type(part) is list for part in parts):
        return [message for part in parts for message in part] or None
    return parts[-1]


def _root(steps: Sequence[Span], calls: Sequence[Span]) -> Span | None:
    """Find the app's own call: the outermost span around the model's that logged its input."""
    described = [x for x in steps if x.kind in ("trace", "other") and x.input is not None]
    if not described or (whole := next((x for x in described if x.kind == "trace"), None)):
        return whole if described else None
    by_id: dict[str | None, Span] = {step.id: step for step in steps}
    if not calls:
        return next((step for step in described if step.parent not in by_id), described[0])
    around, step = [], calls[-1]
    while step.parent in by_id:
        around.append(step := by_id.pop(step.parent))
    outermost = (x for x in reversed(around) if x.kind == "other" and x.input is not None)
    return next(outermost, None) or next((x for x in described if x.parent is None), None)


def _arguments(given: Any) -> Any:
    """Read what a function was called with. Some tools log that as `args` and `kwargs`."""
    given = decoded(given)
    if type(given) is not dict:
        return given
    if given.keys() == {"args", "kwargs"} and type(given["args"]) is list:
        if len(given["args"]) == 1 and not given["kwargs"]:
            return given["args"][0]
        given = {f"arg{n}": value for n, value in enumerate(given["args"])} | given["kwargs"]
    return {name: value for name, value in given.items() if name not in _OF_THE_APP}


def _seen_by_model(calls: Sequence[Span]) -> list[Message]:
    """Choose the last request, if it goes on from the first. In a pipeline, the first is nearer."""
    requests = map(_request, calls)
    first = next((each for each in requests if _last_user(each) is not None), [])
    if len(calls) < 2 or (turn := _last_user(first)) is None:
        return first
    later = map(_request, reversed(calls[1:]))
    return next((each for each in later if first[turn] in each), first)


def _request(call: Span) -> list[Message]:
    if (messages := messages_given(call.input)) is not None:
        return messages
    match decoded(call.input):
        case {"prompts": [text, *_]} | {"prompt": text} | {"input": str(text)}:
            return [Message("user", as_text(text))]
    return [Message("user", _as_logged(call.input))]


def _conversation(root: Span | None, arguments: Any, seen: list[Message]) -> list[Message]:
    """Prefer what the app was given: the model's copy may have a template around it."""
    if root is None:
        return seen
    values = arguments.values() if type(arguments) is dict else ()
    for value in (arguments, *(value for value in values if type(value) is list)):
        if (own := messages_given(value)) and _last_user(own) is not None:
            text = _named_text(arguments) if value is not arguments else None
            # A history, and beside it the new message.
            is_new = text and own[-1].role != "user"
            return [*own, Message("user", text)] if text and is_new else own
    turn = _last_user(seen)
    text = _users_text(arguments, None if turn is None else seen[turn].content)
    if turn is None:
        return [Message("user", text)] if text else []
    return [*seen[:turn], Message("user", text), *seen[turn + 1 :]] if text else seen


def _named_text(arguments: Any) -> str | None:
    named = (arguments.get(name) for name in _MESSAGE_NAMES)
    return next((value for value in named if type(value) is str and value.strip()), None)


def _users_text(arguments: Any, sent: str | None) -> str | None:
    """Find the user's message among the app's arguments. `sent` is what the model got."""
    if type(arguments) is dict and (named := _named_text(arguments)):
        return named
    values = list(arguments.values()) if type(arguments) is dict else [arguments]
    texts = [value for value in values if type(value) is str and value.strip()]
    if sent is not None:
        passed_on = [text for text in texts if text.strip() in sent]
        return passed_on[0] if len(passed_on) == 1 else None
    if len(values) == 1 and type(values[0]) is str:
        return values[0]
    return as_text(arguments) if arguments and messages_given(arguments) is None else None


def _last_user(messages: Sequence[Message]) -> int | None:
    for n in range(len(messages) - 1, -1, -1):
        if messages[n].role == "user" and messages[n].content.strip():
            return n
    return None


def _since_user(messages: list[Message]) -> list[Message]:
    turn = _last_user(messages)
    return messages if turn is None else messages[turn + 1 :]


def _replies(output: Any) -> list[Message]:
    if output is None:
        return []
    said = messages_said(output)
    return [Message("assistant", _as_logged(output))] if said is None else _since_user(said)


def _last_text(messages: Sequence[Message]) -> str | None:
    return messages[-1].content or None if messages and messages[-1].role == "assistant" else None


def _as_logged(value: Any) -> str:
    """Give a value as text. Text that is JSON stays as the app wrote it, but loses any quoting."""
    if type(value) is str and value.startswith('"') and type(plain := decoded(value)) is str:
        return plain
    return as_text(value)


def _tool_calls(
    history: Sequence[Message], accounts: Sequence[Sequence[Message]], steps: Sequence[Span]
) -> list[Record]:
    """List the calls since the user's message, from the fullest account and the tools' spans."""
    earlier = {call.id for message in history for call in message.tool_calls if call.id}
    asked = [
        [x for each in own for x in each.tool_calls if x.id not in earlier] for own in accounts
    ]
    ran = [step for step in steps if step.kind == "tool" and step.call_id not in earlier]
    if not (ran or any(asked)):
        return []
    answers = max(([x for x in own if x.role == "tool"] for own in accounts), key=len)
    calls = _with_results(max(asked, key=len), answers, ran)
    return [{"name": x.name, "arguments": x.arguments, "result": x.result} for x in calls]


def _with_results(
    calls: Sequence[ToolCall], answers: Sequence[Message], ran: Sequence[Span]
) -> Iterator[ToolCall]:
    by_id = {answer.call_id: answer.content for answer in answers if answer.call_id}
    in_order = deque(answer.content for answer in answers if not answer.call_id)
    by_call = {span.call_id: span for span in ran if span.call_id}
    by_name: defaultdict[str | None, deque[Span]] = defaultdict(deque)
    for each in ran:
        if not each.call_id:
            by_name[each.name].append(each)
    for call in calls:
        span = by_call.pop(call.id or "", None)
        span = span or (by_name[call.name].popleft() if by_name[call.name] else None)
        result = call.result or by_id.get(call.id or "")
        if result is None and in_order:
            result = in_order.popleft()
        yield call._replace(result=_result(span) if result is None and span else result)
    for span in (*by_call.values(), *(each for own in by_name.values() for each in own)):
        yield ToolCall(span.name or "", _arguments(span.input) or {}, _result(span))


def _result(span: Span) -> str | None:
    if span.output is None:
        return span.error
    said = messages_said(span.output)
    return said[-1].content if said else _as_logged(span.output)


def _as_record(message: Message) -> Record:
    """Write a message as OpenAI's chat API takes it, which most apps accept."""
    record: Record = {"role": message.role, "content": message.content}
    if message.tool_calls:
        record["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
            }
            for call in message.tool_calls
        ]
    if message.call_id:
        record["tool_call_id"] = message.call_id
    return record


def _feedback(spans: Sequence[Span]) -> Any:
    given = [span.feedback for span in spans if span.feedback is not None]
    if given and all(type(each) is dict for each in given):
        return {name: value for each in given for name, value in each.items()}
    return given[-1] if given else None
