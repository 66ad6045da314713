import subprocess
import sys
from dataclasses import replace

import pytest

from scaffolder.models.prices import cost, most_cost, rates
from scaffolder.models.requests import Request


def answer(model, **fields):
    request = Request(model, model, status=200, input_tokens=1000, output_tokens=100)
    return replace(request, **fields)


def test_tokens_are_charged_at_the_list_price_of_the_model_that_answered():
    request = answer("gpt-4o", answered="gpt-4o-2024-08-06")
    assert cost([request, request], "openai/gpt-4o") == pytest.approx(2 * (0.0025 + 0.001))


def test_cached_tokens_have_their_own_prices():
    request = answer("claude-haiku-4-5", cache_read_tokens=600, cache_write_tokens=200)
    assert cost([request]) == pytest.approx((200 * 1 + 600 * 0.1 + 200 * 1.25 + 100 * 5) / 1e6)


def test_a_long_input_is_charged_at_the_higher_rate():
    short, long = (answer("claude-sonnet-4-5", input_tokens=n) for n in (100_000, 300_000))
    assert cost([short]) == pytest.approx(0.3 + 0.0015)
    assert cost([long]) == pytest.approx(1.8 + 0.00225)


def test_an_hour_in_the_cache_and_web_searches_have_their_own_prices():
    hour = {"cache_write_tokens": 100_000, "cache_write_1h_tokens": 100_000}
    written = answer("claude-sonnet-4-5", input_tokens=100_000, output_tokens=0, **hour)
    assert cost([written]) == pytest.approx(0.60)
    searched = answer("claude-sonnet-4-5", input_tokens=3500, web_searches=5)
    assert cost([searched]) == pytest.approx(0.062)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("google/gemini-2.5-flash", "gemini-2.5-flash"),
        ("vertex_ai/gemini-2.5-flash", "gemini-2.5-flash"),
        ("bedrock/converse/us.amazon.nova-lite-v1:0", "us.amazon.nova-lite-v1:0"),
        ("openrouter/openai/gpt-4o-mini", "openai/gpt-4o-mini"),
        ("xai/grok-4", "grok-4"),
        ("azure/gpt-4o", "gpt-4o"),
        ("openai/text-embedding-3-small", "text-embedding-3-small"),
    ],
)
def test_every_way_to_name_a_provider_has_prices(model, name):
    assert rates(model)[0] > 0
    assert cost([answer(name)], model) == pytest.approx(rates(model)[0] + rates(model)[1] / 10)


def test_a_helper_model_is_priced_by_its_name_or_its_address():
    embedding = answer("text-embedding-3-small", output_tokens=0)
    assert cost([embedding], "anthropic/claude-haiku-4-5") == pytest.approx(0.00002)
    hosted = answer("openai/gpt-oss-120b", host="api.groq.com")
    assert cost([hosted], "openai/gpt-4o") == cost([hosted], "groq/openai/gpt-oss-120b") > 0


def test_the_cost_that_a_response_reports_is_believed():
    assert cost([answer("unlisted", reported_cost=0.25)], "openrouter/auto") == 0.25


def test_the_most_that_a_request_could_cost_follows_its_own_cap_or_else_the_models():
    request = Request("gpt-4o-mini", request_bytes=1000)
    assert most_cost(request) == pytest.approx((1000 * 0.15 + 16_384 * 0.6) / 1e6)
    capped = replace(request, max_output_tokens=10)
    assert most_cost(capped) == pytest.approx((1000 * 0.15 + 10 * 0.6) / 1e6)
    cached = replace(capped, requested="claude-haiku-4-5")
    assert most_cost(cached) == pytest.approx((1000 * 2 + 10 * 5) / 1e6)
    assert most_cost(Request("unlisted")) is None
    assert most_cost(replace(request, task="unknown")) is None


def test_the_arms_host_sets_the_price_of_its_own_model_only():
    input, output = rates("groq/openai/gpt-oss-120b")
    requests = [answer("openai/gpt-oss-120b"), answer("gpt-4o")]
    expected = input + output / 10 + 0.0035
    assert cost(requests, "groq/openai/gpt-oss-120b") == pytest.approx(expected)
    assert cost([answer("gpt-4o")], "hosted_vllm/gpt-4o") is None


def test_a_snapshot_newer_than_the_table_costs_what_its_alias_does():
    assert cost([answer("gpt-4o", answered="gpt-4o-2031-01-01")]) == cost([answer("gpt-4o")])


def test_a_request_that_was_turned_away_is_free():
    assert cost([Request("unlisted", status=429, error="HTTP 429")]) == 0
    assert cost([Request("gpt-4o", error="ConnectTimeout")]) == 0


@pytest.mark.parametrize(
    "unknown",
    [
        answer("unlisted"),
        Request("gpt-4o"),
        Request("gpt-4o", error="ReadTimeout"),
        answer("gpt-4o", answered="smollm.gguf"),
        answer("gpt-4o", output_tokens=None),
        answer("gpt-4o", output_tokens=None, error="ReadError"),
        answer("gpt-4o", cache_read_tokens=2000),
    ],
)
def test_one_unknown_makes_the_total_unknown(unknown):
    assert cost([answer("gpt-4o"), unknown]) is None


def test_nothing_observed_is_unknown_and_not_free():
    assert cost([]) is None


def test_the_price_list_is_loaded_only_when_it_is_needed():
    script = "import sys, scaffolder.run.api; print('genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
