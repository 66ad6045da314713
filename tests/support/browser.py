"""Headless Chromium, in which a test fails if its page logs or loads anything."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # The address bar's menus are pages too, and took half of the time that a window takes to open.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    # Chromium heeds only the last such flag, so these are repeated from Playwright's.
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch",
]
HOSTILE = "</script><b id=planted>{{ x }} $title <!-- <script> \"'&amp; \u202eabc \ud83d \0 😀"
SHOWN = "</script><b id=planted>{{ x }} $title <!-- <script> \"'&amp; \\u202eabc \\ud83d \\u0000 😀"

_CUT_OFF = """all => all
    .filter(each => each.checkVisibility() && each.scrollWidth > each.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 120))"""


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)  # A busy machine must not fail a test.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def visiting(browser, expected=()):
    """Yield a function that opens an address. `expected` are the messages that may be logged."""
    complaints, pages = [], []

    def visit(address, **settings):
        own = address.partition("#")[0]
        pages.append(page := browser.new_page(**settings))
        page.on("console", lambda each: complaints.append(each.text))
        page.on("pageerror", lambda each: complaints.append(str(each)))
        page.on("request", lambda each: each.url.startswith(own) or complaints.append(each.url))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not [each for each in complaints if not any(part in each for part in expected)]


def cut_off(page, selector):
    """List those of these elements that hide something beyond their right edge."""
    return page.locator(selector).evaluate_all(_CUT_OFF)
