import zlib
from pathlib import Path
from sqlite3 import connect

import pytest

from scaffolder.store.stored_tables import stored_table
from scaffolder.store.traces import Traces

MARKER = "sk-marker-7f3a9c1e5b"
LEAKY = """
KEY = os.environ["OPENAI_API_KEY"]
def answer(question):
    print("using", KEY, flush=True)
    if question == "q1":
        raise ValueError(f"bad key {KEY}")
    if question == "q2":
        os._exit(3)
    return ask(f"{PROMPT} {question}") + f" signed {KEY}"
"""


def everything_written(*folders):
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        yield path.read_bytes()
        if path.name == "cache.sqlite":
            yield from (
                zlib.decompress(b) for (b,) in connect(path).execute("SELECT body FROM runs")
            )
        if path.name == "traces.sqlite":
            traces = Traces(path.parents[1])
            for (id,) in connect(path).execute("SELECT id FROM traces"):
                yield repr(traces.read(id)).encode()


def test_the_key_is_in_no_output_and_no_file(make_eval, server, tmp_path):
    shop = make_eval(app=LEAKY, count=5)
    env = {"OPENAI_API_KEY": MARKER, "SCAFFOLD_SNAPSHOTS": str(tmp_path / "snapshots")}
    commands = [shop.command(*arguments, env=env) for arguments in (["--check"], [], ["--json"])]
    server.key = "another-key"
    commands += [shop.command(flag, env=env, expect=2) for flag in ("--check", "--fresh")]
    said = "".join(done.stdout + done.stderr for done in commands)
    assert "bad key [OPENAI_API_KEY]" in said
    assert MARKER not in said
    assert not any(MARKER.encode() in content for content in everything_written(tmp_path))


def test_a_key_in_an_error_at_import_is_removed(make_eval):
    app = "assert not os.environ, os.environ['OPENAI_API_KEY']\ndef answer(question): ..."
    said = make_eval(app=app).command(env={"OPENAI_API_KEY": MARKER}, expect=2).stderr
    assert "AssertionError: [OPENAI_API_KEY]" in said


@pytest.mark.parametrize("key", ["x", "anything"])
def test_a_stand_in_key_does_not_alter_outputs(make_eval, key):
    shop = make_eval(app="def answer(question): return 'anything in a box'", count=1)
    shop.run(env={"OPENAI_API_KEY": key})
    assert list(stored_table(shop.folder).arms["candidate"].outputs) == ["anything in a box"]


def test_removing_a_value_from_an_output_does_not_alter_its_score(make_eval, tmp_path):
    app = 'def answer(question): return {"key": os.environ["OPENAI_API_KEY"], "id": 123456789}'
    plan = [
        ("output == case.answer", 'output.key.startswith("sk-")\n    said: str(output.key)'),
        ("[OPENAI_API_KEY]", "[OPENAI_API_KEY, ACCOUNT]"),
    ]
    shop = make_eval(app=app, count=2, plan=plan)
    for _ in range(2):
        result = shop.run(env={"OPENAI_API_KEY": MARKER, "ACCOUNT": "123456789"})
        assert result["arms"]["candidate"]["numbers"]["right"]["value"] == 1
    assert "credential's value is in 2 outputs" in shop.command("report", "--format=text").stdout
    assert not any(MARKER.encode() in content for content in everything_written(tmp_path))


def leaked(values, said, *folders):
    written = [said.encode(), *everything_written(*folders)]
    return [value for value in values if any(value.encode() in each for each in written)]


