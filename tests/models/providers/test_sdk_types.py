"""Hold the readers against the installed SDKs' types, so that an upgrade shows what is new."""

from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

import pytest
from pydantic import BaseModel

from models.providers.samples import anthropic, chat, exchange, facts
from models.providers.sdks import accumulated, sdk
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


def samples(union):
    """One of each of the union's types."""
    assert members(union)
    return map(filled, members(union))


def test_every_block_of_anthropics_is_understood():
    for block in samples(sdk("anthropic.types.beta").BetaContentBlock):
        step = reply_to({"content": [block]}, "/v1/messages")
        assert step.unknown is None, block
        assert len(step.tool_calls) == ("input" in block), block
        text = {"text": "x", "container_upload": "[file]"}.get(block["type"], "")
        assert step.text == text, block


def test_every_delta_of_anthropics_is_understood():
    block = {"type": "tool_use", "name": "find"}
    for delta in samples(sdk("anthropic.types.beta").BetaRawContentBlockDelta):
        events = [
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "message_stop"},
        ]
        assert reply_to(events, "/v1/messages").unknown is None, delta


def test_every_item_of_openais_is_understood():
    for item in samples(sdk("openai.types.responses").ResponseOutputItem):
        step = reply_to({"output": [item]}, "/v1/responses")
        assert step.unknown is None, item
        is_call = item["type"].endswith(("_call", "program", "approval_request"))
        assert len(step.tool_calls) == is_call, item
        assert step.text == "x" * (item["type"] == "message"), item


def test_only_tools_with_an_unlisted_fee_make_the_cost_unknown():
    for item in samples(sdk("openai.types.responses").ResponseOutputItem):
        request = facts(exchange({"input": "x"}, {"output": [item]}, "/v1/responses"))
        has_fee = item["type"] in ("image_generation_call", "code_interpreter_call")
        assert bool(request.unpriced) == has_fee, item


def test_every_field_of_a_chat_message_is_understood():
    message = filled(sdk("openai.types.chat").ChatCompletionMessage)
    step = reply_to({"choices": [{"message": message}]}, "/chat/completions")
    assert (step.unknown, len(step.tool_calls)) == (None, 1)


@pytest.mark.parametrize(
    ("module", "kind", "path", "unpriced"),
    [
        ("openai.types", "CompletionUsage", "/v1/chat/completions", None),
        ("anthropic.types.beta", "BetaUsage", "/v1/messages", None),
        # genai-prices has no price for twelve hours in the cache.
        (
            *("openai.types.responses", "ResponseUsage", "/v1/responses"),
            "usage.input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
        ),
    ],
)
def test_every_field_of_usage_is_understood(module, kind, path, unpriced):
    usage = filled(getattr(sdk(module), kind))
    assert facts(exchange({}, {"usage": usage}, path)).unpriced == unpriced


def test_the_chat_samples_are_what_the_sdk_accepts():
    types = sdk("openai.types.chat")
    assert all(types.ChatCompletion.model_validate(each).usage for each in chat(False)[1])
    assert all(types.ChatCompletionChunk.model_validate(x).id for own in chat(True)[1] for x in own)


def test_anthropics_stream_reads_as_the_sdk_puts_it_together():
    for events in anthropic(True)[1]:
        for event in events:
            if event.get("content_block", {}).get("type") == "thinking":
                event["content_block"]["signature"] = ""
        whole, streamed = (exchange({}, x, "/v1/messages") for x in (accumulated(events), events))
        assert (read_steps([whole]), facts(whole)) == (read_steps([streamed]), facts(streamed))


def test_a_failed_response_is_tried_again_only_if_that_can_help():
    codes = get_args(sdk("openai.types.responses").ResponseError.model_fields["code"].annotation)
    assert codes
    for code in codes:
        response = {"status": "failed", "error": {"code": code}}
        event = {"type": "response.failed", "response": response}
        outcome = classify(None, [facts(exchange({}, [event], "/v1/responses"))], ["RuntimeError"])
        passes = code in ("server_error", "rate_limit_exceeded", "vector_store_timeout")
        assert outcome.kind == ("transient" if passes else "rejected"), code
