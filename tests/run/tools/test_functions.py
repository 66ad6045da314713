"""Rules for functions. Each real one writes to a ledger, so that the tests can count its runs."""

import pytest

from support.repos import write

LEDGER = """\
import os

def note(text):
    with open(os.environ["LEDGER"], "a") as file:
        print(text, file=file)
"""
WAYS = """\
import dataclasses, functools, smtplib
from shop.ledger import note
from shop.inner import exported

REGISTRY = {}

def registered(function):
    REGISTRY[function.__name__] = lambda *args: function(*args)
    return object()

@registered
def hidden(order): note("hidden")

def at_import(): note("at import")
EARLY = at_import()

async def awaited(order): note("awaited")

def streamed():
    note("streamed")
    yield

@dataclasses.dataclass
class Receipt:
    id: int

class Bank:
    def refund(self, order) -> Receipt: note("method")
    def balance(self): return "real"

class Branch(Bank): pass

def build():
    rate = 2
    def nested(order): note(rate)
    return nested

def blocked(): note("blocked")
def faked(order, *, rush=False): note("faked")
"""
USES_THEM = """
import asyncio, smtplib
from shop.inner import exported
from shop.ways import *

def answer(question):
    try:
        blocked()
    except ConnectionError:
        down = "down"
    got = [REGISTRY["hidden"](1), EARLY, asyncio.run(awaited(1)), *streamed(), Bank().refund(1).id]
    got += [Branch().balance(), Bank().balance(), build()(1), exported(), smtplib.SMTP().noop()]
    return ask(f"{PROMPT} {got} {down} {faked(question, rush=True)} {question}")
"""
INNER = "from shop.ledger import note\ndef exported(): note('exported')\n"
FAKES = "calls = []\ndef pay(order, rush):\n    return f'paid {order} {rush}'\n"


def ran(shop):
    return sorted(shop.ledger.read_text().splitlines())


def test_a_rule_holds_however_the_function_is_reached(with_tools):
    names = "hidden at_import awaited streamed Bank.refund Branch.balance build.nested exported"
    values = ["1", "2", "3", "[4, 5]", "{id: 6}", "7", "8", "9"]
    shop = with_tools(
        *(f"shop.ways:{x}: {{returns: {y}}}" for x, y in zip(names.split(), values, strict=True)),
        "smtplib:SMTP.noop: {returns: null}",
        "shop.ways:blocked: block",
        "shop.ways:faked: {function: 'fakes:pay'}",
        "others: stop",
        app=USES_THEM,
        files={"shop/ways.py": WAYS, "shop/ledger.py": LEDGER, "shop/inner.py": INNER},
        beside={"fakes.py": FAKES},
    )
    result = shop.run()
    assert "old [1, 2, 3, 4, 5, 6, 7, 'real', 8, 9, None] down paid q0 True q0" in result["sent"]
    assert (ran(shop), result["calls"]["outside"], result["doubts"]) == ([], {}, {})
    stubbed = result["calls"]["stubbed"]
    assert (stubbed["shop.ways:faked"], "shop.ways:blocked" in stubbed) == (8, False)
    assert shop.run()["calls"]["ran"] == 0

    (shop.folder / "fakes.py").write_text(FAKES.replace("paid", "declined"))
    assert all("declined" in text for text in shop.run()["sent"][:8] or [""])


SEARCH = """\
import dataclasses, os, urllib.request
from concurrent.futures import ThreadPoolExecutor
from shop.client import ask
from shop.ledger import note

class Unknown(Exception):
    def __init__(self, *, order):
        super().__init__(f"no {order}")
        self.order = order

@dataclasses.dataclass(frozen=True, slots=True)
class Hit:
    text: str
    place: tuple

def query(text, limit=3):
    note(text)
    if text == "q3":
        raise Unknown(order=text)
    ask(f"summarise {text}")
    with ThreadPoolExecutor() as pool:
        page = pool.submit(urllib.request.urlopen, os.environ["SEARCH_URL"]).result()
    return [Hit(page.read().decode(), (1, 2))]
"""
SEARCHES = """
from shop import search

def answer(question):
    try:
        found = search.query(question)
    except search.Unknown as error:
        found = f"{error} {error.order}"
    return ask(f"{PROMPT} {found} {question}")
"""


def test_a_replayed_function_runs_once_for_all_arms_repeats_and_runs(with_tools, web):
    shop = with_tools(
        "shop.search:query: replay",
        "others: stop",
        app=SEARCHES,
        files={"shop/search.py": SEARCH, "shop/ledger.py": LEDGER},
        plan=[
            ("  act_at:", "  repeats: 2\n  also: [{name: steps, value: mean(steps)}]\n  act_at:"),
            ("    correct:", "    steps: trace.steps\n    correct:"),
        ],
    )
    first = shop.run()
    asked = [text for text in first["sent"] if not text.startswith("summarise")]
    worlds = {text.partition(" ")[2] for text in asked}
    assert (len(asked), len(worlds)) == (16, 4)
    assert "no q3 q3 q3" in worlds
    assert sum("place=(1, 2))]" in text for text in worlds) == 3
    assert first["calls"]["outside"] == {"shop.search:query": 4}
    # Only one arm ran the function, so its own model request is billed and in no row.
    assert first["calls"]["requests_paid"] == 19
    assert [arm["numbers"]["steps"]["value"] for arm in first["arms"].values()] == [1, 1]

    write(shop.root, {"shop/prompt.txt": "newer"})
    assert {text.partition(" ")[2] for text in shop.run()["sent"]} == worlds
    assert (ran(shop), len(web.requests)) == (["q0", "q1", "q2", "q3"], 3)

    write(shop.root, {"shop/search.py": SEARCH.replace("(1, 2)", "(3, 4)")})
    assert sum("place=(3, 4)" in text for text in shop.run()["sent"]) == 6


