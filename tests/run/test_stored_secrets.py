"""A key that passes through every part of a call is in none of the stores, once decoded."""

import json
import zlib
from contextlib import closing, suppress
from sqlite3 import connect

from scaffolder.store.stored_tables import stored_table
from scaffolder.store.traces import Traces
from support.evals import Eval
from support.repos import write
from support.server import ModelServer

PLACES = ["prompt", "response", "tool", "address", "printed", "logged", "error", "output"]
KEYS = {place: f"{n}f8e7d6c5b4a3928{n}706f5e4d3c2b1a{n}" for n, place in enumerate(PLACES)}
UNKNOWN = "Zq7Lm2Xw9Tb4"
AGENT = f"""
import json, logging, urllib.request
def answer(question):
    # Read as late as can be: the next thing that the app does is to send a key.
    keys = json.loads(Path(os.environ["SETTINGS"]).read_text())["api_keys"]
    ask(f"{{PROMPT}} with {{keys['prompt']}} {{question}}")
    root = os.environ["CRM_URL"]
    body = json.dumps({{"model": "crm", "messages": [{{"role": "user", "content": "look up"}}]}})
    address = f"{{root}}/chat/completions?who={{keys['address']}}"
    with urllib.request.urlopen(address, body.encode()) as response:
        found = json.load(response)["choices"][0]["message"]["content"]
    reply = ask(f"{{PROMPT}} the tool said {{found}} {{question}}")
    print("using", keys["printed"])
    logging.warning("retrying /crm?token=%s with %s", {UNKNOWN!r}[::-1], keys["logged"])
    if question == "q1":
        raise ValueError("refused " + keys["error"])
    return [reply == "echo " + keys["response"], keys["output"]]
"""


def decoded(folder):
    """Return the text of each file, of each unzipped blob, and of each trace with its responses."""
    texts, traces = [], Traces(folder)
    for path in (path for path in folder.rglob("*") if path.is_file()):
        texts.append(path.read_bytes())
        if path.suffix != ".sqlite":
            continue
        with closing(connect(path)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                for row in database.execute(f"SELECT * FROM {table}"):
                    for blob in (value for value in row if isinstance(value, bytes)):
                        with suppress(zlib.error):
                            texts.append(zlib.decompress(blob))
                    if table == "traces":  # A response can be unmasked only through its request.
                        texts.append(repr(traces.read(row[0])).encode())
    return b"\n".join(texts).decode(errors="replace")


def test_each_place_holds_a_label_and_none_holds_its_key(tmp_path):
    write(tmp_path, {"home/keys.json": json.dumps({"api_keys": KEYS})})
    with (
        ModelServer(lambda _: f"echo {KEYS['response']}") as model,
        ModelServer(lambda _: f"found {KEYS['tool']}") as crm,
    ):
        column = f'output[0] and output[1].endswith("{KEYS["output"][-7:]}")'
        plan = [("output == case.answer", column)]
        shop = Eval(tmp_path / "app", model, app=AGENT, count=3, plan=plan)
        env = {"SETTINGS": str(tmp_path / "home/keys.json"), "CRM_URL": crm.url}
        said = ""
        # After the edit, the baseline's responses are replayed and must have their keys again.
        for prompt in ("new", "newer"):
            write(shop.root, {"shop/prompt.txt": prompt})
            done = shop.command(env=env)
            said += done.stdout + done.stderr
            for arm in stored_table(shop.folder).arms.values():
                assert arm.cells["correct"] == [True, None, True]
        assert sum(request.text.startswith("old") for request in model.requests) == 6
        for command in ("export", "report"):
            said += shop.command(command, env=env, expect=0).stdout
    stored = decoded(shop.folder)
    assert [place for place, key in KEYS.items() if key in stored + said] == []
    assert UNKNOWN[::-1] not in stored + said
    assert [place for place in PLACES if f"api_keys.{place} in " not in stored] == []


def test_a_command_that_reads_an_ignored_file_has_its_key_hidden(make_eval):
    plan = [("entry_point: shop.app:answer", "command: cat local/settings.yaml")]
    shop = make_eval(count=1, plan=plan)
    write(shop.root, {"local/settings.yaml": f"crm:\n  token: {KEYS['tool']}\n  size: large\n"})
    done = shop.command()
    [output] = stored_table(shop.folder).arms["candidate"].outputs
    assert "token: [value of crm.token in local/settings.yaml]\n  size: large" in output
    assert KEYS["tool"] not in decoded(shop.folder) + done.stdout + done.stderr
