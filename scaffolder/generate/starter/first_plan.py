"""Starting an eval: its name, and the files of its first plan."""

import os
import re
from dataclasses import replace
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import script_of
from scaffolder.files import write_text
from scaffolder.generate.starter.call_clues import HTTP_METHODS
from scaffolder.generate.starter.draft import Draft, Invocation, some
from scaffolder.generate.starter.drafting import draft_plan
from scaffolder.git.repository import Repository
from scaffolder.plan.document import parse_plan, read_plan
from scaffolder.templating import template_environment
from scaffolder.yaml_text import to_yaml

_NEEDED_FOR_A_SCORE = re.compile(
    r"prompts\.(?!files|baseline).*|measure\.columns\..*|data\.(cases|inputs).*"
    r"|models\.judge\.id|data\.source\.generated\.model"
)


def start_eval(
    here: Path,
    name: str | None = None,
    entry_point: str | None = None,
    cases: Path | None = None,
    way: Invocation | None = None,
) -> list[Path]:
    """Write `evals/NAME/plan.yaml`, and an adapter if needed, in the repository around `here`.

    Returns what was written, the plan first. No file is ever replaced.
    """
    root, way = _root(here), way or Invocation()
    if sum(map(bool, (entry_point, way.command, way.service or way.post, way.prompt))) > 1:
        raise ScaffoldError(
            "an app is called in one way",
            help="give one of --entry-point, --command, --service and --prompt",
        )
    if way.post and not way.service:
        raise ScaffoldError("--post is for a service", help="add --service with its command")
    if way.stdin and not way.command:
        raise ScaffoldError("--stdin is for a command", help="add --command")
    if way.prompt and (file := here / way.prompt).is_file():
        way = replace(way, prompt=os.path.relpath(file.parent.resolve() / file.name, root))
    own = entry_point.rpartition(":")[2] if entry_point else Path(way.prompt or "").stem
    if own in HTTP_METHODS:
        own = Path(entry_point or "").parent.name
    name = name or _name_from(own or root.name)
    _refuse_malformed(name, entry_point)
    plan = root / "evals" / name / "plan.yaml"
    adapter = plan.with_name("call.mjs" if script_of(entry_point) else "adapter.py")
    if os.path.lexists(plan):
        raise ScaffoldError(
            f"there is already a plan at {plan}",
            help="run `scaffold check` to see what it lacks, or give the new eval another name",
        )
    if cases is None and (own_cases := plan.with_name("cases.csv")).is_file():
        cases = own_cases  # A recipe would take them for its own, and add to them.
    draft = draft_plan(plan.parent, entry_point, cases, way)
    wanted = [plan, adapter] if draft.needs_adapter and not os.path.lexists(adapter) else [plan]
    texts = {path: _render(path.name, draft) for path in wanted}
    # The plan comes last, so that a failure leaves nothing in the way of a second attempt.
    for path in reversed(wanted):
        write_text(path, texts[path])
    return wanted


def first_edits(plan: Path) -> list[str]:
    """Name the TODOs of a new plan that `scaffold score` cannot do without."""
    document = read_plan(plan)
    places = (each.finding.at for each in document.problems if each.rule == "placeholder")
    keys = [".".join(map(str, at)).removesuffix(".expr") for at in places if isinstance(at, tuple)]
    is_chat = "chat" in document.plan.prompts.model_fields_set
    return [k for k in keys if _NEEDED_FOR_A_SCORE.fullmatch(k) or (is_chat and "models." in k)]


def _root(here: Path) -> Path:
    try:
        repository = Repository.find(here)
    except ScaffoldError:
        return here.resolve()
    if not repository.git.attempt("rev-parse", "--quiet", "--verify", "HEAD").ok:
        raise ScaffoldError(
            f"{repository.root} has no commit yet",
            help="commit the app as it is today, then run this again",
        )
    return repository.root


def _name_from(text: str) -> str:
    words = re.findall("[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return "-".join(words)[:64].strip("-") or "prompt"


def _refuse_malformed(name: str, entry_point: str | None) -> None:
    """Raise the error that `check` would give for this name or entry point."""
    given = f"name: {to_yaml(name)}\nprompts: {{entry_point: {to_yaml(entry_point or 'a:b')}}}"
    for problem in parse_plan(given, Path("plan.yaml")).problems:
        if problem.finding.at in (("name",), ("prompts", "entry_point")):
            raise ScaffoldError(problem.finding.message, help=problem.finding.help)


def _render(name: str, draft: Draft) -> str:
    environment = template_environment("init", {"yaml": to_yaml, "some": some})
    return environment.get_template(f"{name}.jinja").render(vars(draft), draft=draft)
