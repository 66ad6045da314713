"""Each provider's wire format, as its SDK reads it. The contents are made up."""

import base64
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.providers.samples import AMAZON, JSON, SSE, amazon
from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.outcome import classify
from scaffolder.models.providers.reading import read_poll, read_request, read_response
from scaffolder.models.usage import finish_reason, total_tokens

ASKED = {"model": "m", "messages": []}
CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/m:streamGenerateContent?alt=sse"


def whole(document):
    return json.dumps(document).encode()


def sse(*documents):
    return [b"data: %b\n\n" % (b"[DONE]" if x == "[DONE]" else whole(x)) for x in documents]


def lines(*documents):
    return [whole(document) + b"\n" for document in documents]


def passed_on(*documents):
    return [amazon("chunk", {"bytes": base64.b64encode(whole(x)).decode()}) for x in documents]


def read(
    url, chunks, kind=JSON, *, status=200, headers=(), asked=ASKED, to_the_end=True, error=None
):
    headers = [("content-type", kind), *dict(headers).items()]
    response = Response(status, headers, b"".join(chunks), is_whole=to_the_end)
    exchange = Exchange(url, whole(asked), response=response, error=error)
    return read_response(read_request(exchange), exchange)


def choice(**fields):
    return {"model": "m", "choices": [{"index": 0, "finish_reason": None, **fields}]}


