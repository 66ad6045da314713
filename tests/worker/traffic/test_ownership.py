import pytest

from scaffolder.worker.running_call import BACKGROUND


@pytest.mark.parametrize(
    "way",
    [
        "thread",
        "nested threads",
        "executor",
        "thread pool",
        "thread pool, one job",
        "thread pool, lazily",
        "thread pool, in any order",
        "loop in a thread",
        "shared loop",
        "shared loop from a thread",
    ],
)
def test_requests_from_other_threads_belong_to_the_call_that_asked(app, server, way):
    calls = [{"function": "twice", "options": {"way": way, "name": str(n)}} for n in range(6)]
    app.ask_with(*calls)
    assert models_by_call(app) == {n: [str(n)] * 2 for n in range(6)}


def test_a_thread_that_goes_on_to_serve_other_calls_charges_none_of_them(app, server):
    assert [request.requested for request in app("once", way="queue", name="a").requests] == ["a"]
    app("once", way="queue", name="b")
    assert models_by_call(app) == {BACKGROUND: ["b"], 0: []}


def models_by_call(app):
    return {call: [each.requested for each in own] for call, own in app.host.requests.items()}
