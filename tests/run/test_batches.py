"""`--batch`, against a scripted batch API."""

import json
import shutil
import signal
from collections import Counter
from functools import partial

import pytest

from support import talks
from support.batch_server import EXPIRED, BatchServer
from support.evals import CLIENT, MODEL, Eval, new_is_better, number_in
from support.judged_project import Project, fair
from support.repos import write
from support.server import ModelServer, Reply
from support.services import SocketService, WebService

CLAUDE = "claude-haiku-4-5-20251001"
FOR_CLAUDE = [(f"openai/{MODEL}", f"anthropic/{CLAUDE}"), ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")]
CLAUDE_CLIENT = f"""\
import json, os, urllib.request

def ask(text):
    messages = [{{"role": "user", "content": text}}]
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps({{"model": "{CLAUDE}", "max_tokens": 9, "messages": messages}}).encode(),
        {{"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["content"][0]["text"]
"""
TWO_STEPS = """
import json, urllib.request

def answer(question):
    topic = ask(f"sort {question}")
    with urllib.request.urlopen(os.environ["TOOL_URL"], f"{PROMPT} {topic}".encode()) as found:
        id = json.load(found)["id"]
    return ask(f"{PROMPT} {id} {question}")
"""
TWO_STEPS_IN_NODE = f"""
import {{ readFileSync }} from "node:fs";
const prompt = readFileSync("shop/prompt.txt", "utf8");
async function ask(content) {{
  const response = await fetch(`${{process.env.OPENAI_BASE_URL}}/chat/completions`, {{
    method: "POST",
    headers: {{ authorization: `Bearer ${{process.env.OPENAI_API_KEY}}` }},
    body: JSON.stringify({{ model: "{MODEL}", messages: [{{ role: "user", content }}] }}),
  }});
  return (await response.json()).choices[0].message.content;
}}
export async function answer({{ question }}) {{
  const topic = await ask(`sort ${{question}}`);
  const body = `${{prompt}} ${{topic}}`;
  const found = await fetch(process.env.TOOL_URL, {{ method: "POST", body }});
  return ask(`${{prompt}} ${{(await found.json()).id}} ${{question}}`);
}}
"""
KEY = "sk-batch-0123456789abcdefghij"


@pytest.fixture
def server():
    with BatchServer(new_is_better, key=KEY) as running:
        yield running


@pytest.fixture
def tool():
    with WebService() as running:
        yield running


@pytest.fixture
def make_app(make_eval, tool):
    def make_app(kind="openai", *, count=6, **more):
        if kind == "anthropic":
            more |= {"files": {"shop/client.py": CLAUDE_CLIENT}, "plan": FOR_CLAUDE}
        elif kind == "node":
            if not shutil.which("node"):
                pytest.skip("needs Node")
            more["files"] = {"app.mjs": TWO_STEPS_IN_NODE}
            more["plan"] = [("shop.app:answer", "app.mjs:answer")]
        shop = make_eval(count=count, **more)
        shop.env["TOOL_URL"] = tool.url
        return shop

    return make_app


def right(result):
    return [arm["numbers"]["right"]["value"] for arm in result["arms"].values()]


def rows(shop):
    return [json.loads(line) for line in shop.command("export", expect=0).stdout.splitlines()]


def times_paid(server):
    """How many requests reached the model once, twice and so on."""
    return Counter(Counter(request.text for request in server.requests).values())


def end_at(shop, step, *options, by=signal.SIGKILL):
    """Run until the provider has taken a step, and end the run before it hears of that."""
    runs = []

    def end(name):
        if name == step and runs:
            run = runs.pop()
            run.send_signal(by)
            if by == signal.SIGKILL:
                run.wait()

    shop.server.on_step = end
    runs.append(run := shop.start("--batch", *options))
    said = run.communicate(timeout=120)[1]
    assert not runs, said
    return run.returncode


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_batch_is_billed_at_half_and_a_row_costs_what_it_would_live(make_app, server, tool, kind):
    shop = make_app(kind, app=TWO_STEPS)
    result = shop.run("--batch", expect=0)
    assert right(result) == [0.5, 1]
    # Both arms share the first step. One arm's first three calls are live, and the other's until
    # the trial of that one has ended.
    assert server.sizes in ([3, 6], [4, 6], [5, 6])
    assert (times_paid(server), server.left_over) == ({1: 18}, [])
    batched = sum(server.sizes)
    assert len(tool.requests) == len(set(tool.requests)) == 12
    calls, table = result["calls"], rows(shop)
    counts = [calls[f"requests_{x}"] for x in ("paid", "batched", "replayed")]
    assert (calls["made"], counts) == (12, [18, batched, 6])
    [two_requests] = {row["cost"] for row in table}
    assert calls["cost"] == pytest.approx(two_requests / 2 * (18 - batched / 2))
    assert sum(row["seconds"] is None for row in table) == batched - 3
    stored = b"".join(x.read_bytes() for x in (shop.folder / ".scaffold").glob("*.sqlite*"))
    assert KEY.encode() not in stored


@pytest.mark.parametrize(
    ("kind", "count", "steps"),
    [
        ("openai", 8, ["upload", "create", "poll", "download", "delete_file", "create"]),
        # Each call that waits ends a Node process. An arm's fourth is the first that does.
        ("node", 4, ["upload", "create", "poll", "download", "delete_file", "create"]),
        ("anthropic", 8, ["create", "poll", "results", "delete_batch", "create"]),
    ],
)
def test_a_kill_in_each_phase_loses_nothing(make_app, server, tool, kind, count, steps):
    shop = make_app(kind, app=TWO_STEPS, count=count)
    for step in steps:
        assert end_at(shop, step) == -signal.SIGKILL
    assert right(shop.run("--batch", expect=0)) == [0.5, 1]
    assert (len(server.sizes), times_paid(server), server.left_over) == (2, {1: 3 * count}, [])
    assert len(tool.requests) == len(set(tool.requests)) == 2 * count


def test_ctrl_c_ends_the_wait_and_the_same_command_picks_the_batch_up(make_app, server):
    shop, server.is_slow = make_app(), True
    assert end_at(shop, "poll", by=signal.SIGINT) == 130
    server.is_slow = False
    assert "paid for again" in shop.run("--max-calls", 0)["said"]
    result = shop.run("--batch", expect=0)
    assert "picking up a batch of 10 requests" in result["said"]
    assert (right(result), server.sizes, times_paid(server)) == ([0.5, 1], [10], {1: 12})


def test_a_fresh_run_is_picked_up_and_not_begun_again(make_app, server, tool):
    shop = make_app(app=TWO_STEPS, count=4)
    end_at(shop, "poll", "--fresh")
    assert right(shop.run("--batch", "--fresh"))[1] == 1
    assert (times_paid(server), len(tool.requests)) == ({1: 12}, 8)


def test_a_batch_of_someone_else_is_neither_taken_nor_deleted(make_app, server):
    shop = make_app("anthropic")
    end_at(shop, "create")
    [own] = server.batches.values()
    theirs = {f"their-{n}": body for n, body in enumerate(own.bodies.values())}
    server.batches["theirs"] = type(own)("theirs", own.endpoint, theirs, created=own.created)
    own.created += 60
    assert right(shop.run("--batch", expect=0)) == [0.5, 1]
    assert (server.sizes, server.left_over) == ([10, 10], ["theirs"])


def test_an_answer_that_is_lost_submits_nothing_twice(make_app, server):
    faults = {"create", "poll", "download"}
    server.on_step = lambda name: name in faults and (faults.remove(name) or 502)
    assert right(make_app().run("--batch", expect=0)) == [0.5, 1]
    assert (faults, server.sizes, server.left_over) == (set(), [10], [])


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_failed_and_expired_requests_are_sent_again(make_app, server, kind):
    faults = [EXPIRED, Reply(status=500), Reply(status=400)]

    def respond(request):
        return faults.pop() if faults and request in server.batched else new_is_better(request)

    server.respond = respond
    result = make_app(kind).run("--batch", expect=0)
    assert (right(result), server.sizes, server.left_over) == ([0.5, 1], [10, 2], [])
    assert (result["calls"]["requests_paid"], result["calls"]["requests_batched"]) == (12, 9)
    assert "sent 1 request live" in result["said"]


def test_a_batch_is_cut_to_what_the_providers_queue_takes(make_app, server):
    server.queue_size = 6
    assert right(make_app().run("--batch", expect=0)) == [0.5, 1]
    assert (server.sizes, times_paid(server), server.left_over) == ([10, 5, 5], {1: 12}, [])


def test_a_cap_on_calls_counts_what_is_submitted(make_app, server):
    shop = make_app(app=TWO_STEPS)
    stopped = shop.run("--batch", "--max-calls", 7, expect=3)
    assert stopped["calls"]["made"] == 7
    assert sum(not text.startswith("sort") for text in stopped["sent"]) == 7
    assert right(shop.run("--batch", "--max-calls", 5, expect=0)) == [0.5, 1]
    assert times_paid(server) == {1: 18}


def test_a_cap_on_cost_counts_what_is_submitted(make_app, server):
    fifteen_cents = {"input_tokens": 1_000_000, "output_tokens": 1}
    server.respond = lambda request: Reply(new_is_better(request), **fifteen_cents)
    stopped = make_app(count=20).run("--batch", "--max-cost", 1, expect=3)
    spent = 0.1500006 * (len(server.requests) - len(server.batched) / 2)
    assert server.batched, stopped["said"]
    assert stopped["calls"]["cost"] == pytest.approx(spent)
    assert spent <= 1.075


@pytest.mark.preloaded("openai")
def test_the_official_sdk_gets_a_stream(make_app, server):
    app = f"""
    import openai
    client = openai.OpenAI()

    def answer(question):
        messages = [{{"role": "user", "content": f"{{PROMPT}} {{question}}"}}]
        chunks = client.chat.completions.create(model="{MODEL}", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    """
    assert right(make_app(app=app).run("--batch", expect=0)) == [0.5, 1]
    assert (server.sizes, times_paid(server)) == ([10], {1: 12})


def test_the_judge_is_batched(tmp_path, server):
    server.respond = fair
    project = Project(tmp_path, server).create()
    project.start = partial(Eval.start, project)
    end_at(project, "create")
    result = project.run("--batch")
    polite = [arm["numbers"]["polite"]["value"] for arm in result["arms"].values()]
    assert polite == [pytest.approx(1 / 3), 1]
    assert (server.sizes, times_paid(server), server.left_over) == ([20], {1: 21}, [])
    assert result["calls"]["judge_made"] == 20


def test_no_batch_is_sent_while_the_first_calls_fail(make_app, server):
    server.respond = lambda request: Reply("No such parameter.", status=400)
    assert make_app().command("--batch").returncode in (2, 3)
    assert server.sizes == []


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (
            ("{none: Only one answer is right.}", "{name: time, value: mean(seconds), at_most: 9}"),
            "about time",
        ),
        ((f"openai/{MODEL}", "groq/llama-3.3-70b-versatile"), "only OpenAI's and Anthropic's"),
    ],
)
def test_a_plan_that_cannot_be_batched_sends_nothing(make_app, server, edit, said):
    assert said in make_app(plan=[edit]).command("--batch", expect=2).stderr
    assert server.requests == []


