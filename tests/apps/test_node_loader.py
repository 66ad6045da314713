"""Node's loader by itself, with a stand-in for the gateway."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from scaffolder.apps.app_processes import Place
from scaffolder.apps.gateway import GatewayCall
from scaffolder.apps.messages import Failure, WorkerError
from scaffolder.apps.node_files import Export, Script, point_yarn_at_its_cache
from scaffolder.apps.node_process import NodeProcess
from support.repos import write

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


class Gateway(BaseHTTPRequestHandler):
    """Answers for any host, and sends nothing on."""

    def do_GET(self):
        url = self.headers["x-scaffold-url"] or ""
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        self.server.seen.append((self.path, url, self.headers["x-scaffold-call"], body))
        if not url.endswith("/down"):
            self.send_response(302 if url.endswith("/old") else 200)
            self.send_header("location", "/new?a=1")
            self.end_headers()
            self.wfile.write(url.encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def node(tmp_path):
    gateway = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    gateway.seen = []
    threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
    app = tmp_path / "app"
    (tmp_path / "temporary").mkdir()

    async def call_each(process, calls):
        try:
            await process.start()
            process.calls.update({n: GatewayCall(n, f"key{n}") for n in range(len(calls))})
            return [await process.call(n, json.dumps(x).encode()) for n, x in enumerate(calls)]
        finally:
            await process.end()

    def run(files, *calls, entry="app.mjs:run", adapter=None, setup=None, sealed=False):
        write(app, {"app.mjs": files} if isinstance(files, str) else files)
        exports = [each and Export(*each.split(":")) for each in (entry, adapter, setup)]
        place = Place(
            arm="baseline",
            folder=app,
            environment={"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path / "temporary")},
            timeout=60,
            gateway=f"http://127.0.0.1:{gateway.server_port}/door",
            sealed=sealed,
        )
        process, acts = (
            NodeProcess(Script(*exports, str(app), str(tmp_path / "scratch"), False), place),
            [],
        )
        process.on_act = lambda *act: acts.append(act)
        results = asyncio.run(call_each(process, calls or [{}]))
        outputs = [x if isinstance(x, Failure) else json.loads(x) for x in results]
        return SimpleNamespace(outputs=outputs, acts=acts, seen=gateway.seen)

    yield run
    gateway.shutdown()
    gateway.server_close()


def each_of(node, expressions, top="", **more):
    """Call the app once for each expression, which gives that call's result."""
    listed = ", ".join(f"async () => {each}" for each in expressions)
    source = f"{top}\nconst all = [{listed}];\nexport const run = ({{ n }}) => all[n]();"
    return node(source, *({"n": n} for n in range(len(expressions))), **more)


def test_results_take_their_documented_shapes(node):
    top = """
    class Message {
      lc_namespace = ["langchain_core", "messages"];
      content = [{ type: "text", text: "Hi", index: 0 }];
      tool_calls = [{ name: "find", args: { a: 1 }, id: "x" }];
      _getType() { return "ai"; }
      toJSON() { return { lc: 1 }; }
    }
    class Run { newItems = []; lastAgent = { name: "Desk" }; get finalOutput() { return "Hi"; } }
    async function* stream(...parts) { yield* parts; }
    const delta = { type: "text-delta", text: "Hi" };
    """
    message = {"type": "ai", "name": None, "content": [{"type": "text", "text": "Hi"}]}
    message |= {"text": "Hi", "tool_calls": [{"name": "find", "args": {"a": 1}}]}
    right = {
        "({ messages: [new Message()] })": {"messages": [message]},
        "new Run()": {"final_output": "Hi", "last_agent": {"name": "Desk"}, "interruptions": []},
        "[2n ** 70n, new Map([['a', new Set([-1n])]])]": [2**70, {"a": [-1]}],
        "Response.json({ a: 1 })": {"a": 1},
        "new Response(null, { status: 204 })": "",
        "stream(' a', 'b')": " ab",
        "stream({ a: 1 })": [{"a": 1}],
        "stream(delta, delta)": "HiHi",
        "stream('data: a\\n\\n', 'data: b\\n\\n')": "ab",
        "({ textStream: stream(), fullStream: stream(delta) })": "Hi",
    }
    wrong = {
        "new Response('Sorry', { status: 500 })": "HTTP 500",
        "({ textStream: 0, fullStream: stream({ type: 'error', error: Error('No') }) })": "No",
        "stream({ type: 'error', errorText: 'No' })": "error: No",
        "({ reply: new Response('a') })": "return it alone",
    }
    outputs = each_of(node, [*right, *wrong], top).outputs
    assert outputs[: len(right)] == list(right.values())
    for failure, said in zip(outputs[len(right) :], wrong.values(), strict=True):
        assert said in failure.message


