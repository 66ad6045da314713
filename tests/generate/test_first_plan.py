import csv
import json
import re
import runpy
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.cases.loader import load_cases
from scaffolder.check.engine import check_plan
from scaffolder.errors import ScaffoldError
from scaffolder.generate.starter.draft import Invocation
from scaffolder.generate.starter.first_plan import start_eval
from scaffolder.plan.document import read_plan
from scaffolder.plan.expressions import parse
from scaffolder.plan.wiring import wire_cases
from support.commands import scaffold
from support.repos import commit, git, write

ENTRY = "desk.triage:route"
TRIAGE = """
    from dataclasses import dataclass
    from . import llm

    @dataclass
    class Routed:
        team: str

    def route(message: str, age: int, verbose=False) -> Routed:
        return llm.ask(open("desk/teams.md").read())
"""
APP = {
    "desk/__init__.py": "",
    "desk/triage.py": TRIAGE,
    "desk/llm.py": 'import os\nMODEL = "claude-haiku-4-5-20251001"\nos.getenv("MAX_TOKENS")\n',
    "desk/teams.md": "cards\n",
    "scripts/other.py": 'import os\nos.environ["OTHER_KEY"]\nMODEL = "gpt-4o"\n',
    "README.md": "",
}
CHANGE = {"desk/teams.md": "cards\nloans\n", "README.md": "New teams.", "notes.txt": "x"}
CASES = "Export\n\nCase ID;Message;age;expected_team\n" + "".join(
    f"{n};text {n};{n};{'ab'[n % 2]}\n" for n in range(20)
)


@pytest.fixture
def app(tmp_path):
    commit(tmp_path, APP)
    git(tmp_path, "checkout", "--quiet", "-b", "change")
    write(tmp_path, CHANGE | {"cases.csv": CASES})
    return tmp_path


def start(app, entry_point=ENTRY, cases="cases.csv"):
    return start_eval(app, "trial", entry_point, cases and app / cases)


def to_do(plan):
    errors = check_plan(plan).errors
    assert {each.rule for each in errors} <= {"placeholder", "missing-key"}, errors
    return [each.message.split("`")[1] for each in errors if each.rule == "placeholder"]


def test_what_can_be_read_is_filled_in(app):
    [path] = start(app)
    plan = read_plan(path).plan
    assert plan.models.under_test.id == "anthropic/claude-haiku-4-5-20251001"
    assert (plan.prompts.files, plan.prompts.baseline) == (["desk/teams.md"], "main")
    assert plan.measure.columns["correct"].expr == "output.team == case.expected_team"
    assert plan.data.inputs == {"message": "message", "age": "age"}
    assert (plan.data.id, plan.data.types) == ("Case ID", {"age": "int"})
    assert plan.credentials.env == ["ANTHROPIC_API_KEY"]


def test_answering_the_questions_gives_a_plan_without_errors(app):
    [plan] = start(app)
    answers = {
        "goal.decision": "Ship it if it wins.",
        "measure.guardrail": "{none: Every message has a team.}",
        "measure.act_at": "80%",
        "measure.min_effect": "10pp",
        "data.source.sampled.from": "The inbox.",
    }
    assert to_do(plan) == list(answers)
    replies = iter(answers.values())
    parts = [line.partition('"TODO') for line in plan.read_text().splitlines()]
    plan.write_text("".join(f"{key}{asked and next(replies)}\n" for key, asked, _ in parts))
    assert to_do(plan) == []


def test_with_nothing_to_read_every_gap_is_a_question(tmp_path):
    [plan] = start_eval(tmp_path)
    assert {"prompts.entry_point", "data.source.generated.model", "credentials.env"} <= set(
        to_do(plan)
    )


def test_what_is_in_doubt_is_asked_and_not_guessed(app):
    write(app, {"desk/llm.py": 'MODELS = "gpt-4o", "o3-mini"', "cases.csv": "a,b,age\nx,y,1\n"})
    write(app, {"desk/teams.md": "cards\n"})
    [plan] = start(app)
    asked = {"models.under_test.id", "prompts.files", "data.inputs.message"}
    assert asked <= set(to_do(plan))
    assert "openai/gpt-4o, openai/o3-mini" in plan.read_text()


