"""Read what a response says that it used, and notice whatever else it says there.

Counts have the names of genai-prices' units, and that library extracts them wherever it knows the
format. So a newer release of it can read a new field with no release of ours.
"""

from collections.abc import Iterator, Mapping, Set
from functools import cache
from typing import TYPE_CHECKING, Any

from scaffolder.models.providers.documents import Document, Facts
from scaffolder.models.requests import MAIN_COUNTS, PriceContext

if TYPE_CHECKING:
    from genai_prices.types import UsageExtractor

Counts = dict[str, Any]

_STANDARD = frozenset(
    {"default", "standard", "standard_only", "auto", "on_demand", "global", "not_available"}
    | {"unspecified", "traffic_type_unspecified"}
)
"""Values of a tier, a speed or a region that leave the list price as it is."""

_TOTALS = frozenset({"total_tokens", "totalTokens", "totalTokenCount"})


def extract(provider: str, flavor: str, usage: Document) -> Counts:
    """Read a usage object with one of genai-prices' extractors. Empty if a main count is absent."""
    extractor = _extractor(provider, flavor)
    try:
        _, counts = extractor.extract({str(extractor.root): usage})
    except (ValueError, TypeError):
        return {}
    return dict(vars(counts))


@cache
def extracted_fields(provider: str, flavor: str) -> frozenset[str]:
    """List the fields that an extractor reads, as `unknown_fields` takes them."""
    known = set()
    for mapping in _extractor(provider, flavor).mappings:
        names: list[str] = []
        for step in [mapping.path] if isinstance(mapping.path, str) else mapping.path:
            if isinstance(step, str):
                names.append(step)
            else:  # It picks an item of a list by one of its fields.
                known.add(".".join([*names, f"{step.field}={getattr(step.match, 'equals', '')}"]))
        known.add(".".join(names))
    return frozenset(known)


@cache
def _extractor(provider: str, flavor: str) -> "UsageExtractor":
    from genai_prices.data_snapshot import get_snapshot

    extractors = get_snapshot().find_provider(None, provider, None).extractors or []
    return next(each for each in extractors if each.api_flavor == flavor)


def unknown_fields(usage: Any, known: Set[str], path: str = "") -> Iterator[str]:
    """Name the fields that say something and are not known.

    `known` holds dotted paths. One covers all that is below it, and `path=value` only that value.
    """
    if not usage or path in known:
        return
    if isinstance(usage, dict):
        for name, value in usage.items():
            yield from unknown_fields(value, known, f"{path}.{name}" if path else name)
    elif isinstance(usage, list):
        for item in usage:
            yield from unknown_fields(item, known, path)
    elif f"{path}={usage}" not in known:
        yield path


def usage_facts(counts: Mapping[str, Any], usage: Any, known: Set[str]) -> Facts:
    """Turn counts into fields of `Request`, given the object that they were read from."""
    facts = {name: int(counts[name]) for name in MAIN_COUNTS if counts.get(name) is not None}
    others = [(name, n) for name, n in counts.items() if n and name not in MAIN_COUNTS]
    if not (unknown := list(unknown_fields(usage, known))):
        return {**facts, "other_counts": tuple(others)}
    # A breakdown adds no tokens, and a stated total has them all. Any other field may hold more.
    if _TOTALS.isdisjoint(usage) and not all("details" in path.lower() for path in unknown):
        facts.pop("output_tokens", None)
    return {**facts, "other_counts": tuple(others), "unpriced": f"usage.{unknown[0]}"[:80]}


def price_context(**stated: Any) -> PriceContext | None:
    """Keep the tiers that are not the standard one. None if none is stated."""
    values = {name: str(value).lower()[:40] for name, value in stated.items() if value}
    if not values:
        return None
    special = [pair for pair in values.items() if pair[1] not in _STANDARD]
    return tuple(("processing", "batch") if pair[1] == "batch" else pair for pair in special)


def plus(main: int | None, *extras: int | None) -> int | None:
    """Add optional counts to a main one. The sum is unknown if the main one is."""
    return None if main is None else main + sum(filter(None, extras))
