import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder import Mean, Number, decide, render_html, render_markdown
from scaffolder.report.page import case_list, prompt_diffs, trace_list
from scaffolder.report.page.html_page import without_traces
from scaffolder.report.publishing import Reports
from scaffolder.run.checks.findings import with_log
from scaffolder.run.checks.variation import why_it_varies
from scaffolder.store.cache import RowCache
from scaffolder.store.database import open_database
from scaffolder.store.traces import Traces
from support.tables import (
    edit_rows,
    label,
    measure_of,
    passing,
    router_measure,
    router_table,
    set_reasons,
    spoil,
    table_of,
    two_arms,
)
from support.traced import MEASURE, agent_table


def page_of(table, measure=None):
    return render_html(table, decide(table, measure or measure_of()))


def listed(page):
    return json.loads(re.search(r'id="listing">(.*?)</script>', page)[1])["cases"]


def first_strip(page):
    """The classes of the metric's strip, and where its marks stand, in percent."""
    classes, marks = re.search(r'<svg [^>]*class="(strip[^"]*)">(.*?)</svg>', page).groups()
    lines = re.findall(r'<line x1="([\d.]+)%" x2="([\d.]+)%"[^>]*class="(\w+)"', marks)
    places = {kind: (float(start), float(end)) for start, end, kind in lines}
    dot = re.search(r'cx="([\d.]+)%"', marks)
    return classes, places | {"dot": dot and float(dot[1])}


def diff_of(old, new):
    table = two_arms("10", "11")
    table.arms["baseline"].prompts, table.arms["candidate"].prompts = old, new
    return re.search(r'<section id="prompts">.*?</section>', page_of(table), re.S)[0]


def test_the_plot_is_to_scale_against_zero_and_the_threshold():
    table = two_arms(passing(50, 100), passing(80, 100))
    change = decide(table, measure_of()).subject.change
    classes, at = first_strip(page_of(table))
    zero, unit = at["zero"][0], (at["limit"][0] - at["zero"][0]) / 0.1
    drawn = [(x - zero) / unit for x in (at["dot"], *at["interval"])]
    assert drawn == pytest.approx([0.3, change.low, change.high], abs=0.001)
    assert classes == "strip good"


@pytest.mark.parametrize(
    ("aim", "rises", "right_of_zero"),
    [
        ("better", True, True),
        ("better", False, False),
        ("no_worse", True, False),
        ("no_worse", False, True),
    ],
)
def test_the_threshold_is_on_the_side_that_the_aim_puts_it(aim, rises, right_of_zero):
    measure = measure_of(aim=aim, metric=Number("x", "correct", higher_is_better=rises))
    classes, at = first_strip(page_of(two_arms(passing(50, 100), passing(80, 100)), measure))
    assert (at["limit"] > at["zero"]) == right_of_zero
    assert classes == ("strip good" if rises else "strip bad")


def test_too_few_differing_cases_get_no_colour():
    assert first_strip(page_of(two_arms("00000", "11111")))[0] == "strip"


def test_rows_with_errors_are_drawn_as_a_range_beside_what_was_observed():
    table = spoil(two_arms(passing(10, 20), passing(15, 20)), "candidate", range(5))
    _, at = first_strip(page_of(table))
    # On the 15 known cases it gains 5. Over all 20 it gains between 0 and 5.
    zero, most = at["range"]
    assert zero == at["zero"][0]
    assert (at["dot"] - zero) / (most - zero) == pytest.approx(20 / 15, 0.01)
    assert at["interval"][0] < at["range"][0] < at["range"][1] < at["interval"][1]


@pytest.mark.parametrize("value", [0.0, 1e-9, 5.0, 1e15])
def test_a_number_that_never_varies_still_has_a_plot(value):
    table = table_of({arm: {"correct": "11", "size": [value] * 2} for arm in ("old", "new")})
    page = page_of(table, measure_of(also=[Number("size", Mean("size"))]))
    places = [float(x) for x in re.findall(r' c?x[12]?="([^"]+)%"', page)]
    assert places
    assert all(0 <= x <= 100 for x in places)


