"""The page in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from scaffolder import Number, decide, render_html
from scaffolder.files import write_text
from support.tables import edit_rows, label, measure_of, set_reasons, spoil, table_of, two_arms

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
HOSTILE = "</script><b id=planted>{{ x }} $title <!-- <script> \"'&amp; \u202eabc \ud83d \0 😀"
SHOWN = "</script><b id=planted>{{ x }} $title <!-- <script> \"'&amp; \\u202eabc \\ud83d \\u0000 😀"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a table's page. The test fails if the page logs anything or loads anything."""
    path, complaints, pages = tmp_path / "report.html", [], []

    def open_page(table, measure=None, **settings):
        write_text(path, render_html(table, decide(table, measure or measure_of())))
        pages.append(page := browser.new_page(**settings))
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda each: each.url == path.as_uri() or complaints.append(each))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints


def inputs(page):
    return page.locator("#rows .row > :nth-child(2)")


def test_filters_and_search_narrow_the_list(show):
    page = show(spoil(two_arms("11001", "10101"), "candidate", [4]))
    expect(inputs(page)).to_have_text([f"message {n}" for n in (1, 4, 2, 0, 3)])
    page.get_by_label("Flips").check()
    expect(inputs(page)).to_have_text(["message 1", "message 2"])
    page.get_by_role("searchbox").fill("CANDIDATE says 2")
    expect(inputs(page)).to_have_text(["message 2"])
    page.get_by_label("Errors").check()
    expect(page.locator("#detail")).to_have_text("No case matches.")
    page.get_by_role("searchbox").fill("no route")
    expect(page.locator("#detail .failure")).to_have_text("app error ValueError: no route")


def test_every_repeat_stands_under_its_own_arm_with_its_columns_and_reasons(show):
    table = two_arms("11 10", "11 11", repeats=2)
    set_reasons(table, "baseline", "correct", ["a", "b", "polite", "rude"])
    page = show(table)
    answers = page.locator(".answer")
    expect(answers.locator("h4")).to_have_text(
        [f"{arm}, repeat {n}" for n in (1, 2) for arm in table.arms]
    )
    expect(answers.locator(".output")).to_have_text(
        [f"{arm} says {row}" for row in (2, 3) for arm in table.arms]
    )
    expect(answers.nth(2)).to_contain_text("✗ correct")
    expect(answers.nth(2)).to_contain_text("Judge of correct rude")
    left, right = answers.nth(0).bounding_box(), answers.nth(1).bounding_box()
    assert left["y"] == right["y"]
    assert left["x"] < right["x"]


def test_ten_thousand_cases_are_reached_by_keyboard_with_few_rows_drawn(show):
    page = show(two_arms("1" * 10_000, "1" * 10_000))
    page.keyboard.press("/")
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#detail h3")).to_have_text("c9998")
    expect(page.get_by_role("option", selected=True)).to_contain_text("message 9998")
    page.get_by_role("option").last.click()
    expect(page.locator("#detail h3")).to_have_text("c9999")
    assert inputs(page).count() < 30
    page.keyboard.press("/")
    page.keyboard.type("c4242")
    expect(page.get_by_role("status")).to_have_text("1 of 10,000")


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
    page = show(table, measure_of(also=[Number(HOSTILE, "correct")]))
    places = [".output", ".failure", ".reason", ".case dd", "#detail h3", "h1", ".rule", "ins"]
    for place in (*places, "#notes", "#numbers", "#errors", "#run", ".disputes", "#heading"):
        shown = page.locator(place).first.text_content()
        assert SHOWN in shown.replace("\\x00", "\\u0000"), place
    page.get_by_role("option").last.click()
    expect(page.locator(".output dt").first).to_have_text(SHOWN)
    assert page.locator("#planted").count() == 0
    assert page.locator("script").count() == 2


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


def test_a_sealed_page_opens_with_no_list(show):
    page = show(two_arms("10", "11", run={"split": "holdout"}))
    expect(page.locator("#cases")).to_contain_text("The holdout is sealed")
    assert page.get_by_role("listbox").count() == 0
