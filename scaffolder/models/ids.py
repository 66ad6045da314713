"""What a model's id says about it. Ids are `provider/name`, as in DSPy, or a bare name."""

import re
from functools import lru_cache

_HOSTED = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "azure": ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "azure_ai": ("AZURE_AI_API_KEY",),
    "bedrock": ("AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE"),
    "vertex_ai": ("GOOGLE_APPLICATION_CREDENTIALS", "VERTEXAI_PROJECT"),
    "cerebras": ("CEREBRAS_API_KEY",),
    "cohere": ("COHERE_API_KEY", "CO_API_KEY"),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "fireworks_ai": ("FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "perplexity": ("PERPLEXITY_API_KEY", "PERPLEXITYAI_API_KEY"),
    "together_ai": ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"),
    "xai": ("XAI_API_KEY",),
}
_LOCAL = frozenset(
    {"ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "local"}
)
_MAKERS = {"gpt": "openai", "claude": "anthropic", "gemini": "gemini", "grok": "xai"}

# The first match wins, so that `deepseek-r1-distill-llama` is DeepSeek's.
_FAMILIES = {
    "deepseek": "deepseek",
    "claude": "claude|sonnet|opus(?!-mt)|haiku",
    "gpt": r"(?:chat)?gpt(?!-?(?:j|neox?|4all|2)\b)|^o[1-9](?!\d)|codex",
    "gemini": "gemini",
    "gemma": "gemma",
    "llama": "(?:code|tiny)?llama",
    "mistral": "(?:mi[sx]|minis|magis|codes|devs|pix)tral",
    "qwen": "qwen|qwq",
    "grok": "grok",
    "command": "command",
    "phi": "phi",
    "nova": "nova",
    "kimi": "kimi",
    "glm": "glm",
    "smollm": "smollm",
}
_COMPANIES = frozenset({"openai", "anthropic", "google", "meta"})
_VAGUE_WORDS = frozenset({"model", "models", "mini", "nano", "pro", "flash", "lite", "turbo"})

_BEDROCK_PREFIX = re.compile(
    r"^(?:(?:us|eu|apac|au|jp|global|us-gov)\.)?(?:anthropic|meta|amazon|mistral|cohere|openai)\."
)
_RELEASE = re.compile(r"-v\d+:\d+$|[-:@]latest$|\.gguf$|(?<=ada-002)-v2$")
_VERSION = re.compile(
    r"[-@](?:20\d\d-\d\d-\d\d|20\d{6}|\d\d-20\d\d|[01]\d-?[0-3]\d|2\d[01]\d|00\d)$"
)
_HAS_VERSIONS = re.compile(
    r"gpt-(?:3\.5-turbo|4|4-turbo|4o(?:-mini)?|4\.1(?:-mini|-nano)?"
    r"|5(?:\.[1245])?(?:-mini|-nano|-pro)?)"
    r"|o[134](?:-mini|-pro)?"
    r"|claude-(?:3(?:-[57])?-[a-z]+|[a-z]+-4(?:-[015])?)"
)

NAME_EACH_MODEL = (
    "name the model that each arm calls. For a change of model, write `under_test: {id: NEW, "
    "baseline: OLD}`. Where both arms call one model, as after a merge, give `id` alone"
)
"""The fix for a plan whose model is not the one that an arm asks for."""


@lru_cache(maxsize=1024)
def provider(id: str) -> str | None:
    """Get the id's prefix, or for a bare name its maker if only the maker serves it."""
    prefix, name = _split(id)
    if prefix or "/" in name:
        return prefix or name.partition("/")[0].lower()
    return None if "oss" in name else _MAKERS.get(family(name) or "")


def is_hosted(id: str) -> bool:
    """Tell whether the id names a known provider, which an app can reach only over the network."""
    return provider(id) in _HOSTED


def is_local(id: str) -> bool:
    """Tell whether the id names a server that users run themselves, such as Ollama."""
    return provider(id) in _LOCAL


def bare_name(id: str) -> str:
    """Remove the provider from an id: `openai/gpt-4o` becomes `gpt-4o`.

    Any other prefix, as in `meta-llama/Llama-3.1-8B`, is part of the name.
    """
    return _split(id)[1]


def _split(id: str) -> tuple[str | None, str]:
    """Split an id into its provider, if that is a known one, and its name."""
    # LangChain and Pydantic AI write a colon for the slash, but `mistral:7b` is Ollama's name.
    prefix, *rest = re.split(r"/|(?<!mistral):", id.strip(), maxsplit=1)
    known = rest and (prefix.lower() in _HOSTED or prefix.lower() in _LOCAL)
    return (prefix.lower(), rest[0]) if known else (None, id.strip())


def family(id: str) -> str | None:
    """Get the model's family, such as `gpt` or `claude`. None if the name does not tell."""
    name = _plain(id)
    for candidate, pattern in _FAMILIES.items():
        if re.search(f"(?<![a-z])(?:{pattern})(?![a-z])", name):
            return candidate
    return None


def is_family_name(id: str) -> bool:
    """Tell whether this names a line of models, such as `Claude Sonnet`, and not one model.

    A local server's names are its owner's choice: `ollama/mistral` is an id.
    """
    if is_local(id):
        return False
    name = bare_name(id).lower()
    if " " in name and family(name):
        return True
    words = set(re.findall(r"[^\s_/-]+", name)) - _VAGUE_WORDS
    return bool(words) and all(w in _COMPANIES or (w.isalpha() and family(w)) for w in words)


def is_moving_alias(id: str) -> bool:
    """Tell whether a hosted provider may point this id at another model tomorrow."""
    if is_local(id):
        return False
    name = _plain(id)
    if re.search(r"(?:^|[-@])latest$", name) or name in ("deepseek-chat", "deepseek-reasoner"):
        return True
    if provider(id) == "openrouter":
        # A router picks a model for each request, and a preset is edited on OpenRouter's site.
        if name.partition(":")[0] in ("auto", "free") or "@preset/" in id:
            return True
        return family(name) == "gpt" and bool(_HAS_VERSIONS.fullmatch(name))
    # On Azure the name is a deployment's, and there is no dated id to write in its place.
    return provider(id) in ("openai", "anthropic") and bool(_HAS_VERSIONS.fullmatch(name))


def usual_variables(id: str) -> tuple[str, ...]:
    """List the variables that can hold the provider's key, the commonest first."""
    return _HOSTED.get(provider(id) or "", ())


@lru_cache(maxsize=1024)
def same_model(one: str, other: str) -> bool:
    """Tell whether two names mean one model, on any host. An alias equals its dated versions."""
    (stem, date), (other_stem, other_date) = _stem_and_date(one), _stem_and_date(other)
    return stem == other_stem and (date == other_date or not date or not other_date)


def _stem_and_date(id: str) -> tuple[str, str]:
    name = _RELEASE.sub("", _plain(id))
    date = _VERSION.search(name)
    stem = (name[: date.start()] if date else name).replace(".", "-").replace("gpt-35", "gpt-3-5")
    return stem.removesuffix("-0"), re.sub(r"\D", "", date[0]) if date else ""


def _plain(id: str) -> str:
    return _BEDROCK_PREFIX.sub("", bare_name(id).lower().rpartition("/")[2])
