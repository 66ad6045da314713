import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.models import ids


@pytest.mark.parametrize(
    ("id", "provider", "bare", "family"),
    [
        ("openai/gpt-4o", "openai", "gpt-4o", "gpt"),
        ("openai:gpt-4o", "openai", "gpt-4o", "gpt"),
        ("o3-mini", "openai", "o3-mini", "gpt"),
        ("claude-haiku-4-5", "anthropic", "claude-haiku-4-5", "claude"),
        ("azure/gpt-35-turbo", "azure", "gpt-35-turbo", "gpt"),
        ("azure/prod", "azure", "prod", None),
        ("openrouter/anthropic/claude-opus-5", "openrouter", "anthropic/claude-opus-5", "claude"),
        ("bedrock/us.meta.llama3-1-8b-v1:0", "bedrock", "us.meta.llama3-1-8b-v1:0", "llama"),
        ("vertex_ai/claude-opus-4@20250514", "vertex_ai", "claude-opus-4@20250514", "claude"),
        ("groq/deepseek-r1-distill-llama-70b", "groq", "deepseek-r1-distill-llama-70b", "deepseek"),
        ("ollama/dolphin", "ollama", "dolphin", None),
        ("mistral:7b", None, "mistral:7b", "mistral"),
        ("gpt-oss-20b", None, "gpt-oss-20b", "gpt"),
        ("Qwen/Qwen2.5-7B", "qwen", "Qwen/Qwen2.5-7B", "qwen"),
        ("all-MiniLM-L6-v2", None, "all-MiniLM-L6-v2", None),
    ],
)
def test_an_id_tells_its_provider_name_and_family(id, provider, bare, family):
    assert (ids.provider(id), ids.bare_name(id), ids.family(id)) == (
        provider,
        bare,
        family,
    )


@pytest.mark.parametrize(
    "name",
    ["gpt", "Claude", "Claude Sonnet", "anthropic/claude-sonnet", "llama", "GPT 4", "OpenAI"],
)
def test_a_family_name_is_not_an_id(name):
    assert ids.is_family_name(name)


@pytest.mark.parametrize(
    "id", ["gpt-4", "o3", "llama3", "ollama/mistral", "deepseek-chat", "openai/model", "azure/prod"]
)
def test_an_id_is_not_a_family_name(id):
    assert not ids.is_family_name(id)


@pytest.mark.parametrize(
    "id", ["openai/gpt-4o", "gpt-5-mini", "claude-haiku-4-5", "mistral/mistral-large-latest"]
)
def test_an_alias_moves(id):
    assert ids.is_moving_alias(id)


@pytest.mark.parametrize(
    "id",
    [
        "openai/gpt-4o-2024-08-06",
        "claude-haiku-4-5-20251001",
        "anthropic/claude-sonnet-4-6",
        "openai/gpt-6-sol",
        "openai/SmolLM2-360M-Instruct",
        "gemini/gemini-2.5-pro",
        "azure/gpt-4o",
        "ollama/llama3:latest",
    ],
)
def test_snapshots_local_models_and_ids_without_snapshots_do_not_move(id):
    assert not ids.is_moving_alias(id)


def test_only_hosted_providers_have_key_variables():
    assert ids.usual_variables("gpt-4o") == ("OPENAI_API_KEY",)
    assert ids.usual_variables("openrouter/openai/gpt-4o") == ("OPENROUTER_API_KEY",)
    assert ids.usual_variables("ollama/llama3") == ids.usual_variables("mine") == ()


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("openai/gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4", "gpt-4-0613", True),
        ("azure/gpt-35-turbo", "gpt-3.5-turbo-0125", True),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", True),
        ("claude-3-5-haiku-latest", "us.anthropic.claude-3-5-haiku-20241022-v1:0", True),
        ("openrouter/anthropic/claude-haiku-4.5", "claude-haiku-4-5@20251001", True),
        ("ollama/llama3", "llama3:latest", True),
        ("openai/SmolLM2-360M", "/models/smollm2-360m.gguf", True),
        ("gpt-4o", "gpt-4o-mini", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4", "gpt-4.1", False),
        ("claude-opus-4", "claude-opus-4-1", False),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", False),
        ("llama3:8b", "llama3:70b", False),
    ],
)
def test_two_names_mean_one_model_only_if_they_differ_by_host_or_alias(one, other, same):
    assert ids.same_model(one, other) == ids.same_model(other, one) == same


@given(st.text(alphabet="gpt4o/:-. @"))
def test_any_text_can_be_asked_about(id):
    assert ids.same_model(id, id)
    assert ids.bare_name(id) in id
    assert not (ids.is_family_name(id) and ids.is_moving_alias(id))


def test_a_router_is_a_moving_alias():
    moving = ["openrouter/auto", "openrouter/openrouter/auto", "openrouter/openai/gpt-4o"]
    assert all(map(ids.is_moving_alias, moving))
    assert not ids.is_moving_alias("openrouter/openai/gpt-4o-2024-08-06")
