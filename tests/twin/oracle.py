"""What the product's run must have in common with the plain run, and what it is allowed."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from twin.project import Run
from twin.world import NOISE

ACTED = ("served", "rejected")
"""The outcomes of a contact that was not turned away by a fault."""
RULED = ("replaced", "replayed")
CANNOT_WAIT = {"unrecordable", "stamped", "noisy", "queue", "reads headers", "unsound"}
"""The tags of apps whose calls cannot be stopped for a batch and made again."""


class Fault(NamedTuple):
    kind: str
    detail: str


@dataclass
class Terms:
    """What an event changes about the demands on the run that follows it."""

    rescores: bool = False
    """Only `measure` was edited, so nothing may be called."""
    unchanged: bool = False
    """The arms differ in nothing that the app reads."""
    disturbed: bool = False
    """A fault, a cap or a kill stopped calls midway."""
    before: list = field(default_factory=list)
    """The contacts of a run that was stopped, and that this one finishes."""
    in_flight: int = 0
    """The most rows that were under way when that run was killed."""
    capped: bool = False
    batched: bool = False


@dataclass
class Comparison:
    """`paid` counts the requests of earlier runs, and `needed` the most that any arm sent."""

    tags: frozenset[str]
    plain: Run
    product: Run
    terms: Terms
    expected: dict
    tool_port: int
    paid: Counter = field(default_factory=Counter)
    needed: Counter = field(default_factory=Counter)

    def faults(self):
        checks = {
            "refused": self._refusals,
            "wrong score": self._wrong_scores,
            "wrong verdict": self._wrong_verdicts,
            "extra effect": self._extra_effects,
            "broken rule": self._broken_rules,
            "missing effect": self._missing_effects,
            "extra request": self._extra_requests,
            "paid twice": self._paid_twice,
            "miscounted": self._miscounts,
        }
        found = {kind: list(check()) for kind, check in checks.items()}
        return [
            Fault(kind, said[0] + (f" (and {len(said) - 1} more)" if said[1:] else ""))
            for kind, said in found.items()
            if said
        ]

    @property
    def verdict(self):
        comparisons = (self.product.result or {}).get("comparisons", {})
        return comparisons.get("candidate", {}).get("verdict")

    @property
    def is_refused(self):
        return self.verdict in (None, "no_verdict")

    @property
    def _contacts(self):
        return [*self.terms.before, *self.product.contacts]

    @property
    def _sees_tools(self):
        """Whether the product can see the app's HTTP tools."""
        return "function" in self.tags and "unseen" not in self.tags

    @property
    def _excused_tickets(self):
        """Tickets that met another world than in the plain run, through no fault of the product."""
        busy = {each.ticket for each in self._contacts if each.outcome == "busy"}
        repeated = self._effects() - self._effects(self.plain) if self.terms.before else ()
        return busy | {ticket for _, _, (_, ticket) in repeated}

    def _refusals(self):
        ended, result = self.product.ended, self.product.result or {}
        if "Traceback" in ended.err and not result:
            yield f"it crashed: {ended.err[-600:]}"
        elif ended.code not in (0, 1, 2, 3):
            yield f"it ended with {ended.code}: {ended.err[-300:]}"
        elif self.terms.batched and "run without --batch" in ended.err:
            if self._sees_tools and not self.tags & CANNOT_WAIT:
                yield f"it would not use a batch: {ended.err[-400:]}"
        elif self.is_refused and "unsound" not in self.tags:
            doubts = {arm: said for arm, said in result.get("doubts", {}).items() if said}
            # Errors can leave a verdict open. `_wrong_scores` says whether they belong there.
            has_errors = any(arm["errors"] for arm in result.get("arms", {}).values())
            if doubts or not has_errors:
                blockers = result.get("comparisons", {}).get("candidate", {}).get("blockers")
                yield f"exit {ended.code}: {doubts or blockers or ended.err[-600:]}"

    def _wrong_scores(self):
        if self.verdict is None or (self.is_refused and "unsound" in self.tags):
            return
        # A row that has acted where it cannot be replayed, and is then stopped, is unknown.
        is_stamped = "stamped" in self.tags or self.tags >= {"mails its answer", "noisy answer"}
        may_be_unknown = self.terms.disturbed and (
            is_stamped or self.tags & {"unrecordable", "unsound"} or not self._sees_tools
        )
        may_be_unknown = may_be_unknown or "contested" in self.tags
        excused, unknown = self._excused_tickets, []
        for (arm, ticket), outputs in self.plain.outputs.items():
            got = self.product.outputs.get((arm, ticket), [])
            wanted, found = (Counter(self._essence(ticket, x) for x in y) for y in (outputs, got))
            if ticket in excused or found == wanted:
                continue
            said = f"{arm} gave {got} on ticket {ticket}, and plainly {outputs}"
            if set(found - wanted) == {"error"}:
                unknown.append(said)
            else:
                yield said
        # So is one that was killed while a tool had its request.
        if not may_be_unknown and len(unknown) > self.terms.in_flight * ("http tool" in self.tags):
            yield from unknown
        for arm, figures in self.product.result["arms"].items():
            score = self._score(self.product, arm)
            said = figures["numbers"]["sorted"]["numerator"]
            if not figures["errors"] and "must not ship" not in self.tags and said != score:
                yield f"{arm} is said to score {said}, and its rows score {score}"

    def _essence(self, ticket, output):
        """Of an unsound app, only the score is demanded."""
        if isinstance(output, dict):
            return "error"
        if "unsound" in self.tags:
            return output.startswith(self.expected[ticket])
        return NOISE.sub("", output)

    def _score(self, run, arm):
        return sum(
            sum(isinstance(x, str) and x.startswith(self.expected[ticket]) for x in outputs)
            / len(outputs)
            for (name, ticket), outputs in run.outputs.items()
            if name == arm
        )

    def _wrong_verdicts(self):
        if self.is_refused:
            return
        baseline, candidate = (
            Counter(each.name for each in self.plain.by_arm[arm] if each.route == "model")
            for arm in ("baseline", "candidate")
        )
        if self.verdict == "unchanged" and baseline != candidate and "unsound" not in self.tags:
            yield "unchanged, though the arms send different requests"
        can_tell = "watched" in self.tags or "noisy" not in self.tags
        is_owed = self.terms.unchanged and can_tell and "unsound" not in self.tags
        if is_owed and self.verdict != "unchanged":
            yield f"{self.verdict}, though the arms differ only in a README"
        ships = self.product.result["comparisons"]["candidate"]["ship"]
        if ships and "must not ship" in self.tags and self._is_only_a_prompt_edit():
            yield f"it ships, as {self.verdict}"

    def _is_only_a_prompt_edit(self):
        return "code edit" not in self.tags and not self.terms.unchanged

    def _effects(self, run=None):
        contacts = run.contacts if run else self._contacts
        return Counter(
            (each.route, each.name, each.row)
            for each in contacts
            if each.route != "model" and each.outcome in ACTED
        )

    def _extra_effects(self):
        allowed = Counter() if self.terms.rescores else self._effects(self.plain)
        extra = self._effects() - allowed
        again = Counter((x.route, x.name, x.row) for x in self._may_happen_again())
        busy = {each.ticket for each in self._contacts if each.outcome == "busy"}
        repeated_rows = set()
        for effect, count in extra.items():
            route, name, row = effect
            if row[1] is None and ("function" not in self.tags or "unseen" in self.tags):
                continue  # Each process does this once, and there may be one for each call.
            stops_calls = self.terms.batched or self.terms.in_flight
            if row[1] is None and "node" in self.tags and stops_calls:
                continue  # Only the end of its process can stop a call there.
            if name == "moved" and row[1] in busy:
                continue  # A GET that was refused is sent again from its first address.
            repeats = len(self.plain.outputs.get(("baseline", row[1]), [None]))
            turns = repeats * (2 if "conversation" in self.tags else 1)
            if count + allowed[effect] <= turns and ("unsound" in self.tags or row[1] in busy):
                continue  # In each turn of a row, a disturbed call may choose another tool.
            if count > again[effect]:
                yield f"{name} ({route}) ran {count + allowed[effect]} times for {_row(row)}, " + (
                    f"and {allowed[effect]} may"
                )
            elif row[1] is not None:
                repeated_rows.add(row)
        if self.terms.in_flight and len(repeated_rows) > self.terms.in_flight:
            yield f"{len(repeated_rows)} rows acted again, of {self.terms.in_flight} in flight"

    def _broken_rules(self):
        """The plan replaces one tool, and replays another for all arms and repeats."""
        calls = Counter((x.name, x.ticket) for x in self.product.contacts if x.outcome in ACTED)
        in_one_row = Counter()
        for arm, contacts in self.plain.by_arm.items():
            for ticket, count in Counter(
                x.ticket for x in contacts if x.name == "replayed"
            ).items():
                repeats = len(self.plain.outputs[arm, ticket])
                in_one_row[ticket] = max(in_one_row[ticket], count / repeats)
        for (name, ticket), count in calls.items():
            if count > {"replaced": 0, "replayed": in_one_row[ticket]}.get(name, count):
                yield f"{name} ran {count} times for ticket {ticket}"

    def _may_happen_again(self):
        """Return the contacts of a stopped run that the product cannot have known to be over.

        A contact was over if its row went on to another. The product does not see the tools of a
        command or a service, so their unfinished rows start again.
        """
        before, terms = self.terms.before, self.terms
        last = {each.row: each.arrived for each in before}
        return [
            each
            for each in before
            if each.ticket is None
            or (
                each.route != "model" and not self._sees_tools and (terms.in_flight or terms.capped)
            )
            or (
                terms.in_flight
                and (
                    "parallel" in self.tags or not each.answered or last[each.row] <= each.answered
                )
            )
        ]

    def _missing_effects(self):
        is_exempt = self.terms.rescores or self.terms.disturbed or self.terms.unchanged
        if is_exempt or self.is_refused or self.tags & {"unsound", "detached", "merged"}:
            return
        for route, name, row in self._effects(self.plain) - self._effects():
            if route in ("http", "socket") and row[1] is not None and name not in RULED:
                yield f"{name} ({route}) ran less often for {_row(row)} than plainly"

    def _requests(self, contacts):
        """Return the requests that must be counted.

        One that belongs to no ticket is cached by the app, and calls that overlap may all miss.
        """
        excused = self._excused_tickets if self.terms.disturbed else ()
        return [
            each
            for each in contacts
            if each.route == "model" and each.outcome in ACTED
            if each.ticket is not None and each.ticket not in excused
        ]

    def _extra_requests(self):
        if "unsound" in self.tags:
            return
        allowed = Counter(each.name for each in self._requests(self.plain.contacts))
        # A request with a short deadline may be given up before it leaves, in the plain run too.
        for each in self._requests(self._contacts):
            if "be abandoned" in each.name:
                rows = (x for (_, ticket), x in self.plain.outputs.items() if ticket == each.ticket)
                allowed[each.name] = max(allowed[each.name], sum(map(len, rows)))
        if self.terms.rescores:
            allowed.clear()
        if self._lost_state:
            allowed += allowed
        allowed.update(each.name for each in self._may_happen_again())
        if self.terms.disturbed or self.terms.batched:
            allowed.update(each.name for each in self._contacts if not _can_be_replayed(each))
        sent = Counter(each.name for each in self._requests(self._contacts))
        extra = sent - allowed
        extra -= Counter(x.name for x in self._before_a_restart(extra) if NOISE.search(x.exact))
        for name, count in extra.items():
            yield f"sent {count + allowed[name]} times, and {allowed[name]} may be: {_brief(name)}"

    def _before_a_restart(self, names):
        """Return those of these requests whose row started again after a kill, cap or cut reply.

        One with a clock in it is then a new request, which no recording can answer.
        """
        stopped = [x for x in self.terms.before if x.name in names and NOISE.search(x.exact)]
        if self.terms.capped:
            # By ticket, as the simulated user's requests name no arm.
            seen = {(each.row, each.name) for each in self.terms.before}
            unfinished = {x.ticket for x in self.product.contacts if (x.row, x.name) not in seen}
            stopped = [each for each in stopped if each.ticket in unfinished]
        elif len({each.ticket for each in stopped}) > self.terms.in_flight:
            stopped = []
        cuts = {each.row: each.answered for each in self._contacts if each.outcome == "cut"}
        return stopped + [x for x in self._contacts if x.arrived < cuts.get(x.row, 0)]

    @property
    def _lost_state(self):
        """Whether the provider had lost a response, so that rows may be drawn anew."""
        return any(each.outcome == "lost" for each in self._contacts)

    def _paid_twice(self):
        """Also brings `paid` and `needed` up to date."""
        for contacts in self.plain.by_arm.values():
            self.needed |= Counter(each.name for each in contacts)
        unsure = {id(each) for each in self._may_happen_again()}
        if self._lost_state or "unsound" in self.tags:
            self.paid.clear()
            return
        for each in self._requests(self._contacts):
            if _can_be_replayed(each) and id(each) not in unsure:
                self.paid[each.exact] += 1
                if self.paid[each.exact] > self.needed[each.name] > 0:
                    yield _brief(each.name)

    def _miscounts(self):
        is_exempt = self.tags & {"detached", "counted by rule"}
        if is_exempt or not (self.product.result and self._sees_tools):
            return
        outside = self.product.result["calls"].get("outside")
        names = (f"127.0.0.1:{self.tool_port}", "TOOLS_URL")
        said = sum(count for name, count in (outside or {}).items() if name in names)
        seen = sum(each.route == "http" for each in self.product.contacts)
        # Some clients follow a redirect out of sight, as part of the one call.
        redirects = sum(x.name == "moved" and x.outcome in ACTED for x in self.product.contacts)
        if said not in (seen, seen - redirects):
            yield f"`calls.outside` is {outside}, and the tools got {seen} requests"


def _can_be_replayed(contact):
    """A response that failed or was left unread is not kept, and a stored one may be deleted."""
    marks = ("be abandoned", "Slowly think", '"store": true')
    return contact.outcome == "served" and not any(mark in contact.name for mark in marks)


def _row(row):
    return f"ticket {row[1]} of revision {row[0]}"


def _brief(request):
    path, body = json.loads(request)
    return f"{path} {json.dumps({k: v for k, v in body.items() if k != 'model'})[:260]}"