USAGE = {"input_tokens": 7, "output_tokens": 3}
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"model": "m", "content": [], "usage": USAGE}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hi"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
    {"type": "message_stop"},
]
INTERACTION = {
    "id": "1",
    "model": "m",
    "status": "completed",
    "usage": {"total_input_tokens": 7, "total_output_tokens": 1, "total_thought_tokens": 2},
}
COHERE_USAGE = {
    "billed_units": {"input_tokens": 7.0, "output_tokens": 3.0},
    "tokens": {"input_tokens": 207, "output_tokens": 5},
}
CANDIDATE = {"content": {"role": "model", "parts": [{"text": "hi"}]}}
GEMINI_END = {
    "candidates": [{**CANDIDATE, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 4, "toolUsePromptTokenCount": 3, "totalTokenCount": 10},
}
# Each has its URL, its content type, the events before the answer's end, and the rest.
STREAMS = {
    "chat": (
        *(CHAT, SSE, sse(choice(delta={"content": "hi"}))),
        sse(
            choice(delta={}, finish_reason="stop"),
            {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
            "[DONE]",
        ),
    ),
    "responses": (
        *("/v1/responses", SSE),
        sse(
            {"type": "response.created", "response": {"model": "m", "status": "in_progress"}},
            {"type": "response.mcp_call.completed", "status": "completed"},
        ),
        sse({"type": "response.completed", "response": {"status": "completed", "usage": USAGE}}),
    ),
    "anthropic": ("/v1/messages", SSE, sse(*CLAUDE_EVENTS[:3]), sse(*CLAUDE_EVENTS[3:])),
    "gemini": (GEMINI, SSE, sse({"candidates": [CANDIDATE]}), sse(GEMINI_END)),
    "gemini list": (
        GEMINI,
        JSON,
        [b"[" + whole({"candidates": []})],
        [b",%b]" % whole(GEMINI_END)],
    ),
    "interactions": (
        *("/v1beta/interactions", SSE),
        sse(
            {
                "event_type": "interaction.created",
                "interaction": {"id": "1", "status": "in_progress"},
            },
            {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "hi"}},
        ),
        sse({"event_type": "interaction.completed", "interaction": INTERACTION}, "[DONE]"),
    ),
    "cohere": (
        *("/v2/chat", SSE),
        sse({"type": "content-delta", "delta": {"message": {"content": {"text": "hi"}}}}),
        sse({"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": COHERE_USAGE}}),
    ),
    "cohere 1": (
        *("/v1/chat", "application/stream+json"),
        lines({"event_type": "text-generation", "text": "hi"}),
        lines(
            {
                "event_type": "stream-end",
                "finish_reason": "COMPLETE",
                "response": {"text": "hi", "meta": COHERE_USAGE},
            }
        ),
    ),
    "ollama": (
        *("/api/chat", "application/x-ndjson", lines({"model": "m", "done": False})),
        lines({"model": "m", "done": True, "prompt_eval_count": 7, "eval_count": 3}),
    ),
    "converse": (
        *("/model/m/converse-stream", AMAZON),
        [amazon("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "hi"}})],
        [
            amazon("messageStop", {"stopReason": "end_turn"}),
            amazon("metadata", {"usage": {"inputTokens": 7, "outputTokens": 3}}),
        ],
    ),
    "claude on bedrock": (
        *("/model/m/invoke-with-response-stream", AMAZON),
        *(passed_on(*CLAUDE_EVENTS[:3]), passed_on(*CLAUDE_EVENTS[3:])),
    ),
    "llama on bedrock": (
        *("/model/m/invoke-with-response-stream", AMAZON, passed_on({"generation": "hi"})),
        passed_on(
            {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 3}}
        ),
    ),
}
every_stream = pytest.mark.parametrize("name", STREAMS)


@every_stream
def test_a_stream_gives_its_usage(name):
    url, kind, start, rest = STREAMS[name]
    request = read(url, start + rest, kind)
    assert (request.error, request.input_tokens, request.output_tokens) == (None, 7, 3)
    assert request.is_complete


@given(name=st.sampled_from(list(STREAMS)), share=st.floats(0, 1))
def test_a_stream_that_is_left_anywhere_has_its_whole_usage_or_none(name, share):
    url, kind, start, rest = STREAMS[name]
    body = b"".join(start + rest)
    request = read(url, [body[: round(len(body) * share)]], kind, to_the_end=False)
    assert request.error is None
    assert total_tokens([request]) in (None, 10)


def test_a_clients_exception_counts_even_after_the_answers_last_event():
    url, kind, start, rest = STREAMS["chat"]
    early, late = (
        read(url, x, kind, to_the_end=False, error="ReadError") for x in (start, start + rest)
    )
    assert (early.error, late.error, late.is_complete) == ("ReadError", "ReadError", True)


@every_stream
def test_a_stream_that_ends_before_its_closing_event_is_retried(name):
    url, kind, start, rest = STREAMS[name]
    assert classify("m", [read(url, start + rest, kind)]).kind == "fine"
    for chunks in ([], start, [*start, rest[0][:20]]):
        outcome = classify("m", [read(url, chunks, kind)])
        assert outcome.kind == "transient"
        assert "the answer broke off, ended early" in outcome.message


def test_a_gateways_done_does_not_stand_in_for_another_apis_closing_event():
    url, kind, start, _ = STREAMS["responses"]
    assert read(url, start + sse("[DONE]"), kind, to_the_end=False).failed


@every_stream
def test_an_app_may_stop_reading_early(name):
    url, kind, start, _ = STREAMS[name]
    assert classify("m", [read(url, start, kind, to_the_end=False)]).kind == "fine"


@pytest.mark.parametrize("kind", [SSE, "text/plain"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_stream_needs_no_label_and_no_last_newline(kind, newline):
    url, _, start, rest = STREAMS["gemini"]
    request = read(url, [b"".join(start + rest).strip().replace(b"\n", newline)], kind)
    assert (request.error, request.output_tokens) == (None, 3)


def test_a_stream_of_several_answers_must_end_them_all():
    one = sse(choice(delta={}, finish_reason="stop"))
    asked = {**ASKED, "n": 2, "max_tokens": 50}
    assert read(CHAT, one, SSE, asked=asked).failed
    both = read(CHAT, one * 2, SSE, asked=asked)
    assert (both.failed, both.max_output_tokens) == (False, 100)


def test_a_body_compressed_in_an_unknown_way_is_no_fault():
    body = zlib.compress(whole(choice()))
    assert read(CHAT, [body], headers={"content-encoding": "deflate"}).succeeded


@pytest.mark.parametrize(
    ("url", "document", "kind"),
    [
        (CHAT, choice(finish_reason="error"), "transient"),
        (CHAT, choice(finish_reason="insufficient_system_resource"), "transient"),
        (CHAT, choice(finish_reason="stop", error={"code": 502, "message": "Down"}), "transient"),
        (CHAT, choice(finish_reason="error", error={"code": 400}), "rejected"),
        (CHAT, {"error": {"code": 402}}, "refused"),
        ("/v1/responses", {"status": "failed", "error": None}, "transient"),
        ("/v1beta/interactions", {"status": "failed", "errors": [{"code": "x"}]}, "transient"),
        ("/v2/chat", {"finish_reason": "ERROR"}, "transient"),
        ("/v2/chat", {"finish_reason": "TIMEOUT"}, "transient"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_that_finishes_with_an_error_is_not_scored(url, document, kind, streamed):
    request = read(url, sse(document), SSE) if streamed else read(url, [whole(document)])
    assert classify("m", [request], ["KeyError"]).kind == kind


@pytest.mark.parametrize(
    ("url", "document", "reason"),
    [
        (CHAT, choice(finish_reason="tool_calls"), "stop"),
        (CHAT, choice(finish_reason="length"), "length"),
        (CHAT, choice(finish_reason="content_filter"), "refusal"),
        (CHAT, choice(finish_reason="stop", message={"refusal": "No."}), "refusal"),
        ("/v1/responses", {"status": "incomplete"}, "length"),
        (
            "/v1/responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "refusal",
        ),
        ("/v1/responses", {"output": [{"content": [{"type": "refusal"}]}]}, "refusal"),
        ("/v1/messages", {"stop_reason": "max_tokens"}, "length"),
        ("/v1/messages", {"stop_reason": "refusal"}, "refusal"),
        (GEMINI, {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "length"),
        (GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}, "refusal"),
        ("/v1beta/interactions", {"status": "incomplete"}, "length"),
        ("/v2/chat", {"finish_reason": "MAX_TOKENS"}, "length"),
        ("/api/chat", {"done": True, "done_reason": "length"}, "length"),
        ("/model/m/converse", {"stopReason": "guardrail_intervened"}, "refusal"),
        ("/model/m/invoke", {"results": [{"completionReason": "LENGTH"}]}, "length"),
    ],
)
def test_an_answer_cut_by_its_cap_or_refused_is_scored_and_marked(url, document, reason):
    requests = [read(url, [whole(document)])]
    assert (classify("m", requests).kind, finish_reason(requests)) == ("fine", reason)


@pytest.mark.parametrize(
    ("name", "kind", "limited"),
    [
        ("throttlingException", "transient", True),
        ("modelStreamErrorException", "transient", False),
        ("validationException", "rejected", False),
    ],
)
def test_bedrocks_exception_in_mid_stream_decides(name, kind, limited):
    url, _, start, _ = STREAMS["converse"]
    chunks = [*start, amazon(name, {"message": "No."}, "exception")]
    outcome = classify("m", [read(url, chunks, AMAZON, to_the_end=False)], ["EventStreamError"])
    assert (outcome.kind, outcome.rate_limited) == (kind, limited)


def test_geminis_error_in_mid_stream_spans_lines():
    error = json.dumps({"error": {"code": 503, "status": "UNAVAILABLE"}}, indent=2).encode()
    request = read(GEMINI, [*STREAMS["gemini"][2], error + b"\n"], SSE, to_the_end=False)
    assert request.error == "UNAVAILABLE"


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "58s"}


@pytest.mark.parametrize(
    ("url", "status", "body", "headers", "expected"),
    [
        (GEMINI, 429, {"error": {"code": 429, "details": [RETRY_INFO]}}, {}, ("transient", 58)),
        (CHAT, 429, [{"error": {"message": "Please retry in 7.5s."}}], {}, ("transient", 7.5)),
        ("/v2/chat", 429, {"message": "Too many requests"}, {}, ("transient", None)),
        ("/v2/rerank", 401, {"message": "invalid api token"}, {}, ("refused", None)),
        ("/v1beta/interactions", 401, {"error": {"code": 401}}, {}, ("refused", None)),
        (CHAT, 402, {"error": {"code": 402}}, {"retry-after": "3"}, ("transient", 3)),
        (CHAT, 402, {"error": {"code": 402}}, {}, ("refused", None)),
        (
            *("/model/m/converse", 400, {"message": "Later."}),
            *({"x-amzn-errortype": "ThrottlingException:http://internal"}, ("transient", None)),
        ),
    ],
)
def test_a_swallowed_failure_is_waited_out_or_stops_the_run(url, status, body, headers, expected):
    outcome = classify("m", [read(url, [whole(body)], status=status, headers=headers)])
    assert (outcome.kind, outcome.retry_after) == expected


@pytest.mark.parametrize(("completion", "total"), [(10, 5110), (5010, 5110), (10, None)])
def test_reasoning_counts_once_inside_the_completion_or_beside_it(completion, total):
    usage = {"prompt_tokens": 100, "completion_tokens": completion, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 5000}
    assert total_tokens([read(CHAT, [whole({"usage": usage})])]) == 5110


def test_what_is_billed_beside_tokens_is_read():
    usage = {
        **USAGE,
        "cache_creation_input_tokens": 100,
        "cache_creation": {"ephemeral_1h_input_tokens": 60, "ephemeral_5m_input_tokens": 40},
        "server_tool_use": {"web_search_requests": 5},
    }
    claude = read("/v1/messages", [whole({"usage": usage})])
    assert (claude.input_tokens, claude.cache_write_1h_tokens, claude.web_searches) == (107, 60, 5)
    own_key = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    costs = [read(CHAT, [whole({"usage": x})]).reported_cost for x in ({"cost": 0.25}, own_key)]
    assert costs == [0.25, 5.25]


@pytest.mark.parametrize(
    ("url", "document", "tokens"),
    [
        ("/v1beta/models/e:batchEmbedContents", {"embeddings": [{"values": [1]}]}, None),
        (
            "/v1/publishers/google/models/text-embedding-005:predict",
            {"predictions": [{"embeddings": {"statistics": {"token_count": 2}}}] * 2},
            4,
        ),
        ("/model/amazon.titan-embed-text-v2%3A0/invoke", {"inputTextTokenCount": 4}, 4),
        ("/v2/embed", {"meta": {"billed_units": {"input_tokens": 4}}}, 4),
        ("/v2/rerank", {"results": [], "meta": {"billed_units": {"search_units": 1}}}, None),
    ],
)
def test_a_call_that_only_searches_is_no_error(url, document, tokens):
    request = read(url, [whole(document)])
    assert (classify("openai/gpt-4o", [request]).kind, total_tokens([request])) == ("fine", tokens)


@pytest.mark.parametrize(
    ("url", "body", "seen"),
    [
        ("https://api.openai.com/v1/videos", None, True),
        ("https://generativelanguage.googleapis.com/v1beta/decisions", {}, True),
        ("http://gateway:81/v1/new", {"model": "mine"}, True),
        ("http://other/v1/new", {"model": "gpt-9"}, True),
        ("http://other/v1/audio/transcriptions", b"--form", True),
        ("http://gateway:81/orders", {"id": 1}, False),
        ("http://other/v1/cars", {"model": "Corolla"}, False),
        ("https://api.anthropic.com/v1/messages/count_tokens", ASKED, False),
        ("https://api.openai.com/v1/traces/ingest", {}, False),
    ],
)
def test_a_request_of_unknown_shape_counts_if_it_goes_to_a_model(url, body, seen):
    reading = read_request(
        Exchange(url, body if isinstance(body, bytes) else whole(body)), {"gateway:81"}
    )
    assert (reading and reading.task) == ("unknown" if seen else None)


def test_a_request_of_unknown_shape_leaves_the_usage_unknown_and_can_fail():
    url = "https://api.openai.com/v1/new"
    known, unknown = (read(x, [whole({"usage": USAGE})]) for x in (CHAT, url))
    assert (total_tokens([known]), total_tokens([known, unknown])) == (10, None)
    outcome = classify("m", [known, read(url, [], status=401)])
    assert outcome.kind == "refused"
    assert "at api.openai.com" in outcome.message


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
        ({"code": "invalid_base64_image"}, "invalid_base64_image"),
        ({"code": "the prompt was: hello"}, "error"),
        ("model 'x' not found", "error"),
    ],
)
def test_a_failure_is_kept_as_a_code_and_never_as_prose(error, reason):
    assert read(CHAT, [whole({"error": error})], status=400).error == reason


def test_geminis_thinking_counts_as_output():
    usage = {"promptTokenCount": 9, "cachedContentTokenCount": 4, "totalTokenCount": 20}
    request = read(GEMINI, [whole({"modelVersion": "gemini-2.5-pro", "usageMetadata": usage})])
    assert (request.requested, request.answered) == ("m", "gemini-2.5-pro")
    assert (request.input_tokens, request.cache_read_tokens, request.output_tokens) == (9, 4, 11)


def test_bedrock_names_the_model_in_the_path_and_may_count_in_headers():
    body = whole(
        {"output": {}, "usage": {"inputTokens": 5, "cacheReadInputTokens": 3, "outputTokens": 2}}
    )
    nova = read("/model/amazon.nova-pro-v1%3A0/converse", [body])
    assert (nova.requested, nova.input_tokens, nova.cache_read_tokens) == (
        "amazon.nova-pro-v1:0",
        8,
        3,
    )
    headers = {"X-Amzn-Bedrock-Input-Token-Count": "12", "X-Amzn-Bedrock-Output-Token-Count": "3"}
    mistral = read("/model/mistral.m/invoke", [whole({"outputs": []})], headers=headers)
    assert total_tokens([mistral]) == 15


def test_vercels_gateway_names_the_model_in_a_header():
    url, headers = (
        "http://gateway/v3/ai/language-model",
        [("AI-Language-Model-Id", "openai/gpt-4o")],
    )
    request = read_request(
        Exchange(url, whole({"prompt": [], "maxOutputTokens": 9}), headers=headers)
    )
    assert (request.requested, request.task, request.max_output_tokens) == (
        "openai/gpt-4o",
        "generation",
        9,
    )


def said(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"model": "gpt-4o-search-preview"}, True),
        ({"model": "sonar-pro"}, True),
        ({"model": "openai/gpt-4o:online"}, True),
        ({"web_search_options": {}}, True),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, True),
        ({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}, True),
        ({"tools": [{"googleSearch": {}}]}, True),
        ({"prompt": {"id": "pmpt_1"}}, True),
        ({"conversation": "conv_1"}, True),
        (said({"type": "file", "file": {"file_id": "file-1"}}), True),
        (said({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}), True),
        (said({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}), False),
        (said({"type": "text", "text": "https://example.com"}), False),
        (said({"type": "tool_use", "input": {"url": "https://example.com"}}), False),
        ({"tools": [{"type": "function", "function": {"name": "web_search"}}]}, False),
        (
            {"tools": [{"name": "web_search", "input_schema": {"file_id": {"type": "string"}}}]},
            False,
        ),
        ({"previous_response_id": "resp_1"}, False),
        ({"background": False, "plugins": []}, False),
    ],
)
def test_a_request_says_whether_the_provider_looks_something_up(fields, expected):
    reading = read_request(
        Exchange("/v1/responses", whole({"model": "m", "input": "hi", **fields}))
    )
    assert reading.provider_lookup is expected


def test_a_background_job_ends_as_its_poll_says():
    def polled(path, code=200, **state):
        response = Response(code, body=whole({"id": "resp_1", **state}))
        return read_poll(job, Exchange(path, b"", response=response, method="GET"))

    job = read("/v1/responses", [whole({"id": "resp_1", "status": "queued"})])
    assert (job.is_pending, total_tokens([job])) == (True, None)
    path = "/v1/responses/resp_1"
    assert polled(path, status="in_progress") == polled(path, 500) == job
    assert polled(f"{path}/input_items", id=None, data=[]).is_pending
    done = polled(path, status="completed", usage=USAGE)
    assert (done.is_pending, total_tokens([done])) == (False, 10)
    assert polled(path, status="failed", error={"code": "server_error"}).error == "server_error"
