"""The seal on the holdout: every look is recorded, and a second one needs a reason."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.history.entries import Entry, Look, Run, ScoreRun
from scaffolder.measures import Judged
from scaffolder.run.arms import PreparedArm
from scaffolder.run.calls.caller import RETRIED
from scaffolder.run.forecast import forecast
from scaffolder.run.selection import Selection
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.store.run_records import append_record
from scaffolder.store.stored_tables import shown_keys
from scaffolder.store.table import RunFacts

_SKETCH = 32
_KEY_LENGTH = 12
_SET_ASIDE = "the earlier ones were set aside by --fresh, or are not in this cache"


def sketch(cases: Iterable[Case]) -> list[str]:
    """Pick a few of the cases' hashes, so that sets which share many cases share some of them."""
    return heapq.nsmallest(_SKETCH, {case.key[:_KEY_LENGTH] for case in cases})


@dataclass(frozen=True)
class Seal:
    """The looks that this holdout has had."""

    session: Session
    sketch: list[str]
    earlier: list[Look]
    finished: list[Run | ScoreRun]
    """The runs of those looks that were not cut short."""
    exposed: int
    """How many of its cases are known to have been outside the holdout in an earlier run."""

    @classmethod
    def of(cls, session: Session, cases: Sequence[Case], entries: Sequence[Entry]) -> "Seal":
        """Find a holdout's looks. It counts as the same one until half of its cases are new."""
        folder, keys = session.store, {case.key[:_KEY_LENGTH] for case in cases}
        looks = [each for each in entries if isinstance(each, Look)]
        shown = {key[:_KEY_LENGTH] for key in shown_keys(folder)}
        shown.update(*(each.open_sample for each in entries if not isinstance(each, Look)))
        same = [
            look
            for look in looks
            if 2 * len(keys.intersection(look.sample)) >= min(len(look.sample), len(keys))
        ]
        ids = {look.id for look in same}
        finished = [x for x in entries if isinstance(x, Run | ScoreRun) and x.id in ids]
        return cls(session, sketch(cases), same, finished, len(keys & shown))

    def notes(self) -> Iterator[str]:
        if self.exposed:
            yield f"This holdout's figures may be optimistic: {self._exposure}."

    @property
    def _exposure(self) -> str:
        return f"earlier runs showed at least {self.exposed:,} of its cases"

    def why_redrawn(self, selection: Selection, arms: Sequence[PreparedArm]) -> str | None:
        """Say why this run would get other answers than an earlier look did, if it would.

        Filling the gaps that an interruption or the provider left draws nothing again.
        """
        repeats = self.session.experiment.repeats
        if self.session.options.fresh:
            return "--fresh was given"
        rows = [arm.caller.rows(selection.cases, repeats) for arm in arms]
        if any(arm.caller.retry_errors and RETRIED in arm.caller.expired.values() for arm in arms):
            return RETRIED
        if not self.finished:
            return None
        last = self.earlier[-1]
        token = arms[selection.subject].generation.token
        if last.id != self.finished[-1].id and _token(last) == token:
            return None
        for arm, own in zip(arms, rows, strict=True):
            if arm.name == "baseline" and not any(isinstance(x, Run) for x in self.finished):
                continue  # A version that was scored alone may still be set beside the baseline.
            if arm.caller.expired:
                return arm.caller.why_expired
            if all(row.is_pending for row in own):
                return f"for {arm.name}, {arm.why_stale() or _SET_ASIDE}"
            if all(row.is_pending for row in own[repeats - 1 :: repeats]):
                return "`repeats` was raised"
        return self._why_judged_again(selection)

    def _why_judged_again(self, selection: Selection) -> str | None:
        experiment, last = self.session.experiment, self.finished[-1]
        if isinstance(last, ScoreRun):
            has_gaps = last.status == "no_verdict" or len(selection.arms) > 1
        else:
            has_gaps = any(each.verdict == "no_verdict" for each in last.comparisons.values())
        for column in experiment.columns:
            if isinstance(column, Judged):
                alone = replace(experiment, columns=[replace(column, human=None)])
                calls = forecast(replace(self.session, experiment=alone), selection)
                needed = calls.judge_needed - sum(arm.needed for arm in calls.arms.values())
                # Some are missing where calls failed, and people's labels keep some cached.
                if needed > calls.judge_cached and not (has_gaps and calls.judge_cached):
                    return f"the judge would grade `{column.name}` again"
        return None

    def require_reason(
        self, candidate: PreparedArm, reason: str | None, redraw: str | None
    ) -> None:
        """Refuse a further look that has no reason. Finishing or reading one again needs none."""
        if reason and reason.strip():
            return
        if self.exposed and not self.earlier:
            raise ScaffoldError(
                f"this holdout is not sealed: {self._exposure}, as dev, train or recent cases",
                help="move those to dev, and seal cases that no run has shown. If nothing was "
                'chosen on them, add --reason "why", which is recorded',
            )
        if not self.earlier:
            return
        same = {_token(look) for look in self.earlier if look.candidate == _name(candidate)}
        generation = candidate.generation
        here = {each.token for each in self.session.cache.generations(candidate.parts)}
        # That look's answers are cached yet not reused, so a variable or an ignored file differs.
        altered = generation.token not in same and same & here
        if same and not altered and not redraw:
            return
        what = f"fresh answers ({redraw})" if same and not altered else "another candidate"
        raise ScaffoldError(
            f"this holdout was first opened on {self.earlier[0].date:%Y-%m-%d}, and {what} would "
            "be a further look. Each look makes it more like a dev set",
            help='choose on dev. If you must look again, add --reason "why", which is recorded',
        )

    def record_look(
        self, candidate: PreparedArm, run: RunFacts, reason: str | None, redrawn: bool
    ) -> int:
        """Add this look to the history, and return how many different ones there have been."""
        token = candidate.generation.token
        own = [token, *(look.draw for look in self.earlier if _token(look) == token)]
        draw = f"{token}/{run.id}" if redrawn else own[-1]
        look = {
            "kind": "look",
            "id": run.id,
            "date": run.started,
            "arm": candidate.name,
            "commit": candidate.tree.commit,
            "candidate": _name(candidate),
            "draw": draw,
            "reason": reason and self.session.secrets.redact(reason),
            "sample": self.sketch,
        }
        append_record(self.session.store, look)
        return len({draw, *(each.draw for each in self.earlier)})


def _token(look: Look) -> str:
    """Name the generation of the cache that held the look's candidate."""
    return look.draw.partition("/")[0]


def _name(candidate: PreparedArm) -> str:
    """Identify a candidate in a way that holds on a machine with other packages."""
    parts = candidate.parts
    ways = ("entry point", "command", "service", "`chat` section", "build")
    called = [parts[way] for way in ways if parts.get(way)]
    return digest([parts["code"], parts["model"], *called, dict(candidate.arm.env)])
