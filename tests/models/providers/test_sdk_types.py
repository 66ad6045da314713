"""Hold the readers against the installed SDKs' types, so that an upgrade shows what is new."""

from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

import pytest
from anthropic.lib.streaming._beta_messages import accumulate_event
from anthropic.types import beta as claude
from openai.types import CompletionUsage
from openai.types import responses as openai_responses
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessage
from pydantic import BaseModel, TypeAdapter

from models.providers.samples import anthropic, chat, exchange, facts
from scaffolder.models.outcome import classify
from scaffolder.models.steps import read_steps


def members(union):
    if get_origin(union) is Annotated:
        return members(get_args(union)[0])
    return get_args(union)


def filled(kind, depth=0):
    """Make JSON of a type, with every field set."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        kind.model_rebuild()
        fields = kind.model_fields.items() if depth < 6 else ()
        return {each.alias or name: filled(each.annotation, depth + 1) for name, each in fields}
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return arguments[0]
    if origin is list:
        return [filled(arguments[0], depth + 1)]
    if origin is not dict and arguments:
        return filled(next(each for each in arguments if each is not NoneType), depth)
    return {str: "x", int: 1, float: 1.0, bool: False}.get(kind, {})


def reply_to(reply, path):
    [step] = read_steps([exchange({}, reply, path)])
    return step


def by_name(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


@by_name(members(claude.BetaContentBlock))
def test_every_block_of_anthropics_is_understood(kind):
    block = filled(kind)
    step = reply_to({"content": [block]}, "/v1/messages")
    assert step.unknown is None
    assert len(step.tool_calls) == ("input" in block)
    assert step.text == {"text": "x", "container_upload": "[file]"}.get(block["type"], "")


@by_name(members(claude.BetaRawContentBlockDelta))
def test_every_delta_of_anthropics_is_understood(kind):
    block = {"type": "tool_use", "name": "find"}
    events = [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": filled(kind)},
        {"type": "message_stop"},
    ]
    assert reply_to(events, "/v1/messages").unknown is None


@by_name(members(openai_responses.ResponseOutputItem))
def test_every_item_of_openais_is_understood(kind):
    item = filled(kind)
    step = reply_to({"output": [item]}, "/v1/responses")
    assert step.unknown is None
    is_call = item["type"].endswith(("_call", "program", "approval_request"))
    assert len(step.tool_calls) == is_call
    assert step.text == "x" * (item["type"] == "message")


@by_name(members(openai_responses.ResponseOutputItem))
def test_only_tools_with_an_unlisted_fee_make_the_cost_unknown(kind):
    item = filled(kind)
    request = facts(exchange({"input": "x"}, {"output": [item]}, "/v1/responses"))
    has_fee = item["type"] in ("image_generation_call", "code_interpreter_call")
    assert bool(request.unpriced) == has_fee


def test_every_field_of_a_chat_message_is_understood():
    step = reply_to({"choices": [{"message": filled(ChatCompletionMessage)}]}, "/chat/completions")
    assert (step.unknown, len(step.tool_calls)) == (None, 1)


@pytest.mark.parametrize(
    ("kind", "path", "unpriced"),
    [
        (CompletionUsage, "/v1/chat/completions", None),
        (claude.BetaUsage, "/v1/messages", None),
        # genai-prices has no price for twelve hours in the cache.
        (
            *(openai_responses.ResponseUsage, "/v1/responses"),
            "usage.input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
        ),
    ],
)
def test_every_field_of_usage_is_understood(kind, path, unpriced):
    assert facts(exchange({}, {"usage": filled(kind)}, path)).unpriced == unpriced


def test_the_chat_samples_are_what_the_sdk_accepts():
    assert all(ChatCompletion.model_validate(each).usage for each in chat(False)[1])
    assert all(ChatCompletionChunk.model_validate(x).id for own in chat(True)[1] for x in own)


def test_anthropics_stream_reads_as_the_sdk_puts_it_together():
    for events in anthropic(True)[1]:
        message, buffers = None, {}
        for event in events:
            if event.get("content_block", {}).get("type") == "thinking":
                event["content_block"]["signature"] = ""
            typed = TypeAdapter(claude.BetaRawMessageStreamEvent).validate_python(event)
            message = accumulate_event(
                event=typed, current_snapshot=message, request_headers={}, json_bufs=buffers
            )
        whole, streamed = (exchange({}, x, "/v1/messages") for x in (message.to_dict(), events))
        assert (read_steps([whole]), facts(whole)) == (read_steps([streamed]), facts(streamed))


@pytest.mark.parametrize(
    "code", get_args(openai_responses.ResponseError.model_fields["code"].annotation)
)
def test_a_failed_response_is_tried_again_only_if_that_can_help(code):
    event = {"type": "response.failed", "response": {"status": "failed", "error": {"code": code}}}
    outcome = classify(None, [facts(exchange({}, [event], "/v1/responses"))], ["RuntimeError"])
    passes = code in ("server_error", "rate_limit_exceeded", "vector_store_timeout")
    assert outcome.kind == ("transient" if passes else "rejected")
