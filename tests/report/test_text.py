import re

from scaffolder.measures import Mean, MustPass, Number
from scaffolder.report.page.html_page import render_html
from scaffolder.report.text import render_text
from scaffolder.store.table import Calls
from scaffolder.verdict.decide import decide
from support.tables import (
    label,
    measure_of,
    passing,
    router_measure,
    router_table,
    spoil,
    table_of,
    two_arms,
)
from support.traced import MEASURE, agent_table


def win(**options):
    return router_table("r" * 28 + "w" * 12 + "S" * 20, "r" * 36 + "w" * 4 + "S" * 20, **options)


def test_decision_coverage_metric_guardrail_and_slices_come_in_that_order():
    table = win(fields={"product": ["cards", "loans"] * 30}, slices=["product"])
    text = render_text(decide(table, router_measure()))
    assert [line for line in text.splitlines() if line[:1].strip()] == [
        "router: dev split, 60 cases",
        "Ship candidate: better",
        "routed (coverage)",
        "right (metric)",
        "off-topic (guardrail, at most 5%)",
        "Slices of right, worst first",
        "Cases",
        "Run",
        "Calls: 0 made, 0 cached.",
    ]
    assert re.search(r"candidate +90\.0% +36 of 40 +\[\S+%, \S+%\] +\+20\.0 points \[\+", text)
    assert len({line.index(" of ") for line in text.splitlines() if "%]" in line}) == 1
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 100


def test_an_arm_with_errors_shows_its_worst_value_beside_its_flattering_rate():
    table = spoil(two_arms(passing(15, 20), passing(15, 20)), "candidate", range(15, 20))
    text = render_text(decide(table, measure_of()))
    assert re.search(r"candidate +100\.0% .* 0\.0 points \[.*\s+5 cases unknown, 75.0% at w", text)
    assert "A change covers the cases known in both arms." in text
    assert "candidate: app errors on 5 of 20 cases\n    5 x ValueError: no route" in text


def test_errors_whose_messages_are_not_shown_are_counted():
    table = two_arms(passing(15, 20), passing(15, 20))
    for row in range(8):
        spoil(table, "candidate", [row], message=f"KeyError: {row}")
    assert "1 x KeyError: 2\n    and 5 more\n" in render_text(decide(table, measure_of()))


def test_a_failed_pinned_case_is_not_said_to_leave_the_decision_open():
    table = two_arms("1" * 40, "1" * 40, fields={"bug": ["7"] + [""] * 39})
    measure = measure_of(
        must_pass=MustPass("correct", where=lambda case: case["bug"]), aim="no_worse"
    )
    text = " ".join(render_text(decide(spoil(table, "candidate", range(20)), measure)).split())
    assert "it fails a case that must pass" in text
    assert "The decision is the same either way" in text and "decision depends" not in text


def test_wide_tables_stay_within_the_width_and_lose_no_cell(tmp_path):
    text = render_text(decide(agent_table(tmp_path), MEASURE))
    assert max(map(len, text.splitlines())) <= 100
    assert not re.search(r"\d%? to [-+]?\d.*\[", text), "a range beside an interval"
    numbers = text.partition("right team (metric)")[2].partition("\n\n")[0]
    assert re.findall(r"^  ([a-z]+) ", numbers, re.M) == ["baseline", "candidate", "terse"] * 4
    assert len(re.findall(r"points \[", text.partition("Slices of")[2])) == 3


def test_a_number_that_is_not_available_gives_its_reason():
    measure = measure_of(guardrail=Number("spend", Mean("cost"), at_most=0.01))
    text = render_text(decide(two_arms("10", "11"), measure))
    assert re.search(r"candidate +n/a +not measured: `cost` was not observed on 2 rows", text)
    assert "No verdict on candidate" in text


def test_a_dev_run_says_that_it_is_ready_for_the_holdout():
    text = render_text(decide(win(run={"has_holdout": True}), router_measure()))
    assert "candidate is ready for the holdout" in text
    assert "--split holdout" in text


def test_the_runs_own_facts_are_all_there():
    calls = Calls(made=3, cached=9, judge_made=2, errors_replaced=1, cost=0.0123, oldest_reused=3e5)
    table = win(run={"calls": calls, "known_gaps": ["No weekends."], "judge": "acme/judge-1"})
    table.arms["candidate"].answered_by, table.arms["candidate"].dirty = ["mini-2"], True
    text = " ".join(render_text(decide(table, router_measure())).split())
    assert "with uncommitted changes, answered by mini-2 judge acme/judge-1" in text
    assert "Known gap: No weekends." in text
    assert text.endswith(
        "Calls: 3 made, 9 cached (up to 3 days old), 1 stored error replaced. "
        "Judge: 2 made, 0 cached. Cost: $0.0123."
    )


