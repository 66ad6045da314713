"""Which rule holds for a request or a socket. Nothing here is sent anywhere."""

import random

import pytest

from scaffolder.apps.tool_rules import ToolRules
from scaffolder.models.exchange import Exchange, socket_to
from scaffolder.tools import kind_of

HOSTS = ("a.test", "api.a.test", "eu.api.a.test", "aa.test", "a.test.b.test")
SEGMENTS = ("v1", "v10", "orders")


def action_for(rules, url, **more):
    return rules.of(Exchange(url, b""), **more).action


def drawn_place(dice):
    return dice.choice(HOSTS).split("."), dice.choices(SEGMENTS, k=dice.randrange(3))


@pytest.mark.parametrize("seed", range(5))
def test_a_rule_covers_just_what_is_below_its_address(seed):
    dice = random.Random(seed)
    for _ in range(400):
        (labels, path), (asked_labels, asked_path) = drawn_place(dice), drawn_place(dice)
        is_wild, port = dice.random() < 0.3, dice.choice([None, 443, 8443])
        asked_port = dice.choice([443, 8443])
        name = "*." * is_wild + ".".join(labels) + (f":{port}" if port else "")
        name += "".join(f"/{each}" for each in path) + dice.choice(["", "/"])
        host = dice.choice([str, str.upper])(".".join(asked_labels)) + dice.choice(["", "."])
        shown_port = dice.choice(["", ":443"]) if asked_port == 443 else ":8443"
        url = f"https://{host}{shown_port}/{'/'.join(asked_path)}{dice.choice(['', '?to=/v1'])}"

        is_below = len(asked_labels) > len(labels) and asked_labels[-len(labels) :] == labels
        has_host = is_below if is_wild else asked_labels == labels
        is_covered = has_host and port in (None, asked_port) and asked_path[: len(path)] == path
        rules = ToolRules({name: "replay", "others": "stop"})
        assert action_for(rules, url) == ("replay" if is_covered else "stop"), (name, url)


def test_the_most_precise_address_wins_and_a_socket_gets_the_strictest():
    variables = {"ORDER_URL": "https://api.a.test/orders/{id}?full=1"}
    tools = {"*.a.test": "block", "api.a.test": "live", "ORDER_URL": "replay"}
    rules = ToolRules(tools, [variables])
    urls = ("https://eu.a.test", "https://api.a.test/v1", "https://api.a.test/orders/7")
    assert [action_for(rules, url) for url in urls] == ["block", "live", "replay"]
    assert [rules.of(socket_to(f"api.a.test:{port}")).action for port in (25, 443)] == [
        "live",
        "replay",
    ]


def test_a_variable_is_looked_up_in_dotenv_files_too():
    rules = ToolRules({"MAIL_URL": "block"}, [{}, {"MAIL_URL": "http://localhost:81"}])
    assert action_for(rules, "http://127.0.0.1:81/send") == "block"


def test_the_models_host_is_let_through_only_for_the_model():
    rules = ToolRules({"others": "stop"}, [{"OPENAI_BASE_URL": "http://gateway.test/v1"}])
    assert action_for(rules, "http://gateway.test/v1/responses", asks_a_model=True) == "live"
    assert action_for(rules, "http://gateway.test/v1/responses/input_tokens") == "live"
    for path in ("/refund", "/v1/traces/ingest"):
        assert action_for(rules, f"http://gateway.test{path}") == "stop"
        assert rules.name_for(Exchange(f"http://gateway.test{path}", b"")) == f"gateway.test{path}"


def test_a_blocked_database_keeps_its_login_and_name():
    rules = ToolRules({"DB": "block"}, [{"DB": "postgres://me:p@ss@db.test:5432/shop?ssl=1"}])
    login, _, place = rules.blocked_variables()["DB"].rpartition("@")
    target, _, rest = place.partition("/")
    assert (login, rest) == ("postgres://me:p@ss", "shop?ssl=1")
    assert target.startswith("127.0.0.1:")
    assert rules.of(socket_to(target)) == rules.of(socket_to("db.test:5432")) == ("DB", "block")


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("function", "a:b shop.mail:Client.send"),
        ("variable", "DB SEARCH_URL search_url"),
        (
            "host",
            "localhost redis:6379 my_db:5432 [::1]:80 API.Example.com https://a.test/v1 /a.sock",
        ),
        (None, "shop.issue_refund stripe.Refund.create a.test/* me:key@a.test a.test:port/x a,b"),
    ],
)
def test_each_name_is_of_one_kind(kind, names):
    assert {name: kind_of(name) for name in names.split()} == dict.fromkeys(names.split(), kind)
