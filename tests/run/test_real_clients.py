"""The product's promises, with the libraries that apps really use."""

import json

import pytest

from scaffolder.run.calls.pacing import ATTEMPTS
from support.commands import Started, python
from support.evals import MODEL, cases, new_is_better, prompts_sent
from support.repos import write
from support.server import Reply

CLAUDE = "claude-haiku-4-5-20251001"
MARKER = "sk-marker-51c0de77aa"
OPENAI = f"""
import openai
sync, shared = openai.OpenAI(), openai.AsyncOpenAI()
def request(question):
    messages = [{{"role": "user", "content": f"{{PROMPT}} {{question}}"}}]
    return dict(model="{MODEL}", messages=messages)
def plain(question):
    return sync.chat.completions.create(**request(question)).choices[0].message.content
def streamed(question):
    usage = {{"include_usage": True}}
    chunks = sync.chat.completions.create(**request(question), stream=True, stream_options=usage)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
async def awaited(question):
    return (await shared.chat.completions.create(**request(question))).choices[0].message.content
"""
ANTHROPIC = f"""
import anthropic
sync, shared = anthropic.Anthropic(), anthropic.AsyncAnthropic()
def request(question):
    messages = [{{"role": "user", "content": question}}]
    return dict(model="{CLAUDE}", system=PROMPT, messages=messages, max_tokens=9)
def plain(question):
    return sync.messages.create(**request(question)).content[0].text
def streamed(question):
    with sync.messages.stream(**request(question)) as stream:
        return "".join(stream.text_stream)
async def awaited(question):
    async with shared.messages.stream(**request(question)) as stream:
        return await stream.get_final_text()
"""
DSPY = f"""
import dspy
lm = dspy.LM("openai/{MODEL}", api_base=os.environ["OPENAI_BASE_URL"])
def plain(question):
    return lm(f"{{PROMPT}} {{question}}")[0]
async def awaited(question):
    return (await lm.acall(f"{{PROMPT}} {{question}}"))[0]
streamed = plain
"""
IN_EVERY_WAY = """
def answer(question):
    return [plain, streamed, awaited][int(question[1:]) % 3](question)
"""
THRICE = ("measure:\n", "measure:\n  repeats: 3\n")
CLIENTS = {
    "openai": (OPENAI, f"openai/{MODEL}"),
    "anthropic": (ANTHROPIC, f"anthropic/{CLAUDE}"),
    "dspy": (DSPY, f"openai/{MODEL}"),
}


@pytest.fixture
def make_app(make_eval, server, tmp_path):
    def make_app(library, count):
        server.key, (client, model) = MARKER, CLIENTS[library]
        plan = [THRICE, (f"openai/{MODEL}", model)]
        shop = make_eval(app=client + IN_EVERY_WAY, count=count, plan=plan)
        shop.env["SCAFFOLD_SNAPSHOTS"] = str(tmp_path / "snapshots")
        return shop

    return make_app


def right(result):
    return [arm["numbers"]["right"]["value"] for arm in result["arms"].values()]


def files_with_the_key(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if MARKER.encode() in path.read_bytes()]


@pytest.mark.parametrize("library", CLIENTS)
@pytest.mark.cold_workers
def test_every_repeat_is_one_priced_request_and_a_new_key_repeats_none(make_app, tmp_path, library):
    """The worker sees what the library's import reads. With no overlap, each arm imports once."""
    shop = make_app(library, count=4)
    first = shop.run("--concurrency", 1)
    assert (prompts_sent(first), right(first)) == ({"old": 12, "new": 12}, [0.5, 1])
    assert first["calls"]["cost"] > 0

    elsewhere = {"TERM": "vt100", "EDITOR": "ed", "SSH_TTY": "/dev/pts/7"}
    rotated = {"OPENAI_API_KEY": "sk-rotated-123456", "ANTHROPIC_API_KEY": "sk-rotated-123456"}
    assert shop.run(env=elsewhere | rotated)["sent"] == []
    assert MARKER not in first["said"]
    assert files_with_the_key(tmp_path) == []


@pytest.mark.parametrize(
    "library", [pytest.param(each, marks=pytest.mark.preloaded(each)) for each in CLIENTS]
)
def test_calls_overlap_and_a_refused_key_is_sent_once(make_app, server, tmp_path, library):
    shop = make_app(library, count=4)
    result = shop.run()
    assert (prompts_sent(result), right(result)) == ({"old": 12, "new": 12}, [0.5, 1])

    server.key = "another-key"
    refused = shop.command("--check", expect=2)
    assert "HTTP 401" in refused.stderr
    assert len(server.requests) == 24 + 1
    assert MARKER not in result["said"] + refused.stdout + refused.stderr
    assert files_with_the_key(tmp_path) == []


@pytest.mark.preloaded("openai")
def test_the_sdks_retries_and_ours_are_bounded_together(make_eval, server):
    outage = Reply(status=500, headers={"retry-after-ms": "1"})
    server.respond = lambda request: outage if request.text == "new q1" else new_is_better(request)
    result = make_eval(app=OPENAI + "answer = awaited", count=3).run()
    assert result["arms"]["candidate"]["errors"] == 1
    assert result["sent"].count("new q1") == ATTEMPTS + 2, "ours, and then the SDK's two retries"


def test_evaluate_works_inside_a_running_event_loop(make_eval):
    shop = make_eval(count=2)
    script = """
import asyncio, scaffolder
from experiment import experiment

async def main():
    print(scaffolder.evaluate(experiment).run.calls.made)

asyncio.run(main())
"""
    assert python("-c", script, cwd=shop.folder, env=shop.env, expect=0).stdout == "4\n"


def test_a_console_that_knows_only_ascii_gets_a_verdict(make_eval):
    shop = make_eval(count=2, plan=[("name: right", "name: Δ 正解")])
    write(
        shop.folder, {"cases.csv": cases(range(2)).replace("\nc", "\n事例").replace(",q1", ",問q1")}
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shop.command("--check", env=ascii_only, expect=0)
    assert "1 of 2" in shop.command(env=ascii_only, expect=0).stdout
    assert "Δ 正解" in shop.run(env=ascii_only)["arms"]["baseline"]["numbers"]
    report = next(shop.folder.rglob("*.html"))
    assert "正解" in report.read_text(encoding="utf-8")


def test_the_shells_folder_changes_nothing(make_eval, server, tmp_path):
    shop = make_eval(count=4)
    runs = [
        Started(shop.folder / "run_eval.py", "--json", cwd=folder, env=shop.env).communicate()
        for folder in (shop.root, shop.folder, tmp_path)
    ]
    first, *others = (json.loads(printed)["comparisons"] for printed, _ in runs)
    assert others == [first, first]
    assert len(server.requests) == 8