SEVERAL_PROVIDERS = """
    import os
    import anthropic
    from openai import OpenAI

    REGION = os.environ["REGION"]
    SUITES = ["gpt4-hard-500", "nova-bench-2"]
    search = Search(api_key=os.getenv("SEARCH_KEY"))
    tracing = os.getenv("TRACING_TOKEN")
    if os.getenv("CI"):
        open(os.environ["GITHUB_OUTPUT"])

    def ask(text, model=os.getenv("MODEL", "gpt-4.1-mini")):
        return os.environ["GITHUB_STEP_SUMMARY"]
"""


def test_only_what_the_app_cannot_do_without_is_demanded(app, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    write(app, {"desk/llm.py": SEVERAL_PROVIDERS})
    [unsure] = start(app)
    assert "credentials.env" in to_do(unsure)
    assert "REGION, ANTHROPIC_API_KEY, OPENAI_API_KEY, SEARCH_KEY." in unsure.read_text()

    unsure.unlink()
    write(app, {".gitignore": ".env", ".env": "export OPENAI_API_KEY='k'\nSEARCH_KEY=\n"})
    [path] = start(app)
    assert read_plan(path).plan.credentials.env == ["OPENAI_API_KEY", "REGION"]
    assert "id: openai/gpt-4.1-mini   # a guess" in path.read_text()
    assert "nova-bench" not in path.read_text()


def test_the_key_of_the_only_sdk_is_listed_though_the_app_never_names_it(app):
    write(app, {"desk/llm.py": "import os, openai\nos.getenv('SLACK_TOKEN')"})
    assert read_plan(start(app)[0]).plan.credentials.env == ["OPENAI_API_KEY"]


def test_a_prompt_in_code_is_found_but_a_change_of_logic_is_not_one(app):
    write(app, {"desk/llm.py": "RETRIES = 3", "desk/text.py": 'P = "Pick one of these teams."'})
    assert read_plan(start(app)[0]).plan.prompts.files == ["desk/teams.md", "desk/text.py"]


def test_nested_records_are_used_as_they_are(app):
    record = {"input": {"message": "hi", "age": 3}, "expected": {"team": "a"}}
    write(app, {"cases.jsonl": f"{json.dumps(record)}\n" * 2})
    data = read_plan(start(app, cases="cases.jsonl")[0]).plan.data
    assert data.inputs == {"message": "input.message", "age": "input.age"}
    assert (data.labels, data.types) == (["expected.team"], {})


def test_a_method_gets_an_adapter_that_works(app):
    source = "class Desk:\n    def route(self, message, /, age): return message * age\n"
    commit(app, {"desk/triage.py": source})
    plan, adapter = start(app, "desk.triage:Desk.route")
    prompts = read_plan(plan).plan.prompts
    assert (prompts.entry_point, prompts.adapter) == ("desk.triage:Desk", "adapter:call")
    entry = runpy.run_path(str(app / "desk/triage.py"))["Desk"]
    assert runpy.run_path(str(adapter))["call"](entry, message="ab", age=2) == "abab"


def test_an_argument_that_no_case_holds_is_left_to_the_adapter(app):
    write(app, {"desk/triage.py": "def route(client, message, temperature: float): ..."})
    plan, adapter = start(app)
    assert read_plan(plan).plan.data.inputs == {"message": "message"}
    assert "prompts.adapter" in to_do(plan)
    with pytest.raises(NotImplementedError, match="`client`"):
        runpy.run_path(str(adapter))["call"](print, message="hi")


def test_nothing_is_overwritten(app):
    write(app, {"desk/triage.py": "def route(client): ...", "evals/trial/adapter.py": "mine"})
    [plan] = start(app)
    plan.write_text("edited")
    with pytest.raises(ScaffoldError, match="already a plan"):
        start(app)
    assert (plan.read_text(), plan.with_name("adapter.py").read_text()) == ("edited", "mine")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["../up"], "cannot name a folder"),
        (["--entry-point", "desk/triage.py:route"], "`desk.triage:route`"),
        (["--entry-point", "desk.triage:rout"], "did you mean `route`"),
        (["--cases", "absent.csv"], "no file"),
    ],
)
def test_a_mistaken_argument_is_explained_and_nothing_is_written(app, arguments, says):
    assert says in scaffold("init", *arguments, cwd=app, expect=2).stderr
    assert not (app / "evals").exists()