def test_a_route_gets_a_request_and_what_nextjs_provides(node):
    route = """
    import "server-only";
    import { headers } from "next/headers";
    export const POST = async (request, { params }) => Response.json([
      request.url, await request.json(), await params, (await headers()).get("content-type")]);
    """
    files = {
        "package.json": '{"dependencies": {"next": "16"}}',
        "node_modules/next/package.json": "{}",
        "src/app/(chat)/api/[id]/route.mjs": route,
    }
    got = node(files, {"id": "a b"}, entry="src/app/(chat)/api/[id]/route.mjs:POST")
    url, given = "http://localhost:3000/api/a%20b", {"id": "a b"}
    assert got.outputs == [[url, given, given, "application/json"]]


def test_a_graph_is_invoked_on_a_new_thread_for_each_case(node):
    source = """export const run = { checkpointer: {}, threads: new Set(),
      invoke(given, { configurable }) {
        return [given, this.threads.add(configurable.thread_id).size];
      }
    };"""
    assert node(source, {"a": 1}, {"a": 1}).outputs == [[{"a": 1}, 1], [{"a": 1}, 2]]


def test_an_adapter_gets_what_the_set_up_made_and_a_folder(node):
    glue = """
    import fs from "node:fs";
    export const setup = async (Desk) => new Desk(Desk.tone);
    export function call(desk, { a }, { scratch }) {
      fs.writeFileSync(`${scratch}/${a}`, "");
      return [desk.tone, scratch.split('/').at(-1), ...fs.readdirSync(scratch)];
    }"""
    desk = "exports.Desk = class { static tone = 'warm'; constructor(tone) { this.tone = tone; } };"
    names = {"entry": "app.cjs:Desk", "adapter": "call.mjs:call", "setup": "call.mjs:setup"}
    got = node({"app.cjs": desk, "call.mjs": glue}, {"a": "x"}, {"a": "y"}, **names)
    assert (got.outputs, got.acts) == ([["warm", "row-key0", "x"], ["warm", "row-key1", "y"]], [])


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("export const walk = 1;", "does not export `run`. It exports: walk"),
        ("export const run = {};", "has no `invoke`"),
        ("export const run = ({ text }) => fetch(`http://a.test/${text}`);", "takes {text}"),
        ("export const run = (text) => fetch(`http://a.test/${text}`);", "as text"),
    ],
)
def test_a_misfit_stops_the_run_before_a_request_leaves(node, source, said):
    with pytest.raises(WorkerError) as caught:
        node(source, {"message": "Hi"})
    assert said in caught.value.message
    assert node("export const run = () => 1;").seen == []


def test_http_goes_through_the_gateway_and_the_app_sees_its_own_addresses(node):
    top = """
    import https from "node:https";
    import { text } from "node:stream/consumers";
    const post = (url) => new Promise((done) => {
      const request = https.request(url, { method: "POST" }, (r) => done([request.path, text(r)]));
      request.end("body");
    }).then((parts) => Promise.all(parts));
    """
    calls = [
        "fetch('https://a.test/old').then((r) => [r.url, r.redirected])",
        "fetch('https://a.test/old', { redirect: 'manual' }).then((r) => r.status)",
        "fetch(new Request('http://a.test:81/down', { method: 'POST', body: 'b' })).catch(String)",
        "fetch('https://a.test/', { signal: AbortSignal.abort() }).catch((error) => error.name)",
        "post('https://a.test/pay?x=1')",
    ]
    got = each_of(node, calls, top)
    assert got.outputs == [
        ["https://a.test/new?a=1", True],
        302,
        "TypeError: fetch failed",
        "AbortError",
        ["/pay?x=1", "https://a.test/pay?x=1"],
    ]
    assert got.seen == [
        ("/door/any", "https://a.test/old", "0", ""),
        ("/door/any", "https://a.test/new?a=1", "0", ""),
        ("/door/any", "https://a.test/old", "1", ""),
        ("/door/any", "http://a.test:81/down", "2", "b"),
        ("/door/any", "https://a.test/pay?x=1", "4", "body"),
    ]
    assert got.acts == []


