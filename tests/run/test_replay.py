"""No request is paid for twice, and what is stored of requests stays on the machine."""

import json
import random
import sqlite3
import zlib
from pathlib import Path

import pytest

from scaffolder.models.exchange import Exchange, Response
from scaffolder.store.responses import Responses, request_key
from scaffolder.store.stored_tables import stored_table
from scaffolder.store.traces import Trace, Traces
from support.evals import CLIENT, new_is_better, prompts_sent
from support.repos import commit, write

TWO_STEPS = """
def answer(question):
    print("working on", question)
    ask(f"translate {question}")
    return ask(f"{PROMPT} {question}")
"""


def test_an_edit_pays_only_from_its_step_on_and_other_changes_pay_nothing(make_eval):
    shop = make_eval(app=TWO_STEPS, count=5)
    first = shop.run()
    assert prompts_sent(first) == {"translate": 5, "old": 5, "new": 5}
    write(shop.root, {"shop/prompt.txt": "newer"})
    assert prompts_sent(shop.run()) == {"newer": 5}
    write(shop.root, {"shop/prompt.txt": "new", "shop/client.py": CLIENT + "# More"})
    assert "5 have recorded responses" in shop.command("--dry-run", expect=0).stdout
    free = shop.run("--max-calls", 0, "--max-cost", 0, expect=0)
    now, then = (each["comparisons"]["candidate"]["numbers"] for each in (free, first))
    assert (free["sent"], now) == ([], then)
    assert "5 of 5 calls (5 replayed)" in free["said"]
    calls = free["calls"]
    assert (calls["made"], calls["requests_replayed"], calls["cost"]) == (0, 10, 0)
    table = stored_table(shop.folder)
    assert set(table.column("candidate", "tokens")) == {30}, "a row costs what it would live"
    trace = table.arms["candidate"].rows[0].trace
    sent = [json.loads(each.request)["messages"][0]["content"] for each in trace.exchanges]
    assert (sent, trace.log.strip()) == (["translate q0", "new q0"], "working on q0")


def test_a_readme_edit_is_unchanged_on_the_cache_that_ci_keeps(make_eval):
    shop = make_eval(count=5)
    commit(shop.root, {})
    shop.run()
    for file in shop.folder.glob(".scaffold/traces.sqlite*"):
        file.unlink()
    write(shop.root, {"README.md": "More."})
    result = shop.run("--require-ship", expect=0)
    assert (result["sent"], result["comparisons"]["candidate"]["verdict"]) == ([], "unchanged")


def test_the_same_request_twice_in_a_row_is_two_draws_and_a_failure_is_none(make_eval, server):
    draws = iter(range(100))
    server.respond = lambda request: str(next(draws))
    shop = make_eval(app="def answer(question): return [ask(PROMPT), ask(PROMPT)]", count=1)
    shop.run()
    first = stored_table(shop.folder).baseline.rows[0].output
    write(shop.root, {"shop/prompt.txt": "old", "shop/client.py": CLIENT + "# More"})
    assert shop.run()["sent"] == []
    assert stored_table(shop.folder).arms["candidate"].rows[0].output == first
    assert len(set(first)) == 2


def test_a_scorers_requests_are_recorded_counted_and_capped(make_eval, server):
    server.respond = new_is_better
    shop = make_eval(count=4)
    scorer = "def same(case, output): return ask('check ' + output + case['question']) == output"
    write(shop.folder, {"scorers.py": f"{CLIENT}\n{scorer}"})
    shop.replan(("output == case.answer", '{function: "scorers:same", type: bool}'))
    assert len(shop.run("--max-calls", 10, expect=3)["sent"]) == 10
    assert prompts_sent(shop.run()) == {"check": 4}, "equal outputs are checked once"
    assert shop.run("--max-cost", 0, expect=0)["calls"]["requests_replayed"] == 8


def test_a_response_that_repeats_its_prompt_can_be_read_only_with_that_request(tmp_path):
    responses, prompt = Responses(tmp_path), random.Random(0).randbytes(300).hex().encode()
    key = request_key("row", 0, prompt.decode())
    recording = Response(200, [("X-Echo", prompt.decode())], prompt, 0.2, created=1.0, answered="m")
    responses.add(key, "row", recording)
    assert responses.find(key) == recording._replace(arrivals=[])
    assert responses.find(request_key("row", 1, prompt.decode())) is None
    [(stored, details)] = sqlite3.connect(tmp_path / ".scaffold/responses.sqlite").execute(
        "SELECT body, details FROM responses"
    )
    with pytest.raises(zlib.error):
        zlib.decompress(stored)
    assert prompt not in details


def test_requests_come_back_whole_and_a_shared_template_is_stored_once(tmp_path):
    chance, traces = random.Random(1), Traces(tmp_path)
    before, after = ("\\n".join(chance.randbytes(30).hex() for _ in range(160)) for _ in "12")
    bodies = [f'{{"role":"system","content":"{before} {n} {after}"}}'.encode() for n in range(200)]
    bodies += [chance.randbytes(chance.randrange(6000)) for _ in range(20)]
    ids = [traces.add(Trace([Exchange("url", body, "m", "generation", b"k")])) for body in bodies]
    traces.commit()
    assert [Traces(tmp_path).read(id).exchanges[0].request for id in ids] == bodies
    stored = sum(map(len, map(Path.read_bytes, tmp_path.glob(".scaffold/traces.sqlite*"))))
    assert stored < sum(map(len, bodies)) / 4