def test_the_command_writes_at_the_root_from_any_folder(app):
    done = scaffold("init", "--entry-point", ENTRY, "--cases", "../cases.csv", cwd=app / "desk")
    assert "scaffold try ../evals/route/plan.yaml" in done.stdout
    assert read_plan(app / "evals/route/plan.yaml").plan.data.cases == ["../../cases.csv"]


@pytest.mark.parametrize(
    "name", ["a\nname: x #", "{{ 7 * 7 }}", "'] or open(\"x\") or ['", "\u2028: ]"]
)
def test_a_hostile_field_name_stays_text(app, name):
    record = {name: {"message": "hi", "age": 1, "team": "a"}}
    write(app, {"cases.jsonl": f"{json.dumps(record)}\n" * 2})
    [path] = start(app, cases="cases.jsonl")
    plan = read_plan(path).plan
    assert len(to_do(path)) == 5
    assert plan.data.inputs["message"] == f"{name}.message"
    assert parse(plan.measure.columns["correct"].expr).fields("case") == [f"{name}.team"]


@settings(max_examples=25, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20))
def test_no_header_breaks_the_plan(name):
    with tempfile.TemporaryDirectory() as scratch:
        cases = Path(scratch, "cases.csv")
        with cases.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["control", name], ["no", "x"]])
        [plan] = start_eval(Path(scratch), "trial", cases=cases)
        assert {problem.rule for problem in read_plan(plan).problems} == {
            "placeholder",
            "missing-key",
        }


def test_one_line_of_json_whose_fields_are_all_nested_is_a_case(app):
    write(app, {"one.jsonl": '{"input": {"message": "Hi", "age": 3}, "gold": {"team": "a"}}\n'})
    [plan] = start(app, cases="one.jsonl")
    assert "message: input.message" in plan.read_text()


def test_a_repository_without_a_commit_gets_advice_and_not_a_plan_full_of_todos(tmp_path):
    git(tmp_path, "init", "--quiet")
    write(tmp_path, APP)
    with pytest.raises(ScaffoldError, match="no commit yet"):
        start(tmp_path, cases=None)
    assert not (tmp_path / "evals").exists()


NODE_APP = {
    "package.json": '{"scripts": {"build": "tsc", "start": "node dist/server.js"}}',
    ".env.example": "OPENAI_API_KEY=\nLOG_LEVEL=info\n",
    "src/a.ts": 'export const pickTeam = async ({ shop }: Ticket) => ask("gpt-4.1-mini", P);',
    "src/words.ts": "export const P = `Choose the team for this message.`;",
}


def started(root, committed, changed, *arguments):
    """Run `init`, and return the plan. Only its TODOs may be at fault."""
    commit(root, committed)
    write(root, changed | {"cases.csv": "id,shop,Message text,expected\n1,a,b,c\n"})
    scaffold("init", "trial", "--cases", "cases.csv", *arguments, cwd=root, expect=0)
    to_do(path := root / "evals/trial/plan.yaml")
    return read_plan(path).plan


