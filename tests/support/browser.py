"""Headless Chromium, in which a test fails if its page logs or loads anything."""

import shutil
from contextlib import ExitStack, contextmanager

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
_LAPTOP = {"width": 1280, "height": 720}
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
def visiting(browser, expected=(), window=None):
    """Yield a function that opens an address. `expected` are the messages that may be logged.

    A new window is a new process. So the first visit that sets at most a size borrows `window`.
    """
    complaints, spare = [], [window] if window else []

    def visit(address, viewport=_LAPTOP, **settings):
        own = address.partition("#")[0]
        if spare and not settings:
            (page := spare.pop()).set_viewport_size(viewport)
            opened.callback(page.goto, "about:blank")
        else:
            page = opened.enter_context(browser.new_page(viewport=viewport, **settings))
        for event, listener in {
            "console": lambda each: complaints.append(each.text),
            "pageerror": lambda each: complaints.append(str(each)),
            "request": lambda each: each.url.startswith(own) or complaints.append(each.url),
        }.items():
            page.on(event, listener)
            listening.callback(page.remove_listener, event, listener)
        page.goto(address)
        return page

    with ExitStack() as listening, ExitStack() as opened:
        yield visit
    assert not [each for each in complaints if not any(part in each for part in expected)]


def cut_off(page, selector):
    """List those of these elements that hide something beyond their right edge."""
    return page.locator(selector).evaluate_all(_CUT_OFF)