@settings(max_examples=40)
@given(st.data(), st.integers(1, 3), st.integers(1, 6), st.integers(1, 2))
def test_any_table_has_a_page_that_lists_every_output_in_its_place(data, arms, count, repeats):
    rows = count * repeats
    cells = st.text("10?", min_size=rows, max_size=rows)
    outputs = st.lists(st.text(st.characters(), min_size=1), min_size=rows, max_size=rows)
    columns = st.fixed_dictionaries({"acted": cells, "correct": cells, "output": outputs})
    fields = {"control": data.draw(st.text("10", min_size=count, max_size=count))}
    drawn = {f"arm {n}": data.draw(columns) for n in range(arms)}
    table = table_of(drawn, fields=fields, repeats=repeats, slices=["control"])
    found = sorted(listed(page_of(table, router_measure())))
    shown = [row[0] for case in found for row in case[6:]]
    said = [arm["output"][row] for row in range(rows) for arm in drawn.values()]
    assert json.dumps(shown) == json.dumps(said)


def test_a_run_in_which_every_call_failed_has_a_page():
    page = page_of(spoil(two_arms("1010", "1111"), "candidate", range(4)))
    assert "<h2>No verdict on candidate</h2>" in page
    assert "4 x ValueError: no route" in page


def test_every_slice_that_the_verdict_kept_is_there():
    fields = {"topic": [f"t{n % 12}" for n in range(48)]}
    page = page_of(two_arms("10" * 24, "11" * 24, fields=fields, slices=["topic"]))
    assert "the worst 8 of 12" in page
    assert all(f"topic: t{n}<" in page for n in range(12))


def test_a_sealed_page_holds_nothing_of_its_cases():
    def page(split):
        fields = {"subject": [f"SECRET {n}" for n in range(4)], "kind": list("aabb")}
        options = {"slices": ["subject"], "category": "kind", "run": {"split": split}}
        table = two_arms("1011", "0111", fields=fields, **options)
        set_reasons(table, "candidate", "correct", ["SECRET reason"] * 4)
        label(table, "baseline", [False] * 4, [0])
        return page_of(spoil(table, "candidate", [3], message="cannot route SECRET"))

    private = ["SECRET", "c000", "message 0", "baseline says", "person&#x27;s reason"]
    shown, sealed = page("dev"), page("holdout")
    assert all(each in shown for each in private)
    assert not any(each in sealed for each in private)
    assert "kind: a" in sealed
    assert "candidate did worse on 1 case" in sealed


def test_a_control_that_breaks_the_guardrail_is_marked_although_the_metric_ignores_it():
    marks = {c[0]: c[1] for c in listed(page_of(router_table("rwSS", "rrAS"), router_measure()))}
    assert marks == {
        "c000": [],
        "c001": [["better", "candidate", "right"]],
        "c002": [["worse", "candidate", "off-topic"]],
        "c003": [],
    }


def test_a_flood_of_errors_does_not_push_the_flips_out(monkeypatch):
    monkeypatch.setattr(case_list, "MOST_OUTPUTS", 20)
    table = two_arms("1" * 98 + "01", "1" * 98 + "10")
    page = page_of(spoil(table, "candidate", range(40, 90), "provider"))
    ids = [case[0] for case in listed(page)]
    assert set(ids) == {"c098", "c099", *(f"c04{n}" for n in range(8))}
    assert "10 of 100 cases are listed" in page
    assert "10 of 52 are here" in page


