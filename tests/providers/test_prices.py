import subprocess
import sys
from dataclasses import replace

import pytest

from scaffolder.providers.prices import cost, rates
from scaffolder.providers.requests import Request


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
    request = answer("gemini-2.5-pro", input_tokens=300_000)
    assert cost([request], "gemini/gemini-2.5-pro") == pytest.approx(0.75 + 0.0015)


def test_the_arms_host_sets_the_price_of_its_own_model_only():
    (host,) = rates("groq/openai/gpt-oss-120b")
    requests = [answer("openai/gpt-oss-120b"), answer("gpt-4o")]
    expected = 1000 * host.input + 100 * host.output + 0.0035
    assert cost(requests, "groq/openai/gpt-oss-120b") == pytest.approx(expected)
    assert cost([answer("gpt-4o")], "hosted_vllm/gpt-4o") is None


def test_a_snapshot_newer_than_the_table_costs_what_its_alias_does():
    assert cost([answer("gpt-4o", answered="gpt-4o-2031-01-01")]) == cost([answer("gpt-4o")])


def test_a_request_that_was_turned_away_is_free():
    assert cost([Request("unlisted", status=429, error="HTTP 429")]) == 0


@pytest.mark.parametrize(
    "unknown",
    [
        answer("unlisted"),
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


def test_prices_load_without_dspy():
    script = (
        "import sys; from scaffolder.providers.prices import rates; "
        "print(bool(rates('gpt-4o')), 'dspy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
