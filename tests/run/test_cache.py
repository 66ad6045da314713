"""What is called again after each kind of change, counted at the server."""

import json
import sqlite3
import subprocess
import sys
from itertools import count

import pytest

from scaffolder.store.stored_tables import stored_table
from support.evals import MODEL, cases, new_is_better, prompts_sent
from support.repos import commit, git, write
from support.server import Reply

BOTH = {"old": 20, "new": 20}


def figures(result):
    return {name: arm["numbers"] for name, arm in result["arms"].items()}, result["comparisons"]


def test_changes_that_cannot_alter_an_answer_cost_no_call(make_eval):
    shop = make_eval()
    first = shop.run(expect=0)
    assert prompts_sent(first) == BOTH
    assert first["comparisons"]["candidate"]["verdict"] == "better"

    write(shop.folder, {"cases.csv": cases(reversed(range(20)))})
    again = shop.run(env={"OPENAI_API_KEY": "a-rotated-key", "TERM": "vt52", "SHLVL": "9"})
    assert (again["sent"], again["calls"]["made"], again["calls"]["cached"]) == ([], 0, 40)
    assert figures(again) == figures(first)

    write(shop.folder, {"scorers.py": "def long(case, output):\n    return len(output) > 2\n"})
    shop.replan(
        ("act_at: 60%", "act_at: 99%"),
        ("  id: id", "  id: id\n  slices: [kind]"),
        ("output == case.answer", "output.strip() == case.answer"),
        ("  columns:", '  columns:\n    long: {function: "scorers:long", type: bool}'),
        ("  act_at", "  also: [{name: long, value: long}]\n  act_at"),
    )
    git(shop.root, "switch", "--quiet", "--create", "change")
    commit(shop.root, {})
    changed = shop.run()
    assert changed["sent"] == []
    assert changed["arms"]["candidate"]["numbers"]["long"]["numerator"] == 10


def test_the_last_candidate_becomes_the_baseline_for_free(make_eval):
    shop = make_eval(count=2)
    shop.run()
    commit(shop.root, {})
    write(shop.root, {"shop/prompt.txt": "newer"})
    assert prompts_sent(shop.run()) == {"newer": 2}


def test_only_new_and_changed_rows_are_called(make_eval):
    shop = make_eval(count=4)
    shop.run()
    write(shop.folder, {"cases.csv": cases(range(5)).replace("q2,a2", "q7,a7")})
    assert sorted(shop.run()["sent"]) == ["new q4", "new q7", "old q4", "old q7"]
    shop.replan(("  columns:", "  repeats: 2\n  columns:"))
    assert prompts_sent(shop.run()) == {"old": 5, "new": 5}


def test_a_changed_fixture_calls_its_row_again(make_eval):
    shop = make_eval(count=2)
    write(shop.folder, {"cases.csv": cases(range(2)).replace("q1", "@one.txt"), "one.txt": "q1"})
    shop.replan(("  id: id", "  id: id\n  fixtures: [one.txt]"))
    shop.run()
    write(shop.folder, {"one.txt": "q3"})
    assert sorted(shop.run()["sent"]) == ["new q3", "old q3"]


def test_a_module_that_the_prompt_imports_is_part_of_the_arm(make_eval):
    app = "from shop.words import WORD\ndef answer(question): return ask(f'{WORD} {question}')"
    shop = make_eval(app=app, count=2, files={"shop/words.py": "WORD = 'old'"})
    shop.run()
    write(shop.root, {"shop/words.py": "WORD = 'new'"})
    result = shop.run()
    assert prompts_sent(result) == {"new": 2}
    assert "candidate runs again: the file shop/words.py changed" in result["said"]


def test_a_file_that_was_never_read_is_not_blamed_once_the_candidate_is_merged(make_eval):
    shop = make_eval(count=2, files={"README.md": "Shop"})
    shop.run()
    commit(shop.root, {})
    write(shop.root, {"README.md": "A shop"})
    said = shop.run()["said"]
    assert "candidate runs again: another arm has taken over its earlier answers" in said


