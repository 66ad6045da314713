"""An app that reaches a model in every common way. As a script, it reads one call a line."""

import asyncio
import gzip
import json
import os
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.pool import ThreadPool

URL = os.environ["OPENAI_BASE_URL"]
PROMPT = "a private prompt"
MESSAGES = [{"role": "user", "content": PROMPT}]
LOOP = asyncio.new_event_loop()
TOGETHER = threading.Barrier(6)


@cache
def sdk(module, name, retries=0, **options):
    return getattr(import_module(module), name)(max_retries=retries, **options)


def consume(result, stream):
    async def wait():
        answer = await result if hasattr(result, "__await__") else result
        if not stream:
            return repr(answer)
        if hasattr(answer, "__aiter__"):
            return [repr(event) async for event in answer]
        return [repr(event) for event in answer]

    return LOOP.run_until_complete(wait())


def chat(name="OpenAI", stream=False, usage=True, **options):
    extra = {"stream_options": {"include_usage": True}} if stream and usage else {}
    create = sdk("openai", name, **options).chat.completions.create
    return consume(create(model="m", messages=MESSAGES, stream=stream, **extra), stream)


def responses(name="OpenAI", stream=False, **options):
    create = sdk("openai", name, **options).responses.create
    return consume(create(model="m", input=PROMPT, stream=stream), stream)


def messages(name="Anthropic", stream=False):
    create = sdk("anthropic", name).messages.create
    return consume(create(model="m", messages=MESSAGES, max_tokens=9, stream=stream), stream)


def embed():
    return sdk("openai", "OpenAI").embeddings.create(model="e", input=PROMPT).data[0].embedding


def azure():
    root = URL.removesuffix("/v1")
    options = {"azure_deployment": "prod", "api_version": "2024-10-21", "api_key": "k"}
    del os.environ["OPENAI_BASE_URL"]
    try:
        return chat("AzureOpenAI", azure_endpoint=root, **options)
    finally:
        os.environ["OPENAI_BASE_URL"] = URL


def abandon():
    create = sdk("anthropic", "Anthropic").messages.create
    with create(model="m", messages=MESSAGES, max_tokens=9, stream=True) as stream:
        return next(stream).type


def give_up():
    create = sdk("openai", "AsyncOpenAI").chat.completions.create
    with suppress(asyncio.TimeoutError):
        LOOP.run_until_complete(asyncio.wait_for(create(model="m", messages=MESSAGES), 0.3))
    return "default"


def dspy(provider="openai", wait=False):
    lm = import_module("dspy").LM(f"{provider}/m", cache=False, num_retries=0)
    return consume(lm.acall(PROMPT) if wait else lm(PROMPT), stream=False)


def dspy_stream(wait=False):
    module = import_module("dspy")
    predict = module.Predict("question -> answer")
    predict.set_lm(module.LM("anthropic/m", cache=False, num_retries=0))
    adapter = module.XMLAdapter(use_json_adapter_fallback=False)
    with module.context(adapter=adapter):
        program = module.streamify(predict, is_async_program=wait)

        async def read():
            return [part async for part in program(question=PROMPT)][-1].answer

        return LOOP.run_until_complete(read())


def payload(stream=False, model="m"):
    extra = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return {"model": model, "messages": MESSAGES, **extra}


def requests(stream=False, model="m", timeout=None):
    body = payload(stream, model)
    response = session().post(f"{URL}/chat/completions", json=body, stream=stream, timeout=timeout)
    return [line.decode() for line in response.iter_lines(chunk_size=7)]


@cache
def session():
    return import_module("requests").Session()


def urllib3(retries=0):
    module = import_module("urllib3")
    policy = module.Retry(retries, allowed_methods=None, status_forcelist=[503])
    body = json.dumps(payload())
    pool = module.PoolManager(retries=policy)
    return pool.request("POST", f"{URL}/chat/completions", body=body).data.decode()


def urllib(stream=False, model="m", url=URL, path="/chat/completions", body=None, timeout=60):
    data = json.dumps(body or payload(stream, model)).encode()
    with import_module("urllib.request").urlopen(url + path, data, timeout) as response:
        if response.headers["content-encoding"]:
            return gzip.decompress(response.read()).decode()
        return [line.decode() for line in response] if stream else response.read().decode()


def aiohttp(stream=False, timeout=60):
    async def post():
        limit = import_module("aiohttp").ClientTimeout(timeout)
        async with (
            import_module("aiohttp").ClientSession(timeout=limit) as session,
            session.post(f"{URL}/chat/completions", json=payload(stream)) as response,
        ):
            return [x.decode() async for x in response.content] if stream else await response.json()

    return LOOP.run_until_complete(post())


def list_models():
    return sdk("openai", "OpenAI").models.list().data


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()


@cache
def started_by_the_first_call(kind):
    if kind == "executor":
        return ThreadPoolExecutor(2)
    if kind == "pool":
        return ThreadPool(2)
    if kind == "loop":
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return loop
    jobs = queue.Queue()

    def serve():
        while True:
            jobs.get()()
            jobs.task_done()

    threading.Thread(target=serve, daemon=True).start()
    return jobs


def on_shared_loop(work):
    loop = started_by_the_first_call("loop")
    asyncio.run_coroutine_threadsafe(asyncio.to_thread(work), loop).result()


def map_on_pool(method, work):
    list(getattr(started_by_the_first_call("pool"), method)(lambda _: work(), [0]))


def through_queue(work):
    started_by_the_first_call("queue").put(work)
    started_by_the_first_call("queue").join()


WAYS = {
    "thread": in_thread,
    "nested threads": lambda work: in_thread(in_thread, work),
    "executor": lambda work: started_by_the_first_call("executor").submit(work).result(),
    "thread pool": partial(map_on_pool, "map"),
    "thread pool, one job": lambda work: started_by_the_first_call("pool").apply(work),
    "thread pool, lazily": partial(map_on_pool, "imap"),
    "thread pool, in any order": partial(map_on_pool, "imap_unordered"),
    "loop in a thread": lambda work: in_thread(asyncio.run, asyncio.to_thread(work)),
    "shared loop": on_shared_loop,
    "shared loop from a thread": lambda work: in_thread(on_shared_loop, work),
    "queue": through_queue,
}


def twice(way, name):
    """Ask twice for a model of this name, once six such calls have begun."""
    TOGETHER.wait()
    return [once(way, name), once(way, name)]


def once(way, name):
    WAYS[way](lambda: requests(model=name))


def run(function, options):
    try:
        return globals()[function](**options), None
    except Exception as error:
        return None, [base.__name__ for base in type(error).__mro__]


if __name__ == "__main__":
    for line in sys.stdin:
        sys.stdout.write(json.dumps(run(*json.loads(line))) + "\n")
        sys.stdout.flush()