@pytest.mark.parametrize(
    ("arguments", "build"),
    [
        (["--entry-point", "src/a.ts:pickTeam"], None),
        (["--command", "node dist/cli.js"], "npm run build"),
        (["--service", "npm start", "--post", "/triage"], "npm run build"),
    ],
)
def test_an_app_in_another_language_is_read_as_text(tmp_path, arguments, build):
    change = {"src/words.ts": "export const P = `Choose the best team for this message.`;"}
    plan = started(tmp_path, NODE_APP, change, *arguments)
    assert (plan.prompts.files, plan.prompts.build) == (["src/words.ts"], build)
    assert plan.models.under_test.id == "openai/gpt-4.1-mini"
    assert plan.credentials.env == ["OPENAI_API_KEY"]
    assert build or plan.data.inputs == {"shop": "shop"}


ROUTE = "export async function POST(r) { const { messages }: { messages: %s[] } = await r.json(); }"
AGENT = 'import { Agent } from "@openai/agents"; export const a = new Agent({});'
GRAPH = (
    "from langgraph.graph import MessagesState, StateGraph\na = StateGraph(MessagesState).compile()"
)


@pytest.mark.parametrize(
    ("entry_point", "source", "parameter", "answer", "glue"),
    [
        ("a.ts:POST", ROUTE % "UIMessage", "message", "output", "parts"),
        ("a.ts:POST", ROUTE % "Message", "message", "output", "content: message"),
        ("a.ts:a", AGENT, "message", "output.final_output", "run(agent, message)"),
        ("a.ts:a", "export const a = createAgent({});", "messages", "output.messages[-1].text", ""),
        ("a:a", GRAPH, "messages", "output.messages[-1].text", ""),
    ],
)
def test_a_frameworks_call_is_guessed(tmp_path, entry_point, source, parameter, answer, glue):
    file = "a.ts" if ".ts" in entry_point else "a.py"
    plan = started(tmp_path, {file: source}, {file: f"{source}\n"}, "--entry-point", entry_point)
    assert plan.data.inputs == {parameter: "Message text"}
    assert f"{answer} == case.expected" in (tmp_path / "evals/trial/plan.yaml").read_text()
    assert plan.prompts.adapter == ("call.mjs:call" if glue else None)
    assert not glue or glue in (tmp_path / "evals/trial/call.mjs").read_text()


def test_a_command_gets_the_inputs_that_it_names(tmp_path):
    arguments = ["--command", "echo {{shop}}", "--stdin", "text"]
    plan = started(tmp_path, {"prompt.md": "Old"}, {"prompt.md": "New"}, *arguments)
    assert plan.prompts.command.values() == {"run": "echo {{shop}}", "stdin": "text"}
    assert plan.data.inputs == {"shop": "shop", "text": "Message text"}


@pytest.mark.parametrize(
    ("text", "system", "user"),
    [
        ("For {{shop}}.", "prompt.md", "Message text"),
        ("For {{shop}}: {{Message text}}", None, "prompt.md"),
    ],
)
def test_a_changed_prompt_with_no_code_becomes_a_chat(tmp_path, text, system, user):
    plan = started(tmp_path, {"prompt.md": text}, {"prompt.md": f"Be brief. {text}"})
    assert (plan.prompts.chat.system, plan.prompts.chat.user) == (system, user)
    assert list(plan.data.inputs.values()) == ["shop", "Message text"]
    assert plan.data.labels == ["expected"]


CLASSIFY = {"app.py": 'import openai\ndef sort(text): ask("Say cards or loans.", model="gpt-4o")\n'}


def drafted(root, cases, name="cases.csv", files=CLASSIFY, entry="app:sort", **way):
    commit(root, files)
    write(root, {name: cases})
    [path] = start_eval(root, "trial", entry, root / name, Invocation(**way))
    return path, read_plan(path).plan


def rows(header, *cells):
    return f"{header}\n" + "".join(f"{cells[n % len(cells)].format(n)}\n" for n in range(12))


