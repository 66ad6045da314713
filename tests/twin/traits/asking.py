"""How apps ask their model, and what they keep at its provider."""

from twin.traits.table import trait

# The request itself.

trait("streams", "STREAMS = True\n---", "STREAMS = true;\n---", needs="streams")
for api in ("responses", "messages", "gemini"):
    trait(f"uses the {api} API", "", tags=f"api, {api} API", needs=f"{api}, chat, !api")
trait("gets zipped replies", "", "", prepare=lambda trial: setattr(trial.world, "zips", True))
trait(
    "tags each request",
    'return await inner(job.sending(metadata={"user_id": new_id()}))',
    "return inner({ ...job, settings: { ...job.settings, user: newId() } });",
    needs="!gemini API",
)
trait(
    "sets a random cache key",
    "return await inner(job.sending(prompt_cache_key=new_id()))",
    needs="chat, !gemini API, !messages API",
)
trait(
    "sends a trace header",
    """
    trace = f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-01"
    return await inner(job.headed("traceparent", trace))
    """,
    'return inner({ ...job, headers: { ...job.headers, "x-request-id": randomUUID() } });',
)
trait("opts in to a beta", 'return await inner(job.headed("anthropic-beta", "long-context"))')
trait(
    "retries by itself",
    """
    for attempts_left in (2, 1, 0):
        try:
            return await inner(job)
        except Exception:
            if not attempts_left:
                raise
    """,
    "return inner(job).catch(() => inner(job)).catch(() => inner(job));",
    tags="innermost",
)

# Further requests.

trait(
    "translates first",
    'return await inner(job.told(await ask(job.aside("Translate."))))',
    'return inner(told(job, await ask(aside(job, "Translate."))));',
)
trait(
    "drafts at a high temperature",
    'return await inner(job.told(await ask(job.aside("Freely draft a reply."))))',
    'return inner(told(job, await ask(aside(job, "Freely draft a reply."))));',
)
trait(
    "reviews its answer",
    """
    answer = await inner(job)
    return answer + " " + await ask(job.aside("Review: " + answer))
    """,
    """
    const answer = await inner(job);
    return answer + " " + await ask(aside(job, "Review: " + answer));
    """,
)
trait(
    "votes in parallel",
    """
    votes = [start(ask, job.aside("Freely vote.")) for _ in range(3)]
    return await inner(job.told(sorted([await finish(vote) for vote in votes])))
    """,
    """
    const votes = await Promise.all([1, 2, 3].map(() => ask(aside(job, "Freely vote."))));
    return inner(told(job, votes.sort()));
    """,
    tags="parallel",
)
trait(
    "asks on a shared pool of threads",
    """
    from concurrent.futures import ThreadPoolExecutor
    POOL = ThreadPoolExecutor(4)
    ---
    return inner(job.told(POOL.submit(ask, job.aside("Name the product.")).result()))
    """,
    needs="!async",
)
trait(
    "starts an event loop for each call",
    "import asyncio\n---\nreturn asyncio.run(asyncio.to_thread(inner, job))",
    needs="!async",
)
trait(
    "hands its work to a queue",
    """
    import queue
    WORK = queue.SimpleQueue()
    def work():
        for job, replies in iter(WORK.get, None):
            try:
                replies.put(ask(job.aside("Name the customer.")))
            except Exception as error:
                replies.put(error)
    Thread(target=work, daemon=True).start()
    ---
    WORK.put((job, replies := queue.SimpleQueue()))
    if isinstance(reply := replies.get(), Exception):
        raise reply
    return inner(job.told(reply))
    """,
    tags="queue",
    needs="!async",
)
trait(
    "skips thank-you notes",
    'return "none" if "thanks" in job.ticket else await inner(job)',
    'return job.ticket.includes("thanks") ? "none" : inner(job);',
)
trait(
    "embeds the ticket",
    """
    body = dict(model="text-embedding-3-small", input=job.ticket)
    _, data = await openai_api("POST", "/embeddings", body)
    return await inner(job.told(json.loads(data)["data"][0]["embedding"]))
    """,
)
trait(
    "reads a reply's headers",
    """
    headers, _ = await openai_api("POST", "/chat/completions", chat_body(job.aside("Greet.")))
    print("request", headers["x-request-id"], file=sys.stderr)
    return await inner(job.told(headers["x-region"]))
    """,
    tags="reads headers",
)
trait(
    "stops reading a stream",
    """
    async def first(chunks):
        async for chunk in chunks:
            return chunk
    ---
    body = chat_body(job.aside("Begin, and be abandoned."), stream=True)
    await openai_api("POST", "/chat/completions", body, read=first)
    return await inner(job)
    """,
    tags="abandons",
)
trait(
    "falls back to a larger model",
    """
    try:
        summary = await ask(job.aside("Summarise."))
    except Exception as error:
        if "context_length" not in str(error):
            raise
        summary = await ask(job.aside("Summarise.", model="gpt-4.1-2025-04-14"))
    return await inner(job.told(summary))
    """,
    """
    return inner(told(job, await ask(aside(job, "Summarise.")).catch((error) => {
      if (!error.message.includes("context_length")) throw error;
      return ask(aside(job, "Summarise.", { model: "gpt-4.1-2025-04-14" }));
    })));
    """,
)
trait(
    "handles a content filter",
    """
    try:
        await ask(job.aside("Moderate."))
    except Exception as error:
        if "content_filter" not in str(error):
            raise
        return "other, held for review"
    return await inner(job)
    """,
)
trait(
    "crashes on one ticket",
    "answer = await inner(job)\nreturn {}[answer] if job.number == 3 else answer",
    "const answer = await inner(job);\nreturn job.number === 3 ? answer.no.such : answer;",
    tags="raises",
)

# State at the provider.

STORED_STEP = """
    body = dict(model="gpt-4o-mini-2024-07-18", input=job.ticket, store=True)
    id = json.loads((await openai_api("POST", "/responses", body))[1])["id"]
    body |= dict(input=job.prompt, previous_response_id=id, store=False)
    said = text_of(json.loads((await openai_api("POST", "/responses", body))[1]))
    {}
    return await inner(job.told(said))
"""
trait("continues a stored response", STORED_STEP.format(""), tags="stored", needs="!stored")
for verb, method in (("fetches", "GET"), ("deletes", "DELETE")):
    ending = f'await openai_api("{method}", "/responses/" + id)'
    trait(f"{verb} its stored response", STORED_STEP.format(ending), tags="stored", needs="!stored")
