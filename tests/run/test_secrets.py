import zlib
from pathlib import Path
from sqlite3 import connect

import pytest

from scaffolder.store.tables import stored_table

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
        if path.suffix == ".sqlite":
            yield from (
                zlib.decompress(b) for (b,) in connect(path).execute("SELECT body FROM runs")
            )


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