def test_with_no_change_nothing_is_asked_and_the_comments_hold_what_a_run_needs(tmp_path):
    path, _ = drafted(tmp_path, rows("utterance,intent", "lost it {},cards", "lend me {},loans"))
    assert "TODO" not in path.read_text()
    marked = re.sub(r"# (\w+:.*\(run\))", r"\1", path.read_text())
    path.write_text(marked := marked.replace("path/to/prompt.md", "app.py"))
    assert len(read_plan(path).problems) == 1, "the reason for no guardrail is the user's to give"
    path.write_text(marked.replace('"???"', "One answer is right."))
    assert read_plan(path).problems == []


@pytest.mark.parametrize(
    ("cases", "message", "label"),
    [
        (rows("Body,intent,lang", "lost it {},a,en", "lend me {},b,fr"), "Body", "intent"),
        (rows("x,y,z", "lost it {},cards,en", "lend me {},loans,fr"), "x", "y"),
        (rows("text,team,topic", "lost it {},cards,a", "lend me {},loans,b"), "text", "team"),
        (rows("text,gold_intent,intent", "it {},a,cards", "me {},b,loans"), "text", "gold_intent"),
        (rows("text,logged_output,lang", "it {},cards,en", "me {},loans,fr"), "text", None),
        (rows("text,team,topic", "lost it {},a,a", "lend me {},b,b"), "text", None),
    ],
)
def test_the_message_and_the_label_are_guessed_from_the_cases(tmp_path, cases, message, label):
    path, plan = drafted(tmp_path, cases)
    assert plan.data.inputs == {"text": message}
    assert plan.data.labels == ([label] if label else [])
    assert (f'correct: "output == case.{label}"   # a guess' in path.read_text()) is bool(label)


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (("train", "val", "Test"), {"train": 4, "dev": 4, "holdout": 4}),
        (("dev", "holdout"), {"dev": 6, "holdout": 6}),
        (("train", "test"), {"dev": 12}),
        (("left", "right"), {"dev": 12}),
    ],
)
def test_a_split_field_is_used_if_it_leaves_cases_to_score(tmp_path, names, splits):
    path, plan = drafted(tmp_path, rows("text,intent,split", *(f"it {{}},a,{n}" for n in names)))
    assert Counter(case.split for case in load_cases(wire_cases(plan), path.parent)) == splits


@pytest.mark.parametrize("file", ["roles/tone.md", "AGENTS.md", "docs/voice", "a b/c.ini"])
def test_the_only_changed_file_is_the_prompt_whatever_its_name(tmp_path, file):
    commit(tmp_path, CLASSIFY | {file: "Old."})
    write(tmp_path, {file: "New.", "evals/other/notes.md": "x"})
    assert read_plan(start_eval(tmp_path, "trial", "app:sort")[0]).plan.prompts.files == [file]


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("cards", "cards", "Cards"),
        ("equals: cards", "cards", "the cards"),
        ("icontains:Cards", "the CARDS team", "loans"),
        ("not-contains:cards", "Cards", "my cards"),
        ("starts-with:ca", "cards", "a card"),
        ("regex:^c.*s$", "cards", "card"),
    ],
)
def test_promptfoos_assertion_becomes_the_same_test(tmp_path, cell, right, wrong):
    path, plan = drafted(tmp_path, rows("text,__expected", f"it {{}},{cell}"))
    test = parse(plan.measure.columns["correct"].expr).function
    assert [test(case={"__expected": cell}, output=each) for each in (right, wrong)] == [
        True,
        False,
    ]
    assert to_do(path) == []


def test_mixed_assertions_are_a_question(tmp_path):
    path, _ = drafted(tmp_path, rows("text,__expected", "a {},contains:a", "b {},llm-rubric:kind"))
    assert to_do(path) == ["measure.columns.correct.expr"]
    assert "contains, llm-rubric" in path.read_text()


def test_rows_for_fine_tuning_are_scored_against_their_last_message(tmp_path):
    turns = [{"role": role, "content": role} for role in ("system", "user", "assistant")]
    cases, files = 2 * (json.dumps({"messages": turns}) + "\n"), {"p.md": "Be kind."}
    _, plan = drafted(tmp_path, cases, "cases.jsonl", files, entry=None, prompt="p.md")
    assert (plan.prompts.chat.system, plan.prompts.chat.user) == ("p.md", "messages")
    assert plan.measure.columns["correct"].expr == "output == case.messages[-1].content"


