"""Train, dev and the holdout."""

from collections.abc import Iterator

from scaffolder.cases.splits import SPLITS
from scaffolder.check.rule import Severity, found_by_reading, rule
from scaffolder.check.selection import scored, scored_splits
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding
from scaffolder.phrases import counted, listed

found_by_reading(
    __name__,
    {
        "family-in-two-splits": """The cases of a family resemble one another. What is learned from
        some of them raises the score on the rest, without the app being any better.

        Keep each family in one split.""",
        "family-in-no-split": """A family that no split lists would be left out of every run, or
        land in a split that nobody chose.

        List it under `data.splits`, or run `scaffold cases split`.""",
        "unknown-split": """A case names a split other than train, dev or holdout, or a split lists
        a family that no case has.

        Correct the name. A validation set is dev, and a test set is the holdout.""",
    },
)

_SPLITS = ("data", "splits")
_FEWEST_TO_CHOOSE_ON = 30


@rule("empty-split", Severity.ERROR)
def empty_split(subject: Subject) -> Iterator[Finding]:
    """An ordinary run scores dev, and a holdout that the plan has must be passed before anything
    ships. Withheld cases do not count, nor, unless `headline` is `all`, do synthetic ones.

    Put real cases in the split, or remove it from the plan.
    """
    data, cases = subject.plan.data, subject.sound_cases.cases
    no_real = data.source.sampled is None or all(case.synthetic for case in cases)
    if no_real and data.headline == "real":
        return
    named = data.splits.model_fields_set if data.splits else set()
    for split in SPLITS:
        there = [case for case in cases if case.split == split]
        if not there and (split == "dev" or split in named):
            help = (
                "give it families, or remove it" if split != "dev" else "a run scores dev: fill it"
            )
            yield Finding(f"the {split} split has no cases", (*_SPLITS, split), help)
        elif there and split != "train" and not scored(subject, there, split):
            said = f"every {split} case is withheld or synthetic"
            yield Finding(said, (*_SPLITS, split), "add real cases that no prompt quotes")


@rule("optimize-needs-splits", Severity.ERROR)
def optimize_needs_splits(subject: Subject) -> Iterator[Finding]:
    """A search learns from train and chooses on dev. On one set for both, it would report how well
    it had memorised the cases.

    Divide the cases with `scaffold cases split`.
    """
    if subject.plan.prompts.optimize is None:
        return
    splits = subject.plan.data.splits
    if splits and "train" in splits.model_fields_set:
        return
    if not splits or all(case.split != "train" for case in subject.sound_cases.cases):
        yield Finding(
            "a search needs a train split, and the cases have none",
            at=("prompts", "optimize"),
            help="run `scaffold cases split`, or set `data.splits` with train, dev and holdout",
        )


@rule("optimize-without-holdout", Severity.WARNING)
def optimize_without_holdout(subject: Subject) -> Iterator[Finding]:
    """A search keeps the best of many candidates, so its dev score is too high. Only cases that it
    never saw give a figure that can be reported.

    Add a holdout split.
    """
    plan = subject.plan
    if plan.prompts.optimize and plan.data.splits and "holdout" not in scored_splits(subject):
        help = "keep some families as a holdout, to measure what the search finds"
        yield Finding("the plan has a search and no holdout", _SPLITS, help)


@rule("small-dev-split", Severity.WARNING)
def small_dev_split(subject: Subject) -> Iterator[Finding]:
    """Dev is where candidates are chosen. On fewer than 30 cases the best-looking one is mostly the
    luckiest, and the holdout is spent on finding that out.

    Move families into dev, or add cases.
    """
    if subject.plan.data.splits:
        count = len(scored(subject, subject.sound_cases.cases, "dev"))
        if 0 < count < _FEWEST_TO_CHOOSE_ON:
            yield Finding(
                f"dev has {counted(count, 'scored case')}, too few to choose between candidates",
                at=(*_SPLITS, "dev"),
                help=f"give it at least {_FEWEST_TO_CHOOSE_ON}, and 50 or more for a search",
            )


@rule("one-case-per-family", Severity.WARNING)
def one_case_per_family(subject: Subject) -> Iterator[Finding]:
    """Splitting by family keeps related cases together. If every case is its own family, it keeps
    nothing together, and related cases can sit on both sides of a split.

    Name the field that related cases share, such as their customer, document or template.
    """
    splits, cases = subject.plan.data.splits, subject.sound_cases.cases
    if splits and splits.by and len({case.family for case in cases}) == len(cases) > 1:
        yield Finding(
            f"every case has its own `{splits.by}`, so no family keeps cases together",
            at=(*_SPLITS, "by"),
            help="name a field that related cases share",
        )


@rule("category-missing-from-split", Severity.WARNING)
def category_missing_from_split(subject: Subject) -> Iterator[Finding]:
    """A kind of failure that one split lacks cannot be learned, chosen on or confirmed there, and
    the splits' scores stop being comparable.

    Put cases of every category in every split.
    """
    field = subject.plan.data.category
    if not field or not subject.plan.data.splits:
        return
    found: dict[str, set[str]] = {}
    for case in subject.sound_cases.cases:
        if not case.withheld and (category := case.get(field)):
            found.setdefault(case.split, set()).add(str(category))
    for split, own in found.items():
        if missing := sorted(set().union(*found.values()) - own):
            yield Finding(
                f"the {split} split has no case of {listed(missing)}",
                at=(*_SPLITS, split),
                help=f"add such cases to {split}, or move a family that has them",
            )
