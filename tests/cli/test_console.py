import json
import os
import pty
import random
import re
import subprocess
import sys

import pytest

from scaffolder.phrases import inert
from support.commands import scaffold
from support.evals import Eval, new_is_better
from support.server import ModelServer

HOSTILE = "x\n ::error::boom\r\x1b[2J\x1b[1;31m\x9b2J\u202e ##[error]boom ##vso[task.complete]"
OBEYED = re.compile(r"[\x1b\x9b\u202e]|^\s*::\w|##(vso)?\[", re.MULTILINE)


@pytest.fixture
def server():
    with ModelServer(new_is_better) as running:
        yield running


def test_any_text_is_made_inert_and_json_keeps_its_data():
    draw = random.Random(0)
    pieces = [*"#[:\\\n\r\t \x1b\x00\x85\x9b\u202e\u2028é", "##[", "vso", "::error::"]
    for _ in range(2000):
        text = "".join(draw.choices(pieces, k=8))
        assert not re.search(r"[\0\x1b\x85\x9b\u202e]|\r(?!\n)|##(vso)?\[", inert(text))
        assert not any(line.strip().startswith("::error::") for line in inert(text).splitlines())
        assert inert(inert(text)) == inert(text)
        assert json.loads(inert(json.dumps(text, ensure_ascii=False))) == text


def test_ordinary_text_is_left_alone():
    text = "## Title\r\n\t::: plan.yaml:1:2\nstd::vector, né, 👩\u200d💻"
    assert inert(text) == text


def test_no_command_of_an_eval_prints_what_a_terminal_or_a_runner_obeys(tmp_path, server):
    app = """
    def answer(question):
        if question.startswith("q0"):
            raise ValueError(question)
        return question
    """
    plan = [("cases.csv", "cases.jsonl"), ("  id: id", "  id: id\n  slices: [kind]")]
    shop = Eval(tmp_path, server, app=app)
    rows = (
        {"id": f"c{n}`##[x]`", "question": f"q{n}{HOSTILE}", "answer": "a", "kind": HOSTILE}
        for n in range(4)
    )
    (shop.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shop.replan(*plan)
    reports = [["report", f"--format={each}"] for each in ("text", "markdown", "json", "html")]
    commands = [["--check"], [], *reports, ["status"], ["report", "--run", HOSTILE], ["export"]]
    for arguments in commands:
        done = shop.command(*arguments)
        assert done.stdout + done.stderr
        assert not OBEYED.search(done.stdout + done.stderr), arguments
    assert f"q1{HOSTILE}" in [json.loads(row)["output"] for row in done.stdout.splitlines()]
    assert not OBEYED.search((shop.folder / ".scaffold/latest/summary.md").read_text())


def test_a_file_name_cannot_add_an_annotation(tmp_path):
    (tmp_path / HOSTILE).write_text("name: a\n")
    lines = scaffold("check", "--format=github", HOSTILE, cwd=tmp_path).stdout.splitlines()
    assert lines
    assert all(re.match("::(error|warning) file=", line) for line in lines)
    assert not any(OBEYED.search(line[2:]) for line in lines)
    for arguments in (["check", HOSTILE], ["check", f"{HOSTILE}2"], [HOSTILE]):
        done = scaffold(*arguments, cwd=tmp_path)
        assert "boom" in done.stdout + done.stderr
        assert not OBEYED.search(done.stdout + done.stderr)


def test_our_own_colours_reach_a_terminal(tmp_path):
    (tmp_path / "plan.yaml").write_text('name: "\\e[2J"\n')
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "scaffolder", "check"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, env=os.environ | {"NO_COLOR": ""}):
        os.close(theirs)
        shown = b""
        while b"plan.yaml: " not in shown:
            shown += os.read(ours, 1 << 16)
    os.close(ours)
    assert b"\x1b[1;31merror[" in shown
    assert b"\x1b[2J" not in shown
