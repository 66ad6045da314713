"""Choosing what to review, from a plan or a file and the options."""

from pathlib import Path

from scaffolder.cases.formats.reading import read_records
from scaffolder.errors import ScaffoldError
from scaffolder.review.for_judge import LabelReview
from scaffolder.review.holdout import Holdouts
from scaffolder.review.of_cases import CaseReview, OutputReview
from scaffolder.review.of_traces import FIELDS, LOGGED, TraceReview, is_reviewed
from scaffolder.review.plans import ReviewedPlan, plans_near
from scaffolder.review.review import Review, Scope


def review_of_plan(path: Path, scope: Scope) -> Review:
    """Open the labels of a column, or else the latest outputs, or with no run the cases."""
    plan = ReviewedPlan(path)
    if scope.column:
        if scope.arm:
            message = "labels for a judge are blind to the arm"
            raise ScaffoldError(message, help="leave out --arm")
        return _opened(LabelReview(plan, scope))
    if scope.of != "cases" and (scope.run or scope.arm or plan.latest_run()):
        return _opened(OutputReview(plan, scope))
    return _opened(CaseReview(plan, scope))


def review_of_file(path: Path, scope: Scope) -> Review:
    """Open a file of traces, or the cases in one of a plan's case files."""
    if scope.column or scope.run or scope.arm:
        message = f"--column, --run and --arm are about a plan's run, and {path.name} is no plan"
        raise ScaffoldError(message, help="name the plan in its place, or leave them out")
    plans = plans_near(path)
    owner = next((plan for plan in plans if plan.has_case_file(path)), None)
    records = read_records(path, FIELDS, owner.spec.encoding if owner else None)
    if owner and not any(LOGGED in row and not is_reviewed(row) for row in records.rows):
        return _opened(CaseReview(owner, scope, path))
    return _opened(TraceReview(records, scope, Holdouts(plans)))


def _opened(review: Review) -> Review:
    if not review.keys:
        raise ScaffoldError(
            f"there is nothing to review in {review.title}",
            help="a holdout's cases are never shown, nor outputs whose case has changed since: "
            "add cases, or run the eval again",
        )
    review.answers()  # A damaged file is reported before anyone starts to read.
    return review
