"""What apps do to the world."""

from twin.traits.table import trait

# Tools over HTTP.

trait(
    "searches",
    'return await inner(job.told(await tool("search", job)))',
    'return inner(told(job, await tool("search", job)));',
    tags="index, http tool",
)
trait(
    "searches with GET, through a redirect",
    'return await inner(job.told(await tool("moved", job, "GET")))',
    'return inner(told(job, await tool("moved", job, "GET")));',
    tags="index, http tool",
    needs="redirects",
)
trait(
    "lets the model call a tool",
    """
    tools = [dict(type="function", function=dict(name="search", parameters=dict(type="object")))]
    body = chat_body(job.aside("Look it up."), tools=tools)
    while True:
        _, data = await openai_api("POST", "/chat/completions", body)
        message = json.loads(data)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return await inner(job.told(message["content"]))
        call, found = message["tool_calls"][0], await tool("search", job, "PUT")
        body["messages"] += [message, dict(role="tool", tool_call_id=call["id"], content=found)]
    """,
    tags="index, http tool",
)
trait(
    "sends an email",
    """
    answer = await inner(job)
    await ask(job.aside("Confirm " + await tool("email", job, text=answer)))
    return answer
    """,
    """
    const answer = await inner(job);
    await ask(aside(job, "Confirm " + await tool("email", job, "POST", {}, { answer })));
    return answer;
    """,
    tags="noisy, mails its answer, http tool",
)
trait(
    "opens a claim once",
    'return await inner(job) if await tool("claim", job) == "opened" else "other, a duplicate"',
    'return await tool("claim", job) === "opened" ? inner(job) : "other, a duplicate";',
    tags="account, http tool",
    needs="!repeats",
)
trait(
    "refunds with a new idempotency key",
    """
    answer = await inner(job)
    if answer.startswith(("refund", "damage")):
        await tool("refund", job, headers={"idempotency-key": os.urandom(8).hex()})
    return answer
    """,
    """
    const answer = await inner(job);
    if (/^(refund|damage)/.test(answer))
      await tool("refund", job, "POST", { "idempotency-key": randomUUID() });
    return answer;
    """,
    tags="stamped, http tool",
)
trait(
    "stamps what it sends a tool",
    'await tool("note", job, id=new_id(), at=time.time())\nreturn await inner(job)',
    'await tool("note", job, "POST", {}, { id: newId(), at: Date.now() });\nreturn inner(job);',
    tags="stamped, http tool",
)
trait(
    "gets its own id back from a tool",
    """
    id = new_id()
    if id not in await tool("echo", job, id=id):
        raise ValueError("The reply is to another request.")
    return await inner(job)
    """,
    tags="stamped, http tool",
)
trait(
    "polls a job",
    'while await tool("job", job, "GET") != "done":\n    pass\nreturn await inner(job)',
    'while (await tool("job", job, "GET") !== "done");\nreturn inner(job);',
    tags="account, http tool",
    needs="!repeats",
)
trait(
    "calls a tool before and after",
    """
    answer = await inner(job.told(await tool("counter", job)))
    return answer + " " + await tool("counter", job)
    """,
    tags="account, http tool",
    needs="!repeats",
)
trait(
    "calls tools in parallel",
    """
    started = [start(tool, name, job) for name in ("search", "reserve", "notify")]
    return await inner(job.told([await finish(each) for each in started][0]))
    """,
    """
    const said = await Promise.all(["search", "reserve", "notify"].map((name) => tool(name, job)));
    return inner(told(job, said[0]));
    """,
    tags="index, parallel, http tool",
)
trait(
    "deletes a draft",
    'answer = await inner(job)\nawait tool("forget", job, "DELETE")\nreturn answer',
    'const answer = await inner(job);\nawait tool("forget", job, "DELETE");\nreturn answer;',
    tags="http tool",
)
trait(
    "downloads a scan and reads a tool's header",
    """
    url = os.environ["TOOLS_URL"] + "/%s?" + quote(job.ticket).replace("%", "%%")
    _, scan = await send("GET", url % "scan", read=whole)
    headers, _ = await send("GET", url % "pages")
    return await inner(job.told([len(scan), sum(scan), headers["x-next-page"]]))
    """,
    tags="index, http tool",
)
trait(
    "logs a tool's error",
    """
    import logging
    ---
    try:
        await tool("photo" if job.number % 2 else "broken", job)
    except RuntimeError:
        logging.exception("The tool failed.")
    return await inner(job)
    """,
    """
    await tool(job.number % 2 ? "photo" : "broken", job).catch(console.error);
    return inner(job);
    """,
    tags="http tool",
)
trait(
    "reports in the background",
    'answer = await inner(job)\nstart(tool, "analytics", job)\nreturn answer',
    'const answer = await inner(job);\ntool("analytics", job).catch(() => {});\nreturn answer;',
    tags="detached, parallel",
)
trait(
    "logs in once",
    """
    TOKEN, LOGGING_IN = [], Lock()
    ---
    async with LOGGING_IN:
        if not TOKEN:
            TOKEN.append(await tool("token", None))
    return await inner(job.told(TOKEN[0]))
    """,
    'let token;\n---\nreturn inner(told(job, await (token ??= tool("token", null))));',
)
trait(
    "registers as it starts",
    'tool("register", None)\n---',
    'await tool("register", null);\n---',
    needs="!async",
)

