"""Rendering a project's files from a plan, with the plan's text quoted for each format."""

import re
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path

from jinja2 import Template

from scaffolder.experiment import GENERATED_CODE, STATE
from scaffolder.generate.python_code import ColumnsCode, ExperimentCode, literal
from scaffolder.generate.requirement import direct_reference, is_local
from scaffolder.plan.schema import Plan
from scaffolder.plan.wiring import wire, wire_app
from scaffolder.templating import template_environment
from scaffolder.yaml_text import double_quoted

_MARKUP = re.compile(r"[<`*\[\]\\~|$]|&\w*#?\w+;|(?<![^\W_])_|_(?![^\W_])|^\s*([-+#>=]|\d+[.)])")

TEMPLATES = {
    **{name: name for name in (*GENERATED_CODE, "test_eval.py", "README.md", "pyproject.toml")},
    ".gitignore": "gitignore",
    ".env.example": "env.example",
}
"""The template for each generated file. None starts with a dot, which packaging may drop."""


def code(text: object) -> str:
    """Write a Markdown code span, fenced by more backticks than the text has in a row."""
    line = _one_line(str(text))
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def prose(text: str) -> str:
    """Write text as Markdown. Text that could be read as markup is set as code."""
    line = _one_line(text)
    return code(line) if _MARKUP.search(line) else line


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))


_FILTERS: dict[str, Callable[..., str]] = {
    "code": code,
    "prose": prose,
    "quoted": double_quoted,
    "literal": literal,
    "shell": shlex.quote,
}


def render(plan: Plan, plan_name: str, folder: Path, requirement: str | None) -> dict[str, bytes]:
    """Render every generated file, by its path in the project."""
    functions, code = ColumnsCode(), ExperimentCode()
    assignment = code.assignment(wire(plan, folder, functions.link))
    context = {
        "plan": plan,
        "kind": wire_app(plan).kind,
        "plan_name": plan_name,
        "state": STATE,
        "assignment": assignment,
        "imports": code.import_statement(),
        "uses_columns": code.uses_columns,
        "definitions": functions.definitions(plan),
        "variables": expected_variables(plan),
        "requirement": requirement and direct_reference(requirement, _extra(plan)),
        "is_portable": requirement and not is_local(requirement),
    }
    return {
        path: template(name).render(context).encode(errors="backslashreplace")
        for path, name in TEMPLATES.items()
    }


@cache
def template(name: str) -> Template:
    """Compile one of the project's templates, which takes far longer than to fill it in."""
    return template_environment("project", _FILTERS).get_template(f"{name}.jinja")


def expected_variables(plan: Plan) -> list[str]:
    """List every variable that the plan expects from outside."""
    models, prompts = plan.models, plan.prompts
    endpoints = filter(None, (prompts.chat, models.judge, models.user, prompts.optimize))
    named = [name for each in endpoints for name in (each.base_url_env, each.key_env) if name]
    return list(dict.fromkeys([*plan.credentials.env, *named]))


def _extra(plan: Plan) -> str | None:
    search = plan.prompts.optimize
    return "mipro" if search and search.optimizer == "mipro" else None
