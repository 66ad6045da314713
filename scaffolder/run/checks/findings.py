"""Where the checks put what they find, and how the plan's `ignore` waives a doubt."""

from collections.abc import Mapping
from dataclasses import dataclass

from scaffolder.doubts import Doubt
from scaffolder.phrases import excerpt
from scaffolder.run.checks.variation import VARIES, why_it_varies
from scaffolder.store.table import RunFacts

ASKED = "each arm asked its model"
REACHED = "the change reached the model"
UNDISTURBED = "calls did not disturb each other"

_CHECKS = {
    Doubt.NEVER_ASKED: ASKED,
    Doubt.SKIPPED_MODEL: ASKED,
    Doubt.NOT_REACHED: REACHED,
    Doubt.SHARED_CODE: REACHED,
    Doubt.DILUTED: REACHED,
    Doubt.SHARED_FILE: UNDISTURBED,
    Doubt.DISTURBED: UNDISTURBED,
    Doubt.CARRIED_OVER: UNDISTURBED,
    Doubt.CHANGED_FILE: UNDISTURBED,
}


@dataclass(frozen=True)
class Findings:
    """Writes into a run's facts. `waived` maps the names of doubts to the plan's reasons."""

    run: RunFacts
    waived: Mapping[str, str]

    def checked(self, check: str, *, could: bool) -> None:
        """Record that a check was made, or could not be."""
        self.run.proofs[check] = could and check not in self.run.failed_checks

    def doubt(self, arm: str, name: Doubt, sentence: str, log: str = "") -> None:
        """Leave an arm with no verdict. A doubt about the baseline applies to every arm."""
        if said := self._unless_waived(name, sentence):
            self.run.doubts.setdefault(arm, []).append(with_log(said, log))
            if (check := _CHECKS.get(name)) and check not in self.run.failed_checks:
                self.run.failed_checks.append(check)

    def unproven(self, arm: str, name: Doubt, sentence: str) -> None:
        """Keep an arm from `no_worse`. A difference that is more than chance speaks for itself."""
        if said := self._unless_waived(name, sentence):
            self.run.unproven.setdefault(arm, said)

    def note(self, sentence: str) -> None:
        if sentence not in self.run.notes:
            self.run.notes.append(sentence)

    def note_variation(self, then: str, now: str) -> None:
        """Show where two sendings of a request differ. One example serves the whole run."""
        if not any(note.startswith(VARIES) for note in self.run.notes):
            self.note(why_it_varies(then, now))

    def _unless_waived(self, name: Doubt, sentence: str) -> str | None:
        if name in _CHECKS:
            self.run.proofs[_CHECKS[name]] = False
        if name in self.waived:
            self.note(f"The plan waives the doubt `{name}`: {self.waived[name]}")
            return None
        return f"{sentence} If this is sound, waive `{name}` under `ignore`, with the reason."


def with_log(sentence: str, log: str) -> str:
    return f"{sentence} Its log says: {excerpt(log[-1500:], 1500)}" if log.strip() else sentence
