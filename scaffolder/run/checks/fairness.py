"""What a finished table shows about whether its comparison was fair.

Each arm must have asked its model, and the change must have reached that model.
"""

from collections.abc import Iterable, Iterator, Sequence

from scaffolder.apps.messages import BYPASSED, LEAD_TO_THE_GATEWAY, UNWATCHED
from scaffolder.doubts import Doubt
from scaffolder.models.ids import NAME_EACH_MODEL, is_hosted
from scaffolder.phrases import counted, listed
from scaffolder.run.arms import PreparedArm
from scaffolder.run.checks.call_guard import alone_finding
from scaffolder.run.checks.findings import ASKED, REACHED, Findings
from scaffolder.run.checks.reached import Evidence, changed_prompts, evidence_of, stronger
from scaffolder.run.checks.shared_code import why_code_is_shared
from scaffolder.run.checks.skipped import (
    cases_out_of_reach,
    gains_by,
    rows_served_by_a_file,
    skipped_rows,
)
from scaffolder.run.checks.tools_seen import NO_TOOLS_SEEN, reads_tools, shows_no_tools
from scaffolder.run.rounds import is_timed
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.store.database import identity_of
from scaffolder.store.row import Row
from scaffolder.store.table import ArmRows, Table

_LOGS_SEARCHED = 50
_CHECK_THE_FILE = "Check that the app uses that file, and that the cases reach the changed part."


def assess_fairness(session: Session, table: Table, arms: Sequence[PreparedArm]) -> None:
    """Add the doubts, the proofs and the arms that are unchanged to the table's facts."""
    findings, (baseline, *others) = Findings(table.run, session.experiment.waived), arms
    findings.checked(ASKED, could=all(map(_asked_its_model, table.arms.values())))
    if others:
        findings.checked(REACHED, could=all(map(_has_requests, table.arms.values())))
    for arm in others:
        if shared := _shared_file(table, baseline, arm):
            findings.doubt(arm.name, Doubt.SHARED_FILE, shared)
    for arm in arms:
        if arm.name not in table.run.doubts and (why := _why_silent(table, arm)):
            findings.doubt(arm.name, Doubt.NEVER_ASKED, why, _log(table, table.arms[arm.name].rows))
        if BYPASSED in arm.routes and _has_requests(table.arms[arm.name]):
            findings.note(
                "Tokens and cost are unknown: the app also reaches its model in a way that cannot "
                "be seen, such as a WebSocket or a client that does not take its address from a "
                "variable like OPENAI_BASE_URL."
            )
    if reads_tools(session) and shows_no_tools(table):
        findings.doubt(baseline.name, Doubt.UNSEEN_TOOLS, NO_TOOLS_SEEN)
    for arm in others:
        if arm.name not in table.run.doubts:
            _Pair(session, table, baseline, arm, findings).assess()


