"""Rules for hosts and variables, with real apps, against services that count what reaches them."""

import shutil

import pytest

from support.commands import scaffold
from support.repos import write

SEARCHES_AND_MAILS = """
import json, socket, urllib.error, urllib.parse, urllib.request

def send(url, data=None):
    try:
        return urllib.request.urlopen(url, data).read().decode()
    except urllib.error.HTTPError as error:
        return str(error.code)
    except BaseException:
        return "down"

def query():
    place = urllib.parse.urlsplit(os.environ["DATABASE_URL"])
    try:
        with socket.create_connection((place.hostname, place.port)) as connection:
            return connection.recv(2).decode()
    except BaseException:
        return "down"

def answer(question):
    found = send(os.environ["SEARCH_URL"] + "?" + question), send(os.environ["SEARCH_URL"] + "/404")
    mailed, queried = send(os.environ["MAIL_URL"], b"hello"), query()
    return ask(f"{PROMPT} {found} {mailed} {queried} {question}")
"""
NODE = """
import { readFileSync } from "node:fs";
import { connect } from "node:net";

const { env } = process;
const prompt = readFileSync("shop/prompt.txt", "utf8");
const send = (url, init) => fetch(url, init).then((reply) => reply.text(), () => "down");
const query = () =>
  new Promise((resolve) => {
    const { hostname, port } = new URL(env.DATABASE_URL);
    connect(port, hostname).on("data", () => resolve("ok")).on("error", () => resolve("down"));
  });

export async function answer({ question }) {
  const found = [await send(`${env.SEARCH_URL}?${question}`), await send(`${env.SEARCH_URL}/404`)];
  const mailed = await send(env.MAIL_URL, { method: "POST", body: "hello" });
  const content = `${prompt} ${found} ${mailed} ${await query()} ${question}`;
  const messages = [{ role: "user", content }];
  const body = JSON.stringify({ model: "gpt-4o-mini-2024-07-18", messages });
  const headers = { Authorization: `Bearer ${env.OPENAI_API_KEY}` };
  const url = `${env.OPENAI_BASE_URL}/chat/completions`;
  const reply = await send(url, { method: "POST", body, headers });
  return JSON.parse(reply).choices[0].message.content;
}
"""
COMMAND = "import json, sys\nfrom shop.app import *\nprint(answer(**json.load(sys.stdin)))\n"
ENTRY = "entry_point: shop.app:answer"
KINDS = {
    "python": {},
    "node": {"files": {"app.mjs": NODE}, "plan": [(ENTRY, "entry_point: app.mjs:answer")]},
    "command": {"files": {"main.py": COMMAND}, "plan": [(ENTRY, "command: python3 -S main.py")]},
}
RULES = ("SEARCH_URL: replay", "MAIL_URL: {returns: {sent: true}}", "DATABASE_URL: block")


@pytest.fixture
def make(with_tools):
    def make(*lines, kind="python", count=4):
        if kind == "node" and not shutil.which("node"):
            pytest.skip("Node.js is not installed")
        return with_tools(*lines, count=count, app=SEARCHES_AND_MAILS, **KINDS[kind])

    return make


@pytest.mark.parametrize("kind", KINDS)
def test_each_rule_holds_and_a_later_run_reaches_nothing(make, web, database, kind):
    count = 2 if kind == "command" else 4  # Each call of a command is a process.
    shop = make(*RULES, *["others: stop"] * (kind != "command"), kind=kind, count=count)
    first = shop.run()
    searches = [f"GET /search?q{n}" for n in range(count)] + ["GET /search/404"] * count
    assert sorted(web.requests) == sorted(searches)
    assert first["calls"]["outside"] == {"SEARCH_URL": 2 * count}
    assert all('{"sent": true} down q' in text for text in first["sent"]), first["sent"]
    worlds = {text.partition(" ")[2] for text in first["sent"]}
    assert (len(first["sent"]), len(worlds)) == (2 * count, count)

    write(shop.root, {"shop/prompt.txt": "newer"})
    second = shop.run()
    assert {text.partition(" ")[2] for text in second["sent"]} == worlds
    assert (len(second["sent"]), second["calls"]["outside"]) == (count, {})
    assert len(web.requests) == 2 * count
    assert not database.connections


