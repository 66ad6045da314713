"""Which models a call used, and how many tokens."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scaffolder.models.ids import bare_name, family, is_local, provider, same_model
from scaffolder.models.requests import Request


class ModelUse(NamedTuple):
    """Which models answered in one call, and whether the arm's was one of them."""

    answered: bool
    answered_as: tuple[str, ...]
    """The names that its answers bore, such as a dated version."""
    others: tuple[str, ...]
    """The other models that were asked or that answered."""


def model_use(model: str, requests: Sequence[Request]) -> ModelUse:
    """Sum up which models answered a call. `model` is the arm's."""
    answers = [r for r in requests if r.succeeded and is_served_by(model, r)]
    others = (r.answered or r.requested for r in requests if not is_served_by(model, r))
    return ModelUse(bool(answers), _distinct(r.answered for r in answers), _distinct(others))


def why_unanswered(model: str, requests: Sequence[Request]) -> str:
    """Explain why the arm's model gave no answer, and name the models that were used."""
    asked = any(asks_for(model, r) or is_served_by(model, r) for r in requests)
    others = ", ".join(f"`{name}`" for name in model_use(model, requests).others)
    instead = f"; the app used {others}" if others else ""
    return f"`{model}` {'never answered' if asked else 'was never requested'}{instead}"


def is_served_by(model: str, request: Request) -> bool:
    """Tell whether the request went to this model, under its own name or under an alias."""
    if request.answered and same_model(model, request.answered):
        return True
    if not asks_for(model, request):
        return False
    return request.answered is None or not _is_substitute(model, request.answered)


def asks_for(model: str, request: Request) -> bool:
    """Tell whether a request names this model, whichever model then answers."""
    if request.requested is None:
        return request.task == "generation"  # A server with only one model needs no name.
    return same_model(model, request.requested)


def _is_substitute(model: str, answered: str) -> bool:
    """Tell whether the answering name is another model, as after a gateway's fallback.

    OpenAI's and Anthropic's names always mean one model, so a listed name with another price is
    a different one. Other providers point a name at whatever is current, and the owner of a
    deployment or of a local server calls a model anything.
    """
    if is_local(model) or provider(model) == "azure":
        return False
    if family(model) not in ("gpt", "claude") or model.endswith("latest"):
        return False
    from scaffolder.models.prices import rates

    asked, got = (rates(bare_name(name).rpartition("/")[2]) for name in (model, answered))
    return bool(asked and got) and asked != got


def total_tokens(requests: Sequence[Request]) -> int | None:
    """Add up input and output tokens. None if nothing was observed or an answer gave no count."""
    passes = [each for r in requests if r.billed for each in (r, *r.extra_passes)]
    counts = [n for each in passes for n in (each.input_tokens, each.output_tokens)]
    return sum(filter(None, counts)) if requests and None not in counts else None


def finish_reason(requests: Sequence[Request]) -> str:
    """Say how a call's answers ended: `refusal` or `length` if any did so, and otherwise `stop`."""
    finishes = {request.finish for request in requests if request.succeeded}
    return next((reason for reason in ("refusal", "length") if reason in finishes), "stop")


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))
