"""The gain on dev, which chose the candidate, beside the gain on the holdout, which did not."""

from scaffolder.table.table import Table
from scaffolder.verdict.estimation.figures import reaches
from scaffolder.verdict.result import Change, Figure, Gain, Gains, NumberResult, Verdict

OVERFITTED = (
    "It is rejected as overfitted: the holdout rules out the gain seen on dev. Keep the baseline, "
    "and add varied dev cases before choosing again."
)


def gains_of(table: Table, metric: NumberResult, arm: str, verdict: Verdict) -> Gains | None:
    """Overfitted: the holdout shows no gain, and its interval rules out the one seen on dev."""
    stored = dict(table.run.dev_gain or {})
    if stored.pop("metric", None) != metric.name:
        return None
    stored |= {side: Figure(**stored[side]) for side in ("before", "after")}
    stored["change"] = Change(**stored["change"])
    dev = Gain(**stored)
    before, change = next(iter(metric.figures.values())), metric.changes[arm]
    holdout = Gain(
        source=f"run {table.run.id}", before=before, after=metric.figures[arm], change=change
    )
    sign = 1 if metric.rises else -1
    ends = (dev.change.delta, dev.change.least, dev.change.most)
    promised = min((sign * end for end in ends if end is not None), default=0)
    best = change.high if metric.rises else change.low
    refuted = best is not None and promised > 0 and not reaches(sign * best, promised)
    failed = verdict in ("inside_noise", "worse")
    return Gains(dev=dev, holdout=holdout, overfitted=failed and refuted and not dev.caveat)
