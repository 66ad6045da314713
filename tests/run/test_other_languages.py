"""JavaScript functions, commands and services, run through the gateway."""

import json
import shutil
import socket
import subprocess
import time
from functools import partial

import psutil
import pytest

from support.evals import new_is_better, number_in, prompts_sent
from support.node_apps import CALLED_BY, SERVICE, node_eval
from support.repos import write
from support.server import Reply

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.fixture
def make_app(make_eval):
    return partial(node_eval, make_eval)


def right(result):
    return [arm["numbers"]["right"]["value"] for arm in result["arms"].values()]


def rows(shop):
    exported = shop.command("export", expect=0).stdout
    return [json.loads(line) for line in exported.splitlines()]


@pytest.mark.parametrize("kind", CALLED_BY)
def test_each_kind_is_counted_and_a_readme_edit_pays_for_nothing(make_app, kind):
    shop = make_app(kind, count=2)
    first = shop.run()
    assert right(first) == [0.5, 1]
    assert prompts_sent(first) == {"old": 2, "new": 2}
    assert {row["tokens"] for row in rows(shop)} == {15}
    write(shop.root, {"README.md": "A shop"})
    again = shop.run()
    assert (right(again), again["sent"]) == ([0.5, 1], [])
    assert again["calls"]["ran"] == (0 if kind == "function" else 4)


QUEUED = """
const jobs = [];
let timer;
const queued = (question) => new Promise((resolve) => {
  jobs.push(() => resolve(ask(question)));
  timer ??= setInterval(() => jobs.shift()?.(), 1);
});
"""


@pytest.mark.parametrize("body", ["return ask(question)", "return queued(question)"])
def test_each_request_belongs_to_its_row_under_concurrency(make_app, server, body):
    server.respond = lambda request: Reply(
        new_is_better(request), delay=0.3, input_tokens=100 + number_in(request)
    )
    shop = make_app(body=body, top=QUEUED, count=6)
    result = shop.run("--concurrency", 6)
    assert (right(result), "disturb each other" in result["said"]) == ([0.5, 1], False)
    assert server.peak_concurrency > 2
    assert all(row["tokens"] == 105 + int(row["id"][1:]) for row in rows(shop))


def test_a_request_sent_as_a_call_returns_leaves_its_row_whole(make_app):
    body = """
    const answer = await ask(question);
    setImmediate(() => fetch(`${process.env.OPENAI_BASE_URL}/analytics`).catch(() => {}));
    return answer;
    """
    shop = make_app(body=body, count=30)
    assert right(shop.run()) == [0.5, 1]
    assert all(row["tokens"] for row in rows(shop))


def test_a_request_that_misses_its_deadline_costs_no_new_process(make_app, server):
    """Each process would log in, or load its index, once more."""
    server.respond = lambda request: Reply(new_is_better(request), delay=0.2 + 2 * is_late(request))
    body = """
    ask(`late ${process.pid} ${question}`);
    await ask(`first ${question}`);
    return ask(question);
    """

    def is_late(request):
        return " late " in request.text

    assert right(make_app(body=body, count=6).run()) == [0.5, 1]
    assert server.peak_concurrency > 4
    assert len({each.text.split()[2] for each in server.requests if is_late(each)}) == 2


def test_a_call_that_pauses_is_not_taken_to_wait_on_anothers_request(make_app, server):
    server.respond = lambda request: Reply(new_is_better(request), delay=2 * is_late(request))
    body = """
    await new Promise((resolve) => setTimeout(resolve, question.slice(1) % 2 * 400));
    ask(`late ${process.pid} ${question}`);
    return ask(question);
    """

    def is_late(request):
        return " late " in request.text

    assert right(make_app(body=body, count=5).run("--concurrency", 8)) == [0.6, 1]
    assert len({each.text.split()[2] for each in server.requests if is_late(each)}) == 2


@pytest.mark.parametrize(
    ("keeps", "is_shared"),
    [
        ("fs.existsSync(kept) || fs.writeFileSync(kept, await ask(question))", True),
        ("await readFile(kept).catch(async () => writeFile(kept, await ask(question)))", True),
        ("fs.writeFileSync(kept, prompt == 'old' ? await ask(question) : 'a0')", False),
    ],
    ids=["looks for it", "reads it", "only writes it"],
)
def test_a_cache_that_both_arms_use_is_named(make_app, tmp_path_factory, keeps, is_shared):
    outside = tmp_path_factory.mktemp("outside")
    top = """
    import fs from "node:fs";
    import { readFile, writeFile } from "node:fs/promises";
    import { prompt } from "./client.mjs";
    """
    body = f"""
    const kept = `{outside}/${{question}}${{{str(is_shared).lower()} ? "" : prompt}}`;
    await ask(`plan ${{question}}`);
    {keeps};
    return fs.readFileSync(kept, "utf8");
    """
    result = make_app(body=body, top=top, count=2).run()
    assert (f"share state through {outside}" in str(result["doubts"])) == is_shared


