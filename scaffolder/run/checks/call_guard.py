"""What a run does about calls that disturb each other: one at a time, or no verdict."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import chain

from scaffolder.apps.messages import UNWATCHED, WorkerError
from scaffolder.doubts import Doubt
from scaffolder.phrases import counted
from scaffolder.run.arms import PreparedArm
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.calls.caller import QUEUE, Caller
from scaffolder.run.calls.overlap import FEWEST_FOR_A_HABIT
from scaffolder.run.checks.alone import AloneCheck, Disturbance, Scores, most_telling_first
from scaffolder.run.checks.findings import UNDISTURBED, Findings
from scaffolder.run.checks.inputs import (
    CaseInputs,
    as_spoken,
    carries_inputs_forward,
    gathers_inputs,
)
from scaffolder.run.checks.together import can_be_checked, first_disturbed
from scaffolder.run.exchanges.sealed import SealedArm
from scaffolder.run.rounds import is_timed
from scaffolder.run.session import Session
from scaffolder.store.row import Row

_ROWS_SEARCHED = 8
_KEEPS_ACTING = "keeps acting"


@dataclass(frozen=True)
class AloneFinding:
    """What calling an arm's rows alone has shown. It holds until the arm's code changes."""

    crowd: int
    """The most calls in flight among the rows that were vouched for."""
    varies: bool | None = None
    """Whether its requests to models differ by themselves, if any row was called."""
    carried_over: str | None = None
    """The id of a case whose requests held an earlier one's input."""
    is_exact: bool = True
    """Whether the outputs were the same too. If only the scores were, new rows are checked anew."""


def alone_finding(session: Session, arm: PreparedArm) -> AloneFinding | None:
    if session.experiment.app.chat:  # The code that sends it is ours, and keeps nothing.
        return AloneFinding(sys.maxsize, varies=False)
    stored = session.cache.finding(f"alone {arm.generation.token}")
    stored = stored or session.cache.finding(f"alone {arm.code}")
    return AloneFinding(**stored) if stored else None


