"""The arms in order of their metric, and which of them cannot be told from the best."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import comb, inf

from scaffolder.store.table import RunFacts
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of
from scaffolder.verdict.result import ArmResult, Comparison, SetAside

_PLACES: dict[SetAside | None, int] = {None: 0, "breaks_a_limit": 1, "not_measured": 2}


@dataclass(frozen=True)
class ArmRanking:
    order: list[str] = field(default_factory=list)
    tied_with_best: list[str] = field(default_factory=list)
    set_aside: dict[str, SetAside] = field(default_factory=dict)


def rank_arms(
    evidence: Sequence[Evidence],
    arms: Mapping[str, ArmResult],
    comparisons: Mapping[str, Comparison],
    run: RunFacts,
    untrusted: Collection[str],
) -> ArmRanking:
    """Order the arms by their metric, with unknown rows against each. The cheaper wins a draw.

    An arm that breaks a limit comes after those that do not, since its metric may be the reward
    for breaking it.
    """
    metric = next(each for each in evidence if each.role == "metric")
    trusted = metric.number.direction != "unknown" and not set(metric.judged_by) & set(untrusted)
    if not trusted or run.doubts.get(next(iter(arms))):
        return ArmRanking()
    aside: dict[str, SetAside] = {}
    for arm in arms:
        if metric.figures[arm].value is None or run.doubts.get(arm):
            aside[arm] = "not_measured"
        elif any(gate_of(each.number, each.figures[arm]) == "broken" for each in evidence) or (
            arm in comparisons and comparisons[arm].verdict in ("coverage_fell", "must_pass_failed")
        ):
            aside[arm] = "breaks_a_limit"

    def place(arm: str) -> tuple[int, float, float]:
        rises, cost = metric.number.rises, arms[arm].mean_cost
        worst = round(extreme(metric.figures[arm], highest=not rises), 12)
        return _PLACES[aside.get(arm)], -worst if rises else worst, inf if cost is None else cost

    best, *others = order = sorted(arms, key=place)
    if aside.get(best) == "not_measured":
        return ArmRanking()
    rivals = [arm for arm in others if aside.get(arm) == aside.get(best)]
    return ArmRanking(order, [arm for arm in rivals if not _beats(metric, best, arm)], aside)


def _beats(metric: Evidence, best: str, other: str) -> bool:
    """Tell whether `best` is ahead beyond noise, whichever way the unknown rows went.

    The data picked the best, so any pair might have been tested: the 5% is shared among all pairs.
    """
    names = list(metric.figures)
    first, second = sorted((best, other), key=names.index)
    if len(names) == 2:  # The verdict has made this very comparison.
        contrast = metric.contrasts.get(second)
    else:
        contrast = metric.between(first, second, comb(len(names), 2))
    ahead = 1 if (second == best) == metric.number.rises else -1
    return contrast is not None and contrast.least.direction == contrast.most.direction == ahead
