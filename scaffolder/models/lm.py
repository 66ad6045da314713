"""A DSPy model from a plan's settings. DSPy is imported only when one is built."""

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from scaffolder.errors import ScaffoldError
from scaffolder.models.ids import provider, usual_variables

_OPENAI = "https://api.openai.com"
_KEYED = frozenset({"openai", "anthropic", "groq", "openrouter", "deepseek", "xai"})
"""Providers that take a key from their usual variable, and have no other way to sign in."""


def endpoint(
    model: str, options: Mapping[str, Any], base_url_env: str | None, environment: Mapping[str, str]
) -> str | None:
    """Return the address that calls will go to, unless it is the provider's own."""
    prefix = (model.partition("/")[0] if "/" in model else provider(model) or "").upper()
    if base_url_env:
        places = {base_url_env: environment.get(base_url_env)}
    else:
        places = {
            **{f"the option `{name}`": options.get(name) for name in ("api_base", "base_url")},
            **{
                name: environment.get(name) for name in (f"{prefix}_API_BASE", f"{prefix}_BASE_URL")
            },
        }
    place, url = next(((name, str(url).strip()) for name, url in places.items() if url), ("", None))
    # The address itself is not shown, since it may be private or hold a key.
    if url is not None and not re.match(r"(?i)https?://[^/\s]", url):
        raise ScaffoldError(
            f"{place} holds an address that does not begin with http:// or https://",
            help="write the whole address, such as `http://localhost:8000/v1`",
        )
    # Anthropic's SDK adds the version to the address that it is given, and DSPy does not.
    if url and prefix == "ANTHROPIC" and not re.search(r"/v\d+(/messages)?/*$", url):
        return f"{url.rstrip('/')}/v1"
    return url


def build_lm(
    model: str,
    options: Mapping[str, Any],
    base_url_env: str | None = None,
    key_env: str | None = None,
    *,
    environment: Mapping[str, str] = os.environ,
) -> Any:
    """Build a `dspy.LM` with no cache. Raise a ScaffoldError if its first call would fail.

    DSPy's cache ignores the address, so it could serve one server's answers as another's.
    """
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import dspy

    settings = {**options, "cache": False, "num_retries": 0}
    if url := endpoint(model, options, base_url_env, environment):
        settings.pop("base_url", None)
        settings["api_base"] = url
    private = bool(url and not url.startswith(_OPENAI))
    if private and provider(model) == "openai":
        # DSPy would use the Responses API, which few other servers have.
        settings.setdefault("model_type", "chat")
    if key_env:
        settings["api_key"] = environment.get(key_env)
    elif provider(model) in _KEYED and "api_key" not in settings:
        settings["api_key"] = _usual_key(model, environment, private=private)
    try:
        lm = dspy.LM(model, **settings)
        lacks_litellm = not find_spec("litellm") and _needs_litellm(lm)
    except Exception as error:
        raise ScaffoldError(
            f"DSPy does not accept `{model}` with these options: {error}",
            help="correct the model's `id` or `options` in the plan",
        ) from error
    if lacks_litellm:
        raise ScaffoldError(
            f"DSPy can call `{model}` with these options only through LiteLLM, which is missing",
            help='check the spelling of the id and the options, or `pip install "dspy[litellm]"`',
        )
    return lm


def _usual_key(model: str, environment: Mapping[str, str], *, private: bool) -> str:
    name = usual_variables(model)[0]
    if not environment.get(name) and not private:
        raise ScaffoldError(
            f"`{model}` needs a key, and {name} is not set",
            help=f"run `export {name}=...`, or name another variable in the model's `key_env`",
        )
    # A private server may want no key, but DSPy insists on one.
    return environment.get(name) or "none"


def _needs_litellm(lm: Any) -> bool:
    """Rehearse a call with LiteLLM missing. It stops where the key is read, so nothing is sent."""

    def key() -> str:
        raise _RehearsalOver

    try:
        lm("Hello", api_key=key)
    except _RehearsalOver:
        pass
    except ImportError:
        return True
    return False


class _RehearsalOver(BaseException):
    """Ends a rehearsed call. It is no `Exception`, which DSPy would report as its own failure."""
