"""Where an app sends its model requests, and the variables that send them to the gateway instead.

`OPENAI_BASE_URL=https://api.openai.com/v1` becomes `http://127.0.0.1:PORT/TOKEN/0/v1`. The number
stands for one of the origins found here, so the gateway can be made to reach no other.
"""

import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from scaffolder.apps.proxies import proxies_in, proxy_for
from scaffolder.errors import ScaffoldError
from scaffolder.models.ids import provider, usual_variables
from scaffolder.models.providers.reading import PROVIDER_HOSTS

_ANTHROPIC = "https://api.anthropic.com"
_DEFAULTS = {
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": ("ANTHROPIC_BASE_URL", _ANTHROPIC),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "groq": ("GROQ_BASE_URL", "https://api.groq.com"),
}
"""For each provider, the variable that its SDKs read, and where they go without it."""
_ORIGINS = {
    "cerebras": "https://api.cerebras.ai",
    "cohere": "https://api.cohere.com",
    "deepseek": "https://api.deepseek.com",
    "fireworks_ai": "https://api.fireworks.ai",
    "mistral": "https://api.mistral.ai",
    "openrouter": "https://openrouter.ai",
    "perplexity": "https://api.perplexity.ai",
    "together_ai": "https://api.together.xyz",
    "xai": "https://api.x.ai",
}
"""Providers with no such variable. Only Node's loader can lead their requests to the gateway."""
_VERCEL, _VERCEL_KEYS = "https://ai-gateway.vercel.sh", ("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN")
"""The AI SDK goes there for any model that is given as a string."""
_SIGNED_HOST = re.compile(r"bedrock[\w.-]*\.amazonaws\.com")
"""AWS signs a request's host and path, so it refuses one that was addressed to the gateway."""
_OWN_API = ("anthropic", "gemini")
"""Providers whose models are not usually reached through OpenAI's SDK."""

_MODEL_ADDRESS = re.compile(
    r"(?:\w+_)?(?:AI|LLM|MODEL|OPENAI|ANTHROPIC|GEMINI|VERTEX|GROQ|MISTRAL|OPENROUTER|DEEPSEEK|XAI"
    r"|TOGETHER|FIREWORKS|CEREBRAS|COHERE|OLLAMA|VLLM|LITELLM)(?:_API)?_(?:BASE_URL|BASE|ENDPOINT)"
)
_ALWAYS_LOADED = (".env", ".env.local")
"""Whether a file such as `.env.test` is loaded cannot be known."""
_LOOPBACK = "127.0.0.1"


class Dotenv(NamedTuple):
    """A dotenv file in an arm's snapshot."""

    path: str
    variables: Mapping[str, str]
    is_near: bool
    """Whether it lies at the root, or on the way to a file that the plan names."""


