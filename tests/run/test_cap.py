import json
import threading

import pytest

from support.evals import MODEL, new_is_better
from support.server import Reply

CRASHES = """
import time

def answer(question):
    reply = ask(f"{PROMPT} {os.getpid()} {question}")  # A new process sends new requests.
    if question == "q1":
        os._exit(9)
    time.sleep(0.4)
    return reply
"""


@pytest.mark.parametrize("cap", [12, 14])
def test_calls_repeated_after_a_crash_stay_within_the_cap(make_eval, server, cap):
    shop = make_eval(app=CRASHES, count=6)
    done = shop.command("--max-calls", cap, "--json")
    assert f"the cap of {cap} calls is reached" in done.stdout + done.stderr
    assert 0 < len(server.requests) <= json.loads(done.stdout)["calls"]["made"] == cap
    assert [arm["errors"] for arm in shop.run()["arms"].values()] == [1, 1]


def test_calls_repeated_after_a_crash_stay_within_the_cap_on_cost(make_eval, server):
    app = """
    import time

    def answer(question):
        reply = ask(f"{PROMPT} {os.getpid()} {question}")
        time.sleep(0.4)
        if question == "q3":
            os._exit(9)
        time.sleep(0.4)
        return reply
    """
    one_request = 10 * 0.15e-6 + 5 * 0.6e-6
    shop = make_eval(app=app, count=6)
    done = shop.command("--max-cost", f"{9.5 * one_request:.8f}")
    assert 0 < len(server.requests) <= 9
    assert "another call could pass the cap" in done.stderr


def price(outputs):
    return 10 * 0.15e-6 + outputs * 0.6e-6


def billing(server, reply):
    """Answer with `reply(request)`, and return the list that collects what each request cost."""
    bill = []

    def respond(request):
        bill.append(price((answer := reply(request)).output_tokens))
        return answer

    server.respond = respond
    return bill


def test_a_cap_holds_when_the_cheap_answers_come_back_first(make_eval, server):
    def reply(request):
        long = request.number % 5 == 4
        return Reply("a1", output_tokens=4000 if long else 50, delay=0.2 * long)

    bill = billing(server, reply)
    stopped = make_eval(count=100).run("--max-cost", 0.02, expect=3)
    assert 0.015 < sum(bill) <= 0.02 + max(bill)
    assert stopped["calls"]["cost"] == pytest.approx(sum(bill))


def test_a_request_that_times_out_counts_at_the_most_that_it_could_cost(make_eval, server):
    def reply(request):
        return Reply("a1", output_tokens=8000, hang=True) if request.number else Reply("a1")

    bill = billing(server, reply)
    stopped = make_eval().run("--max-cost", 0.02, "--timeout", 0.5, expect=3)
    assert 0 < sum(bill) <= 0.02
    assert stopped["calls"]["cost"] is None
    assert "cut short" in stopped["stopped"]


AGENTS = {
    "in turn": """
    def answer(question):
        try:
            return [ask(f"{PROMPT} {question}") for _ in range(30)][-1]
        except BaseException:
            return "swallowed"
    """,
    "in threads": """
    from concurrent.futures import ThreadPoolExecutor

    def answer(question):
        with ThreadPoolExecutor(30) as pool:
            return list(pool.map(ask, [f"{PROMPT} {question}"] * 30))[-1]
    """,
    "async": """
    import asyncio, httpx2

    client = httpx2.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"])

    async def answer(question):
        messages = [{"role": "user", "content": f"{PROMPT} {question}"}]
        body = {"model": "gpt-4o-mini-2024-07-18", "messages": messages}
        posts = (client.post("/chat/completions", json=body) for _ in range(30))
        *_, last = await asyncio.gather(*posts, return_exceptions=True)
        return "swallowed" if isinstance(last, BaseException) else "a0"
    """,
}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_cap_stops_an_agent_in_mid_call_and_that_call_is_not_scored(make_eval, server, agent):
    bill = billing(server, lambda _: Reply("a0", output_tokens=4000))
    shop = make_eval(app=AGENTS[agent], count=1)
    shop.run("--max-cost", 0.03, expect=3)
    assert 0.025 < sum(bill) <= 0.03
    resumed = shop.run()
    assert (resumed["calls"]["cached"], len(server.requests)) == (0, 60)


def test_waiting_for_the_cap_does_not_count_towards_the_timeout(make_eval, server):
    """Only one request fits at a time, so six of them take longer than the timeout."""
    billing(server, lambda _: Reply("a0", delay=0.3))
    shop = make_eval(app=AGENTS["async"].replace("30", "6"), count=1)
    result = shop.run("--max-cost", 0.005, "--timeout", 1.5)
    assert [arm["errors"] for arm in result["arms"].values()] == [0, 0]
    assert server.peak_concurrency == 1


def test_an_answer_that_waiting_changed_is_not_kept(make_eval, server):
    app = AGENTS["async"].replace("*_, last = await", "everything =")
    app = app.partition('        return "swallowed"')[0]
    app += """\
        try:
            await asyncio.wait_for(everything, 0.5)
        except asyncio.TimeoutError:
            return "out of time"
        return "a0"
    """
    billing(server, lambda _: Reply("a0", delay=0.2))
    shop = make_eval(app=app, count=1)
    shop.run("--max-cost", 0.005, expect=3)
    assert json.loads(shop.command("--dry-run", "--json").stdout)["calls"]["cached"] == 0


def test_a_generous_cap_lets_calls_overlap(make_eval, server):
    together = threading.Barrier(16)

    def respond(request):
        if 6 <= request.number <= 21:
            together.wait(30)
        return new_is_better(request)

    server.respond = respond
    assert len(make_eval().run("--max-cost", 5, expect=0)["sent"]) == 40


@pytest.mark.preloaded("anthropic")
def test_a_stream_that_breaks_off_is_retried_under_a_cap(make_eval, server):
    app = """
    from anthropic import Anthropic

    client = Anthropic()

    def answer(question):
        messages = [{"role": "user", "content": f"{PROMPT} {question}"}]
        with client.messages.stream(model="claude-haiku-4-5", max_tokens=9, messages=messages) as s:
            return s.get_final_text()
    """
    server.respond = lambda request: Reply(
        new_is_better(request), stream_error="overloaded_error" if request.number == 0 else None
    )
    shop = make_eval(app=app, count=2, plan=[(f"openai/{MODEL}", "anthropic/claude-haiku-4-5")])
    assert len(shop.run("--max-cost", 100, expect=0)["sent"]) == 5


def test_an_agents_calls_and_model_requests_are_both_shown(make_eval, server):
    app = "def answer(question): return [ask(f'{PROMPT} {question}') for _ in range(3)][-1]"
    shop = make_eval(app=app, count=8)
    stopped = shop.run("--max-calls", 10, expect=3)
    assert (stopped["calls"]["made"], stopped["calls"]["requests_paid"]) == (10, 30)
    assert "10 calls is reached (30 model requests)" in stopped["said"]
    assert "Model requests: 18." in " ".join(shop.command().stdout.split())


def test_a_run_with_a_timeout_gives_a_bound_on_its_cost(make_eval, server):
    server.respond = lambda request: Reply(new_is_better(request), hang=request.number == 39)
    said = " ".join(make_eval().command("--timeout", 1).stdout.split())
    assert "Cost: at most $0.01" in said
