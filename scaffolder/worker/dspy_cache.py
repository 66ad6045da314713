"""Keeps DSPy's cache off: it would merge repeats, and share answers between arms."""

from __future__ import annotations

from typing import Any

from .imports import when_imported


def disable() -> None:
    when_imported("dspy.clients.cache", _empty_every_cache)
    when_imported("dspy.clients.lm", _ignore_cache_argument)


def _empty_every_cache(module: Any) -> None:
    """Embeddings go through this class too, whatever `configure_cache` was given."""
    create = module.Cache.__init__

    def create_empty(cache: Any, *arguments: Any, **keywords: Any) -> None:
        keywords.pop("enable_disk_cache", None)
        keywords.pop("enable_memory_cache", None)
        create(cache, False, False, *arguments[2:], **keywords)

    module.Cache.__init__ = create_empty


def _ignore_cache_argument(module: Any) -> None:
    """For versions that cache in LiteLLM, and apps that bring a cache class of their own."""
    module.LM.cache = property(lambda lm: False, lambda lm, wanted: None)
