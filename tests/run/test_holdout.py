import json
import re
import shutil

import pytest

from scaffolder.store.database import open_database
from support.evals import MODEL, cases, new_is_better, number_in, prompts_sent
from support.repos import commit, write

DEV, HOLDOUT, TRAIN = range(20), range(100, 120), range(200, 205)


def split_cases(holdout=HOLDOUT, dev=DEV):
    splits = {"dev": dev, "holdout": holdout, "train": TRAIN}
    rows = [f"c{n},q{n},a{n},{split}\n" for split, numbers in splits.items() for n in numbers]
    return "id,question,answer,part\n" + "".join(rows)


@pytest.fixture
def shop(make_eval):
    made = make_eval()
    write(made.folder, {"cases.csv": split_cases()})
    variants = "  variants: {short: {file: shop/prompt.txt, old: new, new: short}}"
    made.replan(
        ("  id: id", "  id: id\n  splits: {field: part}"),
        ("  baseline: main", f"  baseline: main\n{variants}"),
    )
    return made


@pytest.fixture
def tiny(shop):
    """Too few cases for a verdict, which counting looks does not need."""
    write(shop.folder, {"cases.csv": split_cases(HOLDOUT[:2], DEV[:2])})
    return shop


def records(shop):
    return [json.loads(line) for line in (shop.folder / "runs.jsonl").read_text().splitlines()]


def test_only_dev_cases_are_sent_until_the_holdout_is_asked_for(shop, server):
    shop.command("--check", "--split", "holdout", expect=0)
    shop.command("--dry-run", "--split", "holdout", expect=0)
    dev = shop.run(expect=0)["comparisons"]["candidate"]
    assert {number_in(request) for request in server.requests} == set(DEV)
    assert (dev["verdict"], dev["ship"]) == ("better", False)

    sealed = shop.run("--split", "holdout", expect=0)
    assert prompts_sent(sealed) == {"old": 20, "new": 20}
    assert sealed["comparisons"]["candidate"]["ship"]
    said = shop.command("--split", "holdout").stdout
    said = re.sub(r"\d{8}-\d{6}-[0-9a-f]{4}", "", said)  # A run's id may end like a case's.
    assert not re.search(r"\b[cqa]1\d\d\b", said)


def test_a_look_is_recorded_before_its_first_call(tiny, server):
    seen = []

    def respond(request):
        seen.append([record["kind"] for record in records(tiny)])
        return new_is_better(request)

    server.respond = respond
    tiny.run("--split", "holdout")
    assert seen[0] == ["look"]


@pytest.mark.parametrize("further", [["--fresh"], ["--arm", "short"]])
def test_a_further_look_needs_a_reason_and_is_counted_from_then_on(tiny, server, further):
    tiny.run("--split", "holdout")
    assert "--reason" in tiny.command("--split", "holdout", *further, expect=2).stderr
    assert tiny.run("--split", "holdout")["sent"] == []

    done = tiny.command("--split", "holdout", *further, "--reason", "The grader was wrong.")
    assert "2 looks" in done.stdout
    assert records(tiny)[-2]["reason"] == "The grader was wrong."


def test_editing_a_few_holdout_cases_does_not_reset_the_looks(shop):
    shop.run("--split", "holdout")
    write(shop.root, {"shop/prompt.txt": "new again"})
    write(shop.folder, {"cases.csv": split_cases(range(103, 123))})
    shop.command("--split", "holdout", expect=2)
    write(shop.folder, {"cases.csv": split_cases(range(300, 302))})
    shop.command("--split", "holdout", expect=0)


def test_a_file_of_recent_cases_is_no_way_around_the_seal(shop, server):
    write(shop.folder, {"recent.csv": cases([*HOLDOUT, *TRAIN, 500, 501]).replace("id,", "ref,")})
    result = shop.run("--cases", "recent.csv", "--arm", "candidate")
    assert result["split"] == "recent"
    assert {number_in(request) for request in server.requests} == {500, 501}


def test_a_wiring_fault_on_the_holdout_quotes_no_case(make_eval):
    shop = make_eval(app="def answer(question): raise ValueError(question)")
    write(shop.folder, {"cases.csv": split_cases()})
    shop.replan(("  id: id", "  id: id\n  splits: {field: part}"))
    assert "q1" not in shop.command("--split", "holdout", expect=2).stderr


def test_the_train_split_is_never_scored(shop):
    assert "never scored" in shop.command("--split", "train", expect=2).stderr