class _Pair:
    """The checks on one arm beside the baseline."""

    def __init__(
        self, session: Session, table: Table, base: PreparedArm, arm: PreparedArm, found: Findings
    ) -> None:
        self._session, self._table, self._findings = session, table, found
        self._baseline, self._arm = base, arm
        self._old, self._new = table.baseline, table.arms[arm.name]

    def assess(self) -> None:
        name, changed = self._arm.name, changed_prompts(self._old, self._new)
        if shared := why_code_is_shared(self._session, self._baseline, self._arm):
            self._findings.doubt(name, Doubt.SHARED_CODE, shared)
        if name in self._table.run.doubts:
            return
        if not changed and self._is_unchanged():
            self._table.run.unchanged.append(name)
            return
        self._check_skipped()
        if name in self._table.run.doubts or not changed:
            return
        if _has_requests(self._old) and _has_requests(self._new):
            self._check_reached(changed)
            self._check_diluted()
        elif (
            self._arm.opened_files.isdisjoint(changed)
            and self._new.rows[0].usage.contact != "unknown"
        ):
            why = f"no model request was seen, and it never opened {listed(changed)}"
            if UNWATCHED in self._arm.routes:
                why = f"no model request came through the gateway. {LEAD_TO_THE_GATEWAY[:-1]}"
            said = f"Nothing shows that {name} uses its change: {why}."
            self._findings.unproven(name, Doubt.NOT_REACHED, said)

    def _is_unchanged(self) -> bool:
        """Tell whether the arms read the same things, or else did just the same with them."""
        baseline, arm = self._baseline, self._arm
        if baseline.reads_the_same_as(arm):
            return True
        ours, theirs = baseline.parts, arm.parts
        if any(ours.get(part) != theirs.get(part) for part in ("model", "package", "libraries")):
            return False
        # Other code may do the same more slowly.
        return not is_timed(self._session.experiment) and all(
            one.id
            and other.id
            and (one.usage.sent, one.usage.tools) == (other.usage.sent, other.usage.tools)
            and bool(one.error) == bool(other.error)
            and (one.output_json == other.output_json or one.output == other.output)
            for one, other in zip(self._old.rows, self._new.rows, strict=True)
        )

    def _check_skipped(self) -> None:
        table, name = self._table, self._arm.name
        same_code = self._baseline.code == self._arm.code
        places = skipped_rows(self._old.rows, self._new.rows, same_code=same_code)
        if not (places and gains_by(places, table, name, self._session.experiment)):
            return
        rows = [self._new.rows[n] for n in places]
        such_as = "" if table.sealed else f", such as `{rows[0].case.id}`"
        sentence = (
            f"{name} left out a model request that {self._baseline.name} made, on "
            f"{counted(len(rows), 'row')}{such_as}. It would not ship without their help. "
            "Look for an error that it hides."
        )
        self._findings.doubt(name, Doubt.SKIPPED_MODEL, sentence, _log(table, rows))

    def _check_diluted(self) -> None:
        table, name = self._table, self._arm.name
        if unasked := cases_out_of_reach(table, name, self._session.experiment):
            self._findings.doubt(
                name,
                Doubt.DILUTED,
                f"{name} answered {unasked:,} of {len(table.cases):,} cases without asking a "
                "model, and the rest do not show that it is no worse. If the app has a cache, "
                "switch it off. Otherwise use more cases that reach the model.",
            )

    def _check_reached(self, changed: Sequence[str]) -> None:
        old, new, arm = self._old, self._new, self._arm
        evidence, files = self._evidence(changed), listed(changed)
        # Some providers take the model in the address, so another model may get the same body.
        if evidence == "edit" or (old.model != new.model and old.answered_by != new.answered_by):
            return
        known = alone_finding(self._session, arm)
        varies = known.varies if known else None
        # What a service told one row, such as a login's token, may be in every later request.
        is_live = any(row.usage.is_live for row in (*old.rows, *new.rows))
        is_steady = varies is False and not is_live
        if evidence == "identical":
            why = f"{old.name} and {new.name} sent identical requests, although {files} differs"
        elif evidence == "only through tools":
            why = f"The edit to {files} is in no request. Only what tools returned sets them apart"
        elif not arm.may_have_read(changed):
            why = f"{new.name} never opened {files}, and its edit is in no request"
        elif evidence == "other difference" and is_steady and not self._differs_elsewhere():
            return  # The file was read, and nothing else explains the difference.
        elif varies:
            why = f"The edit to {files} is in no request, and the requests vary by themselves"
        else:
            said = f"Nothing shows that {new.name} uses its change: the edit to {files} is in no "
            self._findings.unproven(arm.name, Doubt.NOT_REACHED, f"{said}request.")
            return
        said = f"{why}. The change never reached the model. {_CHECK_THE_FILE}"
        self._findings.doubt(arm.name, Doubt.NOT_REACHED, said)

    def _evidence(self, changed: Sequence[str]) -> Evidence:
        """Read the traces, or else what they showed before, since CI keeps none."""
        cache, old, new = self._session.cache, self._old, self._new
        tokens = [arm.generation.token for arm in (self._baseline, self._arm)]
        any_rows = f"reached {digest([tokens, old.prompts, new.prompts])}"
        these_rows = f"{any_rows} {digest([[row.id for row in arm.rows] for arm in (old, new)])}"
        known: Evidence | None = cache.finding(these_rows)
        if known:
            return known
        others = [(_text(self._baseline, x), _text(self._arm, x)) for x in self._other_edits()]
        earlier: Evidence = cache.finding(any_rows) or "unknown"
        if (evidence := evidence_of(old, new, changed, others, earlier)) != "unknown":
            cache.keep_finding(these_rows, evidence)
            cache.keep_finding(any_rows, stronger(earlier, evidence))
        return evidence

    def _differs_elsewhere(self) -> bool:
        """Tell whether anything but the prompt files could set the arms' requests apart."""
        ours, theirs = (identity_of(each.parts) for each in (self._baseline, self._arm))
        return ours != theirs or any(self._other_edits())

    def _other_edits(self) -> Iterator[str]:
        """Yield the files that differ, are no prompts, and may have been read."""
        arms = self._baseline, self._arm
        prompts = {each.tree.find(path) for each in arms for path in each.prompt_files}
        for path in self._baseline.tree.changed(self._arm.tree):
            if path not in prompts and any(each.may_have_read([path]) for each in arms):
                yield path