class CallGuard:
    """Chooses how many calls overlap, and accepts rows whose calls did not disturb each other."""

    def __init__(
        self, session: Session, arms: Sequence[PreparedArm], stage: ArmStage, findings: Findings
    ) -> None:
        self._session, self._arms, self._stage, self._findings = session, arms, stage, findings
        self._is_waived = Doubt.DISTURBED in findings.waived
        self._overlap = overlap = stage.overlap
        # A concurrency is only a cap, except in a timed run: there it is what production does.
        is_stated = bool(session.options.concurrency)
        is_as_in_production = is_stated and is_timed(session.experiment)
        overlap.guards_unchecked = not (self._is_waived or is_as_in_production)
        if session.cache.safe_concurrency() and not (self._is_waived or is_stated):
            overlap.one_at_a_time.update(arm.caller for arm in arms)
        overlap.try_out = self._try_together
        if session.cache.finding(_KEEPS_ACTING):
            overlap.uncheckable.update(arm.caller for arm in arms)
        for arm in arms:
            known = alone_finding(session, arm)
            if self._is_waived or (known and known.crowd > 1) or _goes_on_in_batches(session, arm):
                overlap.cleared.add(arm.caller)

    def accepts(self, rows: Sequence[Sequence[Row]], seconds: float, scores: Scores) -> bool:
        """Check rows whose calls took `seconds`. False means that they must be called again."""
        rows = [as_spoken(self._session, own) for own in rows]
        if self._is_waived:
            self._findings.doubt("", Doubt.DISTURBED, "")
            self._doubt_what_is_carried_over(rows)
            return True
        samples = [self._sample(arm, own, rows) for arm, own in zip(self._arms, rows, strict=True)]
        if any(samples):
            self._session.listener.note("Checking some rows alone, from their recordings.")
        with ThreadPoolExecutor(len(self._arms)) as threads:
            checks = [
                threads.submit(self._check, arm, own, sample, seconds, scores)
                for arm, own, sample in zip(self._arms, rows, samples, strict=True)
                if sample
            ]
        results = [each.result() for each in checks]
        for arm, own, _, found in results:
            if found and _crowd(own) > 1:
                case = self._case(found.row.case.id)
                self._slow_down(
                    arm,
                    f"When {case} ran again alone, {found.what}. Running the rows again, one at a "
                    "time. What they have already sent is replayed.",
                )
                for each, done in zip(self._arms, rows, strict=True):
                    self._stage.expect_again(each.caller, done)
                return False
        for arm, own, check, found in results:
            self._keep(arm, own, check, found)
        self._doubt_what_is_carried_over(rows)
        self._remember_habit(rows)
        self._report(rows)
        return True

    def _try_together(self, caller: Caller, rows: Sequence[Row]) -> None:
        """Decide whether an arm's calls can overlap, before any of them do."""
        [arm] = (each for each in self._arms if each.caller is caller)
        alike = [each.caller for each in self._arms if each.code == arm.code]
        rows, found = as_spoken(self._session, rows), None
        is_checked = False
        with (
            SealedArm(self._session, caller, rows, is_second=True) as sealed,
            suppress(WorkerError),  # It cannot start without reaching outside.
        ):
            sealed.wait_ready()
            found = first_disturbed(sealed, rows)
            is_checked = bool(found) or can_be_checked(sealed, rows)
        if not is_checked:
            self._overlap.uncheckable.update(alike)
        if found:
            self._slow_down(
                arm,
                f"In a trial from their recordings, {self._case(found.case.id)} came out otherwise "
                "beside other calls. Going on one call at a time.",
            )
        self._overlap.cleared.update(alike)

    def _sample(
        self, arm: PreparedArm, own: Sequence[Row], every_arm: Sequence[Sequence[Row]]
    ) -> list[Row]:
        """List the rows to call again, or none if that is impossible or has been done."""
        caller, known, crowd = arm.caller, alone_finding(self._session, arm), _crowd(own)
        new = (x for x in own if x.usage.crowd > 1 and x.key in caller.called)
        is_vouched_for = (
            known
            and crowd < 2 * known.crowd
            and not any(row.errors or not known.is_exact for row in new)
        )
        if is_vouched_for or not caller.can_be_sealed:
            return []
        traces, rows = self._session.traces, most_telling_first(own, every_arm)
        rows = [x for x in rows if not x.stored_trace or traces.has(x.stored_trace.id)]
        inputs = CaseInputs(own)
        # With no crowd, only what one call leaves for the next can be wrong.
        is_suspect = crowd > 1 or caller in self._overlap.one_at_a_time
        return rows if is_suspect or any(map(inputs.foreign, rows[:_ROWS_SEARCHED])) else []

    def _check(
        self,
        arm: PreparedArm,
        own: Sequence[Row],
        sample: list[Row],
        seconds: float,
        scores: Scores,
    ) -> tuple[PreparedArm, Sequence[Row], AloneCheck, Disturbance | None]:
        with SealedArm(self._session, arm.caller, own) as alone:
            check = AloneCheck(alone, sample, CaseInputs(own), scores)
            try:
                alone.wait_ready()
                return arm, own, check, check.run(seconds)
            except WorkerError:  # It cannot start without reaching outside.
                return arm, own, check, None

    def _slow_down(self, arm: PreparedArm, why: str) -> None:
        cache = self._session.cache
        cache.set_safe_concurrency(1)
        for each in self._arms:
            cache.withdraw_crowded(each.generation)
            self._overlap.one_at_a_time.add(each.caller)
        self._session.listener.note(f"Calls to {arm.name} disturb each other. {why}")

    def _keep(
        self, arm: PreparedArm, own: Sequence[Row], check: AloneCheck, found: Disturbance | None
    ) -> None:
        if not (found or (check.checked and _could_be_sampled(own))):
            return
        finding = AloneFinding(
            _crowd(own), bool(check.variation), found.row.case.id if found else None, check.is_exact
        )
        for subject in (arm.generation.token, arm.code):
            self._session.cache.keep_finding(f"alone {subject}", asdict(finding))
        if check.variation and not found and self._findings.run.split != "holdout":
            row, recorded, sent = check.variation
            then = next((x for x in row.exchanges if x.key == recorded.key), sent)
            now = self._session.secrets.redact_output(sent.request.decode(errors="replace"))
            self._findings.note_variation(then.request.decode(errors="replace"), now)

    def _remember_habit(self, rows: Sequence[Sequence[Row]]) -> None:
        """Have the next run of an app that keeps acting take turns from its start."""
        acted = (sum(row.usage.contact == "unrecorded" for row in own) for own in rows)
        had_it = bool(self._session.cache.finding(_KEEPS_ACTING))
        fewest = 1 if had_it else FEWEST_FOR_A_HABIT
        if (has_it := self._stage.has_disowned_a_row or max(acted) >= fewest) != had_it:
            self._session.cache.keep_finding(_KEEPS_ACTING, has_it)

    def _doubt_what_is_carried_over(self, rows: Sequence[Sequence[Row]]) -> None:
        findings = self._findings
        for arm, own in zip(self._arms, rows, strict=True):
            known = alone_finding(self._session, arm)
            if known and known.carried_over is not None:
                said = self._carried_over(arm, known.carried_over)
                findings.doubt(arm.name, Doubt.CARRIED_OVER, said)
            elif not known and arm.written_files and gathers_inputs(own):
                findings.doubt(arm.name, Doubt.SHARED_FILE, _through_a_file(arm))
            elif not known and (case := self._carrier(arm, own)) is not None:
                findings.doubt(arm.name, Doubt.CARRIED_OVER, self._carried_over(arm, case))

    def _were_apart_or_checked(self, arm: PreparedArm, own: Sequence[Row]) -> bool:
        if _crowd(own) == 1 or UNWATCHED in arm.routes:
            return True
        if any(map(_acted_in_a_crowd, own)):
            return False
        known = alone_finding(self._session, arm)
        return bool(known and _crowd(own) < 2 * known.crowd)

    def _report(self, rows: Sequence[Sequence[Row]]) -> None:
        findings, overlap = self._findings, self._overlap
        is_unchecked = any(overlap.is_unchecked(arm.caller) for arm in self._arms)
        findings.checked(UNDISTURBED, could=all(map(self._were_apart_or_checked, self._arms, rows)))
        acted = sum(map(_acted_in_a_crowd, chain.from_iterable(rows)))
        if acted and overlap.guards_unchecked:
            findings.note(
                f"{counted(acted, 'row')} used a socket, a child process or an outside file beside "
                "other calls, before the run had seen the app do that. They cannot be checked "
                "for disturbing each other."
            )
        if self._stage.calls and any(QUEUE in arm.routes for arm in self._arms):
            findings.note(
                "The run made one call at a time: a thread that serves many calls sends their "
                "requests, which could not otherwise be told apart. Those of a "
                "`ThreadPoolExecutor` can."
            )
        elif is_unchecked and overlap.guards_unchecked and self._stage.calls > 2 * len(self._arms):
            findings.note(
                "The run went on one call at a time, as the app's calls cannot be checked for "
                "disturbing each other. In this run or the last, it used something that cannot be "
                "replayed, such as a socket, a child process or an outside file. If its calls are "
                "independent, waive `disturbed` under `ignore`."
            )
        elif overlap.one_at_a_time and self._stage.calls:
            findings.note(
                "The run made one call at a time, as more disturbed each other. Once the app "
                "allows more, pass --concurrency."
            )

    def _carrier(self, arm: PreparedArm, own: Sequence[Row]) -> str | None:
        """Name a case that carries earlier ones' inputs, by the traces or what they once showed."""
        cache, subject = self._session.cache, f"carried {arm.generation.token}"
        if arm.caller.called and (row := carries_inputs_forward(own)):
            cache.keep_finding(subject, row.case.id)
        case: str | None = cache.finding(subject)
        return case

    def _carried_over(self, arm: PreparedArm, case: str) -> str:
        return (
            f"Rows of {arm.name} depend on the rows before them: the requests for "
            f"{self._case(case)} held an earlier case's input. The app keeps something between "
            "calls, such as a conversation. Have an adapter (`prompts.adapter`) make a new one "
            "for each call."
        )

    def _case(self, id: str) -> str:
        return "a case" if self._findings.run.split == "holdout" else f"the case `{id}`"


def _goes_on_in_batches(session: Session, arm: PreparedArm) -> bool:
    """Tell whether an arm's trial is behind it, and no row may end until a last batch has."""
    if not session.options.batch:
        return False
    from scaffolder.run.batches.holding import has_waited_before

    return has_waited_before(session, arm.caller)


def _crowd(rows: Sequence[Row]) -> int:
    return max((row.usage.crowd for row in rows), default=1)


def _acted_in_a_crowd(row: Row) -> bool:
    return row.usage.crowd > 1 and row.usage.contact == "unrecorded"


def _could_be_sampled(rows: Sequence[Row]) -> bool:
    """Tell whether most rows that ran in a crowd can be called again, and so speak for the rest."""
    return 2 * sum(map(_acted_in_a_crowd, rows)) <= sum(row.usage.crowd > 1 for row in rows)


def _through_a_file(arm: PreparedArm) -> str:
    return (
        f"The requests of {arm.name} gather other cases' inputs, and it reads and writes "
        f"{arm.written_files[0]}. Keep that file inside the app's folder, or switch it off with "
        "`prompts.env`."
    )
