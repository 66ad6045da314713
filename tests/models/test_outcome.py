from dataclasses import replace

import pytest

from scaffolder.models.exchange import TIMED_OUT
from scaffolder.models.outcome import classify
from scaffolder.models.requests import Request
from scaffolder.models.usage import model_use, total_tokens, why_unanswered

ARM = "openai/gpt-4o"


def ok(model="gpt-4o", digest="a", **fields):
    request = Request(model, model, digest, status=200, input_tokens=10, output_tokens=5)
    return replace(request, **fields)


def bad(status, error="error", model="gpt-4o", digest="a", **fields):
    return Request(model, digest=digest, status=status, error=error, **fields)


EMBEDDING = ok("text-embedding-3-small", "e", output_tokens=0, task="embedding")
UNFINISHED = Request("gpt-4o", digest="u")


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        *[(bad(status), "transient") for status in (None, 200, 408, 409, 429, 500, 503, 529)],
        *[(bad(status), "refused") for status in (401, 402, 403)],
        *[(bad(status), "rejected") for status in (400, 404, 413, 422)],
        (bad(429, "insufficient_quota"), "refused"),
        (bad(400, "invalid_api_key"), "refused"),
        (bad(403, "content_filter"), "rejected"),
        (bad(200, "context_length_exceeded"), "rejected"),
    ],
)
@pytest.mark.parametrize("raised", [None, ["KeyError"]])
def test_a_failed_request_decides_whether_the_app_raised_or_hid_it(failure, kind, raised):
    outcome = classify(ARM, [failure], raised)
    is_handled = kind == "rejected" and raised is None
    assert outcome.kind == ("fine" if is_handled else kind)
    is_hidden = raised is None and not is_handled
    assert ("although every request failed" in outcome.message) == is_hidden


@pytest.mark.parametrize(
    "requests",
    [
        [],
        [ok()],
        [bad(500), bad(None), ok()],
        [bad(401), ok()],
        [bad(400), ok(digest="shorter")],
        [EMBEDDING, ok(), ok("gpt-4o-mini", "b")],
        [EMBEDDING],
        [UNFINISHED, ok()],
    ],
)
def test_a_call_without_a_lasting_failure_is_fine_or_the_apps_own_fault(requests):
    assert classify(ARM, requests).kind == "fine"
    assert classify(ARM, requests, ["KeyError", "Exception"]).message == "the app raised KeyError"


@pytest.mark.parametrize(
    "requests", [[ok(), bad(500, digest="b")], [bad(500, digest="b"), ok()], [ok(), bad(500)]]
)
def test_another_requests_success_does_not_make_a_failure_good(requests):
    outcome = classify(ARM, requests)
    assert outcome.kind == "transient"
    assert outcome.message.endswith("the app hid the failure and returned an answer")


def test_a_failure_that_the_call_raised_was_not_made_good_by_a_request_like_it():
    requests = [bad(200, "IncompleteRead"), ok()]
    assert classify("gpt-4o", requests, ["IncompleteRead", "Exception"]).kind == "transient"
    assert classify("gpt-4o", requests, ["KeyError", "Exception"]).kind == "app"


def test_a_fallback_models_answer_is_not_the_arms():
    outcome = classify(ARM, [bad(503, "overloaded")] * 21 + [ok("gpt-4o-mini", "b")])
    assert outcome.kind == "transient"
    assert outcome.message == (
        "the provider failed (`gpt-4o`: HTTP 503, overloaded); "
        "`openai/gpt-4o` never answered, but `gpt-4o-mini` did"
    )


def test_the_last_attempt_says_why_a_request_failed():
    assert classify(ARM, [bad(500), bad(400)], ["KeyError"]).kind == "rejected"
    assert classify(ARM, [bad(429, retry_after=9), bad(429, retry_after=2)]).retry_after == 2


def test_a_refusal_outranks_other_failures():
    assert classify(ARM, [bad(401), bad(500, digest="b")]).kind == "refused"


def test_a_rate_limit_that_a_retry_overcame_is_still_reported():
    outcome = classify(ARM, [bad(429), ok()])
    assert (outcome.kind, outcome.rate_limited) == ("fine", True)


@pytest.mark.parametrize(
    ("raised", "kind"),
    [
        (["RuntimeError", "RateLimitError"], "transient"),
        (["APITimeoutError", "APIConnectionError"], "transient"),
        (["LMAuthError"], "refused"),
        (["BadRequestError"], "rejected"),
        (["AdapterParseError", "DSPyError"], "app"),
    ],
)
def test_the_exceptions_type_decides_only_if_the_requests_cannot(raised, kind):
    outcome = classify(ARM, [], raised)
    assert (outcome.kind, outcome.rate_limited) == (kind, "RateLimitError" in raised)
    assert classify(ARM, [ok()], raised).kind == "app"


def test_another_model_that_answers_in_the_arms_place_is_an_error():
    answer = ok(answered="gpt-4o-mini")
    outcome = classify(ARM, [answer])
    assert outcome.kind == "wrong_model"
    assert outcome.message == f"`{ARM}` never answered; the app used `gpt-4o-mini`"
    assert classify(None, [answer]).kind == "fine"


def test_a_call_that_needs_only_a_cheap_filter_is_no_error():
    requests = [ok("gpt-4o-mini")]
    assert classify(ARM, requests).kind == "fine"
    assert (
        why_unanswered(ARM, requests) == f"`{ARM}` was never requested; the app used `gpt-4o-mini`"
    )


@pytest.mark.parametrize(
    ("model", "answer", "names"),
    [
        (ARM, ok(answered="gpt-4o-2024-08-06"), ("gpt-4o-2024-08-06",)),
        (ARM, ok(answered=None), ()),
        (ARM, ok(answered="m.gguf"), ("m.gguf",)),
        ("azure/gpt-4o", ok("prod", answered="gpt-4o-2024-08-06"), ("gpt-4o-2024-08-06",)),
        ("azure/gpt-4", ok("gpt-4", answered="gpt-4o"), ("gpt-4o",)),
        ("local/mine", ok(None, answered="m.gguf"), ("m.gguf",)),
    ],
)
def test_other_names_and_other_models_are_reported_and_not_refused(model, answer, names):
    assert model_use(model, [EMBEDDING, answer]) == (True, names, (EMBEDDING.answered,))
    assert classify(model, [EMBEDDING, answer]).kind == "fine"


def test_with_nothing_observed_the_model_is_unknown_and_not_wrong():
    assert model_use(ARM, []) == (False, (), ())
    assert classify(ARM, []).kind == "fine"


def test_tokens_add_up_only_when_every_answer_gave_a_count():
    assert total_tokens([bad(429), ok(), EMBEDDING]) == 25
    assert total_tokens([ok(), ok(output_tokens=None)]) is None
    assert total_tokens([]) is None


def test_a_fault_before_a_handled_rejection_is_over():
    requests = [bad(503), bad(400, "context_length_exceeded"), ok(digest="shorter")]
    assert classify(ARM, requests).kind == "fine"


@pytest.mark.parametrize("given_up", [UNFINISHED, bad(None, TIMED_OUT, digest="slow")])
def test_a_handled_rejection_is_an_answer_beside_a_request_that_was_given_up(given_up):
    assert classify(ARM, [given_up, bad(400, "content_filter")]).kind == "fine"
    assert classify(ARM, [given_up]).kind == "transient"
