"""From a response to its dollars. The prices are worked out by hand from the providers' lists."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.providers.samples import CHAT_USAGE, USAGE, exchange, facts
from scaffolder.models.prices import cost, cost_without_cache, most_cost, why_unpriced
from scaffolder.models.providers.reading import read_request
from scaffolder.models.requests import Request
from scaffolder.models.usage import total_tokens

OPUS = "claude-opus-4-8"
SAID = [{"message": {"content": "Yes."}}]


def dollars(*pairs):
    """Add up pairs of a count and its price for a million."""
    return pytest.approx(sum(count * price for count, price in pairs) / 1e6)


def chat(model, asked=None, **reply):
    reply = {"model": model, "choices": SAID, "usage": CHAT_USAGE, **reply}
    return facts(exchange({"model": model, **(asked or {})}, reply))


def claude(**usage):
    reply = {"model": OPUS, "content": [], "usage": {**USAGE, **usage}}
    return facts(exchange({"model": OPUS}, reply, "/v1/messages"))


def response(**reply):
    return facts(exchange({"model": "gpt-5.5"}, {"usage": USAGE, **reply}, "/v1/responses"))


@pytest.mark.parametrize(
    ("asked", "served", "prices"),
    [
        (None, "default", (5, 30)),
        (None, "priority", (12.5, 75)),
        ("priority", "default", (5, 30)),
        ("flex", None, (2.5, 15)),
        ("auto", "fast", (12.5, 75)),
    ],
)
def test_the_tier_that_served_a_request_sets_its_price(asked, served, prices):
    request = chat("gpt-5.5", {"service_tier": asked}, service_tier=served)
    assert cost([request]) == dollars(*zip((1000, 100), prices, strict=True))


def test_a_reservation_is_at_the_tier_that_was_asked_for():
    def most(tier):
        asked = {"model": "gpt-5.5", "service_tier": tier, "max_tokens": 10**5}
        return most_cost(read_request(exchange(asked, None)))

    assert most("priority") == pytest.approx(2.5 * most("default"), rel=0.001)
    assert most("novel") is None


def test_a_tier_with_no_listed_price_is_unknown():
    request = chat("gpt-5.5", service_tier="scale")
    assert cost([request]) is None
    assert why_unpriced(request) == "`gpt-5.5` has no list price with `service_tier: scale`"
    on_azure = replace(chat("gpt-5.5", service_tier="novel"), host="x.openai.azure.com")
    assert cost([on_azure]) is cost([claude(inference_geo="mars")]) is None


def test_anthropics_speed_region_and_batches_have_their_prices():
    assert cost([claude(service_tier="standard", inference_geo="global")]) == dollars(
        (1000, 5), (100, 25)
    )
    assert cost([claude(speed="fast")]) == dollars((1000, 10), (100, 50))
    assert cost([claude(inference_geo="us")]) == dollars((1000, 5.5), (100, 27.5))
    assert cost([claude(service_tier="batch")]) == dollars((1000, 2.5), (100, 12.5))


def test_audio_has_its_own_price():
    audio = {
        "prompt_tokens_details": {"audio_tokens": 900},
        "completion_tokens_details": {"audio_tokens": 80},
    }
    request = chat("gpt-audio", usage={**CHAT_USAGE, **audio})
    assert cost([request]) == dollars((100, 2.5), (900, 32), (20, 10), (80, 64))


def test_a_compaction_and_an_advisor_are_billed_beside_the_message():
    passes = [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 3000},
        {"type": "advisor_message", "model": "claude-haiku-4-5", **USAGE},
        {"type": "message", **USAGE},
    ]
    request = claude(iterations=passes)
    assert cost([request]) == dollars((151_000, 5), (3100, 25), (1000, 1), (100, 5))
    assert total_tokens([request]) == 155_200
    assert cost([claude(iterations=[{"type": "novel", **USAGE}])]) is None


def test_a_model_that_declined_is_billed_beside_its_stand_in():
    passes = [
        {"type": "message", "model": OPUS, "input_tokens": 1000, "output_tokens": 10},
        {"type": "fallback_message", "model": "claude-haiku-4-5", **USAGE},
    ]
    assert cost([claude(iterations=passes)]) == dollars((1000, 5), (10, 25), (1000, 1), (100, 5))


def test_the_providers_own_tools_are_billed_or_unknown():
    used = [{"type": "web_search_call"}, {"type": "file_search_call"}]
    assert cost([response(output=used)]) == dollars((1000, 5), (100, 30), (1, 10_000), (1, 2500))
    drawn = response(output=[], tool_usage={"image_gen": {"output_tokens": 4000}})
    assert cost([drawn]) is None
    assert "`tool_usage.image_gen.output_tokens`" in why_unpriced(drawn)


@pytest.mark.parametrize("counts", [(0, 0), (0, 5), (5, 0)])
def test_zero_tokens_for_what_plainly_has_some_is_unknown(counts):
    usage = dict(zip(("prompt_tokens", "completion_tokens"), counts, strict=True))
    request = chat("gpt-4o", usage={**usage, "cost": 0})
    assert cost([request]) is total_tokens([request]) is None


def test_an_empty_answer_may_have_no_tokens():
    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    request = chat("gpt-4o", usage=usage, choices=[{"message": {"content": ""}}])
    assert cost([request]) == dollars((1000, 2.5))


@pytest.mark.parametrize(
    "usage",
    [
        {"queue_time": 0.1, "prompt_time": 0.1, "completion_time": 0.1, "total_time": 0.2},
        {"prompt_cache_hit_tokens": 0, "prompt_cache_miss_tokens": 1000},
        {"num_sources_used": 0, "prompt_tokens_details": {"text_tokens": 1000}},
        {"latency_checkpoint": {"engine_ttft_ms": 30}},
    ],
)
def test_what_other_hosts_add_to_usage_changes_no_price(usage):
    assert cost([chat("gpt-4o", usage={**CHAT_USAGE, **usage})]) == dollars((1000, 2.5), (100, 10))


def test_a_stated_cost_is_believed_whatever_else_the_usage_says():
    for stated in (
        {"cost": 0.25},
        {"cost": {"total_cost": 0.25}},
        {"cost_in_usd_ticks": 25 * 10**8},
    ):
        assert cost([chat("unlisted", usage={**CHAT_USAGE, **stated, "novel": 1})]) == 0.25
    reply = {"finishReason": "stop", "providerMetadata": {"gateway": {"cost": "0.25"}}}
    assert cost([facts(exchange({}, reply, "/v3/ai/language-model"))]) == 0.25


@given(st.integers(0, 500), st.integers(0, 500))
def test_the_cache_changes_the_bill_and_not_the_cost_that_arms_are_compared_on(read, written):
    plain = 1001 - read - written
    cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    request = claude(input_tokens=plain, **cached)
    assert cost([request]) == dollars((plain, 5), (read, 0.5), (written, 6.25), (100, 25))
    assert cost_without_cache([request]) == cost([claude(input_tokens=1001)])


def test_a_stated_cost_with_cached_tokens_is_compared_only_if_the_saving_is_known():
    def compared(stated):
        usage = {**CHAT_USAGE, "prompt_tokens_details": {"cached_tokens": 1000}, "cost": stated}
        return cost_without_cache([chat("gpt-4o", usage=usage)])

    assert compared(0.00225) == dollars((1000, 2.5), (100, 10))
    assert compared(0.003) is None


@pytest.mark.parametrize(("model", "longest"), [("gpt-5-pro", 272_000), ("gpt-6-sol", 128_000)])
def test_a_request_with_no_cap_reserves_the_models_longest_answer(model, longest):
    assert most_cost(Request(model)) == most_cost(Request(model, max_output_tokens=longest)) > 0
