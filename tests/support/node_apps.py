"""A small Node app that calls a scripted model server: as a function, a command or a service."""

from support.evals import MODEL

CLIENT = f"""
import {{ readFileSync }} from "node:fs";
export const prompt = readFileSync(process.env.PROMPT_FILE ?? "shop/prompt.txt", "utf8");
export function send(question, more, base = process.env.OPENAI_BASE_URL) {{
  const messages = [{{ role: "user", content: `${{prompt}} ${{question}}` }}];
  return fetch(`${{base}}/chat/completions`, {{
    method: "POST",
    headers: {{ authorization: `Bearer ${{process.env.OPENAI_API_KEY}}` }},
    body: JSON.stringify({{ model: "{MODEL}", messages, ...more }}),
  }});
}}
export const ask = async (...given) =>
  (await (await send(...given)).json()).choices[0].message.content;
"""
# `fetch` doubles the time that a process takes, and a command starts one for each call.
_PLAIN_ASK = f"""
import {{ request }} from "node:http";
import {{ json }} from "node:stream/consumers";
export const ask = (question, more, base = process.env.OPENAI_BASE_URL) =>
  new Promise((resolve, reject) => {{
    const messages = [{{ role: "user", content: `${{prompt}} ${{question}}` }}];
    const headers = {{ authorization: `Bearer ${{process.env.OPENAI_API_KEY}}` }};
    request(`${{base}}/chat/completions`, {{ method: "POST", headers }}, resolve)
      .on("error", reject)
      .end(JSON.stringify({{ model: "{MODEL}", messages, ...more }}));
  }}).then(json).then((reply) => reply.choices[0].message.content);
"""
ANSWER = "console.error('asked', question); return ask(question);"
COMMAND = """
import { answer } from "./app.mjs";
import { json } from "node:stream/consumers";
console.log(await answer(await json(process.stdin)));
"""
SERVICE = """
import { answer } from "./app.mjs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
createServer(async (request, response) => {
  if (request.url !== "/ask") return response.writeHead(404).end("no such page");
  response.end(await answer(await json(request)));
}).listen(process.argv[2], "127.0.0.1");
"""
CALLED_BY = {
    "function": "entry_point: app.mjs:answer",
    "command": "command: node command.mjs",
    "service": "service: {start: 'node service.mjs {port}', post: /ask}",
}


def node_eval(make_eval, kind="function", body=ANSWER, *, top="", count=6, files=None):
    app = f"""import {{ ask, send }} from "./client.mjs";\n{top}
        export async function answer({{ question }}) {{ {body} }}"""
    is_function = CALLED_BY.get(kind, kind).startswith("entry_point")
    client = CLIENT if is_function else CLIENT.partition("export const ask")[0] + _PLAIN_ASK
    sources = {"client.mjs": client, "command.mjs": COMMAND, "service.mjs": SERVICE}
    plan = [("entry_point: shop.app:answer", CALLED_BY.get(kind, kind))]
    files = {"app.mjs": app, "README.md": "Shop", **sources, **(files or {})}
    return make_eval(count=count, files=files, plan=plan)
