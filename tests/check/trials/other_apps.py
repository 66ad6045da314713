import json

from check.harness import cases, fails, passes

PROMPT = "router/routes.md"
OTHER = {"prompts.entry_point": None, "models.under_test.factory": None}
ROUTE = "export async function route({ message }: { message: string }) {}\n"
IGNORED = {".gitignore": "dist/\nbin/\n"}


def script(entry="src/a.ts:route", **more):
    return OTHER | {"prompts.entry_point": entry} | {f"prompts.{k}": v for k, v in more.items()}


def way(**keys):
    return OTHER | {f"prompts.{key}": value for key, value in keys.items()}


def chat(user="message", **more):
    return way(chat=f"{{system: {PROMPT}, user: {user}}}", files=None) | more


def source(text):
    return {"committed": {"src/a.ts": text}}


def prompt(text):
    return {"app": {PROMPT: text}}


def front(matter):
    return prompt(f"---\n{matter}\n---\nRoute it.")


def talks(last="user", first="user", cut=None):
    def cell(n):
        text = json.dumps([{"role": role, "content": f"t{n}"} for role in (first, "user", last)])
        return '"' + text[: -1 if n == cut else None].replace('"', '""') + '"'

    return {"files": {"cases.csv": cases(message=cell)}}


TURNS = '[{"role": "user", "content": "{{message}}"}]'
HOT = {PROMPT: "---\nmodel: a\nconfig: {temperature: 1}\n---\nRoute it."}
TWO_INPUTS = {"data.inputs": "[message, product]"}
SERVICE = "{start: 'PORT={port} sh serve.sh', post: route}"

