"""Finding one's way in the page, and reading awkward runs at every width."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from scaffolder import Mean, Number
from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.talk import Talk
from scaffolder.store.row import TraceOnDisk
from scaffolder.store.traces import Trace
from support.browser import cut_off
from support.tables import edit_rows, label, set_cells, set_reasons, table_of, two_arms
from support.traced import MEASURE, URL, agent_table


def opened(page):
    return page.locator("#detail h3 code")


def traced(results, answer="Done."):
    """The trace of an agent that calls one tool for each of these results, and then answers."""
    messages, exchanges = [{"role": "user", "content": "Where is my order?"}], []
    for n, result in enumerate([*results, None]):
        call = {"id": f"call{n}", "function": {"name": "look", "arguments": json.dumps({"at": n})}}
        reply = {"role": "assistant", **({"tool_calls": [call]} if result else {"content": answer})}
        body = json.dumps({"choices": [{"index": 0, "message": reply}]}).encode()
        response = Response(
            200, [("Content-Type", "application/json")], body, 0.4, created=1.0, answered="small-1"
        )
        request = json.dumps({"model": "small-1", "messages": messages}).encode()
        exchanges.append(Exchange(URL, request, "small-1", "generation", b"", response))
        messages += [reply, {"role": "tool", "tool_call_id": f"call{n}", "content": result}]
    return TraceOnDisk(lambda _: Trace(exchanges, ""), 1)


def with_traces(table, **traces):
    for arm, trace in traces.items():
        edit_rows(table, arm, lambda _, row, trace=trace: row._replace(stored_trace=trace))
    return table


def test_back_undoes_a_search_a_filter_and_leaving_a_link_that_was_sent(visit, agent):
    page = visit(agent, view="cases?case=c021")
    page.locator(".row").first.click()
    for _ in range(3):
        page.keyboard.press("j")
    stepped_to = opened(page).text_content()
    page.get_by_role("searchbox").press_sequentially("7033")
    expect(opened(page)).to_have_text("c033")
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("Errors").check()
    expect(opened(page)).to_have_text("c002")
    for case in ("c001", "c033", stepped_to):
        page.go_back()
        expect(opened(page)).to_have_text(case)
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.go_back()
    page.go_back()
    expect(opened(page)).to_have_text("c021")
    page.go_forward()
    expect(opened(page)).not_to_have_text("c021")


def test_back_from_the_first_search_stays_in_the_report(visit, agent):
    page = visit(agent)
    page.get_by_role("searchbox").press_sequentially("7033")
    page.go_back()
    expect(page.get_by_role("status")).to_have_text("60 of 60 cases")


def test_an_id_opens_that_very_case_and_a_filter_that_hides_it_is_named(show):
    table = two_arms("1111", "0110")
    for case, id in zip(table.cases, ("t113", "t11", "t2", "t3"), strict=True):
        case.id = id
    page = show(table)
    page.get_by_role("searchbox").fill("T11")
    expect(opened(page)).to_have_text("t11")
    expect(page.locator("#rows .id")).to_have_text(["t11", "t113"])
    page.get_by_label("Worse").check()
    expect(page.locator("#detail .caveat")).to_contain_text("t11 is outside the filter “Worse”")
    page.get_by_role("searchbox").fill('"message 2"')
    expect(page.locator("#detail")).to_contain_text("No case matches with the filter “Worse”")
    page.get_by_role("button", name="Show 1 without filters").click()
    expect(opened(page)).to_have_text("t2")


def test_the_menu_keeps_the_open_case_and_its_link_can_be_copied(visit, agent):
    clipboard = ["clipboard-read", "clipboard-write"]
    page = visit(agent, view="cases?show=worse&case=c021", permissions=clipboard)
    sent = page.url
    for section in ("Numbers", "Cases"):
        page.get_by_role("navigation").get_by_role("link", name=section).click()
    expect(page).to_have_url(sent)
    expect(opened(page)).to_be_in_viewport()
    page.get_by_role("navigation").get_by_role("link", name="Slices").click()
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == sent


def test_each_arm_has_its_own_mark_and_may_part_on_a_tools_result(show):
    columns = {"baseline": "1", "candidate": "1", "terse": "0"}
    outputs = {"1": ["It has shipped."], "0": ["It has vanished."]}
    table = table_of({arm: {"correct": x, "output": outputs[x]} for arm, x in columns.items()})
    usual = ["found", "paid", "in the van", "signed"]
    with_traces(table, baseline=traced(usual), candidate=traced(usual, "All done."))
    page = show(with_traces(table, terse=traced(["found", "refunded", "in the van", "signed"])))
    expect(page.locator(".parted")).to_have_text(
        [
            "baseline and candidate part at step 5: the model gave another reply.",
            "baseline and terse part at step 3: a tool gave another result.",
        ]
    )
    expect(page.locator(".parting .chip")).to_have_text(
        ["terse parts here", "candidate parts here"]
    )
    expect(page.locator(".parting").first.locator("mark")).to_have_text(["paid", "refunded"])
    expect(page.locator(".output mark")).to_have_text(["shipped", "vanished"])


def test_a_tick_is_always_good_and_a_cross_always_bad(visit, agent):
    page = visit(agent, view="cases?case=c009")
    old, new, _ = page.locator(".answer").all()
    expect(old.locator(".good")).to_contain_text(["✓ acted: no"])
    expect(new.locator(".bad")).to_have_text(["✗ acted: yes"])
    expect(page.locator(".chip:not(.good)", has_text="✓")).to_have_count(0)
    expect(page.locator(".chip:not(.bad)", has_text="✗")).to_have_count(0)


def test_nothing_is_cut_off_and_no_labels_overlap_at_any_width(show, tmp_path):
    table = agent_table(tmp_path)
    for place, arm in enumerate(list(table.arms)):
        set_cells(table, arm, cost=[0.000059 * (1 + place * (7 + n % 7) / 50) for n in range(120)])
    measure = replace(MEASURE, also=[*MEASURE.also, Number("cost", Mean("cost"))])
    page = show(table, measure, view="cases?case=c001")
    page.get_by_text("Disagreements").click()
    edges = "axis => [...axis.children].map(each => each.getBoundingClientRect().toJSON())"
    for width in (360, 390, 768, 900, 1024, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert not cut_off(page, "html, .scroll, .sides, figure"), width
        for axis in page.locator(".axis").all():
            assert all(a["right"] < b["left"] for a, b in pairwise(axis.evaluate(edges))), width
    assert len({each.bounding_box()["y"] for each in page.locator(".answer").all()}) == 1


def test_each_disagreement_has_its_own_two_reasons(show):
    table = two_arms("1100 1100", "1010 1010")
    set_reasons(table, "candidate", "correct", [f"judge on {n}" for n in range(8)])
    label(table, "candidate", [n < 4 for n in range(8)], range(8))
    table.labels = [
        replace(each, reason=f"person on {n}", judge_reason=f"judge on {n}")
        for n, each in enumerate(table.labels)
    ]
    page = show(table)
    page.get_by_text("Disagreements (4 of 4)").click()
    rows = {
        row.locator("th").text_content(): row for row in page.locator(".disputes tbody tr").all()
    }
    assert sorted(rows) == ["c001", "c003", "c004", "c006"]
    for id, row in rows.items():
        n = int(id[1:])
        person, judge = ("pass", "fail") if n < 4 else ("fail", "pass")
        cells = [f"candidate says {n}", f"{person} person on {n}", f"{judge} judge on {n}"]
        expect(row.locator("td")).to_have_text(cells)
    rows["c006"].get_by_role("link").click()
    expect(page.locator(".new .reason")).to_contain_text(["judge on 6", "person on 6"])


def test_repeats_that_vary_are_listed_and_each_shows_its_own_scores(show):
    page = show(two_arms("111 111 000", "111 101 000", repeats=3))
    page.get_by_label("Varies").check()
    expect(page.locator("#rows .id")).to_have_text(["c001"])
    expect(page.get_by_role("button", pressed=True)).to_have_text("Repeat 2")
    expect(page.locator(".new .chip")).to_have_text(["✗ correct"])
    page.get_by_role("button", name="Repeat 3").click()
    expect(page.locator(".new .chip")).to_have_text(["✓ correct"])


@pytest.mark.parametrize("width", [390, 1280])
def test_a_difference_deep_in_a_long_text_or_a_long_trace_is_in_sight(show, width):
    text = "".join(f"Sentence {n} says little. " for n in range(380))
    outputs = {"baseline": text, "candidate": text.replace("Sentence 300 says", "Sentence 300 is")}
    table = table_of({arm: {"correct": "1", "output": [x]} for arm, x in outputs.items()})
    results = [f"page {n} " * 200 for n in range(80)]
    other = [*results[:60], "nothing", *results[61:]]
    with_traces(table, baseline=traced(results), candidate=traced(other))
    page = show(table, view="cases?case=c000", viewport={"width": width, "height": 844})
    page.locator(".output").last.scroll_into_view_if_needed()
    expect(page.locator(".output mark").last).to_be_in_viewport()
    page.locator(".output").last.get_by_role("button").first.click()
    expect(page.locator(".output").last).to_contain_text("Sentence 150 says little.")
    expect(page.locator(".step")).to_have_count(81)
    page.locator(".parted").get_by_role("button", name="step 62").click()
    expect(page.locator(".parting summary")).to_be_in_viewport()
    page.locator(".step summary").nth(79).click()
    expect(page.locator(".step").nth(79)).to_contain_text("page 78")
    assert not cut_off(page, "html, .sides, .output")


def talked(*texts, ended):
    messages = [{"role": ("user", "assistant")[n % 2], "content": x} for n, x in enumerate(texts)]
    return TraceOnDisk(lambda _: Trace(talk=Talk(messages, ended)), 1)


def test_two_conversations_are_one_until_they_part(show):
    start = ("Refund my <b>desk</b>.", "Which order?", "1042")
    table = with_traces(
        two_arms("1100", "1111"),
        baseline=talked(*start, "I cannot help with that.", "Please?", "No.", ended=False),
        candidate=talked(*start, "I have refunded that.", ended=True),
    )
    talks = show(table).locator("#detail .talks")
    expect(talks.locator(".parted")).to_have_text("The conversations part at message 4")
    expect(talks.locator("> .talk .turn > div")).to_have_text(list(start))
    expect(talks.locator(".old .turn")).to_have_count(3)
    expect(talks.locator(".old")).to_contain_text("stopped before the user ended it")
    expect(talks.locator(".new")).to_contain_text("The user ended the conversation.")
