import gzip
import json
from contextvars import Context
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.models.requests import Request
from scaffolder.worker.traffic import exchange, response_reader
from scaffolder.worker.traffic.observer import watch

ASKED = {"model": "m", "messages": []}
GEMINI = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?key=secret"
GEMINI_USAGE = {"promptTokenCount": 9, "cachedContentTokenCount": 4, "totalTokenCount": 20}


def observe(chunks, *, url="/v1/chat/completions", kind="application/json", status=200):
    def call():
        requests = watch()
        seen = exchange.begin(lambda: ("POST", url, ASKED))
        seen.head(SimpleNamespace(status=status, headers={"content-type": kind}))
        for chunk in chunks:
            seen.feed(chunk)
        return Request(**requests[0])

    return Context().run(call)


def encoded(*documents, frame="{}\n"):
    return "".join(frame.format(json.dumps(document)) for document in documents).encode()


def counts(request):
    return request.input_tokens, request.cache_read_tokens, request.output_tokens


@given(text=st.text(), size=st.integers(1, 60), streamed=st.booleans(), zipped=st.booleans())
def test_where_a_body_is_cut_into_chunks_makes_no_difference(text, size, streamed, zipped):
    document = {"model": "m", "text": text, "usage": {"prompt_tokens": 3, "completion_tokens": 4}}
    body = encoded(document, frame="event: x\r\ndata: {}\r\n\r\n" if streamed else "{}")
    body = gzip.compress(body) if zipped else body
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    request = observe(chunks, kind="text/event-stream" if streamed else "application/json")
    assert (request.answered, *counts(request)) == ("m", 3, 0, 4)


NAMES = st.sampled_from(["usage", "error", "model", "type", "response", "code", "input_tokens"])
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.binary() | DOCUMENTS.map(encoded), max_size=3), st.sampled_from(["", "ndjson"]))
def test_no_body_makes_the_observer_raise_or_record_the_wrong_type(chunks, kind):
    request = observe(chunks, kind=kind)
    assert isinstance(request.answered, str | None)
    assert all(isinstance(count, int | None) for count in counts(request))


@pytest.mark.parametrize("streamed", [False, True])
def test_geminis_thinking_counts_as_output(streamed):
    last = {"modelVersion": "gemini-2.5-pro", "usageMetadata": GEMINI_USAGE}
    body = encoded(last, frame="data: {}\n\n") if streamed else encoded([{}, last])
    request = observe([body], url=GEMINI, kind="text/event-stream" if streamed else "")
    assert (request.requested, request.answered) == ("gemini-2.5-pro", "gemini-2.5-pro")
    assert counts(request) == (9, 4, 11)


def test_ollamas_counts_come_on_its_last_line():
    words = {"model": "m", "message": {"content": "hi"}}
    body = encoded(words, {**words, "prompt_eval_count": 8, "eval_count": 2})
    assert counts(observe([body], url="/api/chat", kind="application/x-ndjson")) == (8, 0, 2)


def test_bedrock_names_the_model_in_the_path():
    body = encoded({"usage": {"inputTokens": 5, "cacheReadInputTokens": 3, "outputTokens": 2}})
    request = observe([body], url="/model/amazon.nova-pro-v1%3A0/converse")
    assert (request.requested, *counts(request)) == ("amazon.nova-pro-v1:0", 8, 3, 2)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (
            {"code": 400, "status": "INVALID_ARGUMENT", "message": "API key not valid."},
            "invalid_api_key",
        ),
        ({"code": 429, "status": "RESOURCE_EXHAUSTED"}, "RESOURCE_EXHAUSTED"),
        (
            {"type": "invalid_request_error", "message": "prompt is too long"},
            "context_length_exceeded",
        ),
        ({"code": "the prompt was: hello"}, "error"),
        ("model 'x' not found", "error"),
    ],
)
def test_a_failure_is_kept_as_a_code_and_never_as_prose(error, reason):
    assert observe([encoded({"error": error})], status=400).error == reason


def test_a_body_over_the_limit_has_unknown_usage(monkeypatch):
    monkeypatch.setattr(response_reader, "MAX_BUFFER", 20)
    request = observe([encoded({"model": "m", "usage": {"prompt_tokens": 3}})])
    assert (request.succeeded, request.input_tokens) == (True, None)
