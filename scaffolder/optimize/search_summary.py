"""What a search tells its user, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from scaffolder.optimize.preparing import Prepared
from scaffolder.optimize.saving import Recorded, Saved
from scaffolder.optimize.searching import SearchResult
from scaffolder.phrases import counted, printable
from scaffolder.plan.editing import as_yaml
from scaffolder.report.json_result import as_json
from scaffolder.verdict.amounts import budget, figure_value
from scaffolder.verdict.result import Result
from scaffolder.verdict.wording.details import GATES

VERSION = 1
_NAMES = {"gepa": "GEPA", "mipro": "MIPROv2", "bootstrap": "BootstrapFewShot"}
_MOST_DIFF_LINES = 80
_MOST_COPIES = 10
_UNOBSERVED = "  The app's requests could not be observed, so nothing shows that it uses the file."


def budget_text(prepared: Prepared) -> str:
    search, shares, cases = prepared.search, prepared.allowance, prepared.cases
    parts = [
        (shares.probe, f"to test the proposing model, {prepared.model}"),
        (shares.before, "to score the file as it is, on dev"),
        (
            shares.search,
            f"to search: {shares.trial:,} for each proposal that reaches dev, "
            f"so at most {shares.most_proposals:,} will",
        ),
        (shares.after, "for the winner's further repeats"),
    ]
    return _text(
        f"{_NAMES[search.optimizer]} on {search.file}: {counted(len(cases.train), 'train case')} "
        f"teach, and {counted(len(cases.dev), 'dev case')} choose.",
        f"At most {search.budget:,} calls to models: the app's, the judge's and the proposer's.",
        *(f"{calls:>7,} {purpose}" for calls, purpose in parts if calls),
    )


def budget_json(prepared: Prepared) -> dict[str, Any]:
    search, shares = prepared.search, prepared.allowance
    return {
        "version": VERSION,
        "optimizer": search.optimizer,
        "file": search.file,
        "model": prepared.model,
        "train": len(prepared.cases.train),
        "dev": len(prepared.cases.dev),
        "budget": search.budget,
        "shares": {name: getattr(shares, name) for name in ("probe", "before", "search", "after")},
        "calls": {"made": 0},
    }


def outcome_json(prepared: Prepared, found: SearchResult, recorded: Recorded) -> dict[str, Any]:
    saved = recorded.saved
    return budget_json(prepared) | {
        **{
            name: recorded.record[name]
            for name in ("id", "saved", "fingerprint", "before", "after")
        },
        "calls": {"made": found.calls, "proposer": found.proposer_calls, "cost": found.cost},
        "stopped": found.stopped,
        "proposals": found.proposals,
        "optimistic": True,
        "requests_changed": found.observed or None,
        "numbers": {arm: each["numbers"] for arm, each in as_json(recorded.dev)["arms"].items()},
        "diff": saved and saved.diff,
        "copied": [asdict(each) for each in saved.copied] if saved else [],
        "variant": saved and _variant(prepared, saved),
        "next": _commands(saved) if saved else [],
    }


def outcome_text(prepared: Prepared, found: SearchResult, recorded: Recorded) -> str:
    cost = f" (${found.cost:,.4f})" if found.cost else ""
    ending = (
        f"The search tried {counted(len(found.proposals), 'proposal')} in {found.calls:,} of "
        f"{prepared.search.budget:,} calls{cost}, and stopped because {found.stopped}."
    )
    if (saved := recorded.saved) is None:
        tally = [
            f"  {count:,} x {outcome}" for outcome, count in Counter(found.proposals).most_common(8)
        ]
        verdict = "None beat the file as it is, so nothing was saved. It scores, on dev:"
        return _text(ending, *tally, "", verdict, *_scores(recorded.dev))
    lines = saved.diff.splitlines()
    more = len(lines) - _MOST_DIFF_LINES
    return _text(
        *lines[:_MOST_DIFF_LINES],
        *([f"... and {more:,} more lines"] if more > 0 else []),
        "",
        ending,
        "",
        "On dev. These scores are optimistic, because dev chose the winner:",
        *_scores(recorded.dev),
        *([] if found.observed else [_UNOBSERVED]),
        *_copies(saved),
        "",
        f"Saved as {saved.path}, with its diff beside it. The app is unchanged.",
        "Add this to the plan, under `prompts`:",
        "",
        *_variant(prepared, saved).splitlines(),
        "",
        "The figure to report comes from the holdout. In the eval's folder, run:"
        if prepared.cases.has_holdout
        else "The plan has no holdout, so no score here is fit to report. Add one, then run:",
        "",
        *(f"  {command}" for command in _commands(saved)),
    )


def _scores(dev: Result) -> Iterator[str]:
    """List the dev scores without intervals, which would ignore how the winner was chosen."""
    width = max(len(number.name) for number in dev.numbers)
    for number in dev.numbers:
        values = (f"{figure_value(each, number.percent):>7}" for each in number.figures.values())
        gate = list(number.figures.values())[-1].gate
        held = f"  {budget(number)}: {GATES[gate]}" if gate else ""
        judged = "  by the judge alone" if number.judged_by else ""
        yield f"  {number.name:<{width}} {' -> '.join(values)}{held}{judged}"
    if pinned := dev.must_pass:
        yield f"  It passes {len(pinned.passed):,} of {counted(pinned.cases, 'must-pass case')}."
    for name, arm in dev.arms.items():
        if arm.errors:
            yield f"  {name.capitalize()}, {arm.errors:,} of {arm.rows:,} rows had an error."


def _copies(saved: Saved) -> Iterator[str]:
    if not saved.copied:
        return
    yield ""
    yield "Warning: the new instructions hold what dev cases have and train cases do not:"
    for each in saved.copied[:_MOST_COPIES]:
        what = (
            f"a passage of {each.text}"
            if each.kind == "passage"
            else f"the {each.kind} `{each.text}`"
        )
        yield f"  {what}, from case {each.case}"
    if more := saved.copied[_MOST_COPIES:]:
        yield f"  and {len(more):,} more"
    yield f"Take it out of {saved.path}, or mark those cases `withheld`."
    if any(each.kind == "passage" for each in saved.copied):
        yield "Until then, `scaffold check` refuses a variant with a long passage from a dev case."


def _variant(prepared: Prepared, saved: Saved) -> str:
    file, source = as_yaml(prepared.search.file), as_yaml(saved.path)
    return f"  variants:\n    {saved.variant}:\n      file: {file}\n      from: {source}\n"


def _commands(saved: Saved) -> list[str]:
    return [f"scaffold run . --split holdout --arm {saved.variant}"]


def _text(*lines: str) -> str:
    """Join lines, removing control characters because a model wrote some of them."""
    return "\n".join(map(printable, lines))