def test_a_changed_adapter_calls_every_arm_again(make_eval):
    adapter = "def call(entry, question):\n    return entry(question)\n"
    shop = make_eval(count=2)
    write(shop.folder, {"adapter.py": adapter})
    shop.replan(("  baseline: main", "  baseline: main\n  adapter: adapter:call"))
    shop.run()
    assert shop.run()["sent"] == []
    write(shop.folder, {"adapter.py": adapter.replace("y(question)", "y(question).upper()")})
    result = shop.run()
    assert (result["sent"], result["calls"]["requests_replayed"]) == ([], 4)
    assert result["arms"]["candidate"]["numbers"]["right"]["numerator"] == 0
    assert "adapter.py changed" in result["said"]


@pytest.mark.parametrize("reading", ["os.environ.get('TONE')", "dict(os.environ).get('TONE')"])
def test_a_variable_that_the_app_reads_is_part_of_the_arm(make_eval, reading):
    app = f'def answer(question): return ask(f"{{PROMPT}} {{{reading}}} {{question}}")'
    shop = make_eval(app=app, count=2)
    shop.run()
    result = shop.run(env={"TONE": "warm"})
    assert len(result["sent"]) == 4
    assert "the variable TONE changed" in result["said"]
    assert shop.run(env={"TERM_SESSION_ID": "2", "OPENAI_API_KEY": "rotated"})["sent"] == []


def test_a_variable_that_the_app_does_not_read_is_not(make_eval):
    shop = make_eval(count=2)
    shop.run()
    assert shop.run(env={"TONE": "warm"})["sent"] == []


def test_a_setting_listed_among_the_credentials_is_not_taken_for_a_key(make_eval):
    shop = make_eval(count=2, plan=[("[OPENAI_API_KEY]", "[OPENAI_API_KEY, OPENAI_BASE_URL]")])
    shop.run()
    elsewhere = shop.server.url.replace("127.0.0.1", "localhost")
    assert len(shop.run(env={"OPENAI_BASE_URL": elsewhere, "NO_PROXY": "*"})["sent"]) == 4


def test_an_ignored_file_that_the_app_reads_is_part_of_the_arm_but_its_keys_are_not(make_eval):
    app = """
    SETTINGS = Path(".env").read_text() + Path("local/tone.txt").read_text()
    def answer(question): return ask(f"{PROMPT} {question}")
    """
    shop = make_eval(app=app, count=2)
    write(shop.root, {".env": "OTHER_API_KEY=one\nSTYLE=a\n", "local/tone.txt": "warm"})
    shop.run()
    write(shop.root, {".env": "OTHER_API_KEY=two\nSTYLE=a\n", "local/unread.txt": "x"})
    assert shop.run()["calls"]["requests_replayed"] == 0
    for change in ({".env": "OTHER_API_KEY=two\nSTYLE=b\n"}, {"local/tone.txt": "cold"}):
        write(shop.root, change)
        result = shop.run()
        assert result["calls"]["requests_replayed"] == 4
        assert f"the file {next(iter(change))} changed" in result["said"]


@pytest.mark.parametrize(
    ("name", "content"),
    [(".env.yaml", b"TONE: %s"), (".env.json", b'{"tone":"%s"}'), (".env.enc", b"\xff\x00%s")],
)
def test_a_file_that_is_only_named_like_an_env_file_counts_whole(make_eval, name, content):
    app = f"""
    SETTINGS = Path("local/{name}").read_bytes()
    def answer(question): return ask(f"{{PROMPT}} {{question}}")
    """
    shop = make_eval(app=app, count=1)
    write(shop.root, {f"local/{name}": content % b"warm"})
    shop.run()
    write(shop.root, {f"local/{name}": content % b"cold"})
    assert shop.run()["calls"]["requests_replayed"] == 2


def test_the_apps_installed_packages_are_part_of_the_arm(make_eval):
    shop = make_eval(count=2)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", shop.root / ".venv"], check=True)
    write(shop.root, {".venv/.gitignore": "*"})
    shop.run()
    [packages] = shop.root.glob(".venv/lib/*/site-packages")
    write(packages, {"tokenizer-2.0.dist-info/METADATA": ""})
    result = shop.run()
    assert (result["sent"], result["calls"]["requests_replayed"]) == ([], 4)
    assert "the package tokenizer changed" in result["said"]