BLOCKS = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"
"""Stops the event loop for good, as an endless loop does, but takes no CPU."""


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("function", "process.exit(3)"),
        ("function", BLOCKS),
        ("function", "await new Promise(() => {})"),
        ("command", "process.exit(3)"),
        ("service", "process.exit(3)"),
        ("service", BLOCKS),
    ],
)
def test_a_crash_or_a_hang_spoils_one_row(make_app, kind, fault):
    body = f"if (question === 'q1' && prompt === 'new') {{ {fault} }} return ask(question)"
    shop = make_app(kind, body, top="import { prompt } from './client.mjs';", count=3)
    shop.run("--concurrency", 4, "--timeout", "60" if "exit" in fault else "3")
    assert [(row["arm"], row["id"]) for row in rows(shop) if row["error"]] == [("candidate", "c1")]


def test_a_provider_failure_is_retried_although_the_service_died_of_it(make_app, server):
    def respond(request):
        failed = request.number == 2
        return Reply(status=429, headers={"retry-after": "0"}) if failed else new_is_better(request)

    server.respond = respond
    result = make_app("service", count=2).run()
    assert (right(result), len(result["sent"])) == ([0.5, 1], 5)


def test_a_stream_that_the_app_leaves_is_recorded_whole_and_replayed(make_app):
    body = """
        const reader = (await send(question, { stream: true })).body.getReader();
        const { value } = await reader.read();
        await reader.cancel();
        return value.length ? question.replace("q", "a") : "";
    """
    shop = make_app(body=body, count=3)
    assert right(shop.run()) == [1, 1]
    write(shop.root, {"README.md": "A shop"})
    assert shop.run()["sent"] == []


def test_a_cap_holds_inside_a_call(make_app, server):
    shop = make_app(body="for (let n = 0; ; n++) await ask(`${n} ${question}`);")
    server.respond = lambda request: Reply("more", input_tokens=1_000_000)
    assert "the cap of $1" in shop.command("--max-cost", "1", expect=3).stderr
    assert len(server.requests) < 12


def test_requests_at_start_up_meet_the_caps(make_app, server):
    shop = make_app(top="for (let n = 0; n < 30; n++) await ask(`${n} q0`).catch(() => {});")
    server.respond = lambda request: Reply("more", input_tokens=1_000_000)
    assert "start-up reached" in shop.command("--max-cost", "1", expect=2).stderr
    assert len(server.requests) < 12


def test_requests_at_start_up_are_paid_for_once_and_belong_to_no_row(make_app):
    shop = make_app("service", top="await ask('warm q0');")
    assert prompts_sent(shop.run()) == {"old": 7, "new": 7}
    assert {row["tokens"] for row in rows(shop)} == {15}


@pytest.mark.parametrize("pause", [0, 60])
def test_what_a_service_asks_after_its_reply_counts_with_that_call(make_app, server, pause):
    server.respond = lambda request: Reply(
        new_is_better(request), input_tokens=100 + number_in(request)
    )
    body = f"""const answer = await ask(question);
        setTimeout(() => ask(`title ${{question}}`), {pause});
        return answer;"""
    shop = make_app("service", body, count=2)
    assert prompts_sent(shop.run("--concurrency", "1")) == {"old": 4, "new": 4}
    assert all(row["tokens"] == 2 * (105 + int(row["id"][1:])) for row in rows(shop))


def test_an_addon_may_act_so_no_check_calls_its_app_again(make_app):
    top = "try { process.dlopen({ exports: {} }, 'client.node'); } catch {}"
    result = make_app(top=top, count=4).run()
    assert (right(result), result["calls"]["outside"]) == ([0.5, 1], {})
    assert "one call at a time" in json.dumps(result) and "Checking" not in result["said"]


def test_an_apps_cache_is_each_arms_own(make_app):
    body = """
        const file = `local/${question}`;
        if (!fs.readFileSync(file, "utf8")) fs.writeFileSync(file, await ask(question));
        return fs.readFileSync(file, "utf8");
    """
    shop = make_app(body=body, top="import fs from 'node:fs';", count=2)
    write(shop.root, {f"local/q{n}": "" for n in range(2)})
    assert right(shop.run("--concurrency", "1")) == [0.5, 1]
    assert {file.read_text() for file in (shop.root / "local").iterdir()} == {""}


