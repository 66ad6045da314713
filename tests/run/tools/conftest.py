import pytest

from support.services import SocketService, WebService


@pytest.fixture
def web():
    with WebService() as running:
        yield running


@pytest.fixture
def database():
    with SocketService() as running:
        yield running


@pytest.fixture
def with_tools(make_eval, web, database, tmp_path):
    """Make an eval whose plan has these lines under `tools`."""

    def make(*lines, count=4, plan=(), beside=None, **more):
        tools = "  tools:\n" + "".join(f"    {line}\n" for line in lines) if lines else ""
        shop = make_eval(count=count, **more)
        for name, text in (beside or {}).items():
            (shop.folder / name).write_text(text)
        shop.replan(("  baseline: main\n", f"  baseline: main\n{tools}"), *plan)
        shop.ledger = tmp_path / "ledger"
        shop.ledger.touch()
        shop.env |= {
            "SEARCH_URL": f"{web.url}/search",
            "MAIL_URL": f"{web.url}/mail",
            "DATABASE_URL": f"postgres://app@{database.host}/shop",
            "LEDGER": str(shop.ledger),
        }
        return shop

    return make