def test_a_variants_model_is_its_own(make_eval):
    app = "def answer(question): return ask(f'{PROMPT} {question}', os.environ['MODEL'])"
    variant = (
        "  variants: {big: {model: openai/gpt-4o-2024-08-06, env: {MODEL: gpt-4o-2024-08-06}}}"
    )
    prompts = f"  baseline: main\n  env: {{MODEL: {MODEL}}}\n{variant}"
    shop = make_eval(app=app, count=3, plan=[("  baseline: main", prompts)])
    assert len(shop.run()["sent"]) == 9
    shop.replan(*[("4o-2024-08-06", "4o-2024-11-20")] * 2)
    result = shop.run()
    assert [request.model for request in shop.server.requests[9:]] == ["gpt-4o-2024-11-20"] * 3
    assert "big runs again: the model" in result["said"]


def test_repeats_are_separate_calls_and_keep_their_answers(make_eval, server):
    ticks = count()
    server.respond = lambda request: str(next(ticks))
    shop = make_eval(count=1, plan=[("  columns:", "  repeats: 3\n  columns:")])
    shop.run()
    first = list(stored_table(shop.folder).arms["candidate"].outputs)
    assert len(set(first)) == 3
    assert shop.run()["sent"] == []
    assert list(stored_table(shop.folder).arms["candidate"].outputs) == first


def test_identical_arms_share_every_response_and_are_unchanged(make_eval, server):
    ticks = count()
    server.respond = lambda request: str(next(ticks))
    shop = make_eval(count=5)
    write(shop.root, {"shop/prompt.txt": "old"})
    result = shop.run(expect=0)
    assert (len(result["sent"]), result["comparisons"]["candidate"]["verdict"]) == (5, "unchanged")
    assert shop.run()["sent"] == []
    baseline, candidate = (list(arm.outputs) for arm in stored_table(shop.folder).arms.values())
    assert baseline == candidate


def test_answers_expire_once_their_model_id_answers_as_another_snapshot(make_eval, server):
    app = "def answer(question): return ask(f'{PROMPT} {question}', 'gpt-4o')"
    shop = make_eval(app=app, count=3, plan=[(MODEL, "gpt-4o")])
    server.respond = lambda request: Reply(new_is_better(request), model="gpt-4o-2024-08-06")
    shop.run()
    server.respond = lambda request: Reply(new_is_better(request), model="gpt-4o-2024-11-20")
    write(shop.root, {"shop/prompt.txt": "newer"})
    result = shop.run()
    assert prompts_sent(result) == {"newer": 3, "old": 3}
    assert "now answers as gpt-4o-2024-11-20" in result["said"]
    assert shop.run()["sent"] == []


@pytest.mark.parametrize(("model", "calls"), [("gpt-4o", 4), (MODEL, 0)])
def test_a_moving_alias_lasts_a_day(make_eval, model, calls):
    app = f"def answer(question): return ask(f'{{PROMPT}} {{question}}', '{model}')"
    shop = make_eval(app=app, count=2, plan=[(MODEL, model)])
    shop.run()
    for file, table in [("cache", "answers"), ("responses", "responses")]:
        with sqlite3.connect(shop.folder / ".scaffold" / f"{file}.sqlite") as database:
            database.execute(f"UPDATE {table} SET created = created - 25 * 3600")
    assert len(shop.run()["sent"]) == calls


def go_back_a_day(shop):
    with sqlite3.connect(shop.folder / ".scaffold/cache.sqlite") as database:
        database.execute("UPDATE rounds SET began = began - 25 * 3600")


@pytest.mark.parametrize(("day", "paid"), [("'Any day'", 0), ("time.time_ns()", 4)])
def test_a_new_day_calls_the_app_again_and_pays_only_for_a_new_date(make_eval, day, paid):
    app = f'import time\ndef answer(question): return ask(f"{{PROMPT}} {{{day}}} {{question}}")'
    shop = make_eval(app=app, count=2)
    shop.run()
    go_back_a_day(shop)
    assert "pays for at most 4 calls" in shop.command("--dry-run").stdout
    result = shop.run()
    assert (result["calls"]["ran"], len(result["sent"])) == (4, paid)
    assert "it last ran on another day" in result["said"]
    assert shop.run()["calls"]["ran"] == 0


