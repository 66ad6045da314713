"""Rules on what the cases are made of: controls, synthetic cases, slices and splits."""

from collections import Counter
from collections.abc import Iterator

from scaffolder.cases.loader import SPLITS
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, document_errors, rule
from scaffolder.check.sample_size import scored, scored_splits
from scaffolder.errors import Finding, KeyPath
from scaffolder.phrases import counted, listed
from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR

_CONTROL_SHARE = (0.1, 0.4)
_ADMIT = "or set `data.headline: all` and say under `known_gaps` that no real case has been tried"

document_errors(
    __name__,
    {
        "family-in-two-splits": """The cases of a family resemble one another. If you tune on some
        and test on the rest, the score rises although the app is no better.

        Keep each family in one split.""",
        "family-in-no-split": """A family is not listed in any split, so its cases would never run.

        List it under `data.splits`, or run `scaffold cases split`.""",
        "unknown-split": """A case names a split other than train, dev or holdout, or a split lists
        a family that no case has.

        Correct the name. A validation set is dev, and a test set is the holdout.""",
    },
)

_SPLITS = ("data", "splits")
_FEWEST_TO_CHOOSE_ON = 30


@rule("no-real-cases", Severity.ERROR)
def no_real_cases(context: CheckContext) -> Iterator[Finding]:
    """Every case is synthetic. Model-written cases are easier and more alike than real ones, so by
    default the verdict does not count them. That leaves nothing to decide on.

    Add real cases. To start with generated ones alone, set `headline: all` and add a known gap.
    """
    data = context.plan.data
    if data.headline == "all":
        return
    at = ("data", "headline") if "headline" in data.model_fields_set else ("data", "source")
    if data.source.sampled is None:
        said = "every case was generated, and the verdict counts only real ones"
        yield Finding(said, at, f"add real cases and describe them under `sampled`; {_ADMIT}")
    elif all(case.synthetic for case in context.sound_cases.cases):
        said = "every case is synthetic, and the verdict counts only real ones"
        yield Finding(said, at, f"add real cases; {_ADMIT}")


@rule("headline-needs-gap", Severity.ERROR)
def headline_needs_gap(context: CheckContext) -> Iterator[Finding]:
    """With `headline: all`, model-written cases can decide whether a change ships. Readers of the
    verdict must be told that.

    Add a known gap that says so, and what would close it.
    """
    if context.plan.data.headline == "all" and not context.plan.known_gaps:
        yield Finding(
            "the verdict counts synthetic cases, and no known gap says so",
            at=("data", "headline"),
            help="add `known_gaps: [{gap: The cases are generated., closes: Sample real ones.}]`",
        )


@rule("unmarked-synthetic", Severity.WARNING)
def unmarked_synthetic(context: CheckContext) -> Iterator[Finding]:
    """The plan says that some cases were generated, but none is marked as synthetic. The verdict
    would count them as real.

    Give them a true `synthetic` field, or name another field or a test in `data.synthetic`.
    """
    data = context.plan.data
    mixed = data.source.generated and data.source.sampled and data.headline == "real"
    if mixed and not any(case.synthetic for case in context.sound_cases.cases):
        yield Finding(
            "some cases were generated, but no case is marked synthetic",
            at=("data", "source", "generated"),
            help="add a `synthetic` field to the cases, or set `data.synthetic`",
        )


@rule("control-share", Severity.QUESTION)
def control_share(context: CheckContext) -> Iterator[Finding]:
    """About a fifth of the cases should be controls, where the app should not act. With under a
    tenth, it is hard to catch an app that acts on everything. With over two fifths, much of your
    bill goes to cases that the metric does not count.

    Add controls or ordinary cases until the controls are near a fifth.
    """
    cases = [case for case in context.sound_cases.cases if not case.withheld]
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


@rule("thin-slice", Severity.QUESTION)
def thin_slice(context: CheckContext) -> Iterator[Finding]:
    """A slice has fewer than six cases. No change in it can be told from chance. Yet one failure
    moves its rate so far that it may top the list of worst slices.

    Add cases to it, merge it with another, or slice by a field with fewer values.
    """
    data = context.plan.data
    cases = [c for c in scored(context, context.sound_cases.cases, "dev") if not c.control]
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


