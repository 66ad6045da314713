"""Which arms are tried before their calls overlap, and what a sealed call gets and shows.

An app here is a generator, which yields each request and is sent its response's body. So the real
recorder and checks run in this process, and calls take turns in the same order every time.
"""

import json
from contextlib import nullcontext
from itertools import count
from types import SimpleNamespace

import pytest

from scaffolder.apps.messages import STOPPED, Answer, Batch
from scaffolder.apps.permits import Ask, Ending, Permit, new_attempt
from scaffolder.apps.tool_rules import ToolRules
from scaffolder.cases.case import Case
from scaffolder.models.exchange import FUNCTION, Exchange, Response
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.overlap import FEWEST_FOR_A_TRIAL, FIRST_ROWS, Overlap
from scaffolder.run.checks.call_guard import CallGuard
from scaffolder.run.checks.findings import UNDISTURBED, Findings
from scaffolder.run.checks.inputs import carries_inputs_forward
from scaffolder.run.checks.together import first_disturbed
from scaffolder.run.exchanges import sealed
from scaffolder.run.exchanges.admission import Admission
from scaffolder.run.exchanges.sealed import SealedArm
from scaffolder.run.exchanges.tape import Tape
from scaffolder.store.cache import Generation
from scaffolder.store.row import Row, TraceOnDisk, Usage
from scaffolder.store.table import RunFacts
from scaffolder.store.traces import Trace
from support.repos import commit
from support.sessions import MODEL, session_in

NAME = MODEL.partition("/")[2]
RULES = ToolRules({"shop:search": "replay", "shop:remember": "live"}, [{}])
ORDERS = ("a1", "b2", "c3")
"""Too short to be known in another row's request."""
TICKETS = ("Where is my parcel?", "Cancel my order", "The lid is broken")
RAN = "the function ran"


def ask(text, **more):
    body = {"model": NAME, "messages": [{"role": "user", "content": text}], **more}
    return Exchange("https://api.openai.com/v1/chat/completions", json.dumps(body).encode())


def post(path, body=""):
    return Exchange(f"https://bank.test/{path}", body.encode())


class SealedApp:
    def __init__(self, app, host):
        self._app, self._host, self._state, self._waiting = app, host, {}, {}
        self._is_stepping = False

    def wait_ready(self):
        pass

    def submit(self, calls):
        for call in calls:
            self._resume(call.id, self._app(self._state, call.inputs["question"]), None)
        self.wake()

    def wake(self):
        if self._is_stepping:
            return
        self._is_stepping = True
        while any([self._step(id) for id in list(self._waiting)]):  # noqa: C419
            pass
        self._is_stepping = False

    def _step(self, id):
        running, request = self._waiting[id]
        if (decision := self._host.admit(request)) == "wait":
            return False
        del self._waiting[id]
        if not isinstance(decision, Permit):
            self._host.inbox.put(Batch("app", [Answer(id, None, STOPPED, 0)]))
        elif script := decision.script:
            self._resume(id, running, b"".join(data for _, data in script.pieces).decode())
        else:
            self._resume(id, running, RAN)
        return True

    def _resume(self, id, running, reply):
        try:
            self._waiting[id] = running, Ask(id, new_attempt(), running.send(reply))
        except StopIteration as end:
            self._host.inbox.put(Batch("app", [Answer(id, json.dumps(end.value), None, 0)]))


