"""Apps that a user talks to. The plain run calls `converse`, which plays that user by hand."""

from twin.traits.table import trait
from twin.world import USER_MODEL

PYTHON = """
def heard(messages):
    return " ".join(each["content"] for each in messages if each["role"] == "user")
async def converse(goal):
    messages = []
    while (said := await next_message(goal, messages)) != "[END]":
        messages.append(dict(role="user", content=said))
        messages.append(dict(role="assistant", content=await sort(messages)))
    return " / ".join(each["content"] for each in messages[1:])
async def next_message(goal, messages):
    %s
---"""
NODE = """
heard = (messages) => messages.filter((x) => x.role === "user").map((x) => x.content).join(" ");
export async function converse({ ticket: goal }) {
  const messages = [];
  for (let content; (content = await nextMessage(goal, messages)) !== "[END]"; ) {
    messages.push({ role: "user", content });
    messages.push({ role: "assistant", content: await sort({ ticket: messages }) });
  }
  return messages.slice(1).map((each) => each.content).join(" / ");
}
async function nextMessage(goal, said) {
  %s
}
---"""


def talk(name, python, node, user, **plan):
    plan |= {
        "prompts.conversation": {"input": "ticket", **user},
        "data.inputs": [],
        "measure.columns.right": "output[1].content.startswith(case.expected)",
    }
    trait(name, PYTHON % python, NODE % node, tags="conversation", needs="!conversation", plan=plan)


talk(
    "talks with a simulated user",
    f"""messages = [dict(content=goal), dict(content="Hello."), *messages]
    body = dict(model="{USER_MODEL}", messages=messages)
    return text_of(json.loads((await openai_api("POST", "/chat/completions", body))[1]))""",
    f"""const messages = [{{ content: goal }}, {{ content: "Hello." }}, ...said];
  const url = process.env.OPENAI_BASE_URL + "/chat/completions";
  const text = await send("POST", url, {{ model: "{USER_MODEL}", messages }});
  return JSON.parse(text).choices[0].message.content;""",
    {"goal": "ticket"},
    **{"models.user.id": f"openai/{USER_MODEL}"},
)
talk(
    "talks with a scripted user",
    'return [goal, "Are you sure?", "[END]"][len(messages) // 2]',
    'return [goal, "Are you sure?", "[END]"][said.length / 2];',
    {"turns": "turns"},
)
trait(
    "has an adapter that drives the talk",
    "",
    needs="conversation, function, !async",
    plan={"prompts.adapter": "driver:call"},
    files={
        "evals/desk/driver.py": """
def call(entry, user):
    messages, reply = [], None
    while (said := user(reply)) is not None:
        messages.append({"role": "user", "content": said})
        messages.append({"role": "assistant", "content": (reply := entry(messages))})
    return messages
"""
    },
)
