"""A prompt with no app, through DSPy to a scripted server."""

import base64
import json

import pytest

from support.commands import scaffold
from support.evals import MODEL, PLAN, cases
from support.repos import commit, write

CHAT = PLAN.replace(
    "  entry_point: shop.app:answer\n  files: [shop/prompt.txt]\n", "  chat: CHAT\n"
)


@pytest.fixture
def run(tmp_path, server):
    commit(tmp_path, {"prompt.md": "old"})
    write(tmp_path, {"prompt.md": "\ufeffnew\r\n", "evals/shop/cases.csv": cases(range(20))})

    def run(chat, *edits, arguments=(), env=None):
        plan = CHAT.replace("CHAT", chat)
        for old, new in edits:
            plan = plan.replace(old, new)
        write(tmp_path, {"evals/shop/plan.yaml": plan})
        server.requests.clear()
        done = scaffold("run", "--json", *arguments, cwd=tmp_path, env=env or server.env())
        assert "verdict" in done.stdout, done.stdout + done.stderr
        return json.loads(done.stdout) | {"said": done.stderr}

    return run


def test_each_arm_sends_its_own_prompt_and_only_a_change_is_paid_for(run, server, tmp_path):
    chat = "{system: prompt.md, user: question, options: {temperature: %s}, base_url_env: AT}"
    env = {"AT": server.url, "OPENAI_API_KEY": "test-key"}
    assert run(chat % 0, env=env)["comparisons"]["candidate"]["verdict"] == "better"
    assert {json.dumps(each.body["messages"]) for each in server.requests} == {
        json.dumps([{"role": "system", "content": prompt}, {"role": "user", "content": f"q{n}"}])
        for prompt in ("old", "new")
        for n in range(20)
    }
    assert "again" not in run(chat % 0, env=env)["said"]
    write(tmp_path, {"README.md": "Words."})
    assert run(chat % 0, env=env)["comparisons"]["candidate"]["verdict"] == "better"
    assert server.requests == []
    run(chat % 0.5, env=env)
    assert [each.body["temperature"] for each in server.requests] == [0.5] * 40


@pytest.mark.preloaded("dspy")
def test_each_arm_calls_its_own_model(run, server):
    other = "claude-haiku-4-5-20251001"
    run(
        "{system: prompt.md, user: question}",
        ("07-18}", "07-18, baseline: openai/gpt-4o-2024-08-06}"),
        ("  baseline: main", f"  baseline: main\n  variants: {{b: {{model: anthropic/{other}}}}}"),
    )
    sent = {(each.model, each.text.split()[0]) for each in server.requests}
    assert sent == {("gpt-4o-2024-08-06", "old"), (MODEL, "new"), (other, "new")}


@pytest.mark.preloaded("dspy")
def test_images_and_pdfs_go_with_the_users_message(run, server, tmp_path):
    files = {"a.png": b"\x89PNG\r\n\x1a\nimage", "b.pdf": b"%PDF-1.4 text"}
    rows = "".join(f"c{n},q{n},a{n},@{name}\n" for n, name in enumerate(files))
    write(tmp_path / "evals/shop", files | {"cases.csv": f"id,question,answer,scan\n{rows}"})
    server.respond = lambda request: "a0"
    run(
        "{system: prompt.md, user: 'Read it. {{question}}', options: {model_type: responses}}",
        ("[question]", "[question, scan]\n  types: {scan: bytes}"),
    )
    for n, data in enumerate(files.values()):
        sent = [each.raw for each in server.requests if f"Read it. q{n}".encode() in each.raw]
        assert [base64.b64encode(data) in raw for raw in sent] == [True, True]


@pytest.mark.preloaded("dspy")
def test_a_file_of_messages_is_sent_as_its_turns_and_thinking_is_not_scored(run, server, tmp_path):
    def listing(prompt):
        return json.dumps([["system", prompt], ["human", "{question}"]])

    commit(tmp_path, {"chat.json": listing("old")})
    write(tmp_path, {"chat.json": listing("new")})
    answer = server.respond
    server.respond = lambda request: f"<think>Not a0.</think>\n\n{answer(request)}"
    assert run("{user: chat.json}")["comparisons"]["candidate"]["verdict"] == "better"
    roles = {tuple(turn["role"] for turn in each.body["messages"]) for each in server.requests}
    assert roles == {("system", "user")}
