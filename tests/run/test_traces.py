"""`trace` in columns, numbers, functions, judges and exports, through whole runs."""

import json
import sqlite3

import pytest

from scaffolder.plan.expressions import parse
from scaffolder.row_functions import direction_of
from scaffolder.store.stored_tables import stored_table
from support.evals import MODEL, number_in
from support.judged_project import read_sheet, write_sheet
from support.manual import blocks
from support.repos import write
from support.server import Reply

AGENT = f"""
import json, urllib.request

def answer(question):
    if question == "q0":
        return {{"text": "a0", "context": "none"}}
    messages = [{{"role": "user", "content": f"{{PROMPT}} {{question}}"}}]
    while True:
        body = json.dumps({{"model": "{MODEL}", "messages": messages}}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as r:
            message = json.load(r)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return {{"text": message["content"], "context": "page " + question}}
        id = message["tool_calls"][0]["id"]
        messages += [message, {{"role": "tool", "tool_call_id": id, "content": "found"}}]
"""
CORRECT = "correct: output == case.answer"
LOOKED_UP = (CORRECT, """correct: '"find" in trace.tools'""")


def also(*numbers):
    listed = ", ".join(f"{{name: n{n}, value: '{x}'}}" for n, x in enumerate(numbers))
    return "  act_at", f"  also: [{listed}]\n  act_at"


def agent(request):
    """Both prompts give the same answers. The old one looks up only even questions."""
    if "<criterion>" in request.text:
        return json.dumps({"reason": "So it reads.", "passed": '"found"' in request.text})
    number = number_in(request) if len(request.body["messages"]) == 1 else None
    if number is None or (request.text.startswith("old") and number % 2):
        return "done"
    return Reply(tool_calls=[("find", {"id": number})])


def values(result, name):
    return [arm["numbers"][name]["value"] for arm in result["arms"].values()]


def forget_traces(folder):
    for path in folder.glob(".scaffold/traces.sqlite*"):
        path.unlink()


def test_columns_numbers_and_exports_read_the_trace_even_where_it_must_be_made_again(
    make_eval, server
):
    server.respond = agent
    numbers = also("mean(trace.steps)", "sum(trace.steps) / sum(correct)")
    shop = make_eval(count=10, app=AGENT, plan=[LOOKED_UP, numbers])
    first = shop.run()
    assert values(first, "right") == [0.4, 0.9]
    assert values(first, "n0") == pytest.approx([1.3, 1.8])
    assert values(first, "n1") == pytest.approx([13 / 4, 2])

    rows = [json.loads(line) for line in shop.command("export", expect=0).stdout.splitlines()]
    assert (rows[0]["trace.steps"], rows[0]["trace.tools"]) == (0, [])
    assert rows[3]["trace.tool_calls"] == [
        {"name": "find", "arguments": {"id": 1}, "result": "found"}
    ]
    assert [each["role"] for each in rows[3]["trace.messages"]] == ["user", "assistant", "tool"]

    forget_traces(shop.folder)
    assert "does not have the row's requests" in shop.command("report", expect=2).stderr
    again = shop.run()
    assert (values(again, "right"), again["sent"]) == ([0.4, 0.9], [])
    assert "the plan reads `trace`" in again["said"]

    with sqlite3.connect(next(shop.folder.glob(".scaffold/cache*.sqlite"))) as cache:
        cache.execute("UPDATE answers SET round = NULL, trace = NULL")  # As version 1 left them.
    assert values(shop.run(), "right") == [0.4, 0.9]


def test_a_function_gets_the_trace_only_if_it_needs_it(make_eval, server):
    server.respond = agent
    scorers = blocks("guides/agents", "python")[0] + (
        "def found(case, output, trace): return [c.result for c in trace.tool_calls] == ['found']\n"
        "def metric(example, prediction, trace=None): return trace is None\n"
    )
    names = {"correct": "found", "once": "never_repeats", "plain": "metric"}
    columns = "\n    ".join(
        f"{a}: {{function: 'scorers:{b}', type: bool}}" for a, b in names.items()
    )
    shop = make_eval(count=10, app=AGENT)
    write(shop.folder, {"scorers.py": scorers})
    shop.replan((CORRECT, columns), also("once", "plain"))
    for _ in range(2):
        result = shop.run()
        assert [values(result, x) for x in ("right", "n0", "n1")] == [[0.4, 0.9], [1, 1], [1, 1]]
        forget_traces(shop.folder)


def test_a_judge_and_its_sheet_see_the_trace_and_a_label_stays_with_its_trace(make_eval, server):
    server.respond = agent
    judge = ("models:\n", "models:\n  judge: {id: anthropic/claude-haiku-4-5-20251001}\n")
    column = "correct: {judge: Did it look, sees: [question, output.context, trace.tool_calls]}"
    shop = make_eval(count=10, app=AGENT, plan=[judge, (CORRECT, column)])
    result = shop.run()
    assert values(result, "right") == [0.4, 0.9]
    assert any('"output.context">\npage q3\n' in text for text in result["sent"])

    shop.command("label", expect=0)
    sheet = read_sheet(shop.folder / "labels.csv")
    assert len(sheet) == 15  # The five odd cases have one output, and two traces.
    assert {row["seen.output.context"] for row in sheet} >= {"none", "page q1"}
    labelled = [row | {"label": str("found" in row["trace.tool_calls"])} for row in sheet]
    write_sheet(shop.folder / "labels.csv", labelled)
    shop.replan(("sees:", "human: {file: labels.csv}, sees:"))
    assert shop.run()["sent"] == []
    labels = stored_table(shop.folder).labels
    assert all(label.passed == label.judge_passed for label in labels)
    own = {(label.passed, *label.rows) for label in labels if label.case_id == "c1"}
    assert own == {(False, "baseline"), (True, "candidate")}