def test_an_age_follows_the_calls_that_have_it():
    table = win(run={"calls": Calls(cached=9, ran=9, oldest_reused=3e5)})
    text = render_text(decide(table, router_measure()))
    assert "Calls: 0 made, 9 replayed (up to 3 days old)." in text


def test_a_corrected_figure_stands_beside_the_judges_own():
    table = two_arms(passing(30, 60), passing(30, 60))
    label(table, "baseline", passing(30, 60), range(60))
    label(table, "candidate", passing(45, 60), range(60))
    text = render_text(decide(table, measure_of()))
    assert re.search(r"candidate +75\.0%.*\n +judge alone +50\.0% +30 of 60", text)
    assert "Disagreements (3 of 15)" in text


def test_many_slices_and_flips_do_not_make_it_long():
    table = two_arms("0" * 300, "1" * 300, fields={"n": range(300)}, slices=["n"])
    text = render_text(decide(table, measure_of()))
    assert "the worst 8 of 300" in text
    assert len(text.splitlines()) < 35


def test_colour_adds_only_colour_and_users_text_cannot_drive_the_terminal():
    table = two_arms("10", "11", fields={"kind": ["\x1b[2J", "a\nb"]}, slices=["kind"])
    spoil(table, "baseline", [1], message="\x1b]0;title\x07")
    result = decide(table, measure_of(metric=Number("\x1b[31mred", "correct")))
    plain, coloured = render_text(result), render_text(result, colour=True)
    assert "\x1b" not in plain
    assert coloured != plain == re.sub(r"\x1b\[[\d;]+m", "", coloured)


def test_wide_characters_keep_the_columns_aligned():
    table = two_arms("11", "11", fields={"kind": ["日本", "abcd"]}, slices=["kind"])
    text = render_text(decide(table, measure_of()))
    assert "kind: 日本  1      1 of 1" in text
    assert "kind: abcd  1      1 of 1" in text


def test_a_case_whose_id_is_a_hash_is_shown_by_the_input_that_tells_it_apart():
    def report(**options):
        table = two_arms("1000", "0110", **options)
        for n, case in enumerate(table.cases):
            case.id = f"c{n:014x}"
            case.inputs = {"policy": "The same long text. " * 9, "message": f"Where is\nbox {n}?"}
        return render_text(decide(table, measure_of()))

    assert 'did better on 2 cases: "Where is box 1?", "Where is box 2?"' in report()
    assert "box" not in report(run={"split": "holdout"})


def test_a_model_that_answered_under_its_own_name_is_named_once():
    table = win()
    table.arms["candidate"].model, table.arms["candidate"].answered_by = "acme/mini", ["mini"]
    text = render_text(decide(table, router_measure())).partition("\nRun\n")[2]
    assert "answered by acme/mini" in text
    assert text.count("mini") == 1


def test_the_unfiltered_rate_is_printed_where_it_differs_from_the_metric():
    table = router_table("rrwwSS", "rrrsSS")
    assert "right, unfiltered" in render_text(decide(table, router_measure()))


def test_a_disagreement_on_a_hashed_id_is_shown_by_its_input_too():
    table = two_arms("1111", "1111")
    for n, case in enumerate(table.cases):
        case.id = f"c{n:014x}"
    result = decide(label(table, "candidate", [1, 1, 0, 1], range(4)), measure_of())
    assert '"message 2": a person failed' in render_text(result)
    assert 'case=c00000000000002">&quot;message 2&quot;</a>' in render_html(table, result)


def test_a_variants_own_edit_is_not_called_uncommitted():
    table = table_of({arm: {"correct": "10"} for arm in ("baseline", "candidate", "short")})
    table.arms["short"].dirty = True
    assert re.search(r"short +3{10} with changes\n", render_text(decide(table, measure_of())))


def test_the_summary_counts_stubbed_calls_apart_from_real_ones():
    calls = Calls(made=4, ran=4, stubbed={"shop:refund": 3})
    text = render_text(decide(win(run={"calls": calls}), measure_of()))
    assert "The app ran 4 times. Stubs stood in for `shop:refund` 3 times." in text
