"""The ways in which an app reaches HTTP and its model, and in which it is itself called.

A client defines `http`. An SDK also defines `ask`, which otherwise is built on `http`. Python is
written once, as async code, and `sources.py` takes the keywords out for a client that is sync.
"""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec


@dataclass(frozen=True)
class Client:
    source: str
    weight: float
    """How often it is drawn. It falls with the time that the client takes to start."""
    tags: frozenset[str]
    """What it offers to the traits and events that need something."""
    imports: tuple[str, ...]

    @property
    def is_installed(self):
        return shutil.which("node") if "node" in self.tags else all(map(find_spec, self.imports))


CLIENTS = {}
ANY_API = "chat responses messages gemini streams"
PYTHON = "python function watched"


def client(name, weight, tags, source, imports=""):
    CLIENTS[name] = Client(source, weight, frozenset(tags.split()), tuple(imports.split()))


URLLIB = """
import urllib.error, urllib.request
def http(method, url, data, headers, timeout, read):
    request = urllib.request.Request(url, data, headers, method=method)
    try:
        response = urllib.request.urlopen(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        body = read(response) if read else response.read()
        return response.status, response.headers, body
"""
HTTP_CLIENT = """
from http.client import HTTPConnection
from urllib.parse import urlsplit
def http(method, url, data, headers, timeout, read):
    host = urlsplit(url).netloc
    connection = HTTPConnection(host, timeout=timeout)
    try:
        connection.request(method, url.partition(host)[2], data, headers)
        response = connection.getresponse()
        body = read(iter(response.read1, b"")) if read else response.read()
        return response.status, response.headers, body
    finally:
        connection.close()
"""
REQUESTS = """
import requests
session = requests.Session()
def http(method, url, data, headers, timeout, read):
    options = dict(data=data, headers=headers, timeout=timeout, stream=bool(read))
    with session.request(method, url, **options) as response:
        body = read(response.iter_content(64)) if read else response.content
        return response.status_code, response.headers, body
"""
URLLIB3 = """
import urllib3
pool = urllib3.PoolManager(retries=urllib3.Retry(connect=0, read=0, status=0, redirect=2))
def http(method, url, data, headers, timeout, read):
    options = dict(body=data, headers=headers, timeout=timeout, preload_content=not read)
    response = pool.request(method, url, **options)
    body = read(response.stream(64)) if read else response.data
    response.close()
    return response.status, response.headers, body
"""
HTTPX = """
import httpx2 as httpx
session = httpx.AsyncClient(follow_redirects=True, verify=False)
async def http(method, url, data, headers, timeout, read):
    options = dict(content=data, headers=headers, timeout=timeout)
    if not read:
        response = await session.request(method, url, **options)
        return response.status_code, response.headers, response.content
    async with session.stream(method, url, **options) as response:
        return response.status_code, response.headers, await read(response.aiter_bytes())
"""
AIOHTTP = """
import aiohttp
async def http(method, url, data, headers, timeout, read):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
        async with session.request(method, url, data=data, headers=headers) as response:
            body = await (read(response.content.iter_any()) if read else response.read())
            return response.status, response.headers, body
"""
OPENAI = """
import openai
sdk = openai.AsyncOpenAI(max_retries=0)
async def ask(job):
    create = sdk.responses.create if API == "responses" else sdk.chat.completions.create
    reply = await create(**body_of(job), extra_headers=headers_of(job), timeout=job.timeout)
    if not STREAMS:
        return text_of(reply.to_dict())
    return "".join([piece_of(event.to_dict()) async for event in reply])
"""
ANTHROPIC = """
import anthropic
sdk = anthropic.AsyncAnthropic(max_retries=0)
async def ask(job):
    body = body_of(job._replace(settings={}))
    body.pop("stream", None)
    body.update(extra_body=job.settings, extra_headers=headers_of(job), timeout=job.timeout)
    if not STREAMS:
        return (await sdk.messages.create(**body)).content[0].text
    async with sdk.messages.stream(**body) as stream:
        return await stream.get_final_text()
"""
DSPY = """
import dspy
async def ask(job):
    options = dict(model_type="chat", cache=False, num_retries=0, timeout=job.timeout)
    lm = dspy.LM("openai/" + job.model, temperature=job.settings.get("temperature"), **options)
    return (await lm.acall(job.prompt + "\\n" + job.ticket))[0]
"""
PYDANTIC_AI = """
import openai
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
sdk = OpenAIProvider(openai_client=openai.AsyncOpenAI(max_retries=0))
async def ask(job):
    agent = Agent(OpenAIChatModel(job.model, provider=sdk), instructions=job.prompt)
    settings = dict(extra_body=job.settings, extra_headers=headers_of(job), timeout=job.timeout)
    return (await agent.run(job.ticket, model_settings=settings)).output
"""
FETCH = """
async function http(method, url, body, headers, timeout) {
  const signal = AbortSignal.timeout(timeout * 1000);
  const response = await fetch(url, { method, body, headers, signal });
  return [response.status, Object.fromEntries(response.headers), await response.text()];
}
"""
NODE_HTTP = """
import { request } from "node:http";
import { text } from "node:stream/consumers";
async function http(method, url, body, headers, timeout) {
  const signal = AbortSignal.timeout(timeout * 1000);
  headers = { ...headers, "content-length": Buffer.byteLength(body ?? "") };
  const response = await new Promise((resolve, reject) =>
    request(url, { method, headers, signal }, resolve).on("error", reject).end(body));
  return [response.statusCode, response.headers, await text(response)];
}
"""
OLDER_HTTPX = HTTPX.replace("httpx2 as httpx", "httpx")
FULL = f"{PYTHON} {ANY_API} headers"

client("urllib", 22, f"{FULL} redirects stdlib", URLLIB, "urllib.request")
client("http.client", 8, f"{FULL} stdlib", HTTP_CLIENT, "http.client")
client("requests", 9, f"{FULL} redirects", REQUESTS, "requests")
client("urllib3", 4, f"{FULL} redirects", URLLIB3, "urllib3")
for suffix, mode in (("", ""), (", async", "async")):
    client(f"httpx2{suffix}", 8, f"{FULL} redirects {mode}", HTTPX, "httpx2")
    client(f"httpx{suffix}", 3, f"{FULL} redirects {mode}", OLDER_HTTPX, "httpx")
    sdk = f"{PYTHON} redirects {mode}"
    client(
        f"openai{suffix}", 1.5, f"{sdk} chat responses streams headers", HTTPX + OPENAI, "openai"
    )
    client(
        f"anthropic{suffix}", 0.3, f"{sdk} messages streams headers", HTTPX + ANTHROPIC, "anthropic"
    )
    client(f"dspy{suffix}", 0.5, f"{sdk} chat", HTTPX + DSPY, "dspy httpx2")
client("aiohttp", 6, f"{FULL} redirects async", AIOHTTP, "aiohttp")
client(
    "pydantic-ai", 0.4, f"{PYTHON} async chat headers", HTTPX + PYDANTIC_AI, "pydantic_ai openai"
)
client("python command", 1.5, f"python command {ANY_API} headers", HTTP_CLIENT, "http.client")
client("python service", 2, f"python service {ANY_API} headers", HTTP_CLIENT, "http.client")
client("node fetch", 7, "node function chat streams headers redirects", FETCH)
client("node:http", 0.5, "node function chat streams headers unseen", NODE_HTTP)
client("node command", 0.3, "node command chat streams headers", NODE_HTTP)
client("node service", 1, "node service chat streams headers redirects", FETCH)
