"""Checking that calls did not disturb each other, by running rows again alone under replay.

It pays for nothing. A row that comes out as it did in the crowd was not disturbed. If one differs,
the same calls are made in a second process, to tell an app that varies by itself from one that
shares something between calls.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal

from scaffolder.apps.messages import BYPASSED
from scaffolder.run.arms import PreparedArm
from scaffolder.run.differences import (
    answered_requests,
    comparable,
    first_difference,
    without_clock,
)
from scaffolder.run.rehearsing import Rehearsed, Rehearser
from scaffolder.run.session import Session
from scaffolder.store.row import Row

_FEWEST_ROWS = 8
_SHORTEST_TIME = 0.1
_SHARE_OF_TIME = 0.05
"""Of the time that the calls took, what each arm's check may use on further rows."""
_REPEATS, _FEWEST_REPEATS, _TIME_TO_REPEAT = 40, 3, 2.0
_CASES_SOUGHT, _SHORTEST_SOUGHT, _LONGEST_SOUGHT = 200, 8, 200
_CASES = "cases"
"""The part that says whose inputs each request holds. It is steady even if the rest varies."""
_TIMING = re.compile(r"(?i)latency|elapsed|duration|seconds|took|(?:^|_)(?:time|secs?|ms|s)$")
_DIGITS = re.compile(r"\d+")

Behaviour = dict[str, list[str]]
"""What a call did, in parts that are compared one by one: its requests, its error, each field."""


@dataclass(frozen=True)
class Interference:
    """A row that came out otherwise alone, and what it shared with other calls."""

    cause: Literal["load", "earlier rows", "file", "service"]
    arm: str
    row: Row
    difference: str
    file: str | None = None
    mixes_cases: bool = False
    """Whether a request held the wrong case's inputs, which can happen with any overlap."""


def find_interference(
    session: Session,
    arms: Sequence[PreparedArm],
    rows: Sequence[Sequence[Row]],
    first_calls: Sequence[Row],
    *,
    seconds: float | None,
    was_crowded: bool,
) -> Interference | None:
    """Return the first sign that the arms' rows affected each other.

    `seconds` is how long their calls took, and sets how many are checked. None checks them all.
    """
    with ExitStack() as processes:
        checks = []
        for arm, own in zip(arms, rows, strict=True):
            if BYPASSED in arm.routes:  # Its unseen requests would be paid for again.
                continue
            if sample := _in_order_of_interest(own, rows, first_calls):
                alone = processes.enter_context(Rehearser(session, arm.caller))
                checks.append(_Check(session, arm, alone, sample, first_calls, was_crowded))
        allowed = float("inf") if seconds is None else max(seconds * _SHARE_OF_TIME, _SHORTEST_TIME)
        # What a first call shows cannot be blamed on the crowd, so those of all arms come first.
        findings = chain(
            (check.first_call() for check in checks),
            (check.other_calls(allowed) for check in checks),
        )
        return next(filter(None, findings), None)


def _in_order_of_interest(
    own: Sequence[Row], every_arm: Sequence[Sequence[Row]], first_calls: Sequence[Row]
) -> list[Row]:
    """Sort an arm's rows: its first call, errors, those that set the arms apart, the rest."""
    if not any(row.usage.sent for row in own):  # Calling it again might not be free.
        return []
    alone = {row.id for row in first_calls}
    outputs = Counter((row.key, row.output_json) for rows in every_arm for row in rows)
    times_given = Counter(row.case.inputs_hash for row in own)
    # An app that remembers its answers rightly asks no model for inputs that it has seen.
    rows = [x for x in own if x.id and (x.usage.sent or times_given[x.case.inputs_hash] == 1)]
    return sorted(
        rows,
        key=lambda row: (
            row.id not in alone,
            not row.error,
            bool(row.usage.sent),
            outputs[row.key, row.output_json] > 1,
            row.case.key[::-1],  # Calls were sent in the order of their keys.
        ),
    )