def test_a_file_of_messages_is_the_whole_prompt(tmp_path):
    files = {"p.yaml": "- {role: system, content: Sort.}\n- {role: user, content: '{{about}}'}"}
    _, plan = drafted(tmp_path, "about,message\na,b", files=files, entry=None, prompt="p.yaml")
    assert (plan.prompts.chat.system, plan.prompts.chat.user) == (None, "p.yaml")
    assert plan.data.inputs == {"about": "about"}


def test_reviewed_traces_give_their_answers_and_their_pinned_cases(tmp_path):
    traces = [
        {"input": f"it {n}", "messages": [], "logged_output": "cards", "expected": "loans"}
        | {"must_pass": n == 0, "review": {"label": "fail"}}
        for n in range(3)
    ]
    _, plan = drafted(tmp_path, "\n".join(map(json.dumps, traces)), "cases.jsonl")
    assert (plan.data.inputs, plan.data.labels) == ({"text": "input"}, ["expected"])
    is_pinned = parse(plan.measure.must_pass.where).function
    assert [is_pinned(case=each) for each in traces] == [True, False, False]


def test_a_function_and_a_csv_get_a_score_in_two_commands_and_one_edit(tmp_path):
    calls = tmp_path / "calls.txt"
    root, code = tmp_path / "app", f"def sort(text):\n    open({str(calls)!r}, 'a').write('.')\n"
    commit(root, {"app.py": f"{code}    return text.split()[0]\n"})
    write(root, {"cases.csv": rows("Message,kind", "cards {},cards", "loans {},loans", "a {},b")})
    said = scaffold("init", "--entry-point", "app:sort", "--cases", "cases.csv", cwd=root).stdout
    assert "fill in `measure.columns.correct`, then: scaffold score evals/sort/plan.yaml" in said
    plan = root / "evals/sort/plan.yaml"
    assert "works already" not in scaffold("check", cwd=root, expect=1).stdout
    plan.write_text(re.sub("correct: .TODO.*", "correct: output == case.kind", plan.read_text()))

    assert "works already: scaffold score" in scaffold("check", cwd=root, expect=1).stdout
    for command in "run", "workflow":
        said = scaffold(command, cwd=root, expect=2).stderr
        assert "`measure.act_at` is missing" in said and len(said.splitlines()) < 20
        assert said.endswith("scaffold score evals/sort/plan.yaml\n")
    tried = scaffold("try", cwd=root, expect=0).stdout
    assert tried.endswith("For a score: scaffold score evals/sort/plan.yaml\n")
    assert calls.read_text() == "." * 5
    result = json.loads(scaffold("score", "--json", cwd=root, expect=0).stdout)
    assert result["arms"]["candidate"]["numbers"]["correct"]["numerator"] == 8


def test_an_export_that_the_app_never_names_is_no_change(tmp_path):
    commit(tmp_path, CLASSIFY | {"more.py": "open('shots.jsonl')"})
    write(tmp_path, {"traces.jsonl": "{}", "export.json": "[]"})
    assert "baseline" not in vars(read_plan(start_eval(tmp_path, "a", "app:sort")[0]).plan.prompts)
    write(tmp_path, {"shots.jsonl": "{}"})
    assert read_plan(start_eval(tmp_path, "b", "app:sort")[0]).plan.prompts.files == ["shots.jsonl"]


def test_an_upgrade_only_has_to_do_no_harm(tmp_path):
    commit(tmp_path, CLASSIFY | {"requirements.txt": "openai==1.0"})
    write(tmp_path, {"requirements.txt": "openai==2.0"})
    plan = read_plan(start_eval(tmp_path, "trial", "app:sort")[0]).plan
    assert (plan.prompts.files, plan.measure.aim) == (["app.py"], "no_worse")
