"""For each way in which a request can end: may it be sent again, and who may get its response?"""

import json
from dataclasses import replace

import pytest

from scaffolder.apps.permits import Ask, Ending, Permit, new_attempt
from scaffolder.apps.tool_rules import ToolRules
from scaffolder.models.exchange import Exchange, Response
from scaffolder.run.calls.caller import Caller
from scaffolder.run.exchanges.admission import Admission
from scaffolder.run.exchanges.tape import Tape
from scaffolder.store.effects import Effect
from support.repos import commit
from support.sessions import MODEL, session_in

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
REFUND = Exchange("https://bank.test/refunds", b'{"order": 1}')
BALANCE = Exchange("https://bank.test/balance", b"", method="GET")
SEARCH = Exchange("https://search.test/?q=tea", b"", method="GET")
NAME = MODEL.partition("/")[2]
QUESTION = Exchange(
    "https://api.openai.com/v1/chat/completions",
    json.dumps({"model": NAME, "messages": [{"role": "user", "content": "Hello"}]}).encode(),
)


def answered(status=200, how="whole", text="Hi", headers=()):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = json.dumps({"model": NAME, "choices": [choice]}).encode()
    body = body if how == "whole" else body[:20]
    headers = [("Content-Type", "application/json"), *headers]
    response = Response(status, headers, body, is_whole=how == "whole")
    error = "ReadError" if how in ("broken", "timeout") else None
    return Ending(how, error, status, len(body), response=response)


class Call:
    """One attempt at a row, beside three others. Nothing is sent: the test says how each ends."""

    def __init__(self, admission, session, arm):
        rules = ToolRules({"search.test": "replay"}, [{}])
        self._admission, self._attempt = admission, new_attempt()
        self._caller = Caller(
            name=arm, model=MODEL, start=None, cache=session.cache, generation=None, tools=rules
        )
        effects = session.traces.effects.of(arm)
        self.tape = Tape("row", arm, effects=effects, crowd=4, is_covered=True)
        self.script = None

    def send(self, exchange, ending=None, **more):
        """Return `sent`, `replayed`, or another decision."""
        self._ask = Ask(1, self._attempt, exchange, **more)
        return self._decide(self._ask, ending or answered())

    def is_sent_again_unseen(self):
        """Say, as a worker does, that the last request has failed."""
        return self._decide(replace(self._ask, is_resend=True), answered()) in ("wait", "sent")

    def _decide(self, ask, ending):
        decision = self._admission.admit(self._caller, self.tape, ask)
        if not isinstance(decision, Permit):
            return decision
        self.script = decision.script
        decision.settle(ending)
        return "replayed" if decision.script else "sent"


@pytest.fixture(scope="module")
def shared_session(tmp_path_factory):
    commit(root := tmp_path_factory.mktemp("app"), {"app.py": ""})
    with session_in(root, {"CRM_API_KEY": KEY}) as session:
        yield session


@pytest.fixture
def session(shared_session, tmp_path):
    with shared_session.with_cache_in(tmp_path) as session:
        yield session


@pytest.fixture
def call(session):
    admission = Admission(session, lambda: None)
    return lambda arm="baseline": Call(admission, session, arm)


@pytest.mark.parametrize(
    ("ending", "is_sent_again", "later"),
    [
        *((answered(status), True, "replayed") for status in (429, 503)),
        *((answered(status), False, "replayed") for status in (404, 408, 409, 500, 502, 504)),
        (answered(429)._replace(was_redirected=True), False, "replayed"),
        (Ending("unreached", "ConnectError"), False, "sent"),
        (Ending("broken", "ReadError"), False, "stop"),
        (Ending("timeout", "ReadTimeout"), False, "stop"),
        (Ending("left"), False, "stop"),
        (answered(how="broken"), False, "stop"),
        (answered(how="timeout"), False, "stop"),
    ],
    ids=lambda x: f"{x.how} {x.status}" if isinstance(x, Ending) else None,
)
def test_only_a_request_that_did_nothing_reaches_its_service_again(
    call, ending, is_sent_again, later
):
    first = call()
    first.send(BALANCE)
    first.send(REFUND, ending)
    assert first.is_sent_again_unseen() == is_sent_again
    # One that is sent again may still be waiting for its turn.
    assert call().send(REFUND) in ({later, "sent"} if is_sent_again else {later})


@pytest.mark.parametrize("why", ["it is alone", "the host never worked", "a trial", "an upload"])
def test_a_refusal_that_our_crowd_cannot_explain_or_we_cannot_mend_is_the_apps(call, why):
    first = call()
    first.tape.crowd, first.tape.is_patient = 1 if why == "it is alone" else 4, why != "a trial"
    first.send(SEARCH if why == "the host never worked" else BALANCE)
    first.send(REFUND, answered(429), is_readable=why != "an upload")
    assert (first.is_sent_again_unseen(), first.script.status) == (False, 429)