class _Check:
    """The check of one arm."""

    def __init__(
        self,
        session: Session,
        arm: PreparedArm,
        alone: Rehearser,
        sample: Sequence[Row],
        first_calls: Sequence[Row],
        was_crowded: bool,
    ) -> None:
        self._session, self._arm, self._alone, self._sample = session, arm, alone, sample
        self._first_calls, self._was_crowded = {row.id for row in first_calls}, was_crowded
        self._called: list[tuple[Row, Behaviour]] = []
        """Every call to the first process so far, in order."""
        self._varying: set[str] = set()
        """The parts of the app's behaviour that were seen to change by themselves."""
        self._inputs = sorted({text for row in sample[:_CASES_SOUGHT] for text in _as_sent(row)})

    def first_call(self) -> Interference | None:
        self._alone.wait_ready()
        return self._check(self._sample[0])

    def other_calls(self, allowed: float) -> Interference | None:
        deadline = time.monotonic() + allowed
        for number, row in enumerate(self._sample[1:], 1):
            if number >= _FEWEST_ROWS and time.monotonic() > deadline:
                break
            if found := self._check(row):
                return found
        return None

    def _check(self, row: Row) -> Interference | None:
        if (crowded := _as_stored(row)) is None:
            return None
        is_known = any(each.case.inputs_hash == row.case.inputs_hash for each, _ in self._called)
        alone = self._call(row)
        if is_known and alone.get("requests") == []:  # It remembers its answer to these inputs.
            return None
        return self._explain(row, crowded, alone) if self._differing(crowded, alone) else None

    def _call(self, row: Row) -> Behaviour:
        behaviour = _as_rehearsed(self._alone.call(row))
        self._called.append((row, behaviour))
        return behaviour

    def _differing(self, one: Behaviour, other: Behaviour) -> list[str]:
        parts = {**one, **other}
        if one.get("error") != other.get("error"):  # The rest follows from that.
            parts = {"error": []}
        differing = [part for part in parts if one.get(part) != other.get(part)]
        if "requests" in differing and self._cases_in(one) != self._cases_in(other):
            differing.append(_CASES)
        return [part for part in differing if part not in self._varying]

    def _cases_in(self, call: Behaviour) -> list[list[int]]:
        """Count how often each request holds each case's input."""
        return sorted(list(map(body.count, self._inputs)) for body in call.get("requests", ()))

    def _explain(self, row: Row, crowded: Behaviour, alone: Behaviour) -> Interference | None:
        """Find out why a row differs alone. Return None if the app varies by itself."""
        file, repeats = next(iter(self._arm.written_files), None), list(self._repeated(row))
        if file and _keeps_growing([alone, *repeats]):
            difference = _describe(self._differing(crowded, alone)[0], crowded, alone)
            return Interference("file", self._arm.name, row, difference, file)
        with Rehearser(self._session, self._arm.caller) as second:
            for earlier, behaviour in self._called:
                self._varying.update(
                    self._differing(behaviour, _as_rehearsed(second.call(earlier)))
                )
            if not (parts := self._differing(crowded, alone)):
                return None
            difference = _describe(parts[0], crowded, alone)
            drifts = any(self._differing(alone, each) for each in repeats)
            if drifts and self._depends_on_which_rows(row, second):
                return Interference("earlier rows", self._arm.name, row, difference)
        if not drifts and self._was_crowded and row.id not in self._first_calls:
            mixes = _CASES in parts and len(crowded["requests"]) == len(alone["requests"])
            return Interference("load", self._arm.name, row, difference, mixes_cases=mixes)
        if file and not drifts:
            return Interference("file", self._arm.name, row, difference, file)
        is_first = row.id in self._first_calls
        if (
            is_first
            and not drifts
            and self._arm.routes
            and _worded_otherwise(parts, crowded, alone)
        ):
            return Interference("service", self._arm.name, row, difference)
        # It counts its calls, as a seeded sampler does, or it differs with no crowd to blame.
        self._varying.update(self._differing(crowded, alone))
        return None

    def _repeated(self, row: Row) -> Iterator[Behaviour]:
        """Call a row again and again, so that even a rare random choice shows."""
        deadline = time.monotonic() + _TIME_TO_REPEAT
        for number in range(_REPEATS):
            if number >= _FEWEST_REPEATS and time.monotonic() > deadline:
                return
            yield self._call(row)

    def _depends_on_which_rows(self, row: Row, second: Rehearser) -> bool:
        """Give two processes with the same past a different row each, and then this one."""
        others = [each for each in self._sample if each.case is not row.case][:_FEWEST_REPEATS]
        for other in others:
            self._call(other)
            second.call(row)
            if self._differing(self._call(row), _as_rehearsed(second.call(row))):
                return True
        return False


def _as_stored(row: Row) -> Behaviour | None:
    """Return what a row did in the run, or None if it cannot be replayed."""
    trace = row.trace
    requests = answered_requests(trace)
    if row.usage.sent and (
        not trace or len(requests) > sum(bool(x.response) for x in trace.exchanges)
    ):
        return None
    return _behaviour(requests, row)


def _as_rehearsed(rehearsed: Rehearsed) -> Behaviour:
    if rehearsed.was_stopped:
        return {"requests": comparable(rehearsed.requests)}
    return _behaviour(rehearsed.requests, rehearsed.row)


def _behaviour(requests: Sequence[bytes], row: Row) -> Behaviour:
    if row.error:
        return {"error": [row.error.message.partition(":")[0]]}
    output = row.output
    fields = output if isinstance(output, dict) else {"": output}
    texts = {
        name: json.dumps(value, ensure_ascii=False)
        for name, value in fields.items()
        # An app that times itself finds a replayed call quicker.
        if not (type(value) in (int, float) and _TIMING.search(name))
    }
    outputs = {f"output {name}".strip(): [without_clock(text)] for name, text in texts.items()}
    return {"requests": comparable(requests), **outputs}


def _as_sent(row: Row) -> set[str]:
    """Return the start of a case's longest text, in the two ways that JSON may spell it."""
    texts = (value for value in row.case.inputs.values() if isinstance(value, str))
    text = max(texts, key=len, default="").strip()[:_LONGEST_SOUGHT]
    spellings = (json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    return set(map(without_clock, spellings)) if len(text) >= _SHORTEST_SOUGHT else set()


def _worded_otherwise(parts: Sequence[str], one: Behaviour, other: Behaviour) -> bool:
    """Tell whether two calls differ in more than numbers, which may be a clock or a counter."""
    then, now = (_DIGITS.sub("", str([call.get(part) for part in parts])) for call in (one, other))
    return then != now


def _describe(part: str, crowded: Behaviour, alone: Behaviour) -> str:
    if part == _CASES:
        return "its requests held other cases' inputs, and not the same ones as in the run"
    then, now = crowded.get(part, []), alone.get(part, [])
    if part == "error":
        return f"it failed with {then[0]} only in the run" if then else f"it failed with {now[0]}"
    if part == "requests" or (then and now):
        return f"in its {part}, {first_difference(then, now)}"
    return f"its {part} was there only once"


def _keeps_growing(calls: Sequence[Behaviour]) -> bool:
    """Tell whether each call's requests are longer than the last's, as when a history piles up."""
    sizes = [sum(map(len, call.get("requests", ()))) for call in calls]
    return all(before < after for before, after in pairwise(sizes))
