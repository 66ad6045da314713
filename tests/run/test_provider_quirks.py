"""Prompt caches, background jobs, WebSockets and code agents, through whole runs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from scaffolder.store.stored_tables import stored_table
from support.evals import MODEL, new_is_better
from support.repos import write
from support.server import Reply

CORRECT = "correct: output == case.answer"


def test_rows_cost_the_same_whoever_was_cached_and_the_bill_is_what_was_paid(make_eval, server):
    def respond(request):
        cached = 800 * request.text.startswith("new")
        return Reply(new_is_better(request), input_tokens=1000, cached_tokens=cached)

    server.respond = respond
    shop = make_eval(count=4)
    result, table = shop.run(), stored_table(shop.folder)
    each = (1000 * 0.15 + 5 * 0.6) / 1e6
    assert [*table.column("baseline", "cost"), *table.column("candidate", "cost")] == [
        pytest.approx(each)
    ] * 8
    assert result["calls"]["cost"] == pytest.approx(8 * each - 4 * 800 * 0.075 / 1e6)


BACKGROUND = f"""
import json, urllib.request

def fetch(path, body=None):
    with urllib.request.urlopen(os.environ["JOBS_URL"] + path, body) as response:
        return json.load(response)

def answer(question):
    asked = {{"model": "{MODEL}", "input": f"{{PROMPT}} {{question}}", "background": True}}
    job = fetch("/v1/responses", json.dumps(asked).encode())
    while job["status"] == "queued":
        job = fetch("/v1/responses/" + job["id"])
    return job["output"][0]["content"][0]["text"] if job["output"] else "nothing"
"""


@pytest.fixture
def jobs():
    """A provider whose jobs end at the first poll. The first for each input in `fails` fails."""
    done, ids = {}, count()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
            job = {"id": f"resp_{next(ids)}", "model": MODEL, "output": []}
            text = {"type": "output_text", "text": "a" + asked.rpartition("q")[2]}
            end = {"status": "completed", "usage": {"input_tokens": 1000, "output_tokens": 100}}
            end["output"] = [{"type": "message", "role": "assistant", "content": [text]}]
            if asked in listener.fails:
                listener.fails.remove(asked)
                end = {"status": "failed", "error": {"code": "server_error"}}
            done[job["id"]] = job | end
            self.reply({**job, "status": "queued"})

        def do_GET(self):
            self.reply(done[self.path.rpartition("/")[2]])

        def reply(self, document):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.fails, listener.done = set(), done
        listener.env = {"JOBS_URL": f"http://127.0.0.1:{listener.server_port}"}
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        yield listener
        listener.shutdown()


def test_a_background_job_is_billed_when_it_ends_and_keeps_a_cap(make_eval, jobs):
    shop = make_eval(count=4, app=BACKGROUND)
    each = (1000 * 0.15 + 100 * 0.6) / 1e6
    result = shop.run("--max-cost", 0.02, env=jobs.env)
    assert result["calls"]["cost"] == pytest.approx(8 * each)
    assert list(stored_table(shop.folder).column("candidate", "tokens")) == [1100] * 4


def test_a_background_job_that_fails_is_asked_for_again(make_eval, jobs):
    jobs.fails.add("old q1")
    result = make_eval(count=4, app=BACKGROUND).run(env=jobs.env)
    assert [arm["numbers"]["right"]["value"] for arm in result["arms"].values()] == [1, 1]
    assert len(jobs.done) == 9


SOCKET = """
import socket
from urllib.parse import urlsplit

def answer(question):
    address = urlsplit(os.environ["OPENAI_BASE_URL"])
    socket.create_connection((address.hostname, address.port)).close()
    return ask(f"{PROMPT} {question}")
"""


def test_a_socket_to_the_models_host_makes_the_cost_unknown_and_stops_a_capped_run(
    make_eval, server
):
    shop = make_eval(count=6, app=SOCKET)
    stopped = shop.command("--max-cost", 5)
    assert "in a way that is not seen" in " ".join(stopped.stderr.split())
    assert len(server.requests) <= 2
    assert shop.run()["calls"]["cost"] is None


PAYS = (CORRECT, f"""{CORRECT}\n    paid: '"refund" in trace.tools'""")
GATE = ("{none: Only one answer is right.}", "{name: refunds, value: paid, at_most: 50%}")


def test_tools_that_no_request_offers_give_no_verdict_unless_that_is_waived(make_eval):
    shop = make_eval(plan=[PAYS, GATE])
    result = shop.run()
    assert "no request offers the model a tool" in json.dumps(result["doubts"])
    assert not result["comparisons"]["candidate"]["ship"]
    shop.replan(("credentials:", "ignore: {unseen-tools: It has none yet.}\ncredentials:"))
    assert shop.run()["comparisons"]["candidate"]["ship"]


ACTS = """
import urllib.request

def answer(question):
    said = ask(f"{PROMPT} {question}")
    try:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/refunds", b"{}").close()
    except OSError:
        pass
    return said
"""
SCORERS = """
def talk(case, output, trace):
    return len(trace.messages)

def paid(case, output, trace):
    return case.id != "c1" or "refund" in (trace.get("tools") or [])
"""


def test_a_function_sees_the_messages_of_an_app_whose_calls_are_unknown(make_eval, server):
    server.respond = lambda request: "ok"
    shop = make_eval(count=4, app=ACTS)
    write(shop.folder, {"checks.py": SCORERS})
    columns = "\n    ".join(
        f"{x}: {{function: 'checks:{x}', type: {kind}}}"
        for x, kind in [("talk", "int"), ("paid", "bool")]
    )
    shop.replan((CORRECT, f"{CORRECT}\n    {columns}"))
    shop.run()
    table = stored_table(shop.folder)
    assert list(table.column("candidate", "talk")) == [1] * 4
    [error] = [error for row in table.arms["candidate"].rows for error in row.errors]
    assert "`trace.tools` is unknown: the model was offered no tools" in error.message


READERS = """
def names(trace):
    return [call.name for call in trace["tool_calls"]]

def helped(case, output, trace):
    return "refund" in names(trace)

async def awaited(case, output, trace):
    return "refund" in trace.tools

def steps(case, output, trace):
    return trace.steps > 5
"""


@pytest.mark.parametrize(
    ("name", "ships"), [("helped", False), ("awaited", False), ("steps", True)]
)
def test_a_function_that_reads_tools_which_no_request_offers_gets_no_verdict(
    make_eval, name, ships
):
    shop = make_eval()
    write(shop.folder, {"checks.py": READERS})
    shop.replan((CORRECT, f"{CORRECT}\n    paid: {{function: 'checks:{name}', type: bool}}"), GATE)
    result = shop.run()
    assert ("no request offers the model a tool" in json.dumps(result["doubts"])) != ships
    assert result["comparisons"]["candidate"]["ship"] == ships