class BaseUrls:
    """The model addresses of one arm.

    A dotenv loader leaves alone a variable that is already set. So once a variable points at the
    gateway, the gateway has to go where the file said.
    """

    def __init__(
        self, model: str, environment: Mapping[str, str], dotenvs: Sequence[Dotenv]
    ) -> None:
        self._environment = environment
        self._resolved: dict[str, set[str]] = {}
        self._of_tools: set[str] = set()
        stated = {**_from_dotenvs(dotenvs, environment), **environment}
        in_files = [pair for file in dotenvs if file.is_near for pair in file.variables.items()]
        names = {name for name, value in [*stated.items(), *in_files] if value}
        defaults = {
            name: url
            for owner, (name, url) in _DEFAULTS.items()
            if not stated.get(name) and _uses(owner, model, names)
        }
        self._addresses = {
            name: address
            for name, value in {**stated, **defaults}.items()
            if (address := model_address(name, value)) and not _is_signed(name, address, names)
        }
        # An app may let its file override the variable. Node's loader still finds the gateway.
        self.origins = list(dict.fromkeys(map(_origin, self._addresses.values())))
        self._unseen: set[str] = set()
        for name, value in [*stated.items(), *in_files]:
            if (address := model_address(name, value)) and _origin(address) not in self.origins:
                if _is_signed(name, address, names):
                    self._unseen.add(_origin(address))
                else:
                    self.origins.append(_origin(address))
        self.origins += [url for owner, url in _ORIGINS.items() if _uses(owner, model, names)]
        self.origins += [_VERCEL] if names.intersection(_VERCEL_KEYS) else []

    def add_tools(self, variables: Mapping[str, str]) -> None:
        """Have these variables, which hold tools' addresses, lead to the gateway too."""
        for name, value in variables.items():
            address = self._addresses[name] = urlsplit(value)
            if _origin(address) not in self.origins:
                self.origins.append(_origin(address))
                self._of_tools.add(_origin(address))

    def environment(self, gateway: str) -> dict[str, str]:
        """Return the arm's variables, with every model address leading to `gateway`."""
        changed = dict(self._environment)
        for name, (scheme, host, path, query, _) in self._addresses.items():
            number = self.origins.index(f"{scheme}://{host}")
            changed[name] = f"{gateway}/{number}{path}" + (f"?{query}" if query else "")
        if (proxies := proxies_in(self._environment)).keys() - {"no"}:
            direct = ",".join(filter(None, [proxies.get("no"), _LOOPBACK]))
            changed["NO_PROXY"] = changed["no_proxy"] = direct
        return changed

    def upstream(self, number: int, path: str) -> str:
        """Return the address that a request to the gateway was meant for."""
        origin = self.origins[number]
        # Vercel's AI SDK adds `/v1` only to an address that it knows as Anthropic's.
        needs_version = origin == _ANTHROPIC and not path.startswith("/v1/")
        return origin + "/v1" * needs_version + path

    def leads_to_a_model(self, ip: str, port: int) -> bool:
        """Tell whether a connection leads straight to one of the origins. This may wait for DNS."""
        for origin in map(urlsplit, {*self.origins, *self._unseen} - self._of_tools):
            usual_port = 443 if origin.scheme == "https" else 80
            if (host := origin.hostname) and port == (origin.port or usual_port):
                if host not in self._resolved:
                    self._resolved[host] = set()
                    with suppress(OSError):
                        found = socket.getaddrinfo(host, None)
                        self._resolved[host] = {str(address[0]) for *_, address in found}
                if ip.removeprefix("::ffff:") in self._resolved[host]:
                    return True
        return False

    def proxy_for(self, origin: str) -> str | None:
        """Return the proxy that the arm's variables name for an origin."""
        is_local = urlsplit(origin).hostname in (_LOOPBACK, "localhost")
        return None if is_local else proxy_for(origin, self._environment)


def _origin(address: SplitResult) -> str:
    return f"{address.scheme}://{address.netloc}"


def _is_signed(name: str, address: SplitResult, variables: set[str]) -> bool:
    """Tell whether requests to an address are signed. Those with one of Bedrock's keys are not."""
    takes_a_key = name.startswith(("OPENAI_", "ANTHROPIC_BASE")) or "/openai" in address.path
    is_amazons = _SIGNED_HOST.fullmatch(address.hostname or "")
    return bool(is_amazons) and not takes_a_key and "AWS_BEARER_TOKEN_BEDROCK" not in variables


def _uses(owner: str, model: str, variables: set[str]) -> bool:
    """Tell whether an app with no address for this provider would go to the provider's own."""
    models_own = "gemini" if provider(model) == "google" else provider(model)
    if owner == "openai":
        # Azure's client refuses a base URL beside its endpoint. And an app that falls back on
        # another provider's address must not have that provider's key sent to OpenAI.
        others = {"AZURE_OPENAI_ENDPOINT", "OPENAI_API_BASE"}
        if variables & others or models_own not in (owner, *_OWN_API):
            return False
    return models_own == owner or not variables.isdisjoint(usual_variables(f"{owner}/model"))


def model_address(name: str, value: str) -> SplitResult | None:
    """Parse a variable's value, if its name or its host shows that it is a model's address."""
    try:
        address = urlsplit(value.strip())
        _ = address.port  # It raises if the port is not a number.
    except ValueError:
        return None
    if address.scheme not in ("http", "https") or not address.hostname:
        return None
    is_models = _MODEL_ADDRESS.fullmatch(name) or re.fullmatch(PROVIDER_HOSTS, address.hostname)
    return address if is_models else None


def _from_dotenvs(dotenvs: Sequence[Dotenv], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the model addresses that only dotenv files give. Raise if one is in doubt."""
    holders: dict[str, list[Dotenv]] = {}
    for file in dotenvs:
        for name, value in file.variables.items():
            if name not in environment and model_address(name, value):
                holders.setdefault(name, []).append(file)
    found = {}
    for name, files in holders.items():
        paths = [file.path for file in files]
        near = [file for file in files if file.is_near and f"{file.path}.local" not in paths]
        values = {file.variables[name] for file in near}
        if len(values) != 1 or not any(file.path.endswith(_ALWAYS_LOADED) for file in near):
            raise ScaffoldError(
                f"cannot tell where the app sends its model requests: {name} is set in "
                f"{', '.join(paths)}, and which dotenv files the app loads is not known",
                help=f"export {name}, or set it under `prompts.env`",
            )
        found[name] = values.pop()
    return found
