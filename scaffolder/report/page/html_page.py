"""The report's page. All but the list of cases is drawn here, and reads well without a script."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from string import Template

from scaffolder.report import grids
from scaffolder.report.page import charts
from scaffolder.report.page.case_list import list_cases
from scaffolder.report.page.markup import Html, bullets, join, prose, shortened, table, tag, text
from scaffolder.report.page.prompt_diffs import prompt_diffs
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import MOST_DISAGREEMENTS
from scaffolder.verdict.result import Comparison, Disagreement, JudgeResult, Result
from scaffolder.verdict.wording import details, opening

_LONGEST_QUOTE = 2000
_TEMPLATES = Path(__file__).parents[2] / "templates" / "report"


def render_html(table: Table, result: Result) -> str:
    """Draw one page that loads nothing. `result` is a verdict on `table`."""
    style, script = _template("style.css"), _template("cases.js")
    sections = [each for each in _sections(table, result) if each[2]]
    subject = result.subject
    title = opening.title(result)
    return Template(_template("page.html")).substitute(
        title=text(f"{opening.headline(subject)} | {title}" if subject else title),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        heading=text(title),
        links=join(tag("a", name, href=f"#{name.lower()}") for name, _, _ in sections),
        decisions=join(_decision(result, each) for each in opening.in_order(result)),
        rule=text(opening.purpose(result)),
        sections=join(
            tag("section", tag("h2", heading or name), body, id=name.lower())
            for name, heading, body in sections
        ),
    )


def _sections(table: Table, result: Result) -> Iterator[tuple[str, str | None, Html]]:
    """Yield each section's name, its heading if that says more, and its body."""
    numbers = charts.numbers_table(result, grids.headline_numbers(result))
    synthetic = charts.numbers_table(result, grids.synthetic_numbers(result))
    yield "Ranking", grids.RANKING_HEADING, _ranking(result)
    yield "Gains", grids.GAINS_HEADING, _gains(result)
    yield "Drift", grids.DRIFT_HEADING, bullets(details.drift_lines(result))
    yield "Differences", None, charts.differences(result)
    yield "Numbers", None, join([numbers, charts.numbers_caption(result)])
    yield "Errors", None, bullets(details.error_lines(result))
    yield "Notes", "Notes and known gaps", bullets(details.note_lines(result))
    yield "Slices", grids.slices_heading(result), charts.slices(result)
    yield "Synthetic", grids.synthetic_heading(result), synthetic
    yield "Prompts", None, prompt_diffs(table)
    yield "Judges", None, join(part for judge in result.judges for part in _judge(result, judge))
    yield "Cases", None, _cases(table, result)
    yield "Run", None, _run(result)


def _ranking(result: Result) -> Html:
    if not (grid := grids.ranking_grid(result)):
        return Html()
    lead = tag("p.lead", prose(" ".join(opening.ranking_lines(result))))
    return join([lead, table("ranking", grid[0], grid[1:])])


def _gains(result: Result) -> Html:
    grid = grids.gains_grid(result)
    return table("gains", grid[0], grid[1:]) if grid else Html()


def _decision(result: Result, comparison: Comparison) -> Html:
    headline = tag("h2", opening.headline(comparison))
    reasons = bullets(opening.explanation(result, comparison))
    return tag(f"section.decision.{opening.tone(comparison)}", headline, reasons)


def _judge(result: Result, judge: JudgeResult) -> Iterator[Html]:
    yield tag("h3", prose(details.judge_heading(judge)))
    if grid := grids.judge_grid(judge):
        yield table("judge", grid[0], grid[1:])
    if shown := judge.disagreements[:MOST_DISAGREEMENTS]:
        summary = tag("summary", f"Disagreements ({len(shown)} of {judge.disagreed:,})")
        rows = (_dispute(result, each) for each in shown)
        yield tag(
            "details", summary, table("disputes", ["case", "output", "person", "judge"], rows)
        )


def _dispute(result: Result, each: Disagreement) -> list[str]:
    def ruling(passed: bool, reason: str) -> Html:
        word = tag("b.good", "pass") if passed else tag("b.bad", "fail")
        return join([word, " ", shortened(reason, _LONGEST_QUOTE)])

    return [
        result.case_names.get(each.case_id, each.case_id),
        shortened(each.output, _LONGEST_QUOTE),
        ruling(each.person_passed, each.person_reason),
        ruling(not each.person_passed, each.judge_reason),
    ]


def _cases(table: Table, result: Result) -> Html:
    if table.sealed:
        sealed = "The holdout is sealed, so this page holds none of its cases or outputs."
        return join([bullets(details.case_lines(result)), tag("p.quiet", sealed)])
    listing = list_cases(table, result)
    caveat = tag("p.caveat", prose(" ".join(listing.caveats))) if listing.caveats else ""
    data = tag("script", Html(listing.data), type="application/json", id="listing")
    return join([caveat, Html(_template("cases.html")), data])


def _run(result: Result) -> Html:
    run = result.run
    facts = [*details.sources(result).items(), ("run", run.id), ("started", run.started)]
    pairs = (join([tag("dt", name), tag("dd", value)]) for name, value in facts if value)
    lines = [*details.fairness_lines(result), details.calls_line(result)]
    return join([tag("dl", *pairs), *(tag("p.quiet", line) for line in lines)])


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"
