"""One conversation in every provider's format, whole and streamed, must read the same."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.providers.samples import (
    ANSWER,
    CALLS,
    CHAT_REQUESTS,
    JSON,
    OPENING,
    PATHS,
    QUESTION,
    SSE,
    SYSTEM,
    chat,
    chat_stream,
    exchange,
    facts,
    function,
    gemini,
    responses,
)
from scaffolder.models.steps import acts_on_text, read_steps

RESPONSES = "/v1/responses"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("written", PATHS)
def test_every_format_reads_the_same(written, streamed):
    pairs = zip(*written(streamed), strict=True)
    first, last = read_steps([exchange(*pair, PATHS[written]) for pair in pairs])
    assert [call[:3] for call in first.tool_calls] == [("find", *x[1:]) for x in CALLS]
    assert (first.text, last.text, last.tool_calls) == ("", ANSWER, ())
    assert (first.model, first.seconds, first.is_read, last.is_read) == ("m", 0.25, True, True)
    said = [message[:2] for message in last.messages if message.content]
    assert said[:2] == [("system", SYSTEM), ("user", QUESTION)]
    assert sorted(said[2:]) == [("tool", "here"), ("tool", "left")]
    quoted = [call.arguments for message in last.messages for call in message.tool_calls]
    assert quoted == [{"id": 7}, {"id": 8}]


def test_retries_and_embeddings_are_no_steps_and_a_last_failure_is_one():
    requests, replies = chat(False)
    steps = read_steps(
        [
            exchange({"input": "x"}, {"data": []}, task="embedding"),
            exchange(requests[0], None, error="rate_limit_exceeded"),
            exchange(requests[0], replies[0]),
            exchange(requests[0], replies[1]),
            *[exchange(requests[1], None, error="HTTP 500")] * 3,
        ]
    )
    assert [step.error for step in steps] == [None, None, "HTTP 500"]


@pytest.mark.parametrize("id", [None, "call_0"])
def test_a_call_that_repeats_gets_its_own_result_each_time(id):
    called = {"role": "assistant", "tool_calls": [{"id": id, "function": function({})}]}
    messages, exchanges = list(OPENING), []
    for result in ("wait", "wait more", "done", "never sent"):
        exchanges.append(exchange({"messages": messages}, {"choices": [{"message": called}]}))
        messages += [called, {"role": "tool", "tool_call_id": id, "content": result}]
    results = [call.result for step in read_steps(exchanges) for call in step.tool_calls]
    assert results == ["wait", "wait more", "done", None]


def test_the_providers_own_tools_are_calls_too():
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "tides"}}
    remote = {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{broken", "output": "4"}
    [step] = read_steps([exchange({"input": "x"}, {"output": [search, remote]}, RESPONSES)])
    assert [call[:3] for call in step.tool_calls] == [
        ("web_search", {"query": "tides"}, None),
        ("roll", "{broken", "4"),
    ]


def test_an_image_is_a_mark_and_a_document_is_its_text():
    content = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "file", "file": {"file_data": "AAAA"}},
        {"type": "document", "source": {"type": "text", "data": "Open at nine."}},
    ]
    [step] = read_steps([exchange({"messages": [{"role": "user", "content": content}]}, None)])
    assert step.messages[0].content == "[image]\n[file]\nOpen at nine."


@pytest.mark.parametrize(
    "reply",
    [None, {"answer": "new format"}, {"status": "queued", "output": []}, ("text/plain", b"\xff")],
)
def test_a_reply_that_cannot_be_read_is_not_taken_for_one_without_calls(reply):
    [step] = read_steps([exchange({"messages": OPENING}, reply)])
    assert not step.is_read


def reply_to(reply, path, request=None):
    [step] = read_steps([exchange(request or {}, reply, path)])
    return step


def named(steps):
    return [call[:3] for step in steps for call in step.tool_calls]


def piece(index, id=None, name=None, text=""):
    return {
        "tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": text}}]
    }


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    calls=st.lists(
        st.tuples(st.sampled_from(["find", "pay"]), st.integers(1, 4)), min_size=1, max_size=3
    ),
    index=st.sampled_from(["call", "piece", "zero", "none"]),
    id=st.sampled_from(["first", "every", "shared", "piece", "none"]),
    name=st.sampled_from(["first", "every", "last"]),
)
def test_streamed_calls_are_right_or_unknown_however_a_host_labels_them(calls, index, id, name):
    pieces, expected = [], []
    for n, (tool, parts) in enumerate(calls):
        expected.append((tool, {"n": {"m": n}}, None))
        text = json.dumps(expected[-1][1])
        cuts = [0, *[3, 6, 9][: parts - 1], len(text)]
        for k in range(parts):
            ids = {
                "first": f"c{n}" * (k == 0),
                "every": f"c{n}",
                "shared": "c",
                "piece": f"c{n}{k}",
            }
            has_name = {"first": k == 0, "every": True, "last": k == parts - 1}[name]
            at = {"call": n, "piece": len(pieces), "zero": 0}.get(index)
            pieces.append(piece(at, ids.get(id), tool * has_name, text[cuts[k] : cuts[k + 1]]))
    step = reply_to(chat_stream(pieces), "/v1/chat/completions")
    assert not step.is_read or named([step]) == expected
    is_usual = id != "piece" if name == "first" else index == "call" and id in ("first", "every")
    assert step.is_read or not is_usual


def test_arguments_that_the_model_broke_stay_text():
    stream = chat_stream([piece(0, "a", "find", "{bro"), piece(0, text="ken")])
    assert named([reply_to(stream, "/v1/chat/completions")]) == [("find", "{broken", None)]


def test_anthropics_first_event_may_hold_a_call_and_an_unfinished_block_is_none():
    use = {"type": "tool_use", "id": "a", "name": "route", "input": {"to": "billing"}}
    events = [
        {"type": "message_start", "message": {"content": [use]}},
        {"type": "content_block_start", "index": 1, "content_block": {**use, "id": "b"}},
        {"type": "content_block_stop", "index": 1, "incomplete": True},
        {"type": "message_stop"},
    ]
    assert named([reply_to(events, "/v1/messages")]) == [("route", {"to": "billing"}, None)]


def test_a_compactions_summary_is_no_part_of_the_answer():
    content = [{"type": "compaction", "content": "So far."}, {"type": "text", "text": "Yes."}]
    assert reply_to({"content": content}, "/v1/messages").text == "Yes."


def test_geminis_code_and_its_own_tools_are_calls():
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1 + 1"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}},
        {"toolCall": {"id": "t", "toolType": "URL_CONTEXT", "args": {"urls": ["u"]}}},
        {"toolResponse": {"id": "t", "response": {"output": "page"}}},
        {"text": "Two.", "thoughtSignature": "x"},
    ]
    step = reply_to({"candidates": [{"content": {"parts": parts}}]}, PATHS[gemini])
    assert step.text == "Two."
    assert named([step]) == [
        ("code_execution", {"language": "PYTHON", "code": "1 + 1"}, "2"),
        ("url_context", {"urls": ["u"]}, "page"),
    ]


@pytest.mark.parametrize("approved", [True, False])
def test_a_call_that_waits_for_approval_is_one_call(approved):
    asked = {"type": "mcp_approval_request", "id": "ap", "name": "pay", "arguments": "{}"}
    ran = {**asked, "type": "mcp_call", "id": "m", "approval_request_id": "ap", "error": "Down."}
    answer = {"type": "mcp_approval_response", "approval_request_id": "ap", "approve": approved}
    later = {"input": [answer], "previous_response_id": "r"}
    steps = read_steps(
        [
            exchange({"input": "x"}, {"id": "r", "output": [asked]}, RESPONSES),
            exchange(later, {"output": [ran] * approved}, RESPONSES),
        ]
    )
    assert named(steps) == [("pay", {}, "Down." if approved else "denied")]


def test_a_job_in_the_background_is_read_from_its_last_poll():
    (request, _), (done, _) = responses(False)
    queued = {**done, "status": "queued", "output": []}
    polls = [exchange({}, x, f"{RESPONSES}/resp_1", task="tool") for x in (queued, done)]
    started = exchange(request, queued, RESPONSES)
    assert len(named(read_steps([started, *polls]))) == 2
    assert not read_steps([started, polls[0]])[0].is_read


def test_history_that_only_the_provider_has_is_marked():
    step = reply_to({"output": []}, RESPONSES, {"input": "x", "previous_response_id": "old"})
    assert [bool(message.unknown) for message in step.messages] == [True, False]


def test_a_stream_that_the_app_left_is_unknown_and_one_that_broke_and_was_sent_again_is_no_step():
    (request, _), (stream, _) = chat(True)
    half, whole = exchange(request, stream[:2]), exchange(request, stream)
    assert not read_steps([half])[0].is_read
    assert len(read_steps([half._replace(error="ReadError"), whole])) == 1


_NAMES = "messages input role content type choices delta message tool_calls function id index name"
_NAMES += " output candidates parts functionCall arguments tool_call_id text"
_NAMES += " call_id response usage error model"
_DOCUMENTS = st.recursive(
    st.sampled_from([None, 1, "", "tool", "assistant", "function_call", "message_stop"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(_NAMES.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_DOCUMENTS, _DOCUMENTS, st.sampled_from(list(PATHS.values())), st.booleans())
def test_no_body_makes_a_reader_raise(request, reply, path, streamed):
    called = exchange(CHAT_REQUESTS[0], chat(False)[1][0])
    body = (SSE, b"data: %b\n\n") if streamed else (JSON, b"%b")
    sent = {name: [request] for name in ("messages", "input", "contents", "prompt")}
    odd = exchange(sent, (body[0], body[1] % json.dumps(reply).encode()), path)
    assert len(read_steps([called, odd])) == 2
    read = facts(odd)
    assert isinstance(read.answered, str | None)
    assert isinstance(read.input_tokens, int | None)


def test_a_service_called_after_a_reply_is_unexplained_only_if_no_tool_was_offered():
    def acts(request, *order):
        made = {
            "model": exchange(request, chat(False)[1][1]),
            "service": exchange({}, {}, "/refunds", task="tool"),
            "count": exchange({}, {}, "/v1/messages/count_tokens", task="tool"),
        }
        exchanges = [made[name] for name in order]
        return acts_on_text(exchanges, read_steps(exchanges))

    assert acts(CHAT_REQUESTS[0], "model", "service")
    assert not acts(CHAT_REQUESTS[0], "service", "model", "count")
    assert not acts({**CHAT_REQUESTS[0], "tools": [{"type": "function"}]}, "model", "service")