def test_long_outputs_are_cut_and_never_all_held_at_once(tmp_path):
    count, output = 2500, json.dumps({"text": "x" * 100_000})
    table = two_arms("1" * count, "1" * (count - 1) + "0")
    with open_database(tmp_path) as database, database:
        insert = (
            "INSERT INTO answers (id, generation, key, created, output) VALUES (1, 1, '', 0, ?)"
        )
        database.execute(insert, (output,))
        [stored] = RowCache(tmp_path, database, Traces(tmp_path)).rows_by_id(
            [(1, table.cases[0], "baseline", 0)]
        )
    for arm in table.arms:
        edit_rows(table, arm, lambda _, row: row._replace(output_json=stored.output_json))
    result = decide(table, measure_of())
    tracemalloc.start()
    page = render_html(table, result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6, "the outputs come to 500 MB"
    assert len(page) < 1.02 * case_list.MOST_BYTES
    assert listed(page)[0][0] == "c2499"
    assert listed(page)[0][6][0]["text"].endswith("[cut here: 90,000 more characters]")
    assert "Texts are cut after 10,000 characters." in page


def test_a_prompt_that_every_row_sends_is_written_once_for_each_arm(tmp_path):
    traces = page_of(agent_table(tmp_path, 40), MEASURE).partition('id="traces"')[2]
    assert traces.count("Rule 17: be brief") == 3


def test_without_traces_a_page_has_its_cases_and_no_request_prompt_or_log(tmp_path):
    table = agent_table(tmp_path, 40)
    table.cases[0].fields["note"] = table.arms["terse"].prompts["p"] = "<!--end of request text-->"
    result = decide(table, MEASURE)
    whole, bare = render_html(table, result), render_html(table, result, traces=False)
    for private in ("Rule 17", "Customer 12", "find_invoice", "INFO shop", 'href="#prompts"'):
        assert private in whole
        assert private not in bare
    assert listed(bare) == listed(whole)
    assert bare == without_traces(whole)


def test_what_a_doubt_or_a_note_quotes_of_a_trace_is_not_uploaded():
    difference = why_it_varies("PRIVATE `1`", "PRIVATE `2`")
    doubts = {"candidate": [with_log("It never asked.", "PRIVATE\nPRIVATE")]}
    run = {"doubts": doubts, "notes": [f"It sent new requests. {difference}"]}
    table = two_arms("10", "11", run=run)
    result = decide(table, measure_of())
    assert render_html(table, result).count("PRIVATE") == 5
    for shared in (render_html(table, result, traces=False), render_markdown(result)):
        assert "PRIVATE" not in shared
        assert shared.count("left out]") >= 2
        assert "It never asked." in shared


def test_an_unchanged_rerun_reads_no_trace_and_a_changed_one_does(tmp_path):
    def publish(table):
        table.run.id = "20270102-120000-abcd"
        return Reports(tmp_path).publish(table, decide(table, MEASURE)).read_text()

    def watched(_, row):
        stored = row.stored_trace
        return row._replace(
            stored_trace=stored._replace(read=lambda id: read.append(id) or stored.read(id))
        )

    table, read = agent_table(tmp_path, 40), []
    first = publish(table)
    edit_rows(table, "candidate", watched)
    assert (publish(table), read) == (first, [])
    edit_rows(table, "terse", lambda n, row: row if n else row._replace(stored_trace=None))
    assert publish(table) != first
    assert len(read) == 80


def test_traces_keep_to_their_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_list, "MOST_BYTES", 8000)
    traces = re.search(r'id="traces"[^<]*', page_of(agent_table(tmp_path), MEASURE))[0]
    assert len(traces) < 12_000
    assert "order 7001" in traces, "the regression comes first"


def test_a_diff_marks_the_words_that_changed_and_numbers_its_lines():
    rules = "".join(f"rule {n}\n" for n in range(5000))
    diff = diff_of({"p": f"{rules}Be very kind.\n{rules}"}, {"p": f"{rules}Be less kind.\n{rules}"})
    assert "<del>Be <mark>very </mark>kind.</del><ins>Be <mark>less </mark>kind.</ins>" in diff
    assert "line 4,998" in diff
    assert diff.count("rule") == 6


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ({"p": "a"}, {"p": "a"}, "candidate has the same prompt files as baseline"),
        ({"p": "a"}, {}, "deleted in candidate"),
        ({}, {"p": "a"}, "<ins>a</ins>"),
        ({"p": "a\n"}, {"p": "a\r\n"}, "except in how it ends"),
        ({"p": "a"}, {"p": "b\n" * (prompt_diffs.MOST_LINES + 1)}, "use git diff"),
    ],
)
def test_a_diff_says_what_happened_to_a_file(old, new, said):
    assert said in diff_of(old, new)


def test_the_unfiltered_rate_is_drawn_only_where_it_differs_from_the_metric():
    assert "right, unfiltered" in page_of(router_table("rrwwSS", "rrrsSS"), router_measure())
    assert "right, unfiltered" not in page_of(router_table("rrwwSS", "rrrwSS"), router_measure())