def _text(arm: PreparedArm, path: str) -> str:
    return arm.tree.read(path).decode(errors="replace") if arm.tree.find(path) else ""


def _has_requests(arm: ArmRows) -> bool:
    return any(row.usage.sent for row in arm.rows)


def _asked_its_model(arm: ArmRows) -> bool:
    return any(row.usage.version for row in arm.rows)


def _log(table: Table, rows: Iterable[Row]) -> str:
    """Find what some rows printed, to help the reader. It is no evidence."""
    some = [] if table.sealed else list(rows)[:_LOGS_SEARCHED]
    return next((trace.log for row in some if (trace := row.trace) and trace.log), "")


def _shared_file(table: Table, baseline: PreparedArm, arm: PreparedArm) -> str | None:
    """Say so if on some rows one arm left out a request, and a file could have answered it."""
    files = [*baseline.written_files, *arm.written_files]
    old, new = table.baseline.rows, table.arms[arm.name].rows
    both_ways = ((old, new), (new, old)) if files else ()
    if not (count := sum(len(rows_served_by_a_file(*pair)) for pair in both_ways)):
        return None
    return (
        f"On {counted(count, 'row')}, one of {baseline.name} and {arm.name} left out a request, "
        f"and they share state through {files[0]}. Keep that file inside the app's folder, where "
        "each arm has its own copy, or switch it off with `prompts.env`."
    )


def _why_silent(table: Table, arm: PreparedArm) -> str | None:
    """Say so if an arm gave answers and never got one from its model, and nothing explains that."""
    own = table.arms[arm.name]
    answered = [row for row in own.rows if not row.error]
    if _asked_its_model(own) or not answered:
        return None
    gave = f"{arm.name} gave {len(answered):,} answers"
    sentence = f"{gave} and never asked `{own.model}`."
    if _has_requests(own) and not any(row.usage.answered for row in answered):
        return f"{gave}, though the provider rejected every request for them."
    asked_by_another = any(
        x.model == own.model and _asked_its_model(x) for x in table.arms.values()
    )
    may_be_unseen = not is_hosted(own.model) or arm.caller.may_pay_unseen
    if (may_be_unseen or answered[0].usage.contact == "unknown") and not asked_by_another:
        return None
    if own.answered_by:
        return f"{sentence} It used only {listed(own.answered_by)}, so {NAME_EACH_MODEL}."
    return (
        f"{sentence} Look for an error that the app hides, or a cache of its own. "
        "If its model runs inside the app, give it an id that starts with `local/`."
    )
