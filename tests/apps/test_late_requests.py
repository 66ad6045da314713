"""How long a service's call stays open after its reply, on a clock that skips every wait."""

import asyncio
import selectors
from types import SimpleNamespace

import pytest

from scaffolder.apps import late_requests
from scaffolder.apps.gateway import GatewayCall
from scaffolder.apps.late_requests import LateRequests
from scaffolder.models.exchange import Exchange
from scaffolder.worker import running_call

TIMEOUT = 60
TITLE = Exchange(
    "https://api.openai.com/v1/chat/completions",
    b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "Name this chat"}]}',
)
SAVE = Exchange("https://crm.test/notes", b"{}")
POLL = Exchange("https://crm.test/health", b"", method="GET")


class Skipping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-6
        return super().select(0)


@pytest.fixture
def after_reply(monkeypatch):
    """Send each `(pause, request, seconds)` in turn. Say how many the call got, and its length."""
    loop = asyncio.SelectorEventLoop(selector := Skipping())
    loop.time = lambda: selector.now
    monkeypatch.setattr(late_requests, "time", SimpleNamespace(monotonic=loop.time))
    monkeypatch.setattr(running_call, "monotonic", loop.time)

    async def play(late, steps):
        call, sent = GatewayCall(1), []

        async def send():
            for pause, exchange, seconds in steps:
                await asyncio.sleep(pause)
                serving = asyncio.create_task(asyncio.sleep(seconds))
                call.open[serving] = exchange
                call.on_request(exchange)
                sent.append(exchange)
                await serving
                del call.open[serving]

        sending = asyncio.create_task(send())
        await late.wait_for(call)
        sending.cancel()
        await asyncio.wait([sending])
        return SimpleNamespace(requests=len(sent), seconds=call.clock.seconds)

    yield lambda late, *steps: loop.run_until_complete(play(late, steps))
    loop.close()


@pytest.mark.parametrize(
    "steps",
    [
        [(0.1, TITLE, 9), (0.1, TITLE, 9), (0.1, SAVE, 0)],
        [(0.4, TITLE, 0), (1, TITLE, 0), (2, SAVE, 0)],
    ],
    ids=["slow answers", "growing pauses"],
)
def test_a_chain_of_late_requests_stays_with_its_call(after_reply, steps):
    assert after_reply(LateRequests(TIMEOUT), *steps).requests == len(steps)


@pytest.mark.parametrize("beat", [POLL, SAVE], ids=["GET", "POST"])
def test_a_heartbeat_does_not_keep_a_call_open(after_reply, beat):
    assert after_reply(LateRequests(TIMEOUT), *[(0.2, beat, 0)] * 1000).seconds < 6


def test_a_model_that_never_answers_holds_a_call_only_until_its_timeout(after_reply):
    held = after_reply(LateRequests(TIMEOUT), (0, TITLE, 1000))
    assert held.seconds == pytest.approx(TIMEOUT, abs=1)


@pytest.mark.parametrize(("missed", "caught"), [(TITLE, 1), (SAVE, 1), (POLL, 0)])
def test_a_quiet_service_is_not_waited_for_until_it_is_seen_to_act_late(
    after_reply, missed, caught
):
    late = LateRequests(TIMEOUT)
    after_reply(late)
    assert after_reply(late, (0.3, missed, 0)).requests == 0
    late.note_missed(missed)
    assert after_reply(late, (0.3, missed, 0)).requests == caught