def test_an_app_whose_requests_hold_the_time_is_refused_after_one_call(make_app, server):
    app = "import time\ndef answer(question): return ask(f'{PROMPT} {int(time.time())} {question}')"
    assert "prompts.volatile" in make_app(app=app).command("--batch", expect=2).stderr
    assert (len(server.requests), server.sizes) == (1, [])


def test_an_app_that_looks_for_its_new_id_in_a_reply_is_refused(make_app, server):
    app = """
    import json, urllib.request, uuid
    def answer(question):
        id = uuid.uuid4().hex
        reply = urllib.request.urlopen(os.environ["ECHO"], json.dumps({"id": id}).encode())
        assert reply.headers["x-id"] == id
        return ask(f"{PROMPT} {question}")
    """
    with ModelServer(lambda request: Reply(headers={"x-id": request.body["id"]})) as echo:
        shop = make_app(app=app)
        shop.env["ECHO"] = f"{echo.root}/echo"
        assert "a different request" in shop.command("--batch", expect=2).stderr
    assert (len(echo.requests), server.sizes) == (1, [])


def test_an_app_that_needs_a_responses_header_is_refused(make_app, server):
    server.respond = lambda request: Reply(new_is_better(request), headers={"x-region": "north"})
    client = CLIENT.replace("return json", "response.headers['x-region'].title(); return json")
    shop = make_app(files={"shop/client.py": client})
    assert "the headers of its model's response" in shop.command("--batch", expect=2).stderr
    assert (len(server.requests), server.sizes) == (1, [])