def test_keys_from_every_source_are_in_no_output_and_no_file(make_eval, tmp_path_factory):
    names = ["STRIPE_KEY", "SLACK_BOT_TOKEN", "MAPS_KEY", "DB_PWD", "SECRET_KEY_BASE"]
    keys = {name: f"made-up-{n}-0123456789" for n, name in enumerate(names)}
    hook, shaped = "/hooks/catch/Zq7Lm2Xw9Tb4", "ghp_" + "Zq7Lm2Xw9Tb4" * 3
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "settings.txt"
    elsewhere.write_text(f"# Not named like a dotenv file.\nMAPS_KEY={keys['MAPS_KEY']}\n")
    app = f"""
    from dotenv import load_dotenv
    for file in ("shop/.env", "shop/tracked.env", {str(elsewhere)!r}):
        load_dotenv(file)
    def answer(question):
        said = [os.environ[name] for name in {[*names, "ANYTHING"]}]
        said.append("url: " + os.environ["ALERT_WEBHOOK"].partition(".com")[2])
        if question == "q1":
            raise ValueError(said)
        return said
    """
    plan = [
        (
            "output == case.answer",
            """output[2].endswith("2-0123456789")\n    first: str(output[0])""",
        )
    ]
    files = {"shop/tracked.env": f"DB_PWD={keys['DB_PWD']}"}
    shop = make_eval(app=app, count=4, files=files, plan=plan)
    (shop.root / "shop/.env").write_text(f"not a line\nSLACK_BOT_TOKEN={keys['SLACK_BOT_TOKEN']}")
    env = {name: keys[name] for name in ("STRIPE_KEY", "SECRET_KEY_BASE")}
    env |= {"ANYTHING": shaped, "ALERT_WEBHOOK": f"https://example.com{hook}"}
    commands = [["--check"], [], [], ["export"], ["report", "--format=json"]]
    done = [shop.command(*arguments, env=env) for arguments in commands]
    said = "".join(each.stdout + each.stderr for each in done)
    assert "['[STRIPE_KEY]', '[SLACK_BOT_TOKEN in shop/.env]'" in said
    assert leaked([*keys.values(), hook, shaped], said, shop.folder) == []
    table = stored_table(shop.folder)
    assert table.run.calls.made == 0
    assert table.arms["candidate"].cells["correct"] == [True, None, True, True]


def test_a_key_from_no_variable_is_removed_and_never_alters_a_score(make_eval):
    app = f"""
    def answer(question):
        return "line\\nsk-" + {"Zq7Lm2Xw9Tb4"!r} * 3 if question == "q0" else "fine"
    """
    columns = 'text: str(output)\n    correct: not text.endswith("Tb4")'
    shop = make_eval(app=app, count=2, plan=[("correct: output == case.answer", columns)])
    for calls in (4, 2):
        result = shop.run()
        assert result["arms"]["candidate"]["numbers"]["right"]["value"] == 0.5
        assert result["calls"]["made"] == calls
    assert leaked(["Zq7Lm2Xw9Tb4" * 3], result["said"], shop.folder) == []


def test_a_key_that_a_case_holds_is_test_data(make_eval):
    shop, key = make_eval(app="def answer(question): return question"), "hf_" + "Zq7Lm2Xw9Tb4" * 2
    (shop.folder / "cases.csv").write_text(f"id,question,answer\nc0,use {key},a\n")
    shop.run()
    assert list(stored_table(shop.folder).arms["candidate"].outputs) == [f"use {key}"]


def test_settings_stay_in_outputs_and_each_change_runs_the_arms_again(make_eval):
    settings = {
        "TOKEN_LIMIT": "12000000",
        "SORT_KEY": "created_at",
        "CACHE_KEY_PREFIX": "shop-7f3a9c1e5b",
        "STOP_TOKEN": "<|end_of_text_marker|>",
    }
    unsure = {"KB_KEY": "9f86d081884c7d65", "USE_API_KEY": "true"}
    app = f"def answer(question): return [os.environ[name] for name in {[*settings, *unsure]}]"
    declared = ("[OPENAI_API_KEY]", "[OPENAI_API_KEY, SORT_KEY, CACHE_KEY_PREFIX]")
    shop = make_eval(app=app, count=1, plan=[declared])
    shop.run(env=settings | unsure)
    [output] = stored_table(shop.folder).arms["candidate"].outputs
    assert output == [*settings.values(), "[value of KB_KEY]", "true"]
    for changed in (
        {name: value + "2" for name, value in settings.items()},
        {"KB_KEY": "a1b2c3"},
    ):
        said = shop.command("--dry-run", env=settings | unsure | changed).stdout
        assert all(name in said for name in changed)


def test_a_key_that_a_message_cuts_short_is_removed(make_eval):
    app = "def answer(question): raise ValueError(os.environ['STRIPE_KEY'][:20] + '...')"
    said = make_eval(app=app).command("--check", env={"STRIPE_KEY": "7f3a9c1e5b" * 4}).stderr
    assert "ValueError: [STRIPE_KEY]..." in said


def test_a_key_from_a_file_elsewhere_is_in_no_error_at_import(make_eval, tmp_path_factory):
    file = tmp_path_factory.mktemp("home") / "keys"
    file.write_text("export MAPS_KEY=made-up-0123456789\n")
    app = f"raise ValueError(open({str(file)!r}).read())\ndef answer(question): ..."
    assert "MAPS_KEY=[MAPS_KEY in " in make_eval(app=app).command(expect=2).stderr
