import pytest


@pytest.mark.parametrize(
    "way",
    [
        "thread",
        "nested threads",
        "executor",
        "thread pool",
        "loop in a thread",
        "shared loop",
        "shared loop from a thread",
    ],
)
def test_requests_from_other_threads_belong_to_the_call_that_asked(app, server, way):
    seen = app("overlapping_calls", way=way, count=6).output
    assert seen == {str(n): [str(n)] * 2 for n in range(6)}


def test_a_thread_that_goes_on_to_serve_other_calls_charges_none_of_them(app, server):
    assert app("calls_in_turn", way="queue").output == [["a"], []]
    assert [request.model for request in server.requests] == ["a", "b"]