def test_calls_that_share_their_case_give_a_tool_no_other_cases_data(make_app, server, tool):
    app = """
    import time, urllib.request
    def answer(question):
        os.environ["CASE"] = question
        ask(f"plan {question}")
        time.sleep(0.02)
        urllib.request.urlopen(os.environ["TOOL_URL"], f"{PROMPT} {os.environ['CASE']}".encode())
        return ask(f"{PROMPT} {question}")
    """
    assert right(make_app(app=app).run("--batch")) == [0.5, 1]
    assert len(set(tool.requests)) == len(tool.requests) == 12


def test_a_request_that_one_arm_sends_live_leaves_the_others_batch(make_app, server, tmp_path):
    app = f"""
    def answer(question):
        if (PROMPT, question) == ("new", "q3"):
            Path({str(tmp_path)!r}, "log").write_text(question)
        ask(f"plan {{question}}")
        return ask(f"{{PROMPT}} {{question}}")
    """
    assert right(make_app(app=app).run("--batch")) == [0.5, 1]
    assert list(times_paid(server)) == [1]


def test_a_host_without_a_batch_api_is_named(make_app, server):
    server.on_step = lambda name: 404
    assert "no batch API" in make_app().command("--batch", expect=2).stderr


def test_a_call_that_has_used_a_socket_is_never_made_again(make_app, server):
    with SocketService() as database:
        address = tuple(database._server.server_address)
        app = f"""
        import socket

        def answer(question):
            socket.create_connection({address}).close()
            return ask(f"{{PROMPT}} {{question}}")
        """
        assert "cannot wait" in make_app(app=app).command("--batch", expect=2).stderr
        assert (len(database.connections), server.sizes) == (1, [])


