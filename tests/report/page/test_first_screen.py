"""What the page says before anyone scrolls, for a comparison and for one version alone."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from scaffolder import Mean, Number
from scaffolder.measures import MustPass
from support.browser import cut_off
from support.tables import measure_of, set_cells, spoil, two_arms
from support.traced import MEASURE, agent_table

WITH_COST = replace(MEASURE, also=[*MEASURE.also, Number("cost", Mean("cost"))])
PINNED = measure_of(must_pass=MustPass("correct", where=lambda case: case["bug"]))


def is_right(arm, case):
    """The candidate is right on every case but a quarter of those about an invoice."""
    if arm == "candidate":
        return case % 3 != 1 or case % 4 > 0
    return case % 3 == 1 or case % 5 > (arm == "baseline")


@pytest.fixture(scope="module")
def three_arms(tmp_path_factory):
    """All crash on the same three cases. `terse` acts on controls, and the candidate costs more."""
    table, rows = agent_table(tmp_path_factory.mktemp("three"), 150), range(300)
    for arm in list(table.arms):
        set_cells(
            table,
            arm,
            correct=[is_right(arm, n // 2) for n in rows],
            acted=[n // 2 % 10 != 9 or (arm == "terse" and n < 200) for n in rows],
            cost=[0.00006 * (1.15 if arm == "candidate" else 1) for _ in rows],
        )
        table.arms[arm].rows = [row._replace(errors=()) for row in table.arms[arm].rows]
        spoil(table, arm, [4, 5, 40, 41, 100, 101])
    return table


@pytest.fixture(scope="module")
def comparison(publish, three_arms):
    return publish(three_arms, WITH_COST)


@pytest.mark.parametrize("size", [(390, 844), (768, 1024), (1280, 620)])
def test_the_first_screen_says_what_ships_by_how_much_and_what_got_worse(visit, comparison, size):
    page = visit(comparison, viewport={"width": size[0], "height": size[1]})
    ships, held_back = page.locator(".decision").all()
    for card, said in [
        (ships, "Ship candidate"),
        (ships, "a gain of 18.9 points"),
        (ships, "from 45 of 45 to 32 of 45"),
        (ships, "15% more"),
        (held_back, "Do not ship terse"),
    ]:
        expect(card.get_by_text(said)).to_be_in_viewport(ratio=1)
    expect(held_back.locator("li").first).to_contain_text("acted off-topic is 66.7%")
    expect(held_back.locator("li").first).to_be_in_viewport(ratio=1)
    ships.get_by_role("link", name="Worse on team: invoice").click()
    expect(page.get_by_role("status")).to_have_text("45 of 150 cases")
    expect(page.locator("#detail h3")).to_contain_text("candidate: worse")


def test_the_figures_agree_with_their_counts(visit, comparison):
    page = visit(comparison)
    # 94 to 119 of the 132 that no arm crashed on, and 147 of 147 in both arms.
    sizes = ["+18.9 points", "+15.2 points", "0.0 points", "+66.7 points", "0.0 points"]
    expect(page.locator(".amount a")).to_contain_text([*sizes, "+15.0%"])
    expect(page.locator(".axis").last).to_contain_text("+10%")
    expect(page.locator("#slices tbody th").first).to_have_text("team: invoice")
    assert "*" not in "".join(page.locator("#differences, #numbers, #slices").all_inner_texts())


def test_one_version_alone_shows_each_figure_once_and_leads_to_its_failures(show, three_arms):
    table = replace(three_arms, arms={"candidate": three_arms.arms["candidate"]}, labels=[])
    page = show(table, MEASURE, viewport={"width": 390, "height": 844})
    expect(page.locator(".decision h2")).to_contain_text("119 of 132")
    expect(page.locator("#numbers tbody tr")).to_have_count(4)
    expect(page.locator("#slices tbody tr").first).to_contain_text("team: invoice4532 of 45")
    page.get_by_role("link", name="16 cases failed").click()
    expect(page.get_by_role("status")).to_have_text("16 of 150 cases")
    expect(page.locator("#filters label")).to_contain_text(["All", "Failing", "Errors", "Varies"])
    expect(page.locator(".answer .bad")).to_have_text(["✗ correct"])
    assert "baseline" not in page.locator("main").inner_text()
    assert not page.locator("#differences, #ranking, .parted, .output mark").count()
    assert not cut_off(page, "html, .scroll")


def test_a_pinned_case_that_both_arms_fail_is_one_click_away(show):
    page = show(two_arms("0010", "1011", fields={"bug": "0110"}), PINNED)
    page.get_by_role("link", name="1 case must pass and failed").click()
    expect(page.locator("#rows .id")).to_have_text(["c001"])
    page.locator("#pinned").get_by_role("link", name="c001").click()
    expect(page.locator("#detail h3")).to_contain_text("candidate: must pass, and fails")


@pytest.mark.parametrize("arms", [("baseline", "candidate"), ("candidate",)])
def test_a_holdouts_page_counts_its_failing_pins_and_names_none(show, arms):
    table = two_arms("0010", "1011", fields={"bug": "0110"}, run={"split": "holdout"})
    table.arms = {arm: table.arms[arm] for arm in arms}
    page = show(table, PINNED, viewport={"width": 390, "height": 844})
    expect(page.locator(".decision h2")).to_contain_text("fails a case that must pass")
    expect(page.locator("#pinned li")).to_have_text(["candidate fails 1 case"])
    assert not page.locator("main a").count()
    assert "c001" not in page.content()
