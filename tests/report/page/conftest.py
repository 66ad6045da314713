import pytest

from scaffolder import decide, render_html
from scaffolder.files import write_text
from support.browser import chromium, visiting
from support.tables import measure_of
from support.traced import MEASURE, agent_table


@pytest.fixture(scope="package")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="package")
def window(browser):
    return browser.new_page()


@pytest.fixture(scope="package")
def publish(tmp_path_factory):
    """Writes a table's page, and returns its address."""

    def write(table, measure=None):
        path = tmp_path_factory.mktemp("page") / "report.html"
        write_text(path, render_html(table, decide(table, measure or measure_of())))
        return path.as_uri()

    return write


@pytest.fixture
def visit(browser, window):
    """Opens a page that is published already."""
    with visiting(browser, window=window) as go_to:
        yield lambda address, view="", **settings: go_to(f"{address}#{view}", **settings)


@pytest.fixture
def show(publish, visit):
    """Opens a table's page."""
    return lambda table, measure=None, **options: visit(publish(table, measure), **options)


@pytest.fixture(scope="package")
def agent(publish, tmp_path_factory):
    return publish(agent_table(tmp_path_factory.mktemp("agent")), MEASURE)
