"""Apps that act only on later cases, when their calls already overlap, and use a file to do so."""

import json
import shutil
import threading

import pytest

from scaffolder.run.calls.overlap import FIRST_ROWS
from support.evals import new_is_better, number_in
from support.node_apps import node_eval

COUNT = 8
PYTHON = """
import subprocess, tempfile
OUT = Path({outside!r})
def answer(question):
    said = ask(f"{{PROMPT}} {{question}}")
    if ask(f"{{PROMPT}} plan {{question}}") != "act":
        return said
    {before}
    ask(f"{{PROMPT}} think {{question}}")
    return {after}
"""
NODE = """
const said = await ask(question);
if ((await ask(`plan ${{question}}`)) !== "act") return said;
{before};
await ask(`think ${{question}}`);
return String({after});
"""
NODE_TOP = """
import fs from "node:fs";
import {{ execSync }} from "node:child_process";
const OUT = {outside!r};
"""
SHARING = {
    "a draft": ("(OUT / 'draft').write_text(said)", "(OUT / 'draft').read_text()"),
    "a script in its folder": (
        "Path('run.sh').write_text(f'printf {said}')",
        "subprocess.check_output(['sh', 'run.sh'], text=True)",
    ),
    "a child's output": (
        "os.system(f'printf {said} >{OUT}/result')",
        "(OUT / 'result').read_text()",
    ),
    "node: a draft": ("fs.writeFileSync(OUT + '/draft', said)", "fs.readFileSync(OUT + '/draft')"),
    "node: a script": ("fs.writeFileSync('run.sh', `printf ${said}`)", "execSync('sh run.sh')"),
}
SOUND = {
    "a folder each": (
        "(script := Path(tempfile.mkdtemp(dir=OUT), 'run.sh')).write_text(f'printf {said}')",
        "subprocess.check_output(['sh', script], text=True)",
    ),
    "a temporary script": (
        "(script := tempfile.NamedTemporaryFile('w')).write(f'printf {said}'); script.flush()",
        "subprocess.check_output(['sh', script.name], text=True, cwd=OUT)",
    ),
    "one log": (
        "subprocess.run(['true'], stdout=open(OUT / 'build.log', 'w')); "
        "open(OUT / 'ledger', 'a').write(said)",
        "said",
    ),
    "a status that nobody reads": ("(OUT / 'status').write_text(said); os.system('true')", "said"),
}


def acts_on_later_cases():
    """A model that has all but the first cases act. It keeps one call waiting until two have."""
    first, thinking, two_have_acted = set(), set(), threading.Event()

    def respond(request):
        if len(first) < FIRST_ROWS:
            first.add(number_in(request))
        if "plan" in request.text:
            return "answer" if number_in(request) in first else "act"
        if "think" in request.text:
            thinking.add(request.text)
            if len(thinking) > 1:
                two_have_acted.set()
            two_have_acted.wait(10)
        return new_is_better(request)

    return respond


@pytest.fixture
def make_shop(make_eval, server, tmp_path_factory):
    server.respond = acts_on_later_cases()
    outside = str(tmp_path_factory.mktemp("outside"))

    def make_shop(name, before, after):
        if not name.startswith("node"):
            app = PYTHON.format(outside=outside, before=before, after=after)
            return make_eval(app=app, count=COUNT)
        if not shutil.which("node"):
            pytest.skip("needs Node")
        body, top = NODE.format(before=before, after=after), NODE_TOP.format(outside=outside)
        return node_eval(make_eval, body=body, top=top, count=COUNT)

    return make_shop


def plain_output(row):
    number = int(row["id"][1:])
    return "wrong" if row["arm"] == "baseline" and number % 2 else f"a{number}"


def scores(result):
    return [(arm["numbers"]["right"]["value"], arm["errors"]) for arm in result["arms"].values()]


@pytest.mark.parametrize("name", SHARING)
def test_a_row_that_may_hold_anothers_answer_is_unknown(make_shop, name):
    shop = make_shop(name, *SHARING[name])
    shop.run()
    rows = [json.loads(line) for line in shop.command("export").stdout.splitlines()]
    unknown = [row for row in rows if row["error"]]
    assert unknown and all("another call used its file" in row["error"] for row in unknown)
    assert all(row["output"] == plain_output(row) for row in rows if not row["error"])


def test_the_next_run_takes_turns_and_has_the_plain_scores(make_shop):
    shop = make_shop("a draft", *SHARING["a draft"])
    assert any(errors for _, errors in scores(shop.run()))
    assert scores(shop.run()) == [(0.5, 0), (1, 0)]


@pytest.mark.parametrize("name", SOUND)
def test_calls_that_rely_on_no_shared_file_keep_their_scores(make_shop, name):
    result = make_shop(name, *SOUND[name]).run()
    assert scores(result) == [(0.5, 0), (1, 0)]
    assert any("beside other calls" in note for note in result["notes"])