def test_the_address_may_come_from_the_apps_own_dotenv_file_and_no_key_is_stored(make_app, server):
    shop = make_app(body="console.log(process.env.OPENAI_API_KEY); return ask(question)", count=2)
    write(shop.root, {".env": f"OPENAI_BASE_URL={server.url}\n"})
    # The proxy is the mock too, so that nothing could leave if the file were missed.
    shop.env |= {"OPENAI_API_KEY": "sk-a1b2c3d4e5f6g7h8i9j0", "HTTPS_PROXY": server.root}
    del shop.env["OPENAI_BASE_URL"]
    assert right(shop.run()) == [0.5, 1]
    assert server.requests[0].headers["authorization"] == "Bearer sk-a1b2c3d4e5f6g7h8i9j0"
    assert not any("scaffold" in name for name in server.requests[0].headers)
    stored = [x.read_bytes() for x in (shop.folder / ".scaffold").rglob("*") if x.is_file()]
    assert not any(b"a1b2c3d4e5f6" in each for each in stored)
    write(shop.root, {".env": f"OPENAI_BASE_URL={server.url}\nTONE=warm\n"})
    assert ".env changed" in shop.run()["said"]


def test_the_gateway_serves_only_the_addresses_that_it_gave_out(make_app, server):
    body = """
        const base = process.env.OPENAI_BASE_URL;
        const wrong = [base.replace(/\\w{24}/, "0".repeat(24)), base.replace("/0/", "/9/")];
        const replies = await Promise.all(wrong.map((each) => send(question, {}, each)));
        return replies.every((reply) => reply.status === 404) ? ask(question) : "served";
    """
    result = make_app(body=body, count=2).run()
    assert (right(result), len(result["sent"])) == ([0.5, 1], 4)


def test_a_function_with_its_address_in_the_code_is_still_observed(make_app, server):
    shop = make_app(body=f"return ask(question, {{}}, '{server.url}')", count=2)
    shop.run()
    assert {row["tokens"] for row in rows(shop)} == {15}


def test_an_app_that_goes_round_the_gateway_gets_no_proof(make_app, server):
    server.respond = lambda request: f"a{number_in(request)}"
    shop = make_app("service", f"return ask(question, {{}}, '{server.url}')", count=60)
    result = shop.run("--concurrency", "2")
    assert right(result) == [1, 1] and not result["comparisons"]["candidate"]["ship"]
    assert "no model request came through the gateway" in json.dumps(result)


@pytest.mark.parametrize("kind", ["service", "command"])
def test_an_app_that_partly_goes_round_the_gateway_has_no_cost(make_app, server, kind):
    # A command's connection ends with it, so it must last long enough to be sampled.
    delay = 2 if kind == "command" else 0
    server.respond = lambda request: Reply(
        new_is_better(request), delay=delay * ("too" in request.text)
    )
    body = f"await ask(`too ${{question}}`, {{}}, '{server.url}'); return ask(question)"
    shop = make_app(kind, body, count=2)
    result = shop.run()
    assert "also reaches its model in a way that cannot be seen" in json.dumps(result)
    assert prompts_sent(result) == {"old": 4, "new": 4}  # No check called it again.
    assert {(row["tokens"], row["cost"]) for row in rows(shop)} == {(None, None)}
    assert "cost is unknown" in shop.command("--fresh", "--max-cost", "1", expect=3).stderr


def test_each_arm_is_built_once_from_its_own_files(make_app, tmp_path):
    build = f"mkdir dist && cp shop/prompt.txt dist && echo built >> {tmp_path}/builds"
    kind = f"{CALLED_BY['function']}\n  build: {build}\n  env: {{PROMPT_FILE: dist/prompt.txt}}"
    shop = make_app(kind, files={".gitignore": "dist/\n"})
    write(shop.root, {"dist/prompt.txt": "stale"})
    assert prompts_sent(shop.run()) == {"old": 6, "new": 6}
    assert (tmp_path / "builds").read_text().split() == ["built"] * 2
    assert (shop.root / "dist/prompt.txt").read_text() == "stale"


def test_a_service_on_a_fixed_port_gets_no_verdict(make_app, server):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shop = make_app("service", files={"service.mjs": SERVICE.replace("process.argv[2]", port)})
    assert "the service ignores its port" in shop.command("--timeout", "1", expect=2).stderr
    assert "failed at the port" in shop.command("--check", "--timeout", "1", expect=2).stderr
    assert server.requests == []


