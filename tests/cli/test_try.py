import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.cases.case import Case
from scaffolder.phrases import display_width
from scaffolder.plan.document import read_plan
from scaffolder.report.side_by_side import SideBySide, as_text
from scaffolder.store.row import Row
from support.commands import run_eval, scaffold
from support.repos import commit, write
from support.server import ModelServer

APP = """
    import json, os, urllib.request

    def route(message: str):
        print("routing", message)
        if "explode" in message and "Returns" in open("prompt.txt").read():
            raise ValueError("no such team")
        said = [{"role": "system", "content": open("prompt.txt").read()},
                {"role": "user", "content": message}]
        body = json.dumps({"model": "gpt-" + "4.1-2025-04-14",
                           "messages": said})
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, body.encode(), {"content-type": "application/json"})
        with urllib.request.urlopen(request) as reply:
            return {"team": json.load(reply)["choices"][0]["message"]["content"]}
"""
CASES = "id,message,team,split\n" + "".join(
    f"t{n},{'ticket' if n < 12 else 'sealed'} {n},{'ab'[n % 2]},{'dev' if n < 12 else 'holdout'}\n"
    for n in range(20)
)
PLAN = """
    name: route
    goal: {decision: Ship it if it wins.}
    models: {under_test: {id: openai/gpt-4.1-2025-04-14}}
    prompts: {entry_point: "desk:route", files: [prompt.txt], baseline: main}
    measure:
      columns: {correct: output.team == case.team, short: len(output.team) < 9}
      metric: {name: correct, value: correct}
      guardrail: {none: Every message has a team.}
      act_at: 50%
      min_effect: 10pp
    data:
      cases: cases.csv
      id: id
      inputs: [message]
      splits: {field: split}
      source: {sampled: {from: The inbox.}}
    credentials: {env: [OPENAI_API_KEY]}
"""


def respond(request):
    """The candidate is right but for tickets 3 and 7, and the baseline always says `a`."""
    is_odd = re.search(r"\b(1|5|9|11)$", request.text)
    return "b" if "Returns" in request.text and is_odd else "a"


@pytest.fixture
def server():
    with ModelServer(respond) as running:
        yield running


@pytest.fixture
def app(tmp_path):
    commit(tmp_path, {"desk.py": APP, "prompt.txt": "Pick a team."})
    write(tmp_path, {"prompt.txt": "Pick a team. Returns go to b.", "evals/route/cases.csv": CASES})
    return tmp_path


def try_(app, server, *arguments, expect=0):
    done = scaffold("try", *arguments, cwd=app, env=server.env() | {"COLUMNS": "90"}, expect=expect)
    return done.stdout + done.stderr


def test_it_works_straight_after_init_and_its_answers_serve_the_run(app, server):
    scaffold("init", "--entry-point", "desk:route", "--cases", "evals/route/cases.csv", cwd=app)
    plan = app / "evals/route/plan.yaml"
    assert 'id: "TODO' in plan.read_text()
    said = try_(app, server)
    assert len(re.findall(r"output +team: a +\| team: [ab]", said)) == 5
    assert "Tried 5 of 12 dev cases." in said
    assert "asked `openai/gpt-4.1-2025-04-14`. Write that in `models.under_test.id`." in said
    assert "`OPENAI_API_KEY` in `credentials.env`" in said
    assert "`output.team` is text" in said
    assert "Paid for 10 model requests" in said
    assert len(server.requests) == 10
    assert {each.name for each in plan.parent.iterdir()} == {"plan.yaml", "cases.csv", ".scaffold"}

    assert try_(app, server, "--limit", "99").count("case t") == 12
    write(app, {"evals/route/plan.yaml": PLAN})
    ran = scaffold("run", cwd=app, env=server.env(), expect=0)
    assert len(server.requests) == 24
    assert "the model changed" not in ran.stderr

    failing = run_eval(plan.parent, "try", "--failing", env=server.env(), expect=0).stdout
    assert re.findall(r"case (t\d+)", failing) == ["t3", "t7"]
    assert re.search(r"correct +false +\| false", failing)
    assert len(server.requests) == 24
    assert len((plan.parent / "runs.jsonl").read_text().splitlines()) == 1


def test_nothing_reaches_the_holdout(app, server):
    write(app, {"evals/route/plan.yaml": PLAN})
    assert "is in the holdout" in try_(app, server, "--case", "t15", expect=2)
    assert "t15" not in try_(app, server, "--case", "t155", expect=2).replace("t155", "")
    assert "holdout has these" in try_(app, server, "--input", "message=Sealed  15 ", expect=2)
    for unfinished in ("splits: TODO", "splitz: {field: split}"):
        write(app, {"evals/route/plan.yaml": PLAN.replace("splits: {field: split}", unfinished)})
        assert "cannot be tried yet" in try_(app, server, expect=2)
    assert not server.requests