class Arm:
    """An app that has been called on each question, one at a time. No two responses are alike."""

    def __init__(self, session, app, questions=ORDERS):
        self.caller = Caller(
            name="arm",
            model=MODEL,
            start=lambda host: nullcontext(SealedApp(app, host)),
            cache=session.cache,
            generation=None,
            tools=RULES,
        )
        self._session, self._numbers, state = session, count(), {}
        self.rows = [self._record(each, app(state, each)) for each in questions]

    def sealed(self):
        return SealedArm(self._session, self.caller, self.rows)

    def _record(self, question, running):
        admission, traces = Admission(self._session, lambda: None), self._session.traces
        tape, attempt, reply = Tape(question, question), new_attempt(), None
        try:
            while True:
                permit = admission.admit(self.caller, tape, Ask(1, attempt, running.send(reply)))
                message = {"role": "assistant", "content": f"draw {next(self._numbers)}"}
                choice = {"message": message, "finish_reason": "stop"}
                reply = json.dumps({"model": NAME, "choices": [choice]})
                response = Response(200, [("Content-Type", "application/json")], reply.encode())
                permit.settle(Ending("whole", None, 200, len(reply), response=response))
        except StopIteration as end:
            output = json.dumps(end.value)
        id = traces.add(Trace([x.exchange for x in tape.entries]), [x.pieces for x in tape.entries])
        inputs = {"question": question}
        case = Case(id=question, key=question, inputs=inputs, fields=inputs, unit=question)
        return Row(case, "arm", 0, output, stored_trace=TraceOnDisk(traces.read, id))


@pytest.fixture(scope="module")
def shared_session(tmp_path_factory):
    commit(root := tmp_path_factory.mktemp("app"), {"app.py": ""})
    with session_in(root) as session:
        yield session


@pytest.fixture
def session(shared_session, tmp_path, monkeypatch):
    monkeypatch.setattr(sealed, "_CLOCK_TICK", 0)
    with shared_session.with_cache_in(tmp_path) as session:
        yield session


def is_disturbed(arm):
    with arm.sealed() as again:
        return first_disturbed(again, arm.rows) is not None


USES = {
    "body": lambda order: post("refunds", order),
    "path": lambda order: post(f"orders/{order}/refund"),
    "query": lambda order: post(f"refunds?order={order}"),
    "header": lambda order: post("refunds")._replace(headers=[("X-Order", order)]),
    "login": lambda order: post("refunds")._replace(headers=[("Authorization", f"Key {order}")]),
    "prompt": lambda order: ask(f"Sum up {order}"),
}


@pytest.mark.parametrize("is_shared", [False, True], ids=["its own", "shared"])
@pytest.mark.parametrize("place", [*USES, "output"])
def test_another_calls_order_shows_wherever_it_goes(session, place, is_shared):
    stamps = count()

    def app(state, order):
        state = state if is_shared else {}
        state["order"] = order
        yield ask(f"At {next(stamps)}: {order}")
        if place == "output":
            return state["order"]
        yield USES[place](state["order"])

    assert is_disturbed(Arm(session, app)) == is_shared


@pytest.mark.parametrize("kept", [1, 9], ids=["the last", "all"])
def test_a_memory_of_earlier_calls_shows(session, kept):
    def app(state, ticket):
        state["said"] = [*state.get("said", [])[-kept:], ticket]
        yield ask(" ".join(state["said"]))
        yield post("refunds")

    assert is_disturbed(Arm(session, app, TICKETS))


@pytest.mark.parametrize("sent", [ask("Vote"), post("tickets")], ids=["model", "service"])
def test_a_request_that_is_sent_again_gets_each_of_its_responses_in_turn(session, sent):
    def app(state, order):
        return [(yield sent), (yield sent), (yield sent)]

    arm = Arm(session, app)
    with arm.sealed() as again:
        for row in arm.rows:
            rehearsal = again.call(row)
            assert (rehearsal.answer.output, rehearsal.is_as_recorded) == (row.output_text, True)


@pytest.mark.parametrize(("name", "runs"), [("search", False), ("remember", True)])
def test_a_replayed_function_does_not_run_in_a_check(session, name, runs):
    def app(state, order):
        return (yield Exchange(f"{FUNCTION}shop:{name}", b"{}", method="CALL"))

    arm = Arm(session, app)
    with arm.sealed() as again:
        output = again.call(arm.rows[0]).answer.output
    assert output == (json.dumps(RAN) if runs else arm.rows[0].output_text)