def test_fresh_renews_a_replayed_tool_and_a_changed_rule_is_a_changed_arm(make, web):
    shop = make(*RULES)
    shop.run()
    assert shop.run("--fresh")["calls"]["outside"] == {"SEARCH_URL": 8}
    shop.replan(("{sent: true}", "{sent: false}"))
    changed = shop.run()
    assert "the rule for MAIL_URL changed" in changed["said"]
    assert (len(changed["sent"]), len(web.requests)) == (8, 16)


@pytest.mark.parametrize("kind", ["python", "node"])
def test_one_try_gives_every_line_and_nothing_is_reached(make, web, database, kind):
    shop = make("others: stop", kind=kind)
    said = shop.command("try", expect=2).stderr
    lines = [line.partition("#")[0].strip() for line in said.splitlines() if "   # " in line]
    assert lines == ["SEARCH_URL: replay", "MAIL_URL: block", "DATABASE_URL: block"]
    # The answers that the app gave without its tools must not pass for rows.
    assert "SEARCH_URL: replay" in shop.command(expect=2).stderr
    assert not (web.requests or database.connections)

    shop.replan(("    others", "".join(f"    {line}\n" for line in lines) + "    others"))
    said = shop.command("try", expect=0).stdout
    assert "SEARCH_URL (replay, 16 times), MAIL_URL (block, 8 times)" in said


def test_hosts_that_the_import_reaches_for_are_named(with_tools, web):
    app = f"""
    import contextlib, socket, urllib.request
    def unknown(*_): raise socket.gaierror
    socket.getaddrinfo = unknown
    with contextlib.suppress(OSError):
        socket.create_connection(("mail.invalid", 25))
    urllib.request.urlopen("{web.url}", b"")
    def answer(question): ...
    """
    said = with_tools("others: stop", app=app).command("try", expect=2).stderr
    assert f'"{web.host}": block   # POST' in said
    assert '"mail.invalid:25": block   # a socket' in said
    assert not web.requests


def test_a_live_tool_runs_for_each_row_and_is_named_when_it_costs(make, web, database):
    shop = make("SEARCH_URL: live", "MAIL_URL: block", "DATABASE_URL: live", "others: stop")
    assert shop.run()["calls"]["outside"] == {"SEARCH_URL": 16, "DATABASE_URL": 8}
    assert (len(web.requests), len(database.connections)) == (16, 8)
    assert "add `SEARCH_URL: replay` under `prompts.tools`" in " ".join(shop.run()["notes"])


@pytest.mark.parametrize(
    ("line", "kind", "says"),
    [
        ("SERCH_URL: block", "python", "SEARCH_URL"),
        ("DATABASE_URL: replay", "python", "no HTTP address"),
        ("OPENAI_API_KEY: block", "python", "no address of a host"),
    ],
)
def test_a_rule_that_cannot_hold_stops_the_run_before_any_call(
    with_tools, web, server, line, kind, says
):
    shop = with_tools(app=SEARCHES_AND_MAILS, **KINDS[kind])
    plan = shop.folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("  baseline:", f"  tools: {{{line}}}\n  baseline:"))
    done = scaffold("run", plan, cwd=shop.root, env=shop.env, expect=2)
    assert says in done.stdout + done.stderr
    assert not (web.requests or server.requests)


def test_a_first_plan_lets_nothing_be_reached(make, web, database):
    shop = make()
    shutil.rmtree(shop.folder)
    scaffold("init", "--entry-point", "shop.app:answer", cwd=shop.root, expect=0)
    done = scaffold("try", "--input", "question=q1", cwd=shop.root, env=shop.env, expect=2)
    assert "MAIL_URL: block   # POST" in done.stderr
    assert not (web.requests or database.connections)