TRIALS = [
    fails("missing-key", "no way to call the app", OTHER, says="`command`, `service` or `chat`"),
    fails("missing-key", "no prompt files", {"prompts.files": None}, says="`prompts.files`"),
    fails("invalid-value", "two kinds of app", {"prompts.command": "cat"}, at="cat"),
    fails(
        "invalid-value", "a whole address", way(service="{start: cat, post: 'http://localhost/a'}")
    ),
    fails("invalid-value", "a chat with no prompt", way(chat="{user: message}"), says="`system`"),
    fails("import-path", "a script with no export", script("src/a.ts"), says="src/a.ts:name"),
    passes("entry-point-missing", "a script", script(), **source(ROUTE)),
    passes("script-missing", "an export", script(), **source(ROUTE)),
    fails("script-missing", "a typo", script("src/b.ts:route"), says="src/a.ts", **source(ROUTE)),
    fails(
        "script-missing",
        "no adapter's file",
        script(adapter="call.mjs:call"),
        says="beside the plan",
        **source(ROUTE),
    ),
    fails(
        "script-missing", "a new file", script(), says="in the baseline", app={"src/a.ts": ROUTE}
    ),
    fails(
        "script-missing",
        "a built file with no build",
        script("dist/a.js:route"),
        says="prompts.build",
        committed=IGNORED,
        app={"dist/a.js": ROUTE},
    ),
    passes(
        "script-missing", "a built file", script("dist/a.js:route", build="sh"), committed=IGNORED
    ),
    fails("script-missing", "a source that no build makes", script(build="sh")),
    passes("command-inputs-misfit", "an argument", way(command="{run: 'echo {{message}}'}")),
    passes("command-inputs-misfit", "plain text", way(command="{run: cat, stdin: text}")),
    fails(
        "command-inputs-misfit", "a typo", way(command="{run: 'echo {{mesage}}'}"), says="`message`"
    ),
    fails(
        "command-inputs-misfit",
        "an input as code",
        way(command="{run: 'sh -c \"echo {{message}}\"'}"),
        says="could be run",
    ),
    fails("command-braces-sent", "one line", way(command="echo {{message}}"), says="run:"),
    passes("command-braces-sent", "another tool's braces", way(command="echo {{other}}")),
    fails("missing-key", "nothing to run", way(command="{stdin: text}"), says="command.run"),
    passes("command-missing", "a service", way(service=SERVICE), committed={"serve.sh": ""}),
    fails(
        "command-missing",
        "a new script",
        way(service=SERVICE),
        says="baseline",
        app={"serve.sh": ""},
    ),
    fails("command-missing", "no such program", way(command="no-such-tool -x"), says="PATH"),
    fails("command-missing", "an open quote", way(command="sh 'a"), says="quote"),
    fails(
        "command-missing", "no x bit", way(command="./a.sh"), says="chmod", committed={"a.sh": ""}
    ),
    fails(
        "command-missing",
        "a shared binary",
        way(command="bin/a"),
        says="ignores",
        committed=IGNORED,
    ),
    fails(
        "command-missing",
        "a virtual environment's program",
        way(command="env/bin/tool"),
        says="activate it",
        committed={".gitignore": "env/\n"},
        app={"env/pyvenv.cfg": "", "env/bin/tool": ""},
    ),
    passes("command-missing", "a built binary", way(command="./bin/a", build="sh -c true")),
    passes("command-missing", "another folder", way(command="cd api && ./run")),
    fails(
        "command-missing",
        "an npm script",
        way(command="cat", build="npm run biuld"),
        says="`build`",
        committed={"package.json": '{"scripts": {"build": "tsc"}}'},
    ),
    fails(
        "key-misfits-app",
        "an adapter",
        way(command="cat", adapter="adapter:call"),
        at="adapter:call",
    ),
    fails(
        "key-misfits-app",
        "a Python adapter for a script",
        script(adapter="adapter:call"),
        says="call.mjs",
        **source(ROUTE),
    ),
    fails("key-misfits-app", "a build for a chat", chat(**{"prompts.build": "sh"})),
    passes("key-misfits-app", "a build for a command", way(command="cat", build="sh")),
    passes("chat-file-unreadable", "UTF-16", chat(), **prompt("Route it.".encode("utf-16"))),
    fails("chat-file-unreadable", "Latin-1", chat(), says="UTF-8", **prompt(b"Caf\xe9")),
    fails(
        "chat-file-unreadable",
        "a new file",
        chat("u.md"),
        says="baseline",
        app={"u.md": "{{message}}"},
    ),
    fails("prompt-file-missing", "a chat's file", chat("u.md"), says="u.md"),
    passes(
        "chat-inputs-misfit", "a placeholder", chat(**TWO_INPUTS), **prompt("On {{ product }}.")
    ),
    passes(
        "chat-inputs-misfit", "an inline message", chat("'{{product}}: {{message}}.'", **TWO_INPUTS)
    ),
    fails("chat-inputs-misfit", "a wrong input", chat("mesage"), at="mesage", says="`message`"),
    fails("chat-inputs-misfit", "an unused input", chat(**TWO_INPUTS), says="never reaches"),
    fails(
        "chat-inputs-misfit", "a typo", chat(**TWO_INPUTS), says="`product`", **prompt("{prodct}")
    ),
    fails(
        "chat-inputs-misfit",
        "a shell's",
        chat(**TWO_INPUTS),
        says="`$product`",
        **prompt("On $product."),
    ),
    fails("chat-inputs-misfit", "a loop", chat(), **prompt("{% for x in y %}")),
    fails("chat-inputs-misfit", "a filter", chat(), **prompt("{{ message | upper }}")),
    fails(
        "chat-braces-sent", "a word in braces", chat(), says="{today}", **prompt("It is {today}.")
    ),
    fails("chat-braces-sent", "doubled braces", chat(), **prompt('Reply as {{"route": 1}}.')),
    fails("chat-file-unreadable", "a user's turn", chat(), says="as `user`", **prompt(TURNS)),
    fails(
        "chat-inputs-misfit",
        "a dollar sign before a number",
        chat(**TWO_INPUTS),
        says="${{product}}",
        files={"cases.csv": cases(product=str)},
        **prompt("It costs ${product}."),
    ),
    passes("chat-inputs-misfit", "JavaScript's", chat(**TWO_INPUTS), **prompt("On ${product}.")),
    fails(
        "chat-settings-differ",
        "a temperature",
        chat(),
        says="`temperature`",
        **front("temperature: 1"),
    ),
    fails("chat-settings-differ", "a model", chat(), says="`baseline`", **front("model: b")),
    passes(
        "chat-settings-differ",
        "a model that the plan names",
        chat(**{"models.under_test.baseline": "openai/gpt-4o-2024-08-06"}),
        **front("model: b"),
    ),
    passes("chat-settings-differ", "a version", chat(), **front("version: 2")),
    fails("chat-settings-unused", "a temperature", chat(), says="`temperature`", committed=HOT),
    passes(
        "chat-settings-unused",
        "an option",
        chat("message, options: {temperature: 1}"),
        committed=HOT,
    ),
    fails("chat-conversation-broken", "a cut cell", chat(), at="cases.csv:3", **talks(cut=1)),
    passes("chat-conversation-broken", "whole cells", chat(), **talks()),
    fails(
        "chat-turns-left-out", "an unread answer", chat(), says="[-1].content", **talks("assistant")
    ),
    fails(
        "chat-turns-left-out",
        "a prompt in each case",
        chat(),
        says="differ",
        **talks(first="system"),
    ),
    passes(
        "chat-turns-left-out",
        "an answer that a column reads",
        chat(**{"measure.columns.correct": "output == json(case.message)[-1].content"}),
        **talks("assistant"),
    ),
    passes("chat-braces-sent", "JSON", chat(), **prompt('Reply as {"route": {"a": 1}}.')),
    passes(
        "model-not-in-app", "a chat", chat(**{"models.under_test.id": "openai/gpt-4.1-2025-04-14"})
    ),
    passes(
        "arms-identical",
        "another model for a chat",
        chat(**{"prompts.variants.big.model": "o/b-1"}),
    ),
    fails(
        "libraries-not-pinned",
        "another Node package",
        script(),
        committed={"src/a.ts": ROUTE, "package.json": '{"dependencies": {"openai": "4"}}'},
        app={"package.json": '{"dependencies": {"openai": "5"}}'},
    ),
]
