"""Every kind of app holds a conversation. The user follows a script here, which needs no model."""

import json
import shutil

import pytest

from support.commands import scaffold
from support.evals import MODEL

NEEDS_NODE = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
NODE = {
    "app.mjs": f"""
        import {{ readFileSync }} from "node:fs";
        export async function ask(content) {{
          const response = await fetch(`${{process.env.OPENAI_BASE_URL}}/chat/completions`, {{
            method: "POST",
            body: JSON.stringify({{ model: "{MODEL}", messages: [{{ role: "user", content }}] }}),
          }});
          return (await response.json()).choices[0].message.content;
        }}
        const prompt = readFileSync("shop/prompt.txt", "utf8");
        export const answer = ({{ messages, ...others }}) =>
          ask([prompt, ...messages.map((each) => each.content), ...Object.keys(others)].join("|"));
    """,
    "command.mjs": """
        import { answer } from "./app.mjs";
        import { json } from "node:stream/consumers";
        console.log(await answer(await json(process.stdin)));
    """,
    "service.mjs": """
        import { answer } from "./app.mjs";
        import { createServer } from "node:http";
        import { json } from "node:stream/consumers";
        createServer(async (request, response) => {
          response.end(JSON.stringify({ reply: await answer(await json(request)) }));
        }).listen(process.argv[2], "127.0.0.1");
    """,
}
ASYNC_STREAM = """
import asyncio
async def answer(messages):
    text = await asyncio.to_thread(ask, "|".join([PROMPT, *(x["content"] for x in messages)]))
    for letter in text:
        yield letter
"""
WITH_SCRATCH = """
def call(entry, messages, scratch):
    (scratch / str(len(messages))).touch()
    assert len(list(scratch.iterdir())) == (len(messages) + 1) // 2
    return {"role": "assistant", "content": entry(messages)}
"""
KINDS = {
    "async stream": {"app": ASYNC_STREAM},
    "adapter": {"more": "adapter: adapter:call", "files": {"evals/shop/adapter.py": WITH_SCRATCH}},
    "node": {"more": "entry_point: app.mjs:answer", "files": NODE},
    "command": {"more": "command: node command.mjs", "files": NODE},
    "service": {"more": "service: {start: 'node service.mjs {port}', post: /}", "files": NODE},
}


def said(last):
    texts = ["Hello from 1", "Which order?", "order 1", last]
    return [{"role": ("user", "assistant")[n % 2], "content": x} for n, x in enumerate(texts)]


@pytest.mark.parametrize(
    "kind",
    [pytest.param(x, marks=[NEEDS_NODE] * (y.get("files") is NODE)) for x, y in KINDS.items()],
)
def test_each_arm_goes_on_from_its_own_replies(make_talks, kind):
    talks = make_talks(user=False, count=2, **KINDS[kind])
    result = talks.run()
    rows = talks.rows()
    assert json.loads(rows["baseline", "c1"]["output"]) == said("Sorry.")
    assert json.loads(rows["candidate", "c1"]["output"]) == said("Refunded.")
    assert "new|Hello from 1|Which order?|order 1" in result["sent"]
    assert len(result["sent"]) == 8


AGENT = """
class Agent:
    def __init__(self, database):
        self.database, self.said = database, [PROMPT]

    def chat(self, text):
        self.said.append(text)
        reply = ask("|".join(self.said))
        self.database["refunds"] += reply == "Refunded."
        return reply
"""
DRIVER = f"""
import json, os, urllib.request

def own(text):
    body = {{"model": "{MODEL}", "messages": [{{"role": "user", "content": "aside " + text}}]}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(url, json.dumps(body).encode()).read()

def call(entry, user):
    database = {{"refunds": 0}}
    agent, reply = entry(database), "Welcome."
    while (message := user(reply)) is not None:
        own(message)
        reply = agent.chat(message)
    own("at the end")
    return database
"""
NODE_DRIVER = """
import { ask } from "../../app.mjs";
export async function call(entry, inputs, { user }) {
  const messages = [];
  for (let content, reply = "Welcome."; (content = await user(reply)) !== null; ) {
    await ask(`aside ${content}`);
    messages.push({ role: "user", content });
    reply = await entry({ messages, ...inputs });
    messages.refunds = Number(reply === "Refunded.");
  }
  await ask("aside at the end");
  return { refunds: messages.refunds };
}
"""
DRIVERS = [
    pytest.param("shop.app:Agent", "adapter:call", id="python"),
    pytest.param("app.mjs:answer", "call.mjs:call", id="node", marks=NEEDS_NODE),
]


@pytest.mark.parametrize(("entry", "adapter"), DRIVERS)
def test_an_adapter_drives_the_talk_and_its_own_requests_are_not_the_apps(
    make_talks, entry, adapter
):
    talks = make_talks(
        user=False,
        count=6,
        app=AGENT,
        files={**NODE, "evals/shop/adapter.py": DRIVER, "evals/shop/call.mjs": NODE_DRIVER},
        more=f"entry_point: {entry}\n  adapter: {adapter}",
        columns="output.refunds == 1\n    spent: tokens\n    first: trace.conversation[0].content",
    )
    result = talks.run("--concurrency", "4")
    rows = talks.rows()
    old, new = rows["baseline", "c1"], rows["candidate", "c1"]
    assert [json.loads(row["output"]) for row in (old, new)] == [{"refunds": 0}, {"refunds": 1}]
    assert (new["spent"], new["first"], new["trace.steps"]) == ("30", "Welcome.", "2")
    assert "aside" not in new["trace.messages"]
    assert sum(text.startswith("aside") for text in result["sent"]) == 6 * 3
    assert "disturb" not in result["said"]


def test_an_app_that_remembers_other_conversations_gets_no_verdict(make_talks):
    app = """
    HISTORY = []
    def answer(messages):
        HISTORY.append(messages[-1]["content"])
        return ask("|".join([PROMPT, *HISTORY]))
    """
    done = make_talks(user=False, count=6, app=app).command()
    assert "held an earlier case's input" in " ".join((done.stdout + done.stderr).split())
    assert done.returncode != 0


def test_a_crash_in_one_conversation_fails_only_that_one(make_talks):
    app = """
    def answer(messages):
        if messages[-1]["content"] == "order 3":
            os._exit(1)
        return ask("|".join([PROMPT, *(each["content"] for each in messages)]))
    """
    talks = make_talks(user=False, count=5, app=app)
    talks.run("--concurrency", "4")
    rows = talks.rows()
    assert {id for (_, id), row in rows.items() if row["error"]} == {"c3"}
    assert all(len(json.loads(row["output"])) == 4 for row in rows.values() if not row["error"])


def test_the_preflight_gets_every_arm_as_far_as_its_model(make_talks):
    done = make_talks(user=False, count=2).command("--check", expect=0)
    assert "gets as far as its first model request" in done.stdout


def test_try_shows_where_the_arms_part(make_talks):
    talks = make_talks(user=False, count=2)
    shown = scaffold("try", "--case", "c1", cwd=talks.root, env=talks.env, expect=0).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines.count("assistant: Which order?") == 1
    assert "they part assistant: Sorry. | assistant: Refunded." in lines
