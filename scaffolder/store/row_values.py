"""What columns and judges read of a row beyond its cells: `trace`, and one field of an output."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from scaffolder.cases.labels import ShownOutput, as_text, output_field
from scaffolder.cases.unicode import composed
from scaffolder.errors import ScaffoldError
from scaffolder.models.exchange import Exchange
from scaffolder.models.function_calls import tool_calls
from scaffolder.models.steps import Message, Step, ToolCall, acts_on_text, read_steps
from scaffolder.models.talk import Talk
from scaffolder.row_functions import TALK_FIELDS, TRACE_FIELDS
from scaffolder.store.row import Row
from scaffolder.store.traces import Trace

TOOL_FIELDS = ("tools", "tool_calls")
CALLS_UNSEEN = (
    "the model was offered no tools, yet the app called a service after its reply, as a code "
    "agent does; list its functions under `prompts.tools`, or return the calls in the output"
)


class UnknownValueError(ScaffoldError):
    """A row's trace, or a field of its output, cannot be read."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, help="run `scaffold run` on this machine first")


class TraceValues(Mapping[str, Any]):
    """A row's `trace`, as columns get it. It is read from disk when a field is first asked for.

        >>> trace["tools"], trace.steps
        (['find_order'], 2)

    A field that cannot be known raises, so that it never passes for "no tools". A row with no
    request has no steps only if `arm_is_seen`: other rows show that its requests would be seen.
    """

    def __init__(self, row: Row, *, arm_is_seen: bool) -> None:
        self._row, self._arm_is_seen = row, arm_is_seen

    def __getitem__(self, name: str) -> Any:
        if name not in TRACE_FIELDS + TALK_FIELDS:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(TRACE_FIELDS)

    def __len__(self) -> int:
        return len(TRACE_FIELDS)

    def whole(self) -> dict[str, Any]:
        """Give every field. An app whose calls cannot be seen still has its steps and messages."""
        hidden = TOOL_FIELDS if self._acts_on_text else ()
        names = TRACE_FIELDS + (TALK_FIELDS if self._trace and self._trace.talk else ())
        return {name: self[name] for name in names if name not in hidden}

    @property
    def conversation(self) -> list[dict[str, str]]:
        messages: list[dict[str, str]] = composed(list(self._talk.messages))
        return messages

    @property
    def ended(self) -> bool:
        return self._talk.ended

    @property
    def steps(self) -> int:
        return len(self._steps)

    @property
    def tools(self) -> list[str]:
        return [call["name"] for call in self.tool_calls]

    @cached_property
    def tool_calls(self) -> list[dict[str, Any]]:
        if unknown := next(filter(None, (step.unknown for step in self._steps)), None):
            raise _unknown(f"a reply could not be read ({unknown})")
        if self._acts_on_text:
            raise _unknown(CALLS_UNSEEN)
        return list(map(_call_as_data, tool_calls(self._exchanges, self._steps)))

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        if self._steps and not self._steps[-1].messages:
            raise _unknown("the format of the last request is not known")
        sent = [each for step in self._steps[-1:] for each in step.messages]
        if unknown := next(filter(None, (each.unknown for each in sent)), None):
            raise _unknown(f"a message could not be read ({unknown})")
        return [_message_as_data(each) for each in sent]

    @cached_property
    def _acts_on_text(self) -> bool:
        return acts_on_text(self._exchanges, self._steps)

    @cached_property
    def _trace(self) -> Trace | None:
        return self._row.trace

    @property
    def _exchanges(self) -> Sequence[Exchange]:
        return self._trace.exchanges if self._trace else ()

    @property
    def _talk(self) -> Talk:
        if not (self._trace and self._trace.talk):
            raise _unknown("this machine does not have the row's conversation")
        return self._trace.talk

    @cached_property
    def _steps(self) -> list[Step]:
        if self._row.usage.sent and not self._exchanges:
            raise _unknown("this machine does not have the row's requests")
        steps = read_steps(self._exchanges)
        if not steps and not self._arm_is_seen:
            raise _unknown(
                "no request to the model was seen, as when it runs inside the app or over gRPC; "
                "return what you need as part of the output"
            )
        return steps


def _unknown(why: str) -> UnknownValueError:
    return UnknownValueError(f"`trace` is unknown: {why}")


def _call_as_data(call: ToolCall) -> dict[str, Any]:
    data: dict[str, Any] = composed(
        {"name": call.name, "arguments": call.arguments, "result": call.result}
    )
    return data


def _message_as_data(message: Message) -> dict[str, Any]:
    data = {"role": message.role, "content": composed(message.content)}
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {**data, "tool_calls": composed(calls)} if calls else data


def arms_seen(rows: Iterable[Row]) -> set[str]:
    """Collect the arms that these rows show to have asked their model."""
    return {row.arm for row in rows if row.usage.version}


class TraceColumn(Sequence[Any]):
    """The traces of some rows. None is kept once it has been used, so that memory stays flat."""

    def __init__(self, rows: Sequence[Row], seen: Collection[str], failed: object = None) -> None:
        self._rows, self._seen, self._failed = rows, seen, failed

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        row = self._rows[index]
        return self._failed if row.error else TraceValues(row, arm_is_seen=row.arm in self._seen)


def shown_output(row: Row, names: Iterable[str], seen: Collection[str]) -> ShownOutput:
    """Return a row's output, with the values of names such as `output.context` or `trace.tools`."""
    trace = TraceValues(row, arm_is_seen=row.arm in seen)

    def value(name: str) -> Any:
        root, _, field = name.partition(".")
        if root == "trace":
            if field and field not in TRACE_FIELDS + TALK_FIELDS:
                raise UnknownValueError(f"`trace` has no field `{field}`")
            return trace[field] if field else trace.whole()
        try:
            return output_field(row.output, name)
        except KeyError:
            raise UnknownValueError(f"the output has no field `{field}`") from None

    return ShownOutput(as_text(row.output), {name: as_text(value(name)) for name in names})
