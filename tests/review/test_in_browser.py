"""The review's page in headless Chromium, served and as a colleague's file."""

import json

import pytest
from playwright.sync_api import expect

from scaffolder.review.merging import merge, read_sent_back
from scaffolder.review.opening import review_of_file, review_of_plan
from scaffolder.review.page import page_for_colleague
from scaffolder.review.review import Scope
from support.browser import HOSTILE, SHOWN, chromium, cut_off, visiting
from support.commands import scaffold
from support.projects import PLAN, app_with_plan
from support.reviewing import answer, read_lines, serving, trace, write_lines


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    with visiting(browser, expected=["net::ERR_"]) as open_page:
        yield open_page


@pytest.fixture
def traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_lines(tmp_path / "traces.jsonl", map(trace, range(40)))


def shown_id(page):
    return page.locator("#position code").text_content()


def as_file(review, folder):
    path = folder / "page.html"
    path.write_bytes(page_for_colleague(review).encode(errors="backslashreplace"))
    return path.as_uri()


def send_back(page, folder, name="Second reader"):
    page.get_by_label("Your name").fill(name)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save my answers").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def label_by_keyboard(page, places):
    """Fail every fifth item, and return what the file must then say of each."""
    expected = {}
    for place in places:
        id = shown_id(page)
        if place % 5:
            page.keyboard.press("p")
            expected[id] = ("pass", None, trace(int(id[1:]))["logged_output"], False)
            continue
        page.keyboard.type("mfwrong status\n" if place == 0 else "1")
        page.keyboard.type("Late.\n")
        expected[id] = ("fail", "wrong status", "Late.", place == 0)
    return expected


@pytest.mark.parametrize("width", [390, 1280])
def test_forty_are_labelled_by_keyboard_and_a_killed_server_loses_none(visit, traces, width):
    def saved():
        rows = read_lines(traces.with_name("traces-reviewed.jsonl"))
        return {
            x["id"]: (x["review"]["label"], x["failure"], x["expected"], x["must_pass"])
            for x in rows
        }

    with serving(traces.parent, traces.name) as first:
        page = visit(first.address, viewport={"width": width, "height": 800})
        expect(page.locator(".step")).to_contain_text("find_order")
        expect(page.locator(".answer")).to_be_in_viewport()
        expected = label_by_keyboard(page, range(20))
        expect(page.locator("#saved")).to_have_text("Saved to traces-reviewed.jsonl")
        first.kill()
    assert saved() == expected
    expected |= label_by_keyboard(page, range(20, 26))
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet: 6")
    # The laptop's page stays open, and the phone's is closed meanwhile.
    if is_closed := width == 390:
        page.goto("about:blank")
    with serving(traces.parent, traces.name) as second:
        assert second.address == first.address
        if is_closed:
            page.goto(second.address)
        expect(page.locator("#saved")).to_have_text("Saved to traces-reviewed.jsonl")
        assert saved() == expected
        expect(page.locator("#item .answer")).to_be_visible()
        expected |= label_by_keyboard(page, range(26, 40))
        expect(page.locator("#done")).to_be_visible()
        expect(page.locator("#saved")).to_have_text("Saved to traces-reviewed.jsonl")
        expect(page.locator("#kinds")).to_contain_text("frequency: {reviewed: 40, seen: 8}")
        expect(page.get_by_role("button", name="Pass", exact=True)).to_be_in_viewport()
        assert not cut_off(page, "html, aside, .box, #verdicts")
        assert "frequency: {reviewed: 40, seen: 8}   # wrong status" in second.end()
    assert saved() == expected
    assert len(expected) == 40


def test_a_colleagues_answers_survive_a_reload_merge_in_and_show_disagreements(visit, traces):
    review, folder = review_of_file(traces, Scope()), traces.parent
    ids = [review.item(key).id for key in review.keys]
    answer(review, ids[0], "pass", reason="the owner's own note")
    answer(review, ids[1], "pass")
    scaffold("review", traces.name, "--out", "page.html", cwd=folder, expect=0)
    assert "the owner's own note" not in (folder / "page.html").read_text()
    page = visit((folder / "page.html").as_uri())
    assert shown_id(page) == ids[0]
    page.keyboard.type("pfrude\n\n")
    page.keyboard.type("nhalf a thought")
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("half a thought")
    page.keyboard.type("ppu")
    expect(page.get_by_role("status")).to_have_text("3 of 40 answered")
    with serving(folder, traces.name) as served:
        sent = send_back(page, folder)
        printed = scaffold("review", traces.name, "--merge", sent, cwd=folder, expect=0).stdout
        assert "Of 2 that someone else answered too, they agree on 1." in printed
        assert f"{ids[1]}  owner: pass; Second reader: fail" in printed
        own = visit(served.address)
        own.get_by_label("Items to show").select_option(label="Disagreements (1)")
        expect(own.locator("#others")).to_contain_text("Second reader: fail · rude")
    rows = read_lines(folder / "traces-reviewed.jsonl")
    assert [(x["id"], x["review"]["reviewer"]) for x in rows] == [
        *((id, "owner") for id in ids[:2]),
        (ids[2], "Second reader"),
    ]