def test_a_new_score_on_a_new_day_leaves_both_arms_with_their_own_days_rows(make_eval):
    shop = make_eval(count=2)
    shop.run()
    write(shop.root, {"shop/prompt.txt": "newer"})
    shop.run()
    go_back_a_day(shop)
    shop.replan(("output == case.answer", "case.answer in output"))
    assert shop.run()["calls"]["ran"] == 0


def test_an_interrupted_fresh_run_does_not_fall_back_on_old_answers(make_eval):
    shop = make_eval(count=5)
    shop.run()
    assert len(shop.run("--fresh", "--max-calls", 4, expect=3)["sent"]) == 4
    assert len(shop.run()["sent"]) == 6


def test_two_runs_at_once_pay_once_and_agree(make_eval, server):
    server.respond = lambda request: Reply(new_is_better(request), delay=0.05)
    shop = make_eval()
    runs = [shop.start("--json") for _ in range(2)]
    one, other = (json.loads(run.communicate()[0]) for run in runs)
    assert len(server.requests) == 40
    assert figures(one) == figures(other)


def test_a_dry_run_calls_nothing_needs_no_key_and_says_why_an_arm_is_stale(make_eval):
    shop = make_eval(count=5)
    assert shop.run("--dry-run", env={"OPENAI_API_KEY": ""})["calls"]["needed"] == 10
    spent = shop.run()["calls"]["cost"]
    write(shop.root, {"shop/prompt.txt": "newer"})
    result = shop.run("--dry-run")
    assert result["sent"] == []
    assert result["calls"]["cost"] == pytest.approx(spent / 2)
    said = shop.command("--dry-run", expect=0).stdout
    assert "5 needed, 0 cached (the file shop/prompt.txt changed)" in said
    assert "0 needed, 5 cached" in said


def test_a_setting_is_not_taken_for_a_key_or_a_terminals_variable_by_its_name(make_eval):
    names = ["PASSAGE_INDEX", "TOKEN_LIMIT", "GITHUB_REPO", "RUNNER_MODE"]
    app = f"""
    SETTINGS = [os.environ[name] for name in {names}], Path(".env").read_text()
    def answer(question): return ask(f"{{PROMPT}} {{question}}")
    """
    declared = ("[OPENAI_API_KEY]", "[OPENAI_API_KEY, PASSAGE_INDEX, TOKEN_LIMIT]")
    shop = make_eval(app=app, count=1, plan=[declared])
    write(shop.root, {".env": "LINES=3\n"})
    shop.run(env=dict.fromkeys(names, "1"))
    write(shop.root, {".env": "LINES=4\n"})
    said = shop.run(env=dict.fromkeys(names, "2"))["said"]
    assert all(f"the variable {name}" in said for name in names)
    assert "the file .env" in said


def test_report_does_not_pass_old_grades_off_as_todays(make_eval):
    shop = make_eval(count=2)
    scorer = "def same(case, output):\n    return output == case['answer']\n"
    write(shop.folder, {"scorers.py": scorer})
    shop.replan(("output == case.answer", '{function: "scorers:same", type: bool}'))
    shop.run()
    report = ("report", "--format=text")
    assert "changed" not in shop.command(*report, expect=0).stdout
    write(shop.folder, {"cases.csv": cases(range(2)).replace("a1", "b1")})
    assert "The cases have changed" in shop.command(*report, expect=0).stdout
    write(shop.folder, {"scorers.py": scorer.replace("==", "!=")})
    assert "scorer or judge of `correct` has changed" in shop.command(*report, expect=2).stderr
    assert shop.run()["sent"] == []


def test_answers_from_while_a_file_was_edited_are_dropped_also_if_the_run_is_capped(
    make_eval, server, tmp_path
):
    tone = tmp_path / "tone.txt"
    app = f"def answer(question): return ask(Path('{tone}').read_text() + PROMPT + question)"
    shop = make_eval(app=app, count=5)
    tone.write_text("warm ")

    def respond(request):
        if request.number == 3:
            tone.write_text("cold ")
        return new_is_better(request)

    server.respond = respond
    shop.run("--concurrency", 1, "--max-calls", 8, expect=3)
    tone.write_text("warm ")
    assert prompts_sent(shop.run()) == {"warm": 6}