def test_a_tried_case_is_not_split_into_the_holdout_and_cannot_be_put_there_unnoticed(app, server):
    plan = app / "evals/route/plan.yaml"
    write(app, {"evals/route/plan.yaml": PLAN.replace("splits: {field: split}", "")})
    write(app, {"evals/route/cases.csv": re.sub(r",\w+\n", "\n", CASES)})
    tried = re.findall(r"case (t\d+)", try_(app, server, "--limit", "8"))
    scaffold("cases", "split", "--by", "id", "--shares", "0/50/50", cwd=plan.parent, expect=0)
    sealed = read_plan(plan).plan.data.splits.holdout
    assert (len(tried), len(sealed)) == (8, 10)
    assert not set(tried) & set(sealed)

    write(app, {"evals/route/plan.yaml": PLAN, "evals/route/cases.csv": CASES})
    scaffold("generate", cwd=plan.parent, expect=0)
    refusal = run_eval(plan.parent, "--split", "holdout", env=server.env(), expect=2).stderr
    exposed = sum(int(id[1:]) >= 12 for id in tried)
    assert f"at least {exposed} of its cases" in " ".join(refusal.split())


def test_init_takes_the_cases_that_are_in_its_folder_already(app):
    said = scaffold("init", "--entry-point", "desk:route", cwd=app, expect=0).stdout
    plan = (app / "evals/route/plan.yaml").read_text()
    assert "case.team" in plan
    assert "cases generate" not in said + plan


def test_a_typed_case_needs_no_file_and_shows_its_trace(app, server):
    commit(app, {"evals/route/cases.csv": None})
    scaffold("init", "--entry-point", "desk:route", cwd=app)
    assert "--input message=..." in try_(app, server, expect=2)
    said = try_(app, server, "--input", "message=a=b 5", "--trace")
    steps = "step 1, gpt-4.1-2025-04-14 system: Pick a team. Returns go to b. user: a=b 5"
    assert f"{steps} assistant: b log routing a=b 5" in " ".join(said.split())
    assert "only the candidate is called" in said
    assert len(server.requests) == 1


def test_a_judge_that_is_not_named_yet_leaves_out_only_the_columns_that_need_it(app, server):
    plan = PLAN.replace("models: {", 'models: {judge: {id: "TODO: which?"}, ')
    plan = plan.replace("columns: {", "columns: {kind: {judge: Is it kind}, rude: not kind, ")
    write(app, {"evals/route/plan.yaml": plan})
    said = try_(app, server, "--limit", "1")
    assert "short" in said
    assert "rude" not in said


def test_a_typed_case_gets_the_columns_that_need_no_label_and_a_wrong_model_is_named(app, server):
    write(app, {"evals/route/plan.yaml": PLAN.replace("gpt-4.1-2025-04-14", "o3-2025-04-16")})
    said = try_(app, server, "--input", "message=hello")
    assert re.search(r"short +true +\| true", said)
    assert "  correct  " not in said
    assert "candidate never asked `openai/o3-2025-04-16`" in said


def test_an_arm_that_raises_is_shown_beside_the_one_that_works(app, server):
    write(app, {"evals/route/plan.yaml": PLAN})
    said = try_(app, server, "--input", "message=explode", expect=2)
    assert re.search(r"team: a +\| error: ValueError: no such team", said)
    assert 'desk.py", line' in said


def test_a_conversation_is_shown_turn_by_turn():
    call = {"id": "1", "function": {"name": "find", "arguments": '{"order": 7}'}}
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "Where is it?\nOrder 7."}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    ]
    assert as_text({"history": turns, "team": "a "}).splitlines() == [
        "history:",
        "  user: Where is it?",
        "    Order 7.",
        '  assistant: calls find({"order": 7})',
        "  tool: shipped",
        'team: "a "',
    ]


def test_a_list_of_records_is_shown_field_by_field():
    output = {"steps": [{"run": "ls", "safe": True}, {"run": "rm"}], "tags": ["a", "b"]}
    assert as_text(output).splitlines() == [
        "steps:",
        "  - run: ls",
        "    safe: true",
        "  - run: rm",
        'tags: ["a","b"]',
    ]


JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "tool_calls"]), inner)
    ),
    max_leaves=8,
)


@given(st.lists(JSON, min_size=2, max_size=4), st.integers(40, 120))
def test_any_output_fits_the_terminal_and_holds_no_control_code(outputs, width):
    case = Case(id="t", key="", inputs={"q": outputs[0]}, fields={}, unit="")
    rows = [Row(case, f"arm{n}", 0, json.dumps(each)) for n, each in enumerate(outputs)]
    for line, _ in SideBySide(width, str, whole=True).case(case, rows, [], []):
        assert display_width(line) <= width
        assert not re.search(r"[\0-\x1f]", line)


def test_the_excerpt_of_an_agents_messages_is_their_end_with_each_call_once():
    use = {"type": "tool_use", "id": "1", "name": "find", "input": {"order": 7}}
    call = {"id": "1", "name": "find", "args": {"order": 7}}
    messages = [
        {"type": "system", "content": "A rule.\n" * 40},
        {"type": "human", "content": "Where is it?"},
        {"type": "ai", "content": [use], "tool_calls": [call]},
        {"type": "tool", "content": "A line.\n" * 40},
        {"type": "ai", "content": "It ships today."},
    ]
    lines = as_text({"messages": messages}, only_the_end=True).splitlines()
    assert lines[1:3] == ["  [2 earlier messages]", '  ai: calls find({"order": 7})']
    assert lines[4:] == ["  ai: It ships today."]
    assert as_text(messages).count("calls find") == 1
