"""Puts an app's source together: a frame, a client, and a step for each trait.

The app sorts support tickets. Each trait wraps `inner`, the app so far, and the innermost step
asks the model. Requests name the prompt's revision in `user-agent`, so that servers can tell arms
apart.
"""

import re
from textwrap import dedent, indent

PYTHON = """
import json, os, sys, time
from collections import namedtuple
from pathlib import Path
from urllib.parse import quote
HERE, SHARED = Path(__file__).parent, Path(os.environ["SHARED_FOLDER"])
PROMPT = (HERE / "prompt.txt").read_text()
REVISION = PROMPT.split()[-1]
API, MODEL, STREAMS = "{api}", "{model}", False
SETTINGS, HEADERS, TIMEOUT = dict(), dict(), 60

class Job(namedtuple("Job", "ticket prompt model settings headers timeout")):
    number = property(lambda job: int(job.ticket.split()[1][:-1]))
    def told(job, text):
        return job._replace(prompt=job.prompt + "\\n" + str(text))
    def aside(job, prompt, **changes):
        return job._replace(prompt=prompt, **changes)
    def sending(job, **settings):
        return job._replace(settings=job.settings | settings)
    def headed(job, name, value):
        return job._replace(headers=job.headers | {name: value})
    def line(job, route, name):
        return f"{route} {name} {REVISION} {job.number}\\n"

def new_id():
    return "<" + os.urandom(8).hex() + ">"

def heard(given):
    return given

async def whole(chunks):
    return b"".join([chunk async for chunk in chunks])

async def send(method, url, body=None, headers={}, timeout=60, read=None):
    headers = {"content-type": "application/json", "user-agent": "desk/" + REVISION, **headers}
    data = None if body is None else json.dumps(body).encode()
    status, headers, data = await http(method, url, data, headers, timeout, read)
    if status >= 300:
        raise RuntimeError(f"{status}: {data.decode()}")
    return headers, data

async def tool(name, job, method="POST", headers={}, **more):
    url, body = os.environ["TOOLS_URL"] + "/" + name, dict(ticket=job and job.ticket, **more)
    if method in ("GET", "DELETE"):
        url, body = url + "?" + quote(job.ticket), None
    return json.loads((await send(method, url, body, headers))[1] or "null")

async def openai_api(method, path, body=None, **options):
    key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    return await send(method, os.environ["OPENAI_BASE_URL"] + path, body, key, **options)

def chat_body(job, **more):
    messages = [dict(role="system", content=job.prompt), dict(role="user", content=job.ticket)]
    return dict(model="gpt-4o-mini-2024-07-18", messages=messages) | more

def body_of(job):
    user = [dict(role="user", content=job.ticket)]
    if API == "gemini":
        parts = [dict(text=job.prompt), dict(text=job.ticket)]
        return dict(contents=[dict(role="user", parts=parts)], generationConfig=job.settings)
    body = {
        "chat": chat_body(job),
        "responses": dict(instructions=job.prompt, input=user, store=False),
        "messages": dict(system=job.prompt, messages=user, max_tokens=99),
    }[API] | dict(model=job.model, **job.settings)
    if STREAMS and API == "chat":
        body["stream_options"] = dict(include_usage=True)
    return body | (dict(stream=True) if STREAMS else {})

def headers_of(job):
    return {"User-Agent": "desk/" + REVISION, **job.headers}

def text_of(reply):
    if "choices" in reply:
        return reply["choices"][0]["message"]["content"]
    if "candidates" in reply:
        return reply["candidates"][0]["content"]["parts"][0]["text"]
    return (reply["output"][0] if "output" in reply else reply)["content"][0]["text"]

def piece_of(event):
    if "candidates" in event:
        return text_of(event)
    delta = (event.get("choices") or [event])[0].get("delta", {})
    return delta if isinstance(delta, str) else delta.get("content") or delta.get("text") or ""

async def ask(job):
    verb = job.model + (":streamGenerateContent?alt=sse" if STREAMS else ":generateContent")
    base, path, header, key = {
        "chat": ("OPENAI", "/chat/completions", "authorization", "OPENAI"),
        "responses": ("OPENAI", "/responses", "authorization", "OPENAI"),
        "messages": ("ANTHROPIC", "/v1/messages", "x-api-key", "ANTHROPIC"),
        "gemini": ("GOOGLE_GEMINI", "/v1beta/models/" + verb, "x-goog-api-key", "GEMINI"),
    }[API]
    url, headers = os.environ[base + "_BASE_URL"] + path, {header: os.environ[key + "_API_KEY"]}
    headers |= {"anthropic-version": "2023-06-01"} if API == "messages" else {}
    read = whole if STREAMS else None
    _, data = await send("POST", url, body_of(job), headers | job.headers, job.timeout, read)
    if not STREAMS:
        return text_of(json.loads(data))
    if not any(end in data for end in (b"[DONE]", b".completed", b"message_stop", b"STOP")):
        raise ConnectionError("The stream broke off.")
    events = [json.loads(line[5:]) for line in data.splitlines() if line.startswith(b"data: {")]
    return "".join(map(piece_of, events))
"""
THREADS = """
from threading import Lock, Thread
pause = time.sleep
def start(function, *arguments):
    from concurrent.futures import ThreadPoolExecutor
    return ThreadPoolExecutor(1).submit(function, *arguments)
def finish(started, seconds=None):
    return started.result(seconds)
"""
TASKS = """
import asyncio
from asyncio import Lock, sleep as pause
TASKS = []
def start(function, *arguments):
    TASKS.append(asyncio.ensure_future(function(*arguments)))
    return TASKS[-1]
async def finish(started, seconds=None):
    return await asyncio.wait_for(started, seconds)
"""
PYTHON_STEP = """
{top}
def wrap(inner):
    async def step(job):
{body}
    return step
step = wrap(step)
"""
PYTHON_END = """
# The entry point.
async def sort(ticket):
    return await step(Job(heard(ticket), PROMPT, MODEL, SETTINGS, HEADERS, TIMEOUT))
"""
NODE = """
import { randomUUID } from "node:crypto";
import fs from "node:fs";
const HERE = new URL(".", import.meta.url).pathname, SHARED = process.env.SHARED_FOLDER;
const PROMPT = fs.readFileSync(HERE + "prompt.txt", "utf8");
const REVISION = PROMPT.trim().split(/\\s/).at(-1), MODEL = "{model}";
let STREAMS = false, heard = (given) => given;
const SETTINGS = {}, HEADERS = {}, TIMEOUT = 60;
const told = (job, text) => ({ ...job, prompt: job.prompt + "\\n" + text });
const aside = (job, prompt, changes) => ({ ...job, prompt, ...changes });
const line = (job, route, name) => `${route} ${name} ${REVISION} ${job.number}\\n`;
const newId = () => `<${randomUUID()}>`;
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

async function send(method, url, body, headers, timeout = 60) {
  headers = { "content-type": "application/json", "user-agent": "desk/" + REVISION, ...headers };
  const [status, , text] = await http(method, url, body && JSON.stringify(body), headers, timeout);
  if (status >= 300) throw new Error(`${status}: ${text}`);
  return text;
}

async function tool(name, job, method = "POST", headers = {}, more = {}) {
  let url = `${process.env.TOOLS_URL}/${name}`, body = { ticket: job?.ticket, ...more };
  if (method === "GET" || method === "DELETE") [url, body] = [url + "?" + encodeURI(job.ticket)];
  return JSON.parse((await send(method, url, body, headers)) || "null");
}

async function ask(job) {
  const messages = [{ role: "system", content: job.prompt }, { role: "user", content: job.ticket }];
  const streaming = STREAMS ? { stream: true, stream_options: { include_usage: true } } : {};
  const body = { model: job.model, messages, ...job.settings, ...streaming };
  const headers = { authorization: "Bearer " + process.env.OPENAI_API_KEY, ...job.headers };
  const url = process.env.OPENAI_BASE_URL + "/chat/completions";
  const text = await send("POST", url, body, headers, job.timeout);
  if (!STREAMS) return JSON.parse(text).choices[0].message.content;
  if (!text.includes("[DONE]")) throw new Error("The stream broke off.");
  const events = text.match(/^data: {.*/gm).map((data) => JSON.parse(data.slice(5)));
  return events.map((event) => event.choices[0]?.delta.content ?? "").join("");
}
let step = ask;
"""
NODE_STEP = """
{top}
step = ((inner) => async (job) => {{
{body}
}})(step);
"""
NODE_END = """
export async function sort({ ticket }) {
  ticket = heard(ticket);
  const job = { ticket, prompt: PROMPT, model: MODEL, settings: SETTINGS, headers: HEADERS };
  return step({ ...job, timeout: TIMEOUT, number: parseInt(ticket.split(" ")[1]) });
}
"""
MAINS = {
    ("python", "command"): """
        import json, sys
        from desk.app import sort
        print(sort(**json.load(sys.stdin)))
    """,
    ("python", "service"): """
        import json, os
        from http.server import BaseHTTPRequestHandler, HTTPServer
        from desk.app import sort
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                inputs = json.loads(self.rfile.read(int(self.headers["content-length"])))
                try:
                    status, text = 200, sort(**inputs)
                except Exception as error:
                    status, text = 500, repr(error)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())
        HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    """,
    ("node", "command"): """
        import fs from "node:fs";
        import { sort } from "./desk/app.mjs";
        console.log(await sort(JSON.parse(fs.readFileSync(0, "utf8"))));
    """,
    ("node", "service"): """
        import { createServer } from "node:http";
        import { json } from "node:stream/consumers";
        import { sort } from "./desk/app.mjs";
        createServer((request, response) => json(request).then(sort).then(
          (text) => response.end(text),
          (error) => response.writeHead(500).end(String(error)),
        )).listen(process.env.PORT, "127.0.0.1");
    """,
}
PLAIN_RUNS = {
    "python": """
        import asyncio, inspect, json, os, sys
        sys.path.insert(0, os.getcwd())
        from desk import app
        loop, outputs = asyncio.new_event_loop(), []
        finish = loop.run_until_complete if inspect.iscoroutinefunction(app.sort) else str
        for ticket in json.load(sys.stdin):
            try:
                outputs.append(finish(getattr(app, "converse", app.sort)(ticket)))
            except Exception as error:
                outputs.append({"error": repr(error)})
        for task in getattr(app, "TASKS", ()):
            loop.run_until_complete(asyncio.wait([task]))
        print("\\n" + json.dumps(outputs))
    """,
    "node": """
        import fs from "node:fs";
        const app = await import(process.cwd() + "/desk/app.mjs"), outputs = [];
        const sort = app.converse ?? app.sort;
        for (const ticket of JSON.parse(fs.readFileSync(0, "utf8")))
          outputs.push(await sort({ ticket }).catch((error) => ({ error: String(error) })));
        console.log("\\n" + JSON.stringify(outputs));
    """,
}
SYNC_NAMES = {"aiter_bytes": "iter_bytes", "lm.acall": "lm"}


def app_source(client, traits, api, model):
    """Return the app's one module. The first trait is the innermost."""
    if "node" in client.tags:
        steps = (_step(NODE_STEP, each.node, 2) for each in traits)
        return "".join([NODE.replace("{model}", model), client.source, *steps, NODE_END])
    frame = PYTHON.replace("{api}", api).replace("{model}", model)
    steps = (_step(PYTHON_STEP, each.python, 8) for each in traits)
    is_async = "async" in client.tags
    start = [frame, TASKS if is_async else THREADS, client.source, "step = ask\n"]
    source = "".join([*start, *steps, PYTHON_END])
    return source if is_async else _made_sync(source)


def _step(template, code, margin):
    """Lines above `---` go at the top level, and the rest are the step."""
    top, _, body = dedent(code).rpartition("---")
    if not body.strip():
        return top + "\n"
    return template.format(top=top, body=indent(body.strip(), " " * margin))


def _made_sync(source):
    for name, sync_name in SYNC_NAMES.items():
        source = source.replace(name, sync_name)
    return re.sub(r"\b(async |await |Async)", "", source)