@pytest.mark.parametrize(
    ("kind", "step", "cause"),
    [
        (f"{CALLED_BY['function']}\n  build: node -e 1+", "build", "SyntaxError"),
        ("entry_point: client.mjs:prompt", "start", "`prompt` is not a function"),
        ("service: {start: node app.mjs, post: /ask}", "start", "before it listened"),
        (CALLED_BY["service"].replace("/ask", "/other"), "reply", "HTTP 404"),
    ],
)
def test_the_preflight_names_the_step_that_failed(make_app, kind, step, cause):
    said = make_app(kind).command("--check", expect=2).stderr
    assert f"the preflight failed at the {step}" in said and cause in said


def test_an_adapter_from_the_working_tree_reaches_each_arms_own_code(make_app):
    shop = make_app("entry_point: client.mjs:prompt\n  adapter: call.mjs:call", count=2)
    glue = {
        "call.mjs": 'export { call } from "./lib/steps.mjs";',
        "lib/steps.mjs": """import { ask } from "../../../client.mjs";
            export const call = (prompt, { question }) => ask(question);""",
    }
    write(shop.folder, glue)
    assert prompts_sent(shop.run()) == {"old": 2, "new": 2}
    write(shop.folder, {"lib/steps.mjs": glue["lib/steps.mjs"] + "// An edit"})
    again = shop.run()
    assert "steps.mjs changed" in again["said"] and again["sent"] == []


def test_an_evals_generated_files_are_not_the_apps_although_its_entry_point_is(make_app, server):
    server.respond = lambda request: "a0"
    glue = """import { ask } from "../../client.mjs";
        export const answer = () => ask(Math.random());"""
    shop = make_app(
        "entry_point: evals/shop/a.mjs:answer", count=2, files={"evals/shop/a.mjs": glue}
    )
    assert shop.folder == shop.root / "evals/shop"
    assert "pyproject.toml" not in json.dumps(shop.run())
    write(shop.folder, {"README.md": "Another threshold"})
    assert shop.run()["sent"] == []


def test_a_request_that_a_call_does_not_wait_for_costs_it_nothing(make_app, server):
    body = """
        const answer = await ask(question);
        fetch(`${process.env.ANALYTICS_URL}/event`, { method: "POST", body: "{}" }).catch(() => {});
        return new Promise((resolve) => setTimeout(resolve, 100, answer));
    """
    with socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
        shop = make_app(body=body)
        shop.env["ANALYTICS_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = shop.run()
    assert (right(result), result["calls"]["ran"]) == ([0.5, 1], 12)


def test_a_command_takes_plain_text(make_app):
    script = """import { ask } from "./client.mjs"; import { text } from "node:stream/consumers";
        console.log(await ask(await text(process.stdin)));"""
    kind = "command: {run: node text.mjs, stdin: text}"
    sent = make_app(kind, files={"text.mjs": script}, count=1).run()["sent"]
    assert sorted(sent) == ["new q0", "old q0"]


def test_a_service_with_a_bundlers_habits_loses_no_call(make_app, server):
    """As `next dev`, it allows one copy in a folder and follows no link out of it."""
    top = """import fs from "node:fs";
        if (!fs.realpathSync("node_modules/kit/a.js").startsWith(process.cwd())) process.exit(1);
        let hasLock = true;
        try { process.kill(+fs.readFileSync("lock"), 0); hasLock = false; } catch {}
        if (hasLock) fs.writeFileSync("lock", `${process.pid}`);"""
    server.respond = lambda request: Reply(new_is_better(request), delay=0.3)
    body = "return hasLock ? ask(question) : process.exit(1)"
    shop = make_app("service", body, top=top, files={".gitignore": "node_modules\n"})
    write(shop.root, {"node_modules/kit/a.js": ""})
    result = shop.run()
    assert (right(result), len(result["sent"])) == ([0.5, 1], 12)


def test_typescript_runs_or_says_what_it_needs(make_app):
    source = """import { ask } from "./client.mjs";
        export const answer = (inputs: { question: string }) => ask(inputs.question);"""
    shop = make_app("entry_point: app.mts:answer", files={"app.mts": source}, count=2)
    if subprocess.run(["node", "-e", "process.exit(+!process.features.typescript)"]).returncode:
        assert "tsx" in shop.command(expect=2).stderr
    else:
        assert right(shop.run()) == [0.5, 1]


@pytest.mark.parametrize("kind", CALLED_BY)
def test_no_process_outlives_a_run_that_is_killed(make_app, server, kind):
    server.respond = lambda request: Reply(hang=True)
    with make_app(kind).start() as run:
        while not server.requests and psutil.pid_exists(run.pid):
            time.sleep(0.05)
        started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert len(started) >= 2
    deadline = time.monotonic() + 10
    while any(map(is_alive, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
