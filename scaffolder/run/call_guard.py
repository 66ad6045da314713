"""What a run does about calls that disturb each other: fewer at once, or no verdict."""

from collections.abc import Sequence

from scaffolder.apps.messages import BYPASSED
from scaffolder.run.arms import PreparedArm
from scaffolder.run.fairness import UNDISTURBED
from scaffolder.run.interference import Interference, find_interference
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.table import RunFacts

_FEW_AT_ONCE = 4


class CallGuard:
    """Chooses how many calls overlap, and accepts rows whose calls did not disturb each other."""

    def __init__(
        self, session: Session, arms: Sequence[PreparedArm], run: RunFacts, *, timed: bool
    ) -> None:
        self._session, self._arms, self._run = session, arms, run
        self._earlier_rounds = set(session.cache.rounds())
        self._safe = session.cache.safe_concurrency()
        # A queue of our own at the provider would be measured as the app's time.
        self.concurrency = session.options.concurrency or (1 if timed else self._safe)

    def accepts(
        self, rows: Sequence[Sequence[Row]], first_calls: Sequence[Row], seconds: float
    ) -> bool:
        """Check the rows that have not been checked. False means that they must be run again."""
        cache, rounds = self._session.cache, self._session.cache.rounds()
        open_rounds = {id for id, each in rounds.items() if not each.checked}
        unchecked = [[row for row in own if row.round in open_rounds] for own in rows]
        ids = {row.round for own in unchecked for row in own}
        was_crowded = self.concurrency != 1 or bool(ids & self._earlier_rounds)
        # An app that has been disturbed before may be so rarely, so no sample would do.
        allowed = None if self._safe and was_crowded else seconds
        found = find_interference(
            self._session,
            self._arms,
            unchecked,
            first_calls,
            seconds=allowed,
            was_crowded=was_crowded,
        )
        self._run.proofs[UNDISTURBED] = not found and all(
            BYPASSED not in arm.routes and any(row.usage.sent and row.round for row in own)
            for arm, own in zip(self._arms, rows, strict=True)
        )
        if found is None:
            cache.mark_checked(ids)
            if self._safe and self._safe == self.concurrency:
                self._run.notes.append(
                    f"At most {self._safe} calls ran at once, as more disturbed each other. "
                    "Once the app allows more, pass --concurrency."
                )
            return True
        cache.forget_rounds(ids)
        if found.cause != "load":
            self._run.doubts.setdefault(found.arm, []).append(self._doubt(found))
            return True
        # Rows from an earlier run may differ only because time has passed.
        if found.row.round not in self._earlier_rounds:
            self._slow_down(found)
        self._earlier_rounds.clear()
        return False

    def _slow_down(self, found: Interference) -> None:
        few = self.concurrency is None or self.concurrency > _FEW_AT_ONCE
        self._safe = self.concurrency = _FEW_AT_ONCE if few and not found.mixes_cases else 1
        self._session.cache.set_safe_concurrency(self._safe)
        self._session.listener.note(
            f"Calls to {found.arm} disturb each other. {self._evidence(found)} "
            f"Running the rows again, {self._safe} at a time. Unchanged requests are replayed."
        )

    def _doubt(self, found: Interference) -> str:
        if found.file:
            return (
                f"The arms share state through {found.file}, which {found.arm} reads and writes. "
                f"{self._evidence(found)} Keep that file inside the app's folder, where each arm "
                "has its own copy, or switch it off with `prompts.env`."
            )
        if found.cause == "service":
            return (
                f"A service behind {found.arm} changed while the arms ran. {self._evidence(found)} "
                "If calls write to it, as to a cache or a list of what was handled, give each arm "
                "its own or switch that off with `prompts.env`. Otherwise run again."
            )
        return (
            f"Rows of {found.arm} depend on the rows before them. {self._evidence(found)} The app "
            "keeps something between calls, such as a conversation. Have an adapter "
            "(`prompts.adapter`) make a new one for each call."
        )

    def _evidence(self, found: Interference) -> str:
        if self._run.split == "holdout":
            return "A case gave a different result when it ran again alone."
        return f"When the case `{found.row.case.id}` ran again alone, {found.difference}."
