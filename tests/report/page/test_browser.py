"""The page in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from scaffolder import Mean, Number
from scaffolder.models.exchange import Exchange
from scaffolder.store.row import TraceOnDisk
from scaffolder.store.traces import Trace
from support.browser import HOSTILE, SHOWN
from support.tables import edit_rows, label, measure_of, set_reasons, spoil, table_of, two_arms
from support.traced import MEASURE, PROMPTS, agent_table


def ids(page):
    return page.locator("#rows .id")


def listed(page, count):
    expect(page.get_by_role("status")).to_have_text(f"{count} of 60 cases")


def test_worse_is_one_arms_and_includes_new_crashes_and_broken_controls(visit, agent):
    page = visit(agent)
    page.get_by_role("link", name="5 cases got worse (new crash: 1, acted off-topic: 1)").click()
    expect(ids(page)).to_have_text(["c001", "c002", "c009", "c021", "c041"])
    expect(page.locator("#legend")).to_contain_text("candidate did worse than the baseline")
    ids(page).nth(1).click()
    expect(page.locator("#detail h3")).to_contain_text("candidate: worse (new crash)")
    assert page.locator(".failure pre").text_content() == 'File "shop/app.py", line 7'
    ids(page).nth(2).click()
    expect(page.locator("#detail h3")).to_contain_text("candidate: worse (acted off-topic)")
    expect(page.locator(".answer").nth(1).locator(".bad")).to_have_text(["✗ acted: yes"])
    page.locator("[name=arm]").select_option("terse")
    expect(ids(page).first).to_have_text("c005")


def test_every_figure_leads_to_as_many_cases_as_it_counts(visit, agent):
    page = visit(agent)
    for section, name, count in [
        ("#slices", "team: invoice", 18),
        ("#errors", "candidate: app errors on 1 of 60 cases", 1),
        ("#numbers", "16.7%", 6),
        ("#differences", "-33.3 points", 60),
        ("#ranking", "72.2%", 54),
        ("#judges", "What it failed in terse", 20),
    ]:
        page.locator(section).get_by_role("link", name=name).first.click()
        listed(page, count)
        expect(page.locator("#detail h3")).to_be_in_viewport()
    page.go_back()
    listed(page, 54)
    page.locator("#numbers").get_by_role("link", name="16.7%").click()
    expect(page.locator(".title").first).to_have_text("c009worse100%")


def test_the_address_holds_the_view_and_the_case(visit, agent):
    page = visit(agent)
    page.locator("[name=slice]").select_option("team: invoice")
    page.get_by_label("Better").check()
    ids(page).nth(1).click()
    page.get_by_role("button", name="Repeat 2").click()
    sent = visit(agent, view=page.url.partition("#")[2])
    expect(ids(sent)).to_have_text(ids(page).all_text_contents())
    expect(sent.locator("#detail h3 code")).to_have_text("c016")
    expect(sent.locator("#detail h3")).to_be_in_viewport()
    expect(sent.get_by_role("button", pressed=True)).to_have_text("Repeat 2")
    stale = visit(agent, view="cases?case=gone&arm=gone&show=constructor&repeat=9")
    expect(stale.locator("#detail")).to_have_text("This page has no case gone.")


def test_search_finds_only_what_is_shown_and_the_counts_follow_it(visit, agent):
    page = visit(agent)
    search = page.get_by_role("searchbox")
    for hidden in ("2156", "1201", "reply"):  # A timing, a count of tokens and a field's name.
        search.fill(hidden)
        listed(page, 0)
    search.fill("Team: invoice")
    listed(page, 18)
    search.fill('"ORDER 700" twice')
    listed(page, 10)
    expect(page.locator("#filters small")).to_have_text(["10", "3", "3", "0", "1", "0"])
    expect(page.locator("[name=slice]")).to_contain_text("team: invoice (3)")
    found = page.evaluate("() => [...CSS.highlights.get('found')].map(String)")
    assert set(found) == {"order 700", "twice"}
    page.get_by_role("button", name="Clear filters").click()
    listed(page, 60)


def test_a_case_shows_the_right_answer_what_differs_and_where_the_steps_part(visit, agent):
    page = visit(agent, view="cases?case=c001")
    expect(page.locator(".expected")).to_have_text("Right answerteaminvoice")
    expect(page.locator(".input .role")).to_have_text(["assistant", "user"])
    expect(page.locator(".row").first).to_contain_text("charged twice for order 7001")
    old, new, _ = page.locator(".answer").all()
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    expect(old.locator("mark")).to_have_text(["invoice"] * 2)
    expect(new.locator("mark")).to_have_text(["delivery"] * 2)
    expect(new.locator(".chip").first).to_have_text("✗ correct")
    expect(new.locator(".usage")).to_have_text("<1 ms · 1,501 tokens · $0.00042")
    expect(page.locator(".parted").first).to_contain_text("part at step 2: the model made other")
    second = page.locator(".parting .request")
    expect(second.locator("code")).to_have_text(["find_order", "find_invoice", "find_order"])
    expect(second.first.locator(".role")).to_have_text(["result of find_customer", "model's reply"])
    system = page.locator(".request.new .aside").first
    expect(system.locator("mark")).to_have_text(["invoice"])
    system.get_by_role("button").click()
    expect(system).to_have_text(f"system{PROMPTS['candidate']}")
    expect(page.locator(".log pre").nth(1)).to_have_text("INFO shop: called find_invoice")
    page.locator("[name=arm]").select_option("terse")
    page.get_by_role("searchbox").fill("7001")
    expect(page.locator(".parted").first).to_contain_text("baseline and terse got the same replies")


def test_a_judges_disagreement_leads_to_its_case_with_both_reasons(visit, agent):
    page = visit(agent)
    expect(page.locator("#judges")).to_contain_text("agreement97.5%")
    page.get_by_text("Disagreements (1 of 1)").click()
    page.locator(".disputes").get_by_role("link", name="c003").click()
    expect(page.locator(".answer").last.locator(".reason")).to_have_text(
        ["Judge of polite It is curt.", "A person passed polite the person's reason"]
    )
    page.locator("[name=arm]").select_option("terse")
    page.locator("[name=column]").select_option("polite: a person disagrees")
    expect(ids(page)).to_have_text(["c003"])


def test_a_pairwise_judges_losses_are_listed_and_named(show):
    arms = {"baseline": {"helpful": [0.5] * 3}, "candidate": {"helpful": [1.0, 0.0, 0.5]}}
    table = table_of(arms, judged={"helpful": []}, compared=["helpful"])
    page = show(table, measure_of(metric=Number("preferred", Mean("helpful"))))
    page.get_by_role("link", name="Where candidate lost").click()
    expect(ids(page)).to_have_text(["c001"])
    expect(page.locator(".answer .chip")).to_have_text(["lost on helpful"])


def test_without_labels_a_case_shows_the_fields_that_were_checked(show):
    page = show(two_arms("1", "0", fields={"team": ["cards"], "day": [3]}, checked_fields=["team"]))
    expect(page.locator(".expected")).to_have_text("Checked againstteamcards")
    expect(page.locator(".others dt")).to_have_text(["day"])


def test_a_case_opens_on_the_repeat_that_differs(show):
    table = two_arms("11 10", "11 11", repeats=2)
    set_reasons(table, "baseline", "correct", ["a", "b", "polite", "rude"])
    page = show(table)
    expect(page.locator(".output")).to_have_text([f"{arm} says 3" for arm in table.arms])
    expect(page.locator(".answer").first).to_contain_text("Judge of correct rude")
    page.get_by_role("button", name="Repeat 1").click()
    expect(page.locator(".output")).to_have_text([f"{arm} says 2" for arm in table.arms])


@pytest.mark.parametrize("width", [390, 1280])
def test_choosing_a_case_brings_its_outputs_into_sight(visit, agent, width):
    page = visit(agent, viewport={"width": width, "height": 844})
    page.locator("#list").press("ArrowDown")
    expect(page.locator("#detail h3 code")).to_have_text("c002")
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    expect(page.locator(".output").first).to_be_in_viewport()
    page.keyboard.press("k")
    page.get_by_role("button", name="Next case").click()
    page.keyboard.press("j")
    expect(page.locator("#detail h3 code")).to_have_text("c009")
    overflow = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, .scroll, .sides").evaluate_all(overflow) == 0


def test_ten_thousand_cases_are_reached_by_keyboard_with_few_rows_drawn(show):
    page = show(two_arms("1" * 10_000, "1" * 10_000))
    page.keyboard.press("/")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("End")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#detail h3")).to_have_text("c9998")
    expect(page.locator("[aria-selected=true]")).to_contain_text("message 9998")
    ids(page).last.click()
    expect(page.locator("#detail h3")).to_have_text("c9999")
    assert ids(page).count() < 30
    page.keyboard.press("/")
    page.keyboard.type("c4242")
    expect(page.get_by_role("status")).to_have_text("1 of 10,000 cases")


def test_hostile_text_stays_text_everywhere(show):
    columns = {"correct": "11", "output": [HOSTILE, {HOSTILE: [HOSTILE]}]}
    run = {"name": HOSTILE, "decision": HOSTILE, "known_gaps": [HOSTILE], "judge": HOSTILE}
    arms = {"baseline": dict(columns), HOSTILE: dict(columns)}
    table = table_of(arms, fields={"topic": [HOSTILE] * 2}, slices=["topic"], run=run)
    table.cases[0].id = table.cases[0].inputs["message"] = HOSTILE
    table.arms[HOSTILE].prompts = {HOSTILE: HOSTILE}
    set_reasons(table, HOSTILE, "correct", [HOSTILE] * 2)
    label(table, "baseline", [False] * 2, [0])
    spoil(table, HOSTILE, [0], "judge", HOSTILE, "correct")
    request = json.dumps({"messages": [{"role": "user", "content": HOSTILE}]}).encode()
    exchange = Exchange("url", request, HOSTILE, "generation", b"", error=HOSTILE)
    trace = TraceOnDisk(lambda _: Trace([exchange], HOSTILE), 1)
    edit_rows(table, "baseline", lambda _, row: row._replace(stored_trace=trace))
    page = show(table, measure_of(also=[Number(HOSTILE, "correct")]))
    places = [".output", ".failure", ".new .reason", ".case dd", "#detail h3", "h1", ".rule", "ins"]
    places += [".turn", ".request .failure", ".log pre", "[name=arm]", "[name=slice]", "#legend"]
    for place in (*places, "#notes", "#numbers", "#errors", "#run", ".disputes"):
        shown = page.locator(place).first.text_content()
        assert SHOWN in shown.replace("\\x00", "\\u0000"), place
    page.locator("#errors a").click()
    expect(ids(page)).to_have_text([SHOWN])
    page.get_by_role("button", name="Clear filters").click()
    ids(page).last.click()
    expect(page.locator(".output dt").first).to_have_text(SHOWN)
    assert page.locator("#planted").count() == 0
    assert page.locator("script").count() == 3


def test_outputs_are_shown_as_the_app_gave_them(show):
    output = {"order": 2**63 + 1, "huge": 10**30, "score": float("nan"), "none": None, "empty": ""}
    page = show(table_of({arm: {"correct": "1", "output": [output]} for arm in ("old", "new")}))
    shown = page.locator(".output").first.locator("dd")
    expect(shown).to_have_text([str(2**63 + 1), str(10**30), "NaN", "null", ""])


@pytest.mark.parametrize(("scheme", "dark"), [("light", False), ("dark", True)])
def test_a_narrow_window_needs_no_sideways_scrolling(show, scheme, dark):
    table = two_arms("1010", "1111", fields={"topic": ["w" * 300] * 4}, slices=["topic"])
    long = f'"{"w" * 3000}"'
    edit_rows(table, "candidate", lambda n, row: row._replace(output_json=long) if n == 1 else row)
    page = show(table, color_scheme=scheme, viewport={"width": 360, "height": 700})
    assert page.locator("html").evaluate("root => root.scrollWidth") == 360
    colour = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    assert (int(colour[4:].split(",")[0]) < 128) == dark
    expect(page.locator(".decision h2")).to_be_in_viewport()


def test_the_verdict_reads_without_a_script(show):
    page = show(two_arms("0" * 20, "1" * 20), java_script_enabled=False)
    assert page.locator(".decision h2").inner_text() == "Ship candidate: better"
    assert page.get_by_role("img").first.is_visible()
    assert page.locator("#browser").is_hidden()


def test_a_holdout_page_has_its_figures_and_no_case_trace_or_link_to_one(show, tmp_path):
    page = show(agent_table(tmp_path, split="holdout"), MEASURE, view="cases?case=c001")
    expect(page.locator("#cases")).to_contain_text("The holdout is sealed")
    expect(page.locator("#slices")).to_contain_text("team: invoice")
    assert page.locator("#browser, #listing, #traces, main a").count() == 0
    source = page.content()
    for private in ("c001", "charged twice", "Sorry", "find_", "INFO shop", "KeyError", "is curt"):
        assert private not in source.partition('<script type="module">')[0]
