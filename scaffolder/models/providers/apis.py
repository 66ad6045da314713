"""The APIs that models are asked through: how to recognise each one, and who reads it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from scaffolder.models.providers import (
    anthropic,
    bedrock,
    cohere,
    embeddings,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
    passed_through,
    vercel,
)
from scaffolder.models.providers.documents import Document, Facts
from scaffolder.models.providers.messages import Message
from scaffolder.models.requests import Task

PROVIDER_HOSTS = (
    r"api\.(?:openai\.com|anthropic\.com|cohere\.(?:com|ai)|x\.ai|mistral\.ai|groq\.com"
    r"|deepseek\.com|together\.(?:xyz|ai)|fireworks\.ai|cerebras\.ai|perplexity\.ai|voyageai\.com)"
    r"|openrouter\.ai|(?:generativelanguage|(?:[\w-]+-)?aiplatform)\.googleapis\.com"
    r"|bedrock-(?:agent-)?runtime[\w.-]*\.amazonaws\.com|[\w.-]+\.(?:openai|ai)\.azure\.com"
    r"|ai-gateway\.vercel\.sh|[\w-]+\.api\.openai\.com"
)
"""A request to one of these counts as a model request even if its path is unknown."""


class Reader(Protocol):
    """A provider's module. `documents` are a stream's events or one whole body, and never none.

    Its functions may raise on a document of the wrong shape, which is then unknown.
    """

    def read_facts(self, request: Document, documents: Sequence[Document]) -> Facts:
        """Read which model answered, what it used and how it ended."""

    def read_prompt(self, request: Document) -> list[Message]:
        """Read the messages that a request holds."""

    def read_reply(self, documents: Sequence[Document]) -> list[Message]:
        """Read what the model said and called, with the results of the provider's own tools."""


class Api(NamedTuple):
    task: Task
    path: str
    """A pattern for the end of the URL's path. Its group, if it has one, is the model."""
    reader: Reader


APIS = (
    Api("generation", r"(?:/deployments/([^/]+))?(?:/chat)?/completions", openai_chat),
    Api("generation", r"/responses(?:/compact)?", openai_responses),
    Api("embedding", r"(?:/deployments/([^/]+))?/embeddings", embeddings),
    Api("generation", r"/messages", anthropic),
    Api("generation", r"/models/([^/]+):(?:streamG|g)enerateContent", gemini),
    Api("generation", r"/interactions", gemini_interactions),
    Api("embedding", r"/models/([^/]+):(?:embedContent|batchEmbedContents)", embeddings),
    Api("embedding", r"/models/([^/]*embedding[^/]*):predict", embeddings),
    Api("generation", r"/models/([^/]+):(?:streamR|r)awPredict", passed_through),
    Api("generation", r"/v[12]/chat", cohere),
    Api("embedding", r"/(?:v[12]|api)/embed|/embedding-model", embeddings),
    Api("rerank", r"/rerank(?:ing-model)?", embeddings),
    Api("generation", r"/api/(?:chat|generate)", ollama),
    Api("generation", r"/model/(.+)/converse(?:-stream)?", bedrock),
    Api("embedding", r"/model/(.*embed.*)/invoke", embeddings),
    Api("rerank", r"/model/(.*rerank.*)/invoke", embeddings),
    Api("generation", r"/model/(.+)/invoke(?:-with-response-stream)?", passed_through),
    Api("generation", r"/language-model", vercel),
)
"""The first whose path matches is the request's."""

UNKNOWN = Api("unknown", "", passed_through)
"""For any other request to a model's host. Its failures are read, and its usage stays unknown."""


@lru_cache(maxsize=256)
def find_api(path: str) -> tuple[Api, str | None]:
    """Find the API at a URL's path, and the model if the path names it."""
    for api in APIS:
        if match := re.search(f"(?:{api.path})/*$", path):
            return api, match[1] if match.lastindex else None
    return UNKNOWN, None