def test_drawing_the_apps_errors_again_is_a_further_look(make_eval):
    shop = make_eval(app="def answer(question): return str(1 / (question != 'q100'))")
    write(shop.folder, {"cases.csv": split_cases(HOLDOUT[:2])})
    shop.replan(("  id: id", "  id: id\n  splits: {field: part}"))
    shop.run("--split", "holdout", "--retry-errors")
    again = ("--split", "holdout", "--retry-errors")
    assert "--reason" in shop.command(*again, expect=2).stderr
    assert shop.run(*again, "--reason", "The database was down.")["looks"] == 2
    assert shop.run("--split", "holdout")["looks"] == 2


@pytest.mark.parametrize("another_checkout", [False, True])
def test_cases_that_were_studied_in_dev_do_not_pass_for_a_holdout(shop, server, another_checkout):
    write(shop.folder, {"cases.csv": split_cases().replace("holdout", "dev", 15)})
    shop.run()
    write(shop.folder, {"cases.csv": split_cases()})
    if another_checkout:
        shutil.rmtree(shop.folder / ".scaffold")
    sent = len(server.requests)
    assert "is not sealed" in shop.command("--split", "holdout", expect=2).stderr
    assert len(server.requests) == sent

    shop.run("--split", "holdout", "--reason", "nobody read them", expect=0)
    notes = " ".join(shop.run("--split", "holdout", expect=0)["notes"])
    known = int(re.search(r"at least (\d+) of its cases", notes)[1])
    assert 0 < known <= 15 if another_checkout else known == 15


REDRAWS = {
    "--fresh on dev": lambda shop: shop.run("--fresh"),
    "no cache": lambda shop: shutil.rmtree(shop.folder / ".scaffold"),
    "more repeats": lambda shop: shop.replan(("  act_at", "  repeats: 2\n  act_at")),
    "another baseline": lambda shop: (
        commit(shop.root, {"shop/prompt.txt": "old and worse"}),
        write(shop.root, {"shop/prompt.txt": "new"}),
    ),
}


@pytest.mark.parametrize("way", REDRAWS)
def test_answers_that_are_drawn_again_are_a_further_look(tiny, server, way):
    tiny.run("--split", "holdout")
    REDRAWS[way](tiny)
    sent = len(server.requests)
    assert "fresh answers" in tiny.command("--split", "holdout", expect=2).stderr
    assert len(server.requests) == sent
    assert tiny.run("--split", "holdout", "--reason", "The index was rebuilt.")["looks"] == 2
    again = tiny.run("--split", "holdout")
    assert (again["looks"], again["sent"]) == (2, [])


def test_answers_of_a_moving_alias_that_have_expired_are_a_further_look(tiny):
    tiny.replan((MODEL, "gpt-4o-mini"))
    tiny.run("--split", "holdout")
    with open_database(tiny.folder) as database, database:
        database.execute("UPDATE answers SET created = created - 2 * 86400")
    assert "a newer model" in tiny.command("--split", "holdout", expect=2).stderr


def test_finishing_a_look_needs_no_reason(tiny):
    tiny.command("--split", "holdout", "--max-calls", "3", expect=3)
    assert tiny.run("--split", "holdout", expect=0)["looks"] == 1


def test_a_gate_that_broke_on_dev_keeps_the_holdout_from_shipping(shop):
    gate = """guardrail: {name: slips, value: 'output in ["a1", "a3", "a5"]', at_most: 10%}"""
    shop.replan(("guardrail: {none: Only one answer is right.}", gate))
    assert shop.run(expect=1)["comparisons"]["candidate"]["verdict"] == "guardrail_broken"
    write(shop.root, {"shop/__init__.py": "# An unrelated edit.\n"})
    held = shop.run("--split", "holdout")["comparisons"]["candidate"]
    assert (held["verdict"], held["ship"]) == ("better", False)
    assert "broke a gate on dev" in held["blockers"][0]
    shop.command("report", expect=0)
    assert "broke a gate on dev" in (shop.folder / ".scaffold/latest/summary.md").read_text()

    shop.replan(("at_most: 10%", "at_most: 20%"))
    shop.run(expect=0)
    assert shop.run("--split", "holdout")["comparisons"]["candidate"]["ship"]


def test_a_dev_run_says_which_draw_it_is_and_what_the_others_found(shop, server):
    def draws(*flags):
        notes = shop.run("--arm", "candidate", *flags)["notes"]
        return [note for note in notes if "This is draw" in note]

    server.respond = lambda request: "wrong"
    assert draws() == draws() == []
    server.respond = new_is_better
    [second] = draws("--fresh")
    assert "draw 2 of candidate" in second
    assert "found: inside noise" in second
    assert draws() == [second]
    assert re.search(r"draw 3 .* inside noise.*; better, \+50", draws("--fresh")[0])


def test_the_exit_code_is_about_the_arm_that_is_named(shop, server):
    server.respond = lambda r: "wrong" if r.text.startswith("short") else new_is_better(r)
    shop.run(expect=0)
    shop.run("--arm", "short", expect=1)
