"""Writing the first files of an eval."""

import io
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML

from scaffolder.errors import ScaffoldError
from scaffolder.files.templates import template_environment
from scaffolder.files.text import write_text
from scaffolder.plan.document import parse_plan
from scaffolder.repo.repository import Repository
from scaffolder.starter.draft import Draft, draft_plan

_MOST_NAMED = 12


def start_eval(
    here: Path, name: str | None = None, entry_point: str | None = None, cases: Path | None = None
) -> list[Path]:
    """Write `evals/NAME/plan.yaml`, and an adapter if needed, in the repository around `here`.

    Returns what was written, the plan first. No file is ever replaced.
    """
    root = _root(here)
    name = name or _name_from(entry_point.rpartition(":")[2] if entry_point else root.name)
    _refuse_malformed(name, entry_point)
    plan, adapter = (root / "evals" / name / file for file in ("plan.yaml", "adapter.py"))
    if os.path.lexists(plan):
        raise ScaffoldError(
            f"there is already a plan at {plan}",
            help="run `scaffold check` to see what it lacks, or give the new eval another name",
        )
    draft = draft_plan(plan.parent, entry_point, cases)
    wanted = [plan, adapter] if draft.needs_adapter and not os.path.lexists(adapter) else [plan]
    texts = {path: _render(path.name, draft) for path in wanted}
    # The plan comes last, so that a failure leaves nothing in the way of a second attempt.
    for path in reversed(wanted):
        write_text(path, texts[path])
    return wanted


def _root(here: Path) -> Path:
    try:
        repository = Repository.find(here)
    except ScaffoldError:
        return here.resolve()
    if not repository.git.attempt("rev-parse", "--quiet", "--verify", "HEAD").ok:
        raise ScaffoldError(
            f"{repository.root} has no commit yet, so there is no baseline to compare with",
            help="commit the app with its old prompt, change the prompt, then run this again",
        )
    return repository.root


def _name_from(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:64].strip("-") or "prompt"


def _refuse_malformed(name: str, entry_point: str | None) -> None:
    """By the plan's own rules, and in their words."""
    given = f"name: {_yaml(name)}\nprompts: {{entry_point: {_yaml(entry_point or 'a:b')}}}"
    for problem in parse_plan(given, Path("plan.yaml")).problems:
        if problem.finding.at in (("name",), ("prompts", "entry_point")):
            raise ScaffoldError(problem.finding.message, help=problem.finding.help)


def _render(name: str, draft: Draft) -> str:
    environment = template_environment("init", {"yaml": _yaml, "some": _some})
    return environment.get_template(f"{name}.jinja").render(vars(draft), draft=draft)


def _yaml(value: object) -> str:
    """On one line, and quoted only where it has to be, so that it is safe in a comment too."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    # Only double quotes can escape a line break.
    if re.search(r"\\[nrxuU]", repr(value)):
        yaml.default_style = '"'  # type: ignore[assignment]
    # A scalar is written inside a list, where the rules for quoting are strictest.
    is_scalar = isinstance(value, str)
    yaml.dump([value] if is_scalar else value, stream)
    text = stream.getvalue().strip()
    return text[1:-1] if is_scalar else text


def _some(names: Iterable[str]) -> str:
    """For a comment or a question, where a name need only be recognised."""
    shown = [re.sub(r"[^\w ./:@-]", "?", name[:60]) for name in names]
    return ", ".join(shown[:_MOST_NAMED]) + (" and more" if shown[_MOST_NAMED:] else "")