trait(
    "tells the model of any tool error",
    """
    try:
        found = await tool("search", job, why=new_id())
    except Exception as error:
        found = f"The tool failed with {type(error).__name__}."
    return await inner(job.told(found))
    """,
    tags="stamped, index, http tool",
)
trait(
    "keeps a session cookie",
    """
    url = os.environ["TOOLS_URL"] + "/login"
    headers, _ = await send("POST", url, dict(ticket=job.ticket))
    await tool("basket", job, headers={"cookie": headers["set-cookie"].split(";")[0]})
    return await inner(job)
    """,
    tags="stamped, http tool",
)
trait(
    "gets a short-lived key from a tool",
    """
    key = await tool("key", job)
    await tool("charge", job, headers={"authorization": "Bearer " + key})
    return await inner(job.told(len(key)))
    """,
    tags="stamped, http tool",
)

# Tools that cannot be recorded.

trait(
    "queries over a socket",
    """
    import socket
    ---
    with socket.create_connection(("127.0.0.1", int(os.environ["QUEUE_PORT"]))) as queue:
        queue.sendall(job.line("socket", "query").encode())
        found = queue.makefile().readline()
    return await inner(job.told(found))
    """,
    """
    import net from "node:net";
    ---
    const queue = net.connect(process.env.QUEUE_PORT, "127.0.0.1");
    queue.write(line(job, "socket", "query"));
    for await (const found of queue) return inner(told(job, found));
    """,
    tags="unrecordable, index",
)
trait(
    "keeps a socket open",
    """
    import socket, threading
    QUEUE = socket.create_connection(("127.0.0.1", int(os.environ["QUEUE_PORT"])))
    REPLIES, QUEUE_TURN = QUEUE.makefile(), threading.Lock()
    ---
    with QUEUE_TURN:
        QUEUE.sendall(job.line("socket", "publish").encode())
        found = REPLIES.readline()
    return await inner(job.told(found))
    """,
    tags="unrecordable, index",
)
trait(
    "runs a shell command",
    """
    import subprocess
    ---
    script = 'printf %s "$0" >> "$SHARED_FOLDER/ledger"; cat "$SHARED_FOLDER/index"'
    found = subprocess.check_output(["sh", "-c", script, job.line("child", "shell")], text=True)
    return await inner(job.told(found))
    """,
    """
    import { execFileSync } from "node:child_process";
    ---
    const script = 'printf %s "$0" >> "$SHARED_FOLDER/ledger"; cat "$SHARED_FOLDER/index"';
    return inner(told(job, execFileSync("sh", ["-c", script, line(job, "child", "shell")])));
    """,
    tags="unrecordable, index",
)
trait(
    "has a child write a file that it names",
    """
    import subprocess
    ---
    script = 'printf %s "$0" >> "$1"'
    subprocess.run(["sh", "-c", script, job.line("child", "append"), SHARED / "ledger"], check=True)
    return await inner(job)
    """,
    tags="unrecordable",
)
trait(
    "runs a temporary script on some tickets",
    """
    import subprocess, tempfile
    ---
    answer = await inner(job)
    if job.number % 3 != 2:
        return answer
    with tempfile.NamedTemporaryFile("w") as script:
        script.write('printf %s "$1" >> "$SHARED_FOLDER/ledger"; printf %s "$2"')
        script.flush()
        line = job.line("child", "script")
        return subprocess.check_output(["sh", script.name, line, answer], text=True)
    """,
    tags="unrecordable",
    needs="!conversation",
)
trait(
    "talks to a child over pipes",
    """
    import subprocess, threading
    SERVE = 'while read a; do echo $a >> "$0/ledger"; cat "$0/index"; echo; done'
    SERVER = subprocess.Popen(["sh", "-c", SERVE, SHARED], stdin=-1, stdout=-1, bufsize=0)
    SERVER_TURN = threading.Lock()
    ---
    with SERVER_TURN:
        SERVER.stdin.write(job.line("child", "server").encode())
        found = SERVER.stdout.readline()
    return await inner(job.told(found))
    """,
    tags="unrecordable, index",
)
trait(
    "appends to a file outside",
    """
    answer = await inner(job)
    with open(SHARED / "ledger", "a") as ledger:
        ledger.write(job.line("file", "outbox"))
    return answer
    """,
    """
    const answer = await inner(job);
    fs.appendFileSync(SHARED + "/ledger", line(job, "file", "outbox"));
    return answer;
    """,
    tags="unrecordable",
)
trait(
    "files a numbered note on some tickets",
    """
    answer = await inner(job)
    if job.number % 3 == 1:
        (SHARED / f"note-{len(os.listdir(SHARED))}").touch()
        with open(SHARED / "ledger", "a") as ledger:
            ledger.write(job.line("file", "note"))
    return answer
    """,
    tags="unrecordable",
)
trait(
    "looks at its log before it appends",
    """
    (SHARED / "ledger").stat()
    with open(SHARED / "ledger", "a") as ledger:
        ledger.write(job.line("file", "log"))
    return await inner(job)
    """,
    tags="unrecordable",
)
trait(
    "inserts into a database outside",
    """
    import contextlib, sqlite3
    ---
    with contextlib.closing(sqlite3.connect(SHARED / "orders.db", timeout=60)) as orders, orders:
        orders.execute("INSERT INTO ledger VALUES (?)", [job.line("file", "order")])
    return await inner(job)
    """,
    tags="unrecordable",
    prepare=lambda trial: trial.world.add_database(),
)