@rule("empty-split", Severity.ERROR)
def empty_split(context: CheckContext) -> Iterator[Finding]:
    """Dev or the holdout has no case to score. Withheld cases do not count. Nor do synthetic ones,
    unless `data.headline` is `all`.

    Put real cases in the split, or remove it from the plan.
    """
    data, cases = context.plan.data, context.sound_cases.cases
    no_real = data.source.sampled is None or all(case.synthetic for case in cases)
    if no_real and data.headline == "real":
        return
    named = data.splits.model_fields_set if data.splits else set()
    for split in SPLITS:
        there = [case for case in cases if case.split == split]
        if not there and (split == "dev" or split in named):
            help = (
                "put some cases in it, or remove it"
                if split != "dev"
                else "put some cases in dev, which ordinary runs score"
            )
            yield Finding(f"the {split} split has no cases", (*_SPLITS, split), help)
        elif there and split != "train" and not scored(context, there, split):
            said = f"every {split} case is withheld or synthetic"
            yield Finding(said, (*_SPLITS, split), "add real cases that no prompt quotes")


@rule("optimize-needs-splits", Severity.ERROR)
def optimize_needs_splits(context: CheckContext) -> Iterator[Finding]:
    """An optimiser learns from train and chooses on dev. With one set for both, its score would
    only show how well it had memorised the cases.

    Divide the cases with `scaffold cases split`.
    """
    if context.plan.prompts.optimize is None:
        return
    splits = context.plan.data.splits
    if splits and "train" in splits.model_fields_set:
        return
    if not splits or all(case.split != "train" for case in context.sound_cases.cases):
        yield Finding(
            "the optimiser needs a train split, and the cases have none",
            at=("prompts", "optimize"),
            help="run `scaffold cases split`, or set `data.splits` with train, dev and holdout",
        )


@rule("optimize-without-holdout", Severity.WARNING)
def optimize_without_holdout(context: CheckContext) -> Iterator[Finding]:
    """An optimiser keeps the best of many prompts, so its dev score is too high. You need cases
    that it never saw to get a figure that you can report.

    Add a holdout split.
    """
    plan = context.plan
    if plan.prompts.optimize and plan.data.splits and "holdout" not in scored_splits(context):
        help = "keep some families as a holdout, to test the optimised prompt"
        yield Finding("the plan has an optimiser but no holdout", _SPLITS, help)


@rule("small-dev-split", Severity.WARNING)
def small_dev_split(context: CheckContext) -> Iterator[Finding]:
    """You choose between prompts on dev. With fewer than 30 cases, the prompt that looks best is
    usually just the luckiest. You would use up the holdout to find that out.

    Move families into dev, or add cases.
    """
    if context.plan.data.splits:
        count = len(scored(context, context.sound_cases.cases, "dev"))
        if 0 < count < _FEWEST_TO_CHOOSE_ON:
            yield Finding(
                f"dev has {counted(count, 'scored case')}, too few to choose between candidates",
                at=(*_SPLITS, "dev"),
                help=f"give it at least {_FEWEST_TO_CHOOSE_ON}, and 50 or more for an optimiser",
            )


@rule("one-case-per-family", Severity.WARNING)
def one_case_per_family(context: CheckContext) -> Iterator[Finding]:
    """Splitting by family keeps related cases together. If every case is its own family, it keeps
    nothing together, and related cases can sit on both sides of a split.

    Name the field that related cases share, such as their customer, document or template.
    """
    splits, cases = context.plan.data.splits, context.sound_cases.cases
    if splits and splits.by and len({case.family for case in cases}) == len(cases) > 1:
        yield Finding(
            f"every case has its own `{splits.by}`, so no family keeps cases together",
            at=(*_SPLITS, "by"),
            help="name a field that related cases share",
        )


@rule("category-missing-from-split", Severity.WARNING)
def category_missing_from_split(context: CheckContext) -> Iterator[Finding]:
    """One split has no case of some category of failure. That failure cannot be measured there, and
    the splits' scores are not comparable.

    Put cases of every category in every split.
    """
    field = context.plan.data.category
    if not field or not context.plan.data.splits:
        return
    found: dict[str, set[str]] = {}
    for case in context.sound_cases.cases:
        if not case.withheld and (category := case.get(field)):
            found.setdefault(case.split, set()).add(str(category))
    for split, own in found.items():
        if missing := sorted(set().union(*found.values()) - own):
            yield Finding(
                f"the {split} split has no case of {listed(missing)}",
                at=(*_SPLITS, split),
                help=f"add such cases to {split}, or move a family that has them",
            )