def test_each_of_a_pair_is_shown_with_its_own_trace_and_a_crash_is_unknown(make_eval, server):
    def respond(request):
        if "<criterion>" not in request.text:
            return agent(request)
        own = request.text.partition('"first.trace.tools">')[2].partition("</field>")[0]
        return json.dumps(
            {"reason": "It looked.", "better": "first" if "find" in own else "second"}
        )

    server.respond = respond
    judge = ("models:\n", "models:\n  judge: {id: anthropic/claude-haiku-4-5-20251001}\n")
    columns = "correct: {compare: Which did more, sees: [trace.tools]}\n    steps: trace.steps"
    plan = [
        judge,
        (CORRECT, columns),
        ("value: correct", "value: mean(correct)"),
        also("mean(steps)", "trace.steps < 3"),
    ]
    app = AGENT.replace("    messages = [", "    assert question != 'q4'\n    messages = [")
    shop = make_eval(count=5, app=app, plan=plan)
    shop.run()
    cells = stored_table(shop.folder).arms["candidate"].cells
    assert (cells["correct"][:4], cells["steps"]) == ([0.5, 1, 0.5, 1], [0, 2, 2, 2, None])

    shop.command("label", expect=0)
    sheet = read_sheet(shop.folder / "labels.csv")
    for row in sheet:
        first, second = row["first.trace.tools"], row["second.trace.tools"]
        row["label"] = "tie" if first == second else "first" if "find" in first else "second"
    write_sheet(shop.folder / "labels.csv", sheet)
    shop.replan(("sees:", "human: {file: labels.csv}, sees:"))
    shop.run()
    labels = {
        x.case_id: (x.passed, x.judge_passed, *x.rows) for x in stored_table(shop.folder).labels
    }
    assert labels["c1"] == labels["c3"] == (1, 1, "candidate")


@pytest.mark.parametrize(
    ("text", "direction"),
    [
        ("trace.steps", "lower"),
        ("len(trace.tool_calls)", "lower"),
        ("trace.steps > 1", None),
        ("'find' in trace.tools", None),
    ],
)
def test_fewer_steps_are_better(text, direction):
    assert direction_of(parse(text).function, {}) == direction


@pytest.mark.parametrize(
    "edits",
    [[(CORRECT, "correct: not trace.tools")], [("value: correct", "value: not trace.tools")]],
)
def test_an_unseen_model_has_no_trace_and_so_no_verdict(make_eval, edits):
    local = (f"openai/{MODEL}", "local/own")
    shop = make_eval(count=4, app="def answer(question): return PROMPT", plan=[local, *edits])
    done = shop.command()
    assert "no request to the model was seen" in " ".join((done.stdout + done.stderr).split())
    assert "100%" not in done.stdout.partition("\n")[0]
    assert "Traceback" not in done.stderr


def test_a_column_called_trace_keeps_its_meaning(make_eval):
    columns = "correct: trace == case.answer\n    trace: output"
    shop = make_eval(count=4, plan=[(CORRECT, columns), also("len(trace) == 2")])
    result = shop.run()
    assert (values(result, "right"), values(result, "n0")) == ([0.5, 1], [0.5, 1])


PLAYS_TURNS = """
def call(entry, turns):
    messages = []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        messages.append({"role": "assistant", "content": entry(list(messages))})
    return messages
"""


def test_an_adapter_plays_scripted_turns(make_eval, server):
    case = '{"turns": ["My order is 1042.", "It is a desk.", "Which one?"], "order": "1042"}\n'
    app = """
    def answer(question):
        kept = question if PROMPT == "new" else question[-1:]
        return ask(" ".join([PROMPT, *(each["content"] for each in kept)]))
    """
    server.respond = lambda request: "1042" if "1042" in request.text else "Which?"
    shop = make_eval(count=4, app=app)
    cases = "".join(case.replace("a desk", f"desk {n}") for n in range(4))
    write(shop.folder, {"adapter.py": PLAYS_TURNS, "cases.jsonl": cases})
    shop.replan(
        (CORRECT, "remembered: case.order in output[-1].content"),
        ("value: correct", "value: remembered"),
        ("  files:", "  adapter: adapter:call\n  files:"),
        ("cases.csv\n  id: id\n  inputs: [question]", "cases.jsonl\n  inputs: [turns]"),
        also("mean(trace.steps)"),
    )
    result = shop.run()
    assert (values(result, "right"), values(result, "n0")) == ([0, 1], [3, 3])
