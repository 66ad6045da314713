"""How a failed request is said to have ended, and when a replayed one times out."""

import asyncio
from contextlib import suppress
from http.client import IncompleteRead

import pytest

from scaffolder.worker.traffic import playback
from scaffolder.worker.traffic.playback import Playback
from scaffolder.worker.traffic.transfer import Outgoing, Transfer

ENDINGS = {
    ConnectionRefusedError: "unreached",
    TimeoutError: "timeout",
    ConnectionResetError: "broken",
    KeyError: "left",
    asyncio.CancelledError: "left",
}


def ending_of(error, *, is_wrapped=False):
    endings = []
    refund = Outgoing("POST", "https://bank.test/refunds", [], b"{}", 5)
    with suppress(IncompleteRead, error), Transfer(refund, endings.append):
        try:
            raise error
        except Exception as cause:
            if is_wrapped:
                raise IncompleteRead(b"") from cause
            raise
    return endings[0]["how"]


@pytest.mark.parametrize("earlier", [ConnectionRefusedError, TimeoutError, ConnectionResetError])
@pytest.mark.parametrize("error", ENDINGS)
def test_a_fallback_is_not_judged_by_the_failure_that_the_app_was_handling(error, earlier):
    """One that passed for `unreached` would be sent again, although it may have acted."""
    try:
        raise earlier
    except earlier:
        assert ending_of(error) == ENDINGS[error]


@pytest.mark.parametrize("error", [ConnectionRefusedError, TimeoutError])
def test_a_failure_is_known_through_the_clients_own_exception(error):
    assert ending_of(error, is_wrapped=True) == ENDINGS[error]


@pytest.mark.parametrize(
    ("times", "is_in_time", "pieces", "seconds"),
    [
        ([4, 8, 12], False, 3, 12),
        ([4, 10, 12], False, 1, 9),
        ([6, 7, 8], False, 0, 5),
        ([4, 10, 12], True, 3, 12),
    ],
    ids=["a long steady stream", "a gap", "a late start", "it met this timeout live"],
)
def test_a_timeout_limits_each_wait_and_not_the_whole_replay(
    monkeypatch, times, is_in_time, pieces, seconds
):
    slept, got = [], []
    monkeypatch.setattr(playback, "sleep", slept.append)
    monkeypatch.setattr(playback, "monotonic", lambda: sum(slept))
    script = {"status": 200, "reason": "OK", "headers": [], "waited": 0, "runs_out": None}
    script |= {"pieces": [(at, "SGk=") for at in times], "is_in_time": is_in_time}
    replay = Playback(script, began=0, timeout=5, on_overrun=pytest.fail)
    with suppress(TimeoutError):
        got.extend(replay.play(replay.body(), TimeoutError))
    assert (got, sum(slept)) == ([b"Hi"] * pieces, seconds)