@pytest.mark.parametrize("sealed", [False, True])
def test_other_acts_are_reported_and_when_sealed_prevented(node, tmp_path, sealed):
    outside = tmp_path / "outside"
    outside.mkdir()
    (tmp_path / "app").mkdir()
    (tmp_path / "app/link").symlink_to(outside)
    top = f"""
    import {{ exec }} from "node:child_process";
    import {{ once }} from "node:events";
    import fs, {{ appendFileSync }} from "node:fs";
    import {{ writeFile }} from "node:fs/promises";
    import net from "node:net";
    import os from "node:os";
    import {{ promisify }} from "node:util";
    const outside = "{outside}";
    const log = fs.createWriteStream(`${{outside}}/log`, {{ flags: "a" }});
    const server = (await import("./node_modules/helper.mjs")).default;
    """
    helper = """
    import { execSync, spawn } from "node:child_process";
    execSync("true");
    export default spawn("cat");
    """
    write(tmp_path, {"app/node_modules/helper.mjs": helper})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        acts = {
            "appendFileSync(`${outside}/a`, 'x')": ("file", f"{outside}/a"),
            "writeFile('link/b', 'x')": ("file", f"{outside}/b"),
            "void await once(fs.createWriteStream(`${outside}/c`), 'open')": (
                "file",
                f"{outside}/c",
            ),
            "promisify(exec)(`touch ${outside}/d`)": ("child", "touch"),
            "server.stdin.write('x')": ("child", "cat"),
            f"once(net.connect({port}, '127.0.0.1'), 'connect')": ("socket", f"127.0.0.1:{port}"),
        }
        harmless = [
            "new Promise((done) => log.write('line', () => done()))",
            "fs.writeFileSync('cache', fs.readFileSync('/dev/null'))",
            "writeFile(`${fs.mkdtempSync(`${os.tmpdir()}/own-`)}/a`, 'x')",
        ]
        got = each_of(node, [*acts, *harmless], top, sealed=sealed)
    assert got.acts == [(None, "child", "cat"), *((n, *x) for n, x in enumerate(acts.values()))]
    failed = [isinstance(each, Failure) for each in got.outputs]
    assert failed == [sealed] * len(acts) + [False] * len(harmless)
    assert sorted(os.listdir(outside)) == ([] if sealed else ["a", "b", "c", "d", "log"])


def test_a_connection_from_the_import_is_an_act_of_each_call_that_uses_it(node):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        top = f"import net from 'node:net'; const database = net.connect({port}, '127.0.0.1');"
        got = each_of(node, ["1", "database.write('x')"], top)
    assert got.acts == [(None, "socket", f"127.0.0.1:{port}"), (1, "socket", f"127.0.0.1:{port}")]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_write_through_nodes_sqlite_is_an_act(node, tmp_path, sealed):
    if subprocess.run(["node", "-e", "require('node:sqlite')"], capture_output=True).returncode:
        pytest.skip("this Node has no SQLite")
    top = f"""import {{ DatabaseSync }} from "node:sqlite";
        const [own, shared] = ["own.db", "{tmp_path}/shared.db"].map((x) => new DatabaseSync(x));
        for (const each of [own, shared]) each.exec("create table a (b)");
        const insert = shared.prepare("insert into a values (1)");"""
    count = "shared.prepare('select count(*) as n from a').get().n"
    writes = ["insert.run().changes", "shared.exec('insert into a values (2)')"]
    got = each_of(node, [*writes, "own.exec('delete from a')", count], top, sealed=sealed)
    assert got.acts == [(n, "database", f"{tmp_path}/shared.db") for n in (0, 1)]
    assert got.outputs[-1] == (0 if sealed else 2)


def test_an_addon_is_reported_before_it_is_loaded_unless_it_only_computes(node):
    files = ["/node_modules/better-sqlite3/a.node", "/node_modules/@img/sharp-linux/a.node"]
    got = each_of(node, [f"process.dlopen({{ exports: {{}} }}, '{file}')" for file in files])
    assert got.acts == [(0, "native client", "")]


def test_yarns_map_leads_from_a_snapshot_to_the_same_cache(tmp_path):
    locations = {
        "./packages/a/": "./packages/a/",
        "./.yarn/cache/a.zip/a/": "./.yarn/cache/a.zip/a/",
        "../cache/a.zip/a/": "../../../cache/a.zip/a/",
        "./.yarn/__virtual__/a-1/2/cache/a.zip/a/": "./.yarn/__virtual__/a-1/4/cache/a.zip/a/",
        "./.yarn/__virtual__/a-1/0/cache/a.zip/a/": "./.yarn/__virtual__/a-1/0/cache/a.zip/a/",
    }
    snapshot = tmp_path / "slots/1/app"
    write(snapshot, {".pnp.data.json": json.dumps([{"packageLocation": x} for x in locations])})
    point_yarn_at_its_cache(snapshot, tmp_path / "app")
    mended = json.loads((snapshot / ".pnp.data.json").read_text())
    assert [each["packageLocation"] for each in mended] == list(locations.values())


def test_a_request_that_is_given_to_undicis_dispatcher_keeps_its_query(node):
    """This is how `undici.request` sends one."""
    top = """
    const agent = globalThis[Symbol.for("undici.globalDispatcher.1")];
    const send = (options) => new Promise((onComplete, onError) => {
      const handler = { onConnect() {}, onHeaders() {}, onData() {}, onComplete, onError };
      agent.dispatch({ origin: "http://a.test", method: "GET", ...options }, handler);
    }).then(() => "sent");
    """
    calls = ["send({ path: '/find?q=a' })", "send({ path: '/find', query: { q: ['a b', 2] } })"]
    assert [each[:3] for each in each_of(node, calls, top).seen] == [
        ("/door/any", "http://a.test/find?q=a", "0"),
        ("/door/any", "http://a.test/find?q=a%20b&q=2", "1"),
    ]
