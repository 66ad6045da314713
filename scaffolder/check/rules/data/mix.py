"""What the set is made of: real and synthetic cases, controls, slices."""

from collections import Counter
from collections.abc import Iterator

from scaffolder.check.rule import Severity, rule
from scaffolder.check.selection import scored
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, KeyPath
from scaffolder.phrases import counted, listed
from scaffolder.stats.estimate import SIGN_TEST_FLOOR

_CONTROL_SHARE = (0.1, 0.4)
_ADMIT = "or set `headline: all` and say under `known_gaps` that no real case has been tried"


@rule("no-real-cases", Severity.ERROR)
def no_real_cases(subject: Subject) -> Iterator[Finding]:
    """A model's cases are easier and more alike than real ones, so they stay out of the headline.
    A set with no other kind leaves nothing to decide on.

    Add real cases. To start with generated ones alone, set `headline: all` and add a known gap.
    """
    data = subject.plan.data
    if data.headline == "all":
        return
    at = ("data", "headline") if "headline" in data.model_fields_set else ("data", "source")
    if data.source.sampled is None:
        said = "every case was generated, and the headline counts only real ones"
        yield Finding(said, at, f"add real cases and describe them under `sampled`; {_ADMIT}")
    elif all(case.synthetic for case in subject.sound_cases.cases):
        said = "every case is synthetic, and the headline counts only real ones"
        yield Finding(said, at, f"add real cases; {_ADMIT}")


@rule("headline-needs-gap", Severity.ERROR)
def headline_needs_gap(subject: Subject) -> Iterator[Finding]:
    """With `headline: all`, generated cases can decide whether a change ships. Whoever reads the
    verdict has to be told.

    Add a known gap that says so, and what would close it.
    """
    if subject.plan.data.headline == "all" and not subject.plan.known_gaps:
        yield Finding(
            "synthetic cases are in the headline, and no known gap says so",
            at=("data", "headline"),
            help="add `known_gaps: [{gap: The cases are generated., closes: Sample real ones.}]`",
        )


@rule("unmarked-synthetic", Severity.WARNING)
def unmarked_synthetic(subject: Subject) -> Iterator[Finding]:
    """The plan says that some cases were generated, but none is marked. They would be counted in
    the headline as real.

    Give them a true `synthetic` field, or name another field or a test in `data.synthetic`.
    """
    data = subject.plan.data
    mixed = data.source.generated and data.source.sampled and data.headline == "real"
    if mixed and not any(case.synthetic for case in subject.sound_cases.cases):
        yield Finding(
            "some cases were generated, but no case is marked synthetic",
            at=("data", "source", "generated"),
            help="add a `synthetic` field to the cases, or set `data.synthetic`",
        )


@rule("control-share", Severity.WARNING)
def control_share(subject: Subject) -> Iterator[Finding]:
    """About a fifth of the set should be controls. Under a tenth, an app that acts on everything is
    hard to see. Over two fifths, much of the bill goes to cases that the metric does not count.

    Add controls or ordinary cases until the controls are near a fifth.
    """
    cases = [case for case in subject.sound_cases.cases if not case.withheld]
    controls = sum(case.control for case in cases)
    low, high = _CONTROL_SHARE
    if controls and not low <= controls / len(cases) <= high:
        fitting = max(1, round((len(cases) - controls) / 4))
        yield Finding(
            f"controls are {controls:,} of {counted(len(cases), 'case')} "
            f"({controls / len(cases):.0%})",
            at=("data", "control"),
            help=f"aim for a fifth: about {counted(fitting, 'control')} beside the other cases",
        )


@rule("thin-slice", Severity.WARNING)
def thin_slice(subject: Subject) -> Iterator[Finding]:
    """With fewer than six cases, no change in a slice can be told from chance, yet one case moves
    its rate so far that it heads the list of worst slices.

    Add cases to it, merge it with another, or slice by a field with fewer values.
    """
    data = subject.plan.data
    cases = [c for c in scored(subject, subject.sound_cases.cases, "dev") if not c.control]
    places: dict[str, KeyPath] = {f: ("data", "slices", n) for n, f in enumerate(data.slices)}
    if data.category:
        places[data.category] = ("data", "category")
    for field, at in places.items():
        values = (case.get(field) for case in cases)
        sizes = Counter(str(value) for value in values if value not in (None, ""))
        if thin := sorted(value for value, size in sizes.items() if size < SIGN_TEST_FLOOR):
            yield Finding(
                f"`{field}` has fewer than {SIGN_TEST_FLOOR} scored cases of {listed(thin)}",
                at=at,
                help="add cases, or merge small values into one",
            )
