"""The report's page. All but the list of cases is drawn here, and reads well without a script."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from string import Template

from scaffolder.phrases import counted, excerpt
from scaffolder.report import grids
from scaffolder.report.markdown import LEFT_OUT, TRACE_QUOTE
from scaffolder.report.page import charts
from scaffolder.report.page.case_list import Listing, list_cases
from scaffolder.report.page.markup import (
    Html,
    bullets,
    join,
    prose,
    shortened,
    source_hash,
    table,
    tag,
    template,
    text,
    to_cases,
)
from scaffolder.report.page.prompt_diffs import prompt_diffs
from scaffolder.report.page.trace_list import list_traces
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import MOST_DISAGREEMENTS, MOST_PINNED
from scaffolder.verdict.result import Disagreement, JudgeResult, Result
from scaffolder.verdict.wording import details, opening
from scaffolder.verdict.wording.decisions import Decision, decisions

_LONGEST_QUOTE = 2000
_MOST_LINKED = 3
_WORTH_READING = {
    "pinned": "must pass and failed",
    "failing": "failed",
    "worse": "got worse",
    "better": "got better",
    "error": "had an error",
}
_SCRIPTS = ("report/values.js", "report/case_view.js", "report/cases.js")
# Users' text cannot pass for these comments, because every `<` in it is escaped.
_REQUEST_TEXT = re.compile("<!--request text-->.*?<!--end of request text-->", re.DOTALL)
_QUOTE = re.compile("<!--quote-->.*?<!--end of quote-->", re.DOTALL)


def render_html(table: Table, result: Result, *, traces: bool = True) -> str:
    """Draw one page that loads nothing. `result` is a verdict on `table`.

    Without `traces`, the page holds no model request, no prompt and no log.
    """
    return draw_page(table, result, list_traces if traces else None)


def draw_page(
    table: Table, result: Result, traces: Callable[[Table, Sequence[int]], Html] | None
) -> str:
    """Draw the page. `traces` builds the element that holds the traces of the listed cases."""
    listing = None if table.sealed else list_cases(table, result)
    style, script = template("report/base.css", "report/style.css"), template(*_SCRIPTS)
    links, sections = [], []
    for name, heading, body in _sections(table, result, listing):
        if body:
            mark = _request_text if name == "Prompts" else Html
            links.append(mark(tag("a", name, href=f"#{name.lower()}")))
            sections.append(mark(tag("section", tag("h2", heading or name), body, id=name.lower())))
    decided, title = decisions(result), opening.title(result)
    page = Template(template("report/page.html")).substitute(
        title=text(f"{decided[0].headline} | {title}" if decided else title),
        style=style,
        style_hash=source_hash(style),
        script=script,
        script_hash=source_hash(script),
        heading=text(title),
        links=join(links),
        decisions=join(_decision(result, each, listing) for each in decided),
        rule=tag("p.quiet.rule", purpose) if (purpose := opening.purpose(result)) else "",
        sections=join(sections),
        traces=_request_text(traces(table, listing.cases)) if traces and listing else "",
    )
    return page if traces else without_traces(page)


def without_traces(page: str) -> str:
    """Take the model requests, the prompts and the logs out of a page."""
    return _QUOTE.sub(LEFT_OUT, _REQUEST_TEXT.sub("", page))


def _request_text(markup: Html) -> Html:
    return Html(f"<!--request text-->{markup}<!--end of request text-->")


def _sentences(lines: Iterable[str]) -> Html:
    """List sentences, and mark where they quote a log or a request."""

    def part(index: int, words: str) -> Html:
        return Html(f"<!--quote-->{prose(words)}<!--end of quote-->") if index % 2 else prose(words)

    return bullets(join(starmap(part, enumerate(TRACE_QUOTE.split(line)))) for line in lines)


def _sections(
    table: Table, result: Result, listing: Listing | None
) -> Iterator[tuple[str, str | None, Html]]:
    """Yield each section's name, its heading if that says more, and its body."""
    numbers = charts.numbers_table(result, grids.headline_numbers(result))
    synthetic = charts.numbers_table(result, grids.synthetic_numbers(result), synthetic=True)
    yield "Pinned", grids.MUST_PASS_HEADING, bullets(_must_pass(result))
    yield "Ranking", grids.RANKING_HEADING, _ranking(result)
    yield "Gains", grids.GAINS_HEADING, _gains(result)
    yield "Drift", grids.DRIFT_HEADING, bullets(details.drift_lines(result))
    yield "Differences", None, charts.differences(result)
    yield "Numbers", None, join([numbers, charts.numbers_caption(result)])
    yield "Slices", grids.slices_heading(result), charts.slices(result)
    yield "Errors", None, bullets(_errors(result))
    yield "Notes", "Notes and known gaps", _sentences(details.note_lines(result))
    yield "Synthetic", grids.synthetic_heading(result), synthetic
    yield "Prompts", None, prompt_diffs(table)
    yield (
        "Judges",
        None,
        join(part for judge in result.judges for part in _judge(result, judge, table.compared)),
    )
    yield "Cases", None, _cases(result, listing)
    yield "Run", None, _run(result)


