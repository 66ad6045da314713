"""Apps that act through children and files, which no recording can stand in for."""

import threading

import pytest

from support.evals import new_is_better
from support.server import Reply

USES_A_CHILD = """
import subprocess
def answer(question):
    subprocess.run(["true"])
    return ask(f"{PROMPT} {question}")
"""
IN_THE_PLAN = ("  baseline: main", "  baseline: main\n  concurrency: 4")
WAIVED = ("credentials:", "ignore: {disturbed: They share nothing.}\ncredentials:")
TIMED = ("  act_at", "  also: [{name: wait, value: median(seconds), at_most: 60}]\n  act_at")


@pytest.mark.parametrize(
    ("plan", "flags", "overlaps"),
    [
        ([], ["--concurrency", 4], False),
        ([IN_THE_PLAN], [], False),
        ([WAIVED], [], True),
        ([TIMED], ["--concurrency", 4], True),
    ],
    ids=["a flag", "a cap in the plan", "a waiver", "production's load"],
)
def test_a_cap_does_not_say_that_calls_are_independent(make_eval, server, plan, flags, overlaps):
    server.respond = lambda request: Reply(new_is_better(request), delay=0.1)
    result = make_eval(app=USES_A_CHILD, count=5, plan=plan).run(*flags)
    assert (server.peak_concurrency > 2) == overlaps  # One call of each arm makes two.
    assert any("waive `disturbed`" in note for note in result["notes"]) != overlaps


def test_a_kill_after_the_first_write_to_a_file_that_it_read_repeats_nothing(
    make_eval, server, tmp_path_factory
):
    ledger, reached = tmp_path_factory.mktemp("outside") / "ledger", threading.Event()
    app = f"""
    def answer(question):
        ledger = Path({str(ledger)!r})
        lines = ledger.read_text() if ledger.exists() else ""
        ask(f"plan {{question}}")
        ledger.write_text(f"{{lines}}{{PROMPT}}-{{question}} ")
        ask(f"note {{question}}")
        return ask(f"{{PROMPT}} {{question}}")
    """

    def hang_at_the_end(request):
        if request.text.startswith("old"):
            reached.set()
        return Reply("Done", hang=reached.is_set())

    server.respond, shop = hang_at_the_end, make_eval(app=app, count=2)
    with shop.start("--concurrency", "1") as run:
        assert reached.wait(60)
        run.kill()
    server.respond = new_is_better
    assert [arm["errors"] for arm in shop.run("--concurrency", 1)["arms"].values()] == [1, 0]
    assert sorted(ledger.read_text().split()) == ["new-q0", "new-q1", "old-q0", "old-q1"]


def test_a_file_that_is_gone_after_each_call_hides_no_change_beside_it(make_eval, tmp_path_factory):
    (policy := tmp_path_factory.mktemp("outside") / "policy").write_text("Be kind.")
    app = f"""
    POLICY = Path({str(policy)!r})
    def answer(question):
        busy = POLICY.with_name(f"{{PROMPT}}-{{question}}")
        if not busy.exists():
            busy.write_text("")
        said = ask(f"{{PROMPT}} {{POLICY.read_text()}} {{question}}")
        busy.unlink()
        return said
    """
    shop = make_eval(app=app, count=2)
    shop.run()
    policy.write_text("Be brief.")
    assert f"the file {policy} changed" in shop.run()["said"]


def test_arms_that_update_one_file_take_turns(make_eval, server, tmp_path_factory):
    (tally := tmp_path_factory.mktemp("outside") / "tally").write_text("0")
    app = f"""
    def answer(question):
        calls = int(Path({str(tally)!r}).read_text())
        with open({str(tally)!r}, "w") as tally:
            said = ask(f"{{PROMPT}} {{question}}")
            tally.write(str(calls + 1))
        return said
    """
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    arms = make_eval(app=app, count=4).run()["arms"].values()
    assert ([arm["errors"] for arm in arms], tally.read_text()) == ([0, 0], "8")


@pytest.mark.parametrize(
    "keeps_a_record",
    [
        'is_new = not (OUT / "a.csv").exists(); open(OUT / "a.csv", "a").write("q\\n" * is_new)',
        '(OUT / f"{len(os.listdir(OUT))}.txt").write_text(question)',
    ],
    ids=["a header for a new file", "numbered transcripts"],
)
def test_its_own_writes_are_no_change_under_its_feet(make_eval, tmp_path_factory, keeps_a_record):
    app = f"""
    OUT = Path({str(tmp_path_factory.mktemp("outside"))!r})
    def answer(question):
        {keeps_a_record}
        return ask(f"{{PROMPT}} {{question}}")
    """
    shop = make_eval(app=app, count=2)
    assert not any(shop.run()["doubts"].values())
    shop.replan(("act_at: 60%", "act_at: 70%"))
    assert shop.run()["calls"]["ran"] == 0
