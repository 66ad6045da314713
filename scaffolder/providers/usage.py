"""Which models a call used, and how many tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scaffolder.providers.models import bare_name, family, is_local, provider, same_model
from scaffolder.providers.requests import Request


@dataclass(frozen=True)
class ModelUse:
    """What became of the arm's model. With no request observed, nothing is known or wrong."""

    model: str
    observed: bool
    requested: bool
    answered: bool
    answered_as: tuple[str, ...]
    """The names that its answers bore, such as a dated snapshot."""
    aliases: tuple[str, ...]
    """Unrelated names that it went by: a deployment's, or a local server's."""
    others: tuple[str, ...]
    """The other models that were asked or that answered."""

    @property
    def problem(self) -> str | None:
        """Why the preflight must fail, if it must."""
        if self.answered or not self.observed:
            return None
        what = "never answered" if self.requested else "was never requested"
        instead = f"; the app used {_listed(self.others)}" if self.others else ""
        return f"`{self.model}` {what}{instead}"

    @property
    def message(self) -> str:
        if not self.observed:
            return "no request to a model was observed, so the model that answered is unknown"
        names = dict.fromkeys([*self.answered_as, *self.aliases])
        under = f" as {_listed(names)}" if names else ""
        beside = f"; the app also used {_listed(self.others)}" if self.others else ""
        return self.problem or f"`{self.model}` answered{under}{beside}"


def model_use(model: str, requests: Sequence[Request]) -> ModelUse:
    """Works on one call's requests, or on those of a whole arm."""
    own = [request for request in requests if is_served_by(model, request)]
    answers = [request for request in own if request.succeeded]
    names = [name for request in answers for name in (request.requested, request.answered)]
    others = (r.answered or r.requested for r in requests if not is_served_by(model, r))
    return ModelUse(
        model=model,
        observed=bool(requests),
        requested=bool(own) or any(_asks_for(model, request) for request in requests),
        answered=bool(answers),
        answered_as=_distinct(request.answered for request in answers),
        aliases=_distinct(name for name in names if name and not same_model(model, name)),
        others=_distinct(others),
    )


def is_served_by(model: str, request: Request) -> bool:
    """Whether the request went to this model, under its own name or under an alias."""
    if request.answered and same_model(model, request.answered):
        return True
    if not _asks_for(model, request):
        return False
    return request.answered is None or not _is_substitute(model, request.answered)


def _asks_for(model: str, request: Request) -> bool:
    # A server with only one model needs no name.
    return request.requested is None or same_model(model, request.requested)


def _is_substitute(model: str, answered: str) -> bool:
    """Whether another name is another model, as when a gateway falls back, and not an alias.

    OpenAI's and Anthropic's names always mean one model, so a listed name with another price is
    a different one. Other providers point a name at whatever is current, and the owner of a
    deployment or of a local server calls a model anything.
    """
    if is_local(model) or provider(model) == "azure":
        return False
    if family(model) not in ("gpt", "claude") or model.endswith("latest"):
        return False
    from scaffolder.providers.prices import rates

    asked, got = (rates(bare_name(name).rpartition("/")[2]) for name in (model, answered))
    return bool(asked and got) and asked != got


def total_tokens(requests: Sequence[Request]) -> int | None:
    """Input and output together. None if nothing was observed or an answer gave no count."""
    counts = [n for r in requests if r.billed for n in (r.input_tokens, r.output_tokens)]
    return sum(filter(None, counts)) if requests and None not in counts else None


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