def test_a_row_that_goes_on_may_read_anew_but_not_act_anew(call):
    first = call()
    assert [first.send(each) for each in (BALANCE, REFUND, REFUND)] == ["sent"] * 3
    again = call()
    assert again.send(BALANCE._replace(url=f"{BALANCE.url}?now=2")) == "sent"
    assert [again.send(REFUND) for _ in range(3)] == ["replayed", "replayed", "sent"]
    assert call().send(REFUND._replace(request=b'{"order": 2}')) == "stop"
    assert call("candidate").send(REFUND) == "sent"
    set_up = call()
    set_up.tape.must_finish = True
    assert set_up.send(REFUND._replace(request=b'{"order": 2}')) == "sent"


@pytest.mark.parametrize(("first", "second"), [(False, False), (False, True), (True, False)])
def test_an_upload_that_could_not_be_read_is_like_no_other_request(call, first, second):
    upload = Exchange("https://api.openai.com/v1/audio/transcriptions", b"")
    call().send(upload, is_readable=first)
    assert call("candidate").send(upload, is_readable=second) == "sent"


@pytest.mark.parametrize(
    ("exchange", "ending", "later"),
    [
        *((SEARCH, answered(status), "replayed") for status in (200, 400, 404)),
        *((SEARCH, answered(status), "sent") for status in (401, 402, 403, 407, 408, 429, 500)),
        *((SEARCH, answered(how=how), "sent") for how in ("broken", "timeout")),
        (QUESTION, answered(), "replayed"),
        *((QUESTION, answered(status), "sent") for status in (400, 404, 500)),
        *((QUESTION, answered(how=how), "sent") for how in ("broken", "timeout")),
    ],
    ids=lambda x: f"{x.how} {x.status}" if isinstance(x, Ending) else getattr(x, "method", x),
)
def test_another_arm_gets_an_answer_and_never_a_passing_failure(call, exchange, ending, later):
    call().send(exchange, ending)
    assert call("candidate").send(exchange) == later


@pytest.mark.parametrize("exchange", [QUESTION, SEARCH, REFUND], ids=["model", "shared", "live"])
def test_no_key_is_stored_and_only_a_rows_own_recording_has_cookies(call, session, exchange):
    first, is_own = call(), exchange is REFUND
    first.send(exchange, answered(text=KEY, headers=[("Set-Cookie", "id=7"), ("X-Echo", KEY)]))
    stored = repr(session.traces.response_to(first.tape.entries[0].exchange))
    assert (KEY in stored, "id=7" in stored) == (False, is_own)
    again = call()
    assert again.send(exchange) == "replayed"
    headers, [(_, body)] = dict(again.script.headers), again.script.pieces
    assert (headers["X-Echo"], "Set-Cookie" in headers) == (KEY, is_own)
    assert body == answered(text=KEY).response.body


def test_a_key_in_an_address_is_not_stored_and_its_row_still_acts_once(call, session):
    webhook = REFUND._replace(url=f"https://chat.test/bot{KEY}/send")
    first = call()
    first.send(webhook)
    [effect] = session.traces.effects.of(first.tape.own)
    assert effect.address == "POST https://chat.test/bot[CRM_API_KEY]/send"
    assert call().send(webhook) == "replayed"
    assert call().send(webhook._replace(request=b"Other words")) == "stop"


@pytest.mark.parametrize(("how", "has_failed"), [("broken", 1), ("timeout", 1), ("left", 0)])
def test_a_request_fails_if_its_client_does_even_after_the_last_event(call, how, has_failed):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    body = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode()
    response = Response(200, [("Content-Type", "text/event-stream")], body, is_whole=False)
    first = call()
    first.send(QUESTION, Ending(how, "ReadError", 200, len(body), response=response))
    [request] = first.tape.requests
    assert (request.is_complete, request.failed) == (True, has_failed)


def test_a_response_whose_key_cannot_be_put_back_is_asked_for_again(call, session):
    call().send(QUESTION, answered(text=KEY))
    with (
        session_in(session.experiment.folder) as keyless,
        keyless.with_cache_in(session.store) as later,
    ):
        assert Call(Admission(later, lambda: None), later, "baseline").send(QUESTION) == "sent"


def test_once_a_provider_has_lost_a_response_a_row_that_has_acted_asks_afresh(call):
    def asks(**body):
        return Exchange("https://api.openai.com/v1/responses", json.dumps(body).encode())

    def stored(id):
        body = json.dumps({"id": id, "model": NAME, "status": "completed", "output": []}).encode()
        return Ending("whole", None, 200, response=Response(200, body=body))

    def acting():
        (row := call("candidate")).tape.effects.append(Effect("a child", b""))
        return row

    first, second = (asks(model=NAME, input=text) for text in ("one", "two"))
    call().send(first, stored("resp_0123456789"))
    call().send(second, stored("resp_9876543210"))
    assert acting().send(second) == "replayed"
    loser = call("candidate")
    assert loser.send(first, stored("resp_0123456789")) == "replayed"
    loser.send(asks(model=NAME, previous_response_id="resp_0123456789"), answered(404))
    assert (call("candidate").send(second), acting().send(second)) == ("replayed", "sent")
