import json
import random

import pytest

from scaffolder.apps.messages import Failure
from scaffolder.apps.replies import from_body, from_response

SSE = {"content-type": "text/event-stream; charset=utf-8"}


def sse(*events, end="\n"):
    lines = (each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in events)
    return "".join(f"{line}\n\n" for line in lines).replace("\n", end)


def delta(text, id="0"):
    return {"type": "text-delta", "id": id, "delta": text}


FORMATS = {
    "the AI SDK": delta,
    "chat completions": lambda text: {"choices": [{"index": 0, "delta": {"content": text}}]},
    "Responses": lambda text: {"type": "response.output_text.delta", "delta": text},
    "Anthropic": lambda text: {
        "type": "content_block_delta",
        "delta": {"type": "text_delta", "text": text},
    },
    "Gemini": lambda text: {"candidates": [{"content": {"parts": [{"text": text}]}}]},
    "AG-UI": lambda text: {"type": "TEXT_MESSAGE_CONTENT", "delta": text},
    "a field": lambda text: {"token": text},
    "a typed field": lambda text: {"type": "chunk", "content": text},
    "JSON text": lambda text: f"data: {json.dumps(text)}",
    "plain text": lambda text: "\n".join(f"data: {line}" for line in text.split("\n")),
}
NOISE = [": keep alive", {"type": "status", "text": "Searching"}, {"type": "new", "count": 2}]


@pytest.mark.parametrize("form", FORMATS)
def test_a_stream_gives_its_text_however_it_is_cut(form):
    rng, text = random.Random(2), "Use code\n\n STAFF-90, é 😀 42 data: x\u2028."
    for _ in range(30):
        cuts = sorted(rng.sample(range(1, len(text)), rng.randrange(1, 12)))
        events = [FORMATS[form](text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        events.insert(rng.randrange(len(events)), rng.choice(NOISE))
        body = sse(*events, "data: [DONE]", end=rng.choice(["\n", "\r\n"]))
        assert json.loads(from_body(body, rng.choice([SSE, {}]))) == text


@pytest.mark.parametrize(
    ("body", "headers", "output"),
    [
        (sse({"type": "reasoning-delta", "delta": "Hm"}, delta("a")), SSE, "a"),
        (sse(delta("a"), delta("c", "1"), delta("b")), SSE, "abc"),
        (
            sse(delta("a"), {"type": "start-step"}, delta("x", "1"), {"type": "reset-step"}),
            SSE,
            "a",
        ),
        (sse(delta("a"), {"type": "tool-output-error", "errorText": "down"}), SSE, "a"),
        (sse({"type": "start-step"}, {"type": "tool-input-available"}), SSE, ""),
        (sse(delta('{"team"'), delta(': "a"}')), SSE, {"team": "a"}),
        (sse(delta("\ud83d"), delta("\ude00")), SSE, "😀"),
        (sse("data: a", "data:  b", "event: end\ndata: Bye"), SSE, "a b"),
        ('f:{"id":1}\n0:"a"\ng:"Hm"\n0:"b"\n', {"x-vercel-ai-data-stream": "v1"}, "ab"),
        ('{"response": "a"}\n{"response": "b"}\n', {"content-type": "application/x-ndjson"}, "ab"),
        (sse({"type": "TEXT_DELTA", "text": "a"}), SSE, "a"),
        (sse({"type": "response.delta", "text": "a"}), SSE, "a"),
        (sse({"token": "a"}, {"token": "b"}, {"type": "final", "text": "ab"}), SSE, "ab"),
        ("bare text", SSE, "bare text"),
        ("data: 12 rows\n", {}, "data: 12 rows"),
    ],
)
def test_only_the_answer_is_kept(body, headers, output):
    assert json.loads(from_body(body, headers)) == output


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (sse(delta("a"), {"type": "error", "errorText": "No quota"}), "error: No quota"),
        (sse("data: a", "event: error\ndata: No quota"), "error: No quota"),
        (sse({"token": "a"}, {"error": {"message": "No quota"}}), "No quota"),
        (sse(delta("a"), {"type": "abort"}), "broken off"),
        (sse(delta("a"), {"type": "speech", "text": "b"}), "not understood"),
        (sse(delta("a"), {"type": "text-replace", "text": "b"}), "not understood"),
        (sse({"choices": [{"message": {"content": "a"}}]}), "not understood"),
        (sse({"words": ["a"]}), "not understood"),
        (sse({"type": "start-step"}, {"type": "data-card", "data": {}}), "`data-card`"),
        (sse({"type": "plan", "text": "a"}, {"type": "say", "text": "b"}), "more than one place"),
        (sse({"text": "a"}, {"text": "ab"}, {"text": "abc"}), "repeat"),
        ("data: a\nb\n\n", "belong to no event"),
    ],
)
def test_an_error_or_an_unknown_format_is_never_text(body, said):
    failure = from_body(body, SSE)
    assert isinstance(failure, Failure) and said in failure.message


def test_the_events_themselves_can_be_asked_for():
    output = from_response("it", 200, SSE, sse('event: card\ndata: {"n": 1}'), as_events=True)
    assert json.loads(output) == [{"event": "card", "data": {"n": 1}}]