def test_a_later_call_that_cannot_be_made_again_goes_live(make_app, server, tmp_path):
    log = tmp_path / "log"
    shop = make_app(
        app=f"""
        def answer(question):
            if question == "q3":
                os.system(f"echo {{PROMPT}} >> {log}")
            return ask(f"{{PROMPT}} {{question}}")
        """
    )
    assert right(shop.run("--batch", expect=0)) == [0.5, 1]
    assert sorted(log.read_text().split()) == ["new", "old"]
    assert 3 not in map(number_in, server.batched)


def test_a_later_call_whose_tool_gets_a_random_id_is_not_lost(make_app, server, tool):
    app = """
    import urllib.request, uuid

    def answer(question):
        if ask(f"sort {question}") == "refund":
            urllib.request.urlopen(os.environ["TOOL_URL"], uuid.uuid4().hex.encode()).read()
        return ask(f"{PROMPT} {question}")
    """

    def respond(request):
        is_refund = request in server.batched and request.text.startswith("sort")
        return "refund" if is_refund else new_is_better(request)

    server.respond = respond
    result = make_app(app=app).run("--batch", expect=0)
    assert (right(result), times_paid(server), len(tool.requests)) == ([0.5, 1], {1: 18}, 10)
    assert "sent 10 requests live" in result["said"]


def test_each_turn_of_a_conversation_is_a_batch_and_its_user_is_live(tmp_path, server):
    server.respond = talks.respond
    shop = talks.Talks(tmp_path, server, user=True, count=4)
    result = shop.run("--batch")
    assert (right(result), server.sizes) == ([0.5, 1], [6, 6, 2])
    assert {request.model for request in server.batched} == {MODEL}
    assert len(shop.asked()) == 18


def test_a_reply_with_a_random_id_is_refused_until_the_plan_declares_it(tmp_path, server):
    """Each batch starts the conversation again, and its user would be paid for every time."""
    app = """
    import secrets
    def answer(messages):
        reply = ask(PROMPT + "|" + "|".join(x["content"] for x in messages if x["role"] == "user"))
        return reply if reply == "Refunded." else f"{reply} #{secrets.token_hex(4)}"
    """

    def respond(request):
        last = request.body["messages"][-1]
        last["content"] = last["content"].partition(" #")[0]
        return talks.respond(request)

    server.respond = respond
    shop = talks.Talks(tmp_path, server, user=True, count=4, app=app)
    assert "gives the simulated user a different reply" in shop.command("--batch", expect=2).stderr
    assert server.sizes == []
    shop.replan(("  baseline: main", "  baseline: main\n  volatile: ['#[0-9a-f]{8}']"))
    before = len(shop.asked(talks.USER))
    assert right(shop.run("--batch", "--fresh")) == [0.5, 1]
    assert len(shop.asked(talks.USER)) - before == 4 * 3 + 2, "two talks part at the end"


def test_a_dry_run_forecasts_what_the_batch_then_costs(make_eval):
    shop = make_eval(count=5)
    shop.run()
    write(shop.root, {"shop/prompt.txt": "newer"})
    live, batched = (shop.run("--dry-run", *x)["calls"]["cost"] for x in ([], ["--batch"]))
    assert batched == pytest.approx(live * (1 + 4 / 2) / 5)
    assert shop.run("--batch")["calls"]["cost"] == pytest.approx(batched)
