"""Refuses `--batch` where it cannot work or would change the result, before a batch is sent."""

import time
from typing import NamedTuple

from scaffolder.apps.messages import UNWATCHED, WorkerError
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.measures import Judged
from scaffolder.models.exchange import SAFE_METHODS, TOOL
from scaffolder.models.ids import provider
from scaffolder.models.prices import cost
from scaffolder.models.requests import Request
from scaffolder.run.batches.apis import APIS
from scaffolder.run.batches.items import at_batch_price
from scaffolder.run.calls.caller import Caller
from scaffolder.run.exchanges.identity import host_of
from scaffolder.run.exchanges.sealed import Rehearsal, SealedArm
from scaffolder.run.session import Session
from scaffolder.store.row import Row

_LIVE = "run without --batch"
_AS_IF_VOLATILE = "as if that held the time or a random value"
_DECLARE_VOLATILE = f"add a pattern for what differs to `prompts.volatile`, or {_LIVE}"
_TICK = 1.0
"""Seconds after which a request that holds the time of day has changed."""


class _Obstacle(NamedTuple):
    why: str
    fix: str


_UNSEEN = _Obstacle(
    "the tools of a command or a service cannot be seen, so a call cannot be made again",
    f"{_LIVE}, or name a Python or Node function as `prompts.entry_point`",
)
_UNRECORDED = _Obstacle(
    "it uses a socket, a child process, a shared thread or a file that cannot be recorded, so it "
    "cannot be made again",
    f"{_LIVE}, or replace that tool under `prompts.tools`",
)
_OTHER_REPLY = _Obstacle(
    f"when it is made again, it gives the simulated user a different reply, {_AS_IF_VOLATILE}",
    _DECLARE_VOLATILE,
)
_NEEDS_LIVE = _Obstacle(
    "it depends on the headers of its model's response, or on how long that takes, and a batch "
    "gives neither",
    _LIVE,
)


def require_batchable_plan(session: Session, models: list[str], *, is_timed: bool) -> None:
    """Refuse a plan that no batch can serve, or say which of its models are called live."""
    if is_timed:
        raise ScaffoldError(
            "`seconds` decides or gates in this plan, and a batch says nothing about time",
            help=_LIVE,
        )
    models = list(dict.fromkeys(filter(None, [*models, _judge_of(session.experiment)])))
    live = [f"`{x}`" for x in models if not _has_batches(x)]
    if live and len(live) == len(models):
        raise ScaffoldError(
            f"only OpenAI's and Anthropic's models can be batched, and not {' or '.join(live)}",
            help=_LIVE,
        )
    if live:
        session.listener.note(f"Requests to {' and '.join(live)} go live, at full price.")


def share_of_live_price(model: str) -> float | None:
    """Return what a model's requests cost under `--batch`, beside their live price, if known."""
    if not _has_batches(model):
        return 1
    name = model.partition("/")[2] or model
    sample = Request(name, name, status=200, input_tokens=1000, output_tokens=1000)
    live, batched = cost([sample], model), cost([at_batch_price(sample)], model)
    return batched / live if live and batched is not None else None


def require_restartable(session: Session, caller: Caller, row: Row) -> None:
    """Refuse an arm whose first row shows that a call cannot be stopped and made again."""
    if UNWATCHED in caller.routes:
        obstacle: _Obstacle | None = _UNSEEN
    elif row.usage.contact == "unrecorded" or not caller.can_be_sealed:
        obstacle = _UNRECORDED
    else:
        obstacle = _obstacle_when_made_again(session, caller, row)
    if obstacle:
        message = f"a call to {caller.name} cannot wait for a batch: {obstacle.why}"
        raise ScaffoldError(message, help=obstacle.fix)


def is_steady(session: Session, caller: Caller, row: Row) -> bool:
    """Tell whether a row's call does the same when it is made again."""
    return _obstacle_when_made_again(session, caller, row) is None


def _obstacle_when_made_again(session: Session, caller: Caller, row: Row) -> _Obstacle | None:
    """Make a call again, sealed, with its models' responses as a batch would give them."""
    with SealedArm(session, caller, [row], is_second=True) as sealed:
        try:
            sealed.wait_ready()
            time.sleep(min(max(row.created + _TICK - time.time(), 0), _TICK))
            as_batched = sealed.call(row, has_headers=False)
            if not (obstacle := _obstacle_in(as_batched)):
                return _OTHER_REPLY if _replies_otherwise(session, row, as_batched) else None
            as_live = sealed.call(row, keeps_time=True)
        except WorkerError:  # It cannot start without reaching outside.
            return None
    return _NEEDS_LIVE if as_live.is_as_recorded and not as_live.answer.failure else obstacle


def _obstacle_in(rehearsal: Rehearsal) -> _Obstacle | None:
    for _, sent in rehearsal.differing:
        # Whatever step it belongs to, a changed request that acts would end its row.
        is_an_act = sent.task == TOOL and sent.method not in SAFE_METHODS
        if is_an_act or not rehearsal.is_out_of_step:
            why = f"when it is made again, it sends {host_of(sent)} a different request"
            return _Obstacle(f"{why}, {_AS_IF_VOLATILE}", _DECLARE_VOLATILE)
    if rehearsal.answer.ended_as("raised") and not rehearsal.is_blind:
        return _Obstacle("it fails when it is made again from its recording", _LIVE)
    return None


def _replies_otherwise(session: Session, row: Row, rehearsal: Rehearsal) -> bool:
    """Tell whether the simulated user would have to be asked again for the turns it has taken."""
    conversation, trace = session.experiment.app.conversation, row.trace
    then, now = trace and trace.talk, rehearsal.answer.talk
    if not (conversation and conversation.goal and then and now) or rehearsal.is_blind:
        return False
    steady, redact = session.identities.steady, session.secrets.redact_output
    # No batch comes after the last reply.
    replies = zip(then.replies[:-1], now.replies, strict=False)
    return any(steady(one) != steady(redact(other)) for one, other in replies)


def _has_batches(model: str) -> bool:
    return any(api.provider == provider(model) for api in APIS)


def _judge_of(experiment: Experiment) -> str | None:
    is_used = any(isinstance(column, Judged) for column in experiment.columns)
    return experiment.judge.model if experiment.judge and is_used else None
