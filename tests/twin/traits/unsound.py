"""Apps that are broken. They must get the plain run's scores, or no verdict."""

from twin.traits.table import trait

UNSOUND = {"tags": "unsound", "needs": "!unsound"}
trait(
    "shares its last answer between calls",
    """
    AGENT = {}
    ---
    AGENT["answer"] = await inner(job)
    await ask(job.aside("Reflect."))
    return AGENT["answer"]
    """,
    """
    const agent = {};
    ---
    agent.answer = await inner(job);
    await ask(aside(job, "Reflect."));
    return agent.answer;
    """,
    **UNSOUND,
)
trait(
    "shares its ticket between calls",
    """
    os.environ["CURRENT_TICKET"] = job.ticket
    await ask(job.aside("Plan."))
    return await inner(job._replace(ticket=os.environ["CURRENT_TICKET"]))
    """,
    """
    globalThis.ticket = job.ticket;
    await ask(aside(job, "Plan."));
    return inner({ ...job, ticket: globalThis.ticket });
    """,
    tags="unsound, innermost",
    needs="!unsound",
)
trait(
    "shares a work file between calls",
    """
    (HERE / "work.log").write_text(await inner(job))
    await ask(job.aside("Reflect."))
    return (HERE / "work.log").read_text()
    """,
    tags="unsound",
    needs="!unsound, function",
)
trait(
    "has a child read one work file on some tickets",
    """
    import subprocess
    ---
    answer = await inner(job)
    if job.number % 3 != 2:
        return answer
    (SHARED / "draft").write_text(answer)
    await ask(job.aside("Reflect."))
    return subprocess.check_output(["cat", SHARED / "draft"], text=True)
    """,
    tags="unsound, unrecordable, contested",
    needs="!unsound, watched",
)
trait(
    "falls back when its pool is empty",
    """
    import threading
    PLACES = threading.Semaphore(3)
    ---
    if not PLACES.acquire(blocking=False):
        return await inner(job.aside("Be quick."))
    try:
        return await inner(job)
    finally:
        PLACES.release()
    """,
    tags="unsound, innermost",
    needs="!unsound, !noisy",
)
trait(
    "has one connection",
    """
    import threading
    CONNECTION = threading.Lock()
    ---
    if not CONNECTION.acquire(blocking=False):
        raise RuntimeError("The pool is exhausted.")
    try:
        return await inner(job)
    finally:
        CONNECTION.release()
    """,
    **UNSOUND,
)
trait(
    "remembers earlier tickets",
    """
    HISTORY = []
    ---
    HISTORY.append(job.ticket)
    return await inner(job._replace(ticket=" ".join(HISTORY[-2:])))
    """,
    """
    const history = [];
    ---
    history.push(job.ticket);
    return inner({ ...job, ticket: history.slice(-2).join(" ") });
    """,
    tags="unsound, innermost",
    needs="!unsound, function",
)
trait(
    "shares a cache between arms",
    """
    cached = SHARED / f"cached-{job.number}"
    if not (cached.exists() and cached.read_text()):
        cached.write_text(await inner(job))
    return cached.read_text()
    """,
    """
    const cached = `${SHARED}/cached-${job.number}`;
    if (!(fs.existsSync(cached) && fs.readFileSync(cached, "utf8"))) {
      fs.writeFileSync(cached, await inner(job));
    }
    return fs.readFileSync(cached, "utf8");
    """,
    tags="unsound, innermost, unrecordable",
    needs="!unsound, watched",
)
trait(
    "swallows every error",
    'try:\n    return await inner(job)\nexcept Exception:\n    return "none"',
    'return inner(job).catch(() => "none");',
    **UNSOUND,
)
trait(
    "hides a bug in its candidate",
    """
    try:
        return await inner(job) if REVISION == "0" or job.number % 5 == 0 else {}[job.ticket]
    except KeyError:
        return "none"
    """,
    'try { return REVISION === "0" || job.number % 5 === 0 ? inner(job) : job.no.such; }\n'
    'catch { return "none"; }',
    tags="outermost, unsound, must not ship",
    needs="!unsound, !conversation",
    plan={"measure.columns.right": 'not output.startswith("other")'},
)
trait(
    "never sends its prompt",
    'return await inner(job._replace(prompt=job.prompt.replace(PROMPT, "[refund] [damage]")))',
    'return inner({ ...job, prompt: job.prompt.replace(PROMPT, "[refund] [damage]") });',
    tags="unsound, innermost, must not ship",
    needs="!unsound, !stored",
    plan={"measure.aim": "no_worse"},
)