def test_undo_takes_back_one_item_at_a_time_and_a_held_key_answers_only_one(visit, traces):
    page = visit(as_file(review_of_file(traces, Scope()), traces.parent))
    first = shown_id(page)
    for _ in range(5):
        page.keyboard.down("p")
    page.keyboard.up("p")
    expect(page.get_by_role("status")).to_have_text("1 of 40 answered")
    page.keyboard.type("kfRude\n\nf rude \n\n")
    expect(page.locator(".kind")).to_have_text(["1Rude2 · 100%"])
    page.keyboard.press("Control+z")
    page.keyboard.press("u")
    assert shown_id(page) == first
    expect(page.get_by_role("button", pressed=True)).to_contain_text("Pass")
    expect(page.locator(".kind")).to_have_count(0)


def test_a_long_conversation_opens_on_its_end_and_one_key_unfolds_the_rest(visit, traces):
    turns = [
        {"role": role, "content": f"{role} {n} " * 60}
        for n in range(20)
        for role in ("assistant", "user")
    ]
    calls = [{"name": "look", "arguments": {}, "result": f"page {n}"} for n in range(30)]
    write_lines(traces, [trace(0, messages=turns, tool_calls=calls, input=turns[-1]["content"])])
    address = as_file(review_of_file(traces, Scope()), traces.parent)
    page = visit(address, viewport={"width": 390, "height": 800})
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    expect(page.locator(".turn")).to_have_count(6)
    page.keyboard.press("s")
    expect(page.locator(".turn")).to_have_count(40 + 2 * 30)


def test_ten_thousand_traces_open_with_only_the_first_few_read(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "many.jsonl", map(trace, range(10_000)))
    with serving(tmp_path, "many.jsonl") as served:
        page = visit(served.address)
        expect(page.locator(".answer")).to_contain_text("has shipped")
        expect(page.get_by_role("status")).to_have_text("0 of 10,000 answered")
        assert page.evaluate("performance.getEntriesByType('resource').length") == 1
        assert len(page.content()) < 300_000


def test_hostile_text_stays_text_and_comes_back_whole(visit, traces):
    call = {"name": HOSTILE, "arguments": {HOSTILE: HOSTILE}, "result": HOSTILE}
    fields = dict.fromkeys(("id", "input", "logged_output", "error"), HOSTILE)
    review = review_of_file(write_lines(traces, [trace(0, tool_calls=[call], **fields)]), Scope())
    page = visit(as_file(review, traces.parent))
    for place in ("#position", ".input", ".answer", ".step", ".failure"):
        expect(page.locator(place).first).to_contain_text(SHOWN)
    typed = "=1+1 <b id=planted>"
    page.keyboard.type(f"f{typed}\n\n")
    expect(page.locator(".kind .name")).to_have_text(typed)
    assert page.locator("#planted").count() == 0
    merge(review, read_sent_back(send_back(page, traces.parent)))
    [row] = read_lines(review.path)
    assert (row["input"], row["failure"]) == (HOSTILE, typed)


def test_a_right_answer_that_is_not_text_must_be_typed_as_json(visit, tmp_path):
    cases = "".join(json.dumps({"message": f"m{n}", "route": n}) + "\n" for n in range(3))
    text = PLAN.replace("cases.csv", "cases.jsonl").replace(
        'case.route == "none"', "case.route < 1"
    )
    app_with_plan(tmp_path, text, {"cases.jsonl": cases})
    review = review_of_plan(tmp_path / "evals/router/plan.yaml", Scope())
    page = visit(as_file(review, tmp_path))
    first = shown_id(page)
    page.keyboard.type("rseven\n")
    expect(page.locator("#right :invalid")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("7\n")
    assert shown_id(page) != first
    merge(review, read_sent_back(send_back(page, tmp_path)))
    assert read_lines(review.path)[0]["sets"] == {"route": 7}
