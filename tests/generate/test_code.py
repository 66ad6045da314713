"""The generated Python: what it means, and that the usual tools accept it."""

import ast
import builtins
import inspect
import json
import runpy
import sys
from dataclasses import fields, is_dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.generate.project import generate_project
from scaffolder.generate.python_code import ColumnsCode, return_statement, wrapped_literal
from scaffolder.plan import operators
from scaffolder.plan.document import read_plan
from scaffolder.plan.expressions import RESERVED, parse
from scaffolder.plan.wiring import wire
from scaffolder.row_functions import reads
from support.commands import python
from support.projects import HOSTILE, PLAN, app_with_plan

EXPRESSIONS = {
    "acted": 'output.route != "none"',
    "correct": "output.route == case.route",
    "is_control": "acted and\n  not control",
    "isinstance": 'output.route in ["card", "loan"]',
    "tuple": "not acted",
    "quoted": f"output.route != {HOSTILE!r}",
    "tail": "output.route[len(case.route) - 1:] + output.route[::-1] + output.route[1:-1]",
    "size": "-(len(output.route) - 1) * 2 % 7 / 1e20",
    "either": '1 if acted and (correct or seconds < 2) else 0 if output.route[0] == "日" else 2',
    "words": "sum(1 for word in output.route.split() if word not in case.message.lower().split())",
    "listed": f"output.route in {[f'route number {n}' for n in range(9)]}",
    "always": "true",
    "a_column_with_quite_a_long_name": "acted and correct and is_control and quoted and listed",
}
RICH_PLAN = (
    PLAN.replace("Ship the new routes if they win.", json.dumps(HOSTILE + " Ship it." * 30))
    .replace(
        '\n    acted: output.route != "none"\n    correct: output.route == case.route',
        "".join(f"\n    {name}: {json.dumps(text)}" for name, text in EXPRESSIONS.items())
        + '\n    scored: {function: "scorers:same", type: bool}'
        + "\n    polite: {judge: Is it polite, sees: message, human: {file: labels.csv}}",
    )
    .replace(
        "  act_at:",
        "  also:\n    - {name: pooled, value: sum(words) / sum(acted)}"
        "\n    - {name: 幅の広い文字で書かれた、とても長い名前, value: mean(seconds), at_most: 3}"
        "\n  repeats: 2\n  act_at:",
    )
    .replace(
        "  baseline: main",
        "  baseline: main\n  optimize: {file: router/routes.txt, options: {stop: [a], n: 1e30}}"
        "\n  variants:\n    short: {file: router/routes.txt, old: card, new: ''}"
        f"\n    other: {{model: local/other, env: {{MODE: {json.dumps(HOSTILE)}}}}}",
    )
    .replace("keywords-1}", "keywords-1}\n  judge: {id: openai/gpt-4.1-2025-04-14}")
    .replace("{env: []}", "{env: [OPENAI_API_KEY], expect: output.route != ''}")
)


@pytest.fixture(scope="module", params=[PLAN, RICH_PLAN], ids=["small", "rich"])
def document(request, tmp_path_factory):
    document = read_plan(app_with_plan(tmp_path_factory.mktemp("app"), request.param))
    assert not document.problems
    generate_project(document)
    return document


@pytest.fixture
def generated(document, monkeypatch):
    monkeypatch.syspath_prepend(document.folder)
    yield runpy.run_path(str(document.folder / "experiment.py"))["experiment"]
    del sys.modules["columns"]


def observed(value):
    """An experiment as comparable data, with each function replaced by what it reads and gives."""
    if is_dataclass(value):
        return {each.name: observed(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, list | tuple):
        return [observed(each) for each in value]
    if not callable(value) or isinstance(value, type):
        return value
    case = {"route": "card", "message": "my card"}
    rows = [{"case": case, "output": {"route": route}} for route in ("card", "none", HOSTILE)]
    return reads(value), [value(*(row.get(name, 1) for name in reads(value))) for row in rows]


def test_the_generated_experiment_is_the_one_that_the_plan_describes(document, generated):
    assert observed(generated) == observed(wire(document.plan, document.folder))


def test_columns_need_nothing_but_the_standard_library(document):
    python("-S", "-c", "import columns", cwd=document.folder, expect=0)


@pytest.mark.parametrize("command", [("check",), ("format", "--diff")])
def test_ruff_accepts_the_project_from_its_folder_and_from_the_app(document, command):
    for folder in (document.folder, document.folder.parents[1]):
        python("-m", "ruff", *command, "--no-cache", document.folder, cwd=folder, expect=0)


@pytest.mark.parametrize("document", [RICH_PLAN], ids=["rich"], indirect=True)
def test_strict_mypy_accepts_the_project(document, tmp_path):
    # The project imports none of these libraries, and reading them is most of mypy's work.
    unread = ["anyio", "httpx2", "jinja2", "numpy", "pydantic", "rich", "ruamel", "typer"]
    sections = "".join(f"[mypy-{name}.*]\nfollow_imports = skip\n" for name in unread)
    (config := tmp_path / "mypy.ini").write_text(
        f"[mypy]\nfollow_imports_for_stubs = true\n{sections}"
    )
    options = [
        "--strict",
        "--follow-imports=silent",
        "--cache-dir=/dev/null",
        "--config-file",
        config,
    ]
    python("-m", "mypy", *options, ".", cwd=document.folder, expect=0)


@given(st.text(max_size=300))
def test_any_text_is_read_back_unchanged(text):
    assert ast.literal_eval(wrapped_literal(text)) == text


_FORMS = [
    *("({} and {})", "({} or {})", "(not {1})", "({} < {})", "({} == {})", "({} not in {})"),
    *("({} - {})", "({} * {})", "({} / {})", "(-{0})", "({0} if {1} else {0})", "[{}, {}]"),
    *("({0},)", "max({}, {})", "({}).count({})", "({})[{}:]", "({})[::{}]", "({})[{}]"),
    *("any({} for x in {})", "[x for x in {} if {}]", "({0} is None)"),
]
expressions = st.recursive(
    st.sampled_from(["output.some_long_field", "acted", "1", "1e22", "'it\\'s'", "'\"'"]),
    lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner),
    max_leaves=8,
).filter(lambda text: text[0] != "[" and not text.endswith(",)"))  # Not a bare list or tuple.


@given(expressions)
def test_laying_out_an_expression_keeps_its_meaning(text):
    translated = parse(text).python
    [statement] = ast.parse(return_statement(translated)).body
    assert ast.unparse(statement.value) == translated


def test_the_helpers_that_projects_copy_suit_a_formatter_with_default_settings():
    python("-m", "ruff", "format", "--isolated", "--check", operators.__file__, cwd=".", expect=0)


def test_no_column_can_hide_a_name_that_the_helpers_use():
    nodes = ast.walk(ast.parse(inspect.getsource(operators)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)} & vars(builtins).keys()
    for name in used - RESERVED:
        assert ColumnsCode().link(name, parse("true")).name != name
