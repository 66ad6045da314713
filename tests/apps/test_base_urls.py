"""The providers' own addresses appear only as values here: nothing is sent."""

import pytest

from scaffolder.apps.base_urls import BaseUrls, Dotenv
from scaffolder.errors import ScaffoldError

DOOR = "http://127.0.0.1:1/token"


def leads_to(name, model="openai/gpt-4o", environment=(), dotenvs=(), path=""):
    """Where a request to the variable's address would be forwarded, or None if it is not ours."""
    urls = BaseUrls(model, dict(environment), dotenvs)
    given = urls.environment(DOOR).get(name, "")
    if not given.startswith(DOOR):
        return None
    number, slash, rest = given.removeprefix(f"{DOOR}/").partition("/")
    return urls.upstream(int(number), slash + rest + path)


def dotenv(path, host, is_near=True):
    return Dotenv(path, {"OPENAI_BASE_URL": f"http://{host}/v1"}, is_near)


def test_an_unset_variable_stands_for_the_providers_own_address():
    assert leads_to("OPENAI_BASE_URL") == "https://api.openai.com/v1"
    for path in ("/messages", "/v1/messages"):  # Vercel's SDK, and Anthropic's.
        found = leads_to("ANTHROPIC_BASE_URL", "anthropic/claude-haiku-4-5", path=path)
        assert found == "https://api.anthropic.com/v1/messages"
    assert leads_to("ANTHROPIC_BASE_URL") is None


@pytest.mark.parametrize(
    ("model", "variables"),
    [
        ("openrouter/openai/gpt-4o", {}),
        ("openai/gpt-4o", {"AZURE_OPENAI_ENDPOINT": "http://azure.test"}),
        ("openai/gpt-4o", {"OPENAI_API_BASE": "http://proxy.test/v1"}),
    ],
)
def test_openais_address_is_not_put_in_where_the_app_goes_elsewhere(model, variables):
    assert leads_to("OPENAI_BASE_URL", model, {"OPENAI_API_KEY": "k", **variables}) is None


def test_a_provider_with_no_variable_is_served_only_if_the_app_uses_it():
    assert BaseUrls("openrouter/openai/gpt-4o", {}, []).origins == ["https://openrouter.ai"]
    assert BaseUrls("local/tiny", {}, []).origins == []


def test_only_model_addresses_are_changed():
    variables = {
        "LLM_BASE_URL": "http://llm.test:8000/v1",
        "UPSTREAM": "https://openrouter.ai/api/v1",
        "SEARCH_BASE_URL": "http://search.test",
        "MODEL_ENDPOINT": "http://[broken",
    }
    found = [leads_to(name, environment=variables) for name in variables]
    assert found == [variables["LLM_BASE_URL"], variables["UPSTREAM"], None, None]


@pytest.mark.parametrize(
    "address",
    ["https://llm.test", "https://llm.test:8/a%2Fb/", "https://llm.test/chat?api-version=2&x=%20"],
)
def test_an_address_keeps_its_port_its_path_and_its_query(address):
    assert leads_to("LLM_ENDPOINT", environment={"LLM_ENDPOINT": address}) == address


def test_the_shell_comes_before_dotenv_files_and_a_local_file_before_the_plain_one():
    files = [dotenv(".env", "a"), dotenv(".env.local", "b"), dotenv("docs/.env", "c", False)]
    assert leads_to("OPENAI_BASE_URL", dotenvs=files) == "http://b/v1"
    shell = {"OPENAI_BASE_URL": "http://d/v1"}
    assert leads_to("OPENAI_BASE_URL", environment=shell, dotenvs=files) == "http://d/v1"


@pytest.mark.parametrize(
    "files",
    [
        [dotenv(".env.production", "a")],
        [dotenv(".env", "a"), dotenv(".env.test", "b")],
        [dotenv("server/.env", "a", False)],
    ],
)
def test_an_address_is_never_guessed_from_a_file_that_may_not_be_loaded(files):
    with pytest.raises(ScaffoldError, match="which dotenv files the app loads"):
        BaseUrls("openai/gpt-4o", {}, files)


@pytest.mark.parametrize("spelt", [str.upper, str.lower])
def test_the_gateway_uses_the_apps_proxy_and_the_app_reaches_the_gateway_directly(spelt):
    variables = {spelt("https_proxy"): "http://proxy.test", spelt("no_proxy"): "in.test"}
    urls = BaseUrls("openai/gpt-4o", variables, [])
    assert urls.proxy_for("https://api.openai.com") == "http://proxy.test"
    for direct in ("https://llm.in.test", "http://llm.test", "https://localhost:8"):
        assert urls.proxy_for(direct) is None
    given = urls.environment(DOOR)
    assert given["NO_PROXY"] == given["no_proxy"] == "in.test,127.0.0.1"


def test_bedrocks_address_is_left_alone_unless_its_requests_carry_a_key():
    name, address = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "https://bedrock-runtime.x.amazonaws.com"
    signed = BaseUrls("bedrock/amazon.nova-lite-v1:0", {name: address}, [])
    assert (signed.environment(DOOR)[name], signed.origins) == (address, [])
    with_key = {name: address, "AWS_BEARER_TOKEN_BEDROCK": "k"}
    assert leads_to(name, "bedrock/amazon.nova-lite-v1:0", with_key) == address


def test_vercels_gateway_is_served_if_the_app_has_its_key():
    urls = BaseUrls("openai/gpt-4o", {"AI_GATEWAY_API_KEY": "k"}, [])
    assert "https://ai-gateway.vercel.sh" in urls.origins
