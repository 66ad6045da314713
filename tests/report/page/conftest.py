import pytest

from scaffolder import decide, render_html
from scaffolder.files import write_text
from support.browser import chromium, visiting
from support.tables import measure_of
from support.traced import agent_table


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a table's page."""
    path = tmp_path / "report.html"

    def open_page(table, measure=None, view="", result=None, **settings):
        write_text(path, render_html(table, result or decide(table, measure or measure_of())))
        return visit(f"{path.as_uri()}#{view}", **settings)

    with visiting(browser) as visit:
        yield open_page


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return agent_table(tmp_path_factory.mktemp("agent"))
