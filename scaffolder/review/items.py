"""What the page shows of one item."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any, Self

from scaffolder.cases.case import Record
from scaffolder.cases.unicode import composed
from scaffolder.errors import ScaffoldError
from scaffolder.models.steps import Message, read_steps
from scaffolder.phrases import quoted
from scaffolder.store.row import Row

_MOST_CHOICES = 200
_LONGEST_CHOICE = 60


@dataclass(frozen=True)
class Output:
    title: str
    value: Any
    beside: Record = field(default_factory=dict)
    """The parts of it and of its trace that a judge is shown."""


@dataclass(frozen=True)
class Step:
    title: str
    turns: list[Record]


@dataclass(frozen=True, kw_only=True)
class Item:
    id: str
    inputs: Record = field(default_factory=dict)
    conversation: list[Any] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    error: str = ""
    right_answer: Record = field(default_factory=dict)
    """As the case has it now."""
    fields: Record = field(default_factory=dict)
    must_pass: bool = False


@dataclass(frozen=True)
class AnswerField:
    """A field of the cases that holds a right answer, which a person may type."""

    name: str
    is_json: bool
    choices: Sequence[str]
    """Its values, if they are few enough to be offered."""

    @classmethod
    def holding(cls, name: str, values: Iterable[Any]) -> Self:
        known = [value for value in values if value is not None]
        if not all(isinstance(value, str) for value in known):
            return cls(name, is_json=not any(isinstance(x, str) for x in known), choices=[])
        choices = set(known) - {""}
        are_few = len(choices) <= min(_MOST_CHOICES, len(known) / 2)
        are_short = all(len(each) <= _LONGEST_CHOICE and "\n" not in each for each in choices)
        return cls(name, is_json=False, choices=sorted(choices) if are_few and are_short else [])

    def value(self, typed: str) -> Any:
        try:
            return composed(json.loads(typed) if self.is_json else typed.strip())
        except (ValueError, RecursionError):
            raise ScaffoldError(
                f"`{self.name}` holds JSON, and {quoted(typed)} is not JSON",
                help='write a value such as 3, true or {"team": "cards"}',
            ) from None


def logged_steps(calls: Sequence[Record]) -> Iterator[Step]:
    """Draw each tool call of an imported trace as a step."""
    for call in calls:
        name = str(call.get("name") or "a tool")
        turns = [{"role": "assistant", "tool_calls": [call]}]
        if (result := call.get("result")) is not None:
            turns.append({"role": "tool", "tool": name, "content": result})
        yield Step(name, turns)


def recorded_steps(row: Row) -> Iterator[Step]:
    """Draw a row's model requests. An agent sends its history each time, so only the new part."""
    trace = row.trace
    before: Sequence[Message] = ()
    for step in read_steps(trace.exchanges) if trace else ():
        added = step.messages
        if before and added[: len(before)] == before:
            added = tuple(dropwhile(lambda each: each.role == "assistant", added[len(before) :]))
        before = step.messages
        reply = Message("assistant", step.error or step.text, step.tool_calls)
        title = "fails" if step.error else ", ".join(x.name for x in step.tool_calls) or "answers"
        yield Step(title, list(map(_turn, (*added, reply))))


def _turn(message: Message) -> Record:
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {
        "role": message.role,
        "content": message.content,
        "tool": message.name,
        "tool_calls": calls,
    }