@pytest.mark.parametrize(
    ("sign", "is_costly", "rows_tried"),
    [
        (None, True, 0),
        (None, False, FEWEST_FOR_A_TRIAL),
        ("it offers a tool", True, FIRST_ROWS),
        ("it used a service", False, FIRST_ROWS),
    ],
)
def test_an_arm_goes_alone_until_it_has_been_tried(session, sign, is_costly, rows_tried):
    def app(state, order):
        tools = [{"type": "function", "function": {"name": "refund"}}]
        is_offered = sign == "it offers a tool" and order == ORDERS[0]
        yield ask(order, tools=tools) if is_offered else ask(order)

    arm, overlap, tried, allowed = Arm(session, app), Overlap(is_trial_costly=is_costly), [], []
    usage = Usage(sent="one", contact="live" if sign == "it used a service" else None)
    arm.rows[0] = arm.rows[0]._replace(usage=usage)
    overlap.try_out = lambda caller, rows: tried.extend(rows)
    for row in arm.rows:
        overlap.note(arm.caller, row, is_typical=True)
        allowed.append(overlap.allows(arm.caller))
    overlap.try_out_those_due()
    assert (allowed, tried) == ([not rows_tried] * FIRST_ROWS, arm.rows[:rows_tried])
    assert overlap.allows(arm.caller)


def as_cached(rows, crowds):
    """Give each row its place in the cache, and the number of calls that were in flight with it."""
    pairs = enumerate(zip(rows, crowds, strict=True), 1)
    return [row._replace(id=n, usage=Usage(sent="one", crowd=crowd)) for n, (row, crowd) in pairs]


def checked_after_the_run(session, arm, rows):
    """Check rows that are scored by the first item of their output, and say what came of it."""
    arm.caller.called.update(row.key for row in rows)
    prepared = SimpleNamespace(name="arm", code="same", caller=arm.caller, routes=set())
    prepared.generation, prepared.written_files = Generation({}), []
    findings = Findings(RunFacts(), {})
    guard = CallGuard(session, [prepared], ArmStage(session), findings)
    if not guard.accepts([rows], 0, lambda row: {row.output[0]}):
        return "redone"
    return "passed" if findings.run.proofs[UNDISTURBED] else "unchecked"


@pytest.mark.parametrize(("last_crowd", "result"), [(1, "unchecked"), (4, "redone")])
def test_a_check_shows_nothing_if_a_row_that_ran_alone_fails_it_too(session, last_crowd, result):
    ids = count()

    def app(state, order):
        reply = yield ask(f"Repeat {(id := next(ids))} for {order}")
        # Only a live reply has the new id. The first row does not look for it, and so passes.
        return [order == ORDERS[0] or f'"draw {id}"' in reply]

    arm = Arm(session, app)
    assert checked_after_the_run(session, arm, as_cached(arm.rows, [4, 4, last_crowd])) == result


@pytest.mark.parametrize(("varies", "result"), [(False, "passed"), (True, "redone")])
def test_a_check_vouches_for_new_rows_only_if_it_saw_the_very_same_outputs(session, varies, result):
    references = count()

    def app(state, order):
        yield ask(order)
        return ["done", next(references) if varies else 0]

    arm = Arm(session, app)
    *rows, new = as_cached(arm.rows, [4, 4, 4])
    assert checked_after_the_run(session, arm, rows) == "passed"
    rows.append(new._replace(output_json='["busy", 0]'))
    assert checked_after_the_run(session, arm, rows) == result


@pytest.mark.parametrize("remembers", [False, True])
def test_a_case_that_the_prompt_quotes_neither_hides_a_memory_nor_is_one(session, remembers):
    tickets = (*TICKETS, "Send me an invoice", "Change my address")

    def app(state, ticket):
        yield ask(f"For example: {tickets[-1]}. {state.get('last', '')} {ticket}")
        state["last"] = ticket if remembers else ""

    rows = as_cached(Arm(session, app, tickets).rows, [1] * len(tickets))
    assert carries_inputs_forward(rows) == (rows[1] if remembers else None)