STATEFUL = """
import urllib.request
REFUNDED = set()

def refund(order):
    urllib.request.urlopen(os.environ["MAIL_URL"], order.encode()).read()
    REFUNDED.add(order)

def answer(question):
    said = ask(f"{PROMPT} {question}")
    refund(question)
    return said if question in REFUNDED else "lost"
"""


def test_a_live_function_acts_once_for_each_row_and_is_in_the_trace(with_tools, web):
    column = (
        'called: trace.tools == ["refund"] and trace.tool_calls[0].arguments.order == case.question'
    )
    shop = with_tools(
        "shop.app:refund: live",
        "others: stop",
        app=STATEFUL,
        plan=[
            ("    correct:", f"    {column}\n    correct:"),
            ("  act_at:", "  also: [{name: called, value: called}]\n  act_at:"),
        ],
    )
    result = shop.run()
    assert (result["calls"]["outside"], len(web.requests)) == ({"shop.app:refund": 8}, 8)
    numbers = [arm["numbers"] for arm in result["arms"].values()]
    assert [(x["right"]["numerator"], x["called"]["numerator"]) for x in numbers] == [
        (2, 4),
        (4, 4),
    ]
    assert not result["doubts"]


QUEUED = """
import queue, threading
jobs = queue.Queue()

def refund(order): raise SystemExit

def work():
    while True:
        order, done = jobs.get()
        done.put(refund(order))

threading.Thread(target=work, daemon=True).start()

def answer(question):
    jobs.put((question, done := queue.Queue()))
    return ask(f"{PROMPT} {done.get()} {question}")
"""


def test_a_call_on_a_shared_thread_is_in_its_own_rows_trace(with_tools):
    own = "[call.arguments.order for call in trace.tool_calls] == [case.question]"
    plan = [("output == case.answer", f'"{own}"')]
    result = with_tools("shop.app:refund: {returns: ok}", app=QUEUED, plan=plan).run()
    assert [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()] == [4, 4]


def test_a_tool_that_only_the_candidate_has_is_fine(with_tools):
    shop = with_tools(files={"shop/ledger.py": LEDGER})
    app = (shop.root / "shop/app.py").read_text().replace("{question}", "{note(1)} {question}")
    write(shop.root, {"shop/app.py": f"from shop.mail import note\n{app}", "shop/mail.py": LEDGER})
    shop.replan(("  baseline:", "  tools: {'shop.mail:note': live}\n  baseline:"))
    assert shop.run()["calls"]["outside"]["shop.mail:note"] == 4


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("smtplib:SMTP.sendmale: block", "there is no `sendmale`"),
        ("shop.app:add_one: block", "it is a partial"),
        ("shop.app:add: replay", "it changes its arguments"),
        ("shop.app:lock: replay", "its result cannot be stored"),
    ],
)
def test_a_rule_that_cannot_hold_stops_the_run(with_tools, server, line, says):
    app = """
    import functools, threading
    def add(basket): basket.append(1)
    add_one = functools.partial(add, [])
    def lock(): return threading.Lock()
    def answer(question):
        try:
            add([]), lock()
        except BaseException:
            pass
        return ask(question)
    """
    assert says in with_tools(line, app=app).command(expect=2).stderr
    assert not server.requests


REACHING = {
    "shop/search.py": """
from shop import ranking
from shop.ledger import note

class Index:
    def query(self, question):
        note("ran")
        return self.best(question)
    def best(self, question):
        return ranking.top(question)
    def unused(self):
        return 1
""",
    "shop/ranking.py": "from .settings import *\ndef top(x):\n 'Ranks.'\n return PREFIX + x[1:]",
    "shop/settings.py": "PREFIX = 'wrong'\nTONE = 'dry'",
    "shop/ledger.py": LEDGER,
}


def test_a_replayed_function_runs_anew_only_if_the_code_that_it_reaches_differs(with_tools):
    app = """
    from shop.search import Index
    def answer(question):
        ask(f"{PROMPT} {question}")
        return Index().query(question)
    """
    shop = with_tools('"shop.search:Index.query": replay', app=app, files=REACHING)
    unreached = [("return 1", "return 2"), ("Ranks.", "Sorts."), ("dry", "warm")]
    edited = dict(REACHING)
    for old, new in unreached:
        edited = {path: text.replace(old, new) for path, text in edited.items()}
    for files, runs, share in [(edited, 4, 0), ({"shop/settings.py": "PREFIX = 'a'"}, 8, 1)]:
        write(shop.root, files)
        right = shop.run()["arms"]["candidate"]["numbers"]["right"]["value"]
        assert (len(shop.ledger.read_text().split()), right) == (runs, share)
