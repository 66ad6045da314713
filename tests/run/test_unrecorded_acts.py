"""Apps that act through children and files, which no recording can stand in for."""

import shutil
import socket
import sys
import threading

import pytest

from support.evals import ANSWER, new_is_better, number_in
from support.node_apps import node_eval
from support.repos import write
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
    assert (server.peak_concurrency > 1) == overlaps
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


def test_a_file_in_a_folder_of_a_like_name_is_not_beside_the_apps_own(
    make_eval, server, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    write(outside, {"shop/tally": "", "shop-prompts/policy": "Be kind."})
    app = f"""
    OUT = Path({str(outside)!r})
    TALLY, POLICY = OUT / "shop/tally", OUT / "shop-prompts/policy"
    def answer(question):
        TALLY.write_text(TALLY.read_text() + ".")
        return ask(f"{{PROMPT}} {{POLICY.read_text()}} {{question}}")
    """

    def edit_the_policy(request):
        if request.number == 3:
            write(outside, {"shop-prompts/policy": "Be brief."})
        return new_is_better(request)

    server.respond = edit_the_policy
    assert "`changed-file`" in str(make_eval(app=app, count=3).run()["doubts"])


def test_arms_that_update_one_file_take_turns(make_eval, slow_server, tmp_path_factory):
    (tally := tmp_path_factory.mktemp("outside") / "tally").write_text("0")
    app = f"""
    def answer(question):
        calls = int(Path({str(tally)!r}).read_text())
        with open({str(tally)!r}, "w") as tally:
            said = ask(f"{{PROMPT}} {{question}}")
            tally.write(str(calls + 1))
        return said
    """
    arms = make_eval(app=app, count=4).run()["arms"].values()
    assert ([arm["errors"] for arm in arms], tally.read_text()) == ([0, 0], "8")


@pytest.mark.parametrize(
    "keeps_a_record",
    [
        'is_new = not (OUT / "a.csv").exists(); open(OUT / "a.csv", "a").write("q\\n" * is_new)',
        '(OUT / f"{len(os.listdir(OUT))}.txt").write_text(question)',
        "(OUT / str(len(os.listdir(OUT)))).mkdir(exist_ok=True)",
    ],
    ids=["a header for a new file", "numbered transcripts", "numbered folders"],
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


def scores(result):
    return [(arm["numbers"]["right"]["value"], arm["errors"]) for arm in result["arms"].values()]


@pytest.fixture
def slow_server(server):
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    return server


def test_arms_whose_children_share_a_file_take_turns(make_eval, slow_server, tmp_path_factory):
    app = f"""
    import subprocess
    DRAFT = {str(tmp_path_factory.mktemp("outside") / "draft")!r}
    def answer(question):
        subprocess.run(f"printf {{ask(f'{{PROMPT}} {{question}}')}} > {{DRAFT}}", shell=True)
        ask(f"think {{PROMPT}} {{question}}")
        return subprocess.check_output(["cat", DRAFT], text=True)
    """
    assert scores(make_eval(app=app, count=4).run()) == [(0.5, 0), (1, 0)]
    assert slow_server.peak_concurrency == 1


RUNS_A_SCRIPT_LATER = """
import subprocess
def answer(question):
    said = ask(f"{PROMPT} {question}")
    if said.endswith(" ") and "SCRIPT" in PROMPT:
        subprocess.run(["true"])
    return said.strip()
"""


def test_an_app_that_acts_on_later_cases_takes_turns_until_it_stops(make_eval, slow_server):
    def mark_later_cases(request):
        is_late = number_in(request) not in map(number_in, slow_server.requests[:4])
        return Reply(new_is_better(request) + " " * is_late, delay=0.05)

    def run(prompt):
        write(shop.root, {"shop/prompt.txt": prompt})
        slow_server.peak_concurrency = 0
        result = shop.run()
        assert scores(result) == [(0.5, 0), (1, 0)]
        is_told = any("beside other calls" in note for note in result["notes"])
        assert is_told != result["proofs"]["calls did not disturb each other"]
        return slow_server.peak_concurrency > 1, is_told

    slow_server.respond = mark_later_cases
    shop = make_eval(app=RUNS_A_SCRIPT_LATER, count=8)
    runs = [run(prompt) for prompt in ("SCRIPT one", "SCRIPT two", "three", "four")]
    assert runs == [(True, True), (False, False), (False, False), (True, False)]


@pytest.mark.parametrize(
    ("draft", "overlaps"),
    [("'draft'", False), ("f'draft-{question}'", True), ("f'{question}.log'", True)],
    ids=["one for all calls", "one for each", "a log for each"],
)
def test_a_command_with_a_work_file_takes_turns(make_eval, server, draft, overlaps):
    main = f"""
    import pathlib, sys
    from shop.app import PROMPT, ask
    question = sys.argv[1]
    pathlib.Path({draft}).write_text(question)
    said = ask(f"{{PROMPT}} {{question}}")
    print(said if pathlib.Path({draft}).read_text() == question else "Another's draft")
    """
    server.respond = lambda request: Reply(new_is_better(request), delay=0.1 + 0.4 * overlaps)
    command = f"command: {{run: '{sys.executable} -S main.py {{{{question}}}}'}}"
    plan = [("entry_point: shop.app:answer", command)]
    result = make_eval(count=4, files={"main.py": main}, plan=plan).run()
    assert scores(result) == [(0.5, 0), (1, 0)]
    assert any("one call at a time" in note for note in result["notes"]) != overlaps


def test_waiving_the_check_for_disturbance_waives_no_other_doubt(make_eval):
    app = """
    SEEN = []
    def answer(question):
        SEEN.append(question)
        return ask(" ".join([PROMPT, *SEEN]))
    """
    shop = make_eval(app=app, plan=[WAIVED])
    rows = (f"c{n},Where is the parcel that I ordered as q{n},a{n}\n" for n in range(8))
    write(shop.folder, {"cases.csv": "id,question,answer\n" + "".join(rows)})
    assert "`carried-over`" in str(shop.run("--concurrency", 1, expect=3)["doubts"])


def test_an_import_that_takes_a_fixed_port_is_told_why_it_is_in_use(make_eval):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        app = f"import socket\nanswer = socket.create_server({taken.getsockname()})"
        assert "the arms run side by side" in make_eval(app=app).command(expect=2).stderr


@pytest.mark.parametrize("language", ["python", "node"])
def test_no_check_repeats_what_the_apps_start_up_runs(make_eval, tmp_path_factory, language):
    seeded = tmp_path_factory.mktemp("outside") / "seeded"
    seed = f"printf . >> {seeded}"
    if language == "python":
        shop = make_eval(app=f"os.system({seed!r}){ANSWER}", count=8)
    elif shutil.which("node"):
        top = f'import {{ execSync }} from "node:child_process"; execSync({seed!r});'
        shop = node_eval(make_eval, top=top, count=8)
    else:
        pytest.skip("needs Node")
    result = shop.run()
    assert (scores(result), seeded.read_text()) == ([(0.5, 0), (1, 0)], "..")
    assert result["proofs"]["calls did not disturb each other"]
    assert "nothing could keep it from acting" in shop.command("--check", expect=0).stdout


def test_no_trial_or_check_calls_a_command_again(make_eval, tmp_path_factory):
    ledger = tmp_path_factory.mktemp("outside") / "ledger"
    main = f"""
    import sys
    from shop.app import PROMPT, answer
    open({str(ledger)!r}, "a").write(f"{{PROMPT}}-{{sys.argv[1]}} ")
    print(answer(sys.argv[1]))
    """
    command = f"command: {{run: '{sys.executable} -S main.py {{{{question}}}}'}}"
    plan = [("entry_point: shop.app:answer", command)]
    make_eval(count=6, files={"main.py": main}, plan=plan).run()
    calls = ledger.read_text().split()
    assert len(calls) == len(set(calls)) == 12