def _ranking(result: Result) -> Html:
    if not (grid := grids.ranking_grid(result)):
        return Html()
    lead = tag("p.lead", prose(" ".join(opening.ranking_lines(result))))
    rows = (
        [arm, to_cases(result, value, arm=arm, number=result.metric.name), *rest]
        for arm, value, *rest in grid[1:]
    )
    return join([lead, table("ranking", grid[0], rows)])


def _errors(result: Result) -> Iterator[str]:
    """Link each arm's errors of one kind to their cases. Their messages follow, indented."""
    groups = ((arm.name, each.kind) for arm in result.arms.values() for each in arm.error_groups)
    for line in details.error_lines(result):
        if line.startswith(" "):
            yield line
        else:
            arm, kind = next(groups)
            yield to_cases(result, line, arm=arm, error=kind)


def _gains(result: Result) -> Html:
    grid = grids.gains_grid(result)
    return table("gains", grid[0], grid[1:]) if grid else Html()


def _decision(result: Result, decision: Decision, listing: Listing | None) -> Html:
    """Draw a decision. Of several, the lesser points are folded away, so all fit one screen."""
    points, more = decision.key_points, decision.further_points
    if len(result.comparisons) < 2:
        points, more = [*points, *more], []
    summary = tag("summary", counted(len(more), "more note"))
    links = list(_shortcuts(result, decision.arm, listing)) if listing else []
    return tag(
        f"section.decision.{decision.tone}",
        tag("h2", decision.headline),
        _sentences(points),
        tag("p.shortcuts", *links) if links else "",
        tag("details", summary, _sentences(more)) if more else "",
    )


def _shortcuts(result: Result, arm: str, listing: Listing) -> Iterator[Html]:
    """Link to the cases behind a decision."""
    for each in result.comparisons[arm].harmed[:_MOST_LINKED] if result.comparisons else ():
        name = f"{each.field}: {each.value}"
        yield to_cases(result, f"Worse on {excerpt(name, 50)}", arm=arm, slice=name)
    for kind, what in _WORTH_READING.items():
        if count := listing.counts.get((kind, arm)):
            if kind == "failing" and not result.metric.percent:
                what = "did worse than usual"
            if kind in ("worse", "better"):
                what += _other_causes(result, arm, kind, listing)
            yield to_cases(result, f"{counted(count, 'case')} {what}", arm=arm, show=kind)


def _other_causes(result: Result, arm: str, kind: str, listing: Listing) -> str:
    """Count the cases that a crash or a limit moved, or the total would not fit the metric."""
    others = [
        f"{excerpt(cause, 30)}: {count:,}"
        for (*whose, cause), count in listing.causes.most_common()
        if whose == [kind, arm] and cause != result.metric.name
    ]
    return f" ({', '.join(others)})" if others else ""


def _must_pass(result: Result) -> Iterator[str]:
    """Link each pinned case that an arm fails to that case."""
    for arm in result.arms:
        if (pinned := result.must_pass_of(arm)) and pinned.failures:
            fails = f"{arm} fails {counted(pinned.failures, 'case')}"
            cases = (
                to_cases(result, details.case_name(result, id), arm=arm, case=id)
                for id in pinned.failed[:MOST_PINNED]
            )
            names = join(part for n, x in enumerate(cases) for part in (", " if n else ": ", x))
            yield join([to_cases(result, fails, arm=arm, show="pinned"), names])


def _judge(result: Result, judge: JudgeResult, compared: Sequence[str]) -> Iterator[Html]:
    yield tag("h3", prose(details.judge_heading(judge)))
    if result.run.split != "holdout":
        is_pairwise = judge.column in compared
        words, value = (
            ("Where {} lost", "lost") if is_pairwise else ("What it failed in {}", "false")
        )
        links = (
            to_cases(result, words.format(arm), arm=arm, column=f"{judge.column} = {value}")
            for arm in (result.comparisons if is_pairwise else result.arms)
        )
        yield tag("p.shortcuts", *links)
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
        good, bad = ("pass", "fail") if each.against is None else ("win", "loss")
        word = tag("b.good", good) if passed else tag("b.bad", bad)
        return join([word, " ", shortened(reason, _LONGEST_QUOTE)])

    shown = [shortened(each.output, _LONGEST_QUOTE)]
    if each.against is not None:
        shown += [tag("b", "\nagainst\n"), shortened(each.against, _LONGEST_QUOTE)]
    return [
        to_cases(result, result.case_names.get(each.case_id, each.case_id), case=each.case_id),
        join(shown),
        ruling(each.person_passed, each.person_reason),
        ruling(not each.person_passed, each.judge_reason),
    ]


def _cases(result: Result, listing: Listing | None) -> Html:
    if listing is None:
        sealed = "The holdout is sealed, so this page holds none of its cases or outputs."
        return join([bullets(details.case_lines(result)), tag("p.quiet", sealed)])
    caveat = tag("p.caveat", prose(" ".join(listing.caveats))) if listing.caveats else ""
    data = tag("script", Html(listing.data), type="application/json", id="listing")
    return join([caveat, Html(template("report/cases.html")), data])


def _run(result: Result) -> Html:
    run = result.run
    facts = [*details.sources(result).items(), ("run", run.id), ("started", run.started)]
    pairs = (join([tag("dt", name), tag("dd", value)]) for name, value in facts if value)
    lines = [*details.fairness_lines(result), details.calls_line(result)]
    return join([tag("dl", *pairs), *(tag("p.quiet", line) for line in lines)])
