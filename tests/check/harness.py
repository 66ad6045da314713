"""A sound project, and trials that each change one thing in it.

A module in `trials/` lists `TRIALS`, made with `fails` and `passes`. `test_rules.py` finds them.
"""

import shutil
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from support.repos import commit, write

EVAL = "evals/router"

PLAN = {
    "name": "ticket-router",
    "goal.decision": "The support lead ships the new routes if they win.",
    "goal.background": "A wrong route costs a customer a day.",
    "goal.today": "One line describes each route.",
    "goal.failure.quote": "I lost my card and was told about interest.",
    "goal.failure.source": "ticket 4812",
    "goal.failure.frequency": "{reviewed: 40, seen: 11}",
    "goal.unlocks": "Routing at weekends.",
    "models.under_test.id": "openai/gpt-4o-mini-2024-07-18",
    "models.under_test.factory": "router.llm:get_model",
    "models.under_test.why": "Production runs it.",
    "models.review": "{by: the prompt's owner, answer: It suits the goal.}",
    "prompts.entry_point": "router.triage:route",
    "prompts.files": "[router/routes.md]",
    "prompts.baseline": "main",
    "measure.columns.acted": 'output.route != "none"',
    "measure.columns.correct": "output.route == case.route",
    "measure.coverage": "{name: routed, value: acted, where: not control}",
    "measure.metric.name": "routed right",
    "measure.metric.value": "correct",
    "measure.metric.where": "acted and not control",
    "measure.guardrail.name": "routed off-topic",
    "measure.guardrail.value": "acted",
    "measure.guardrail.where": "control",
    "measure.guardrail.at_most": "5%",
    "measure.guardrail.blocks": "Routing everything.",
    "measure.baseline_score": "70%",
    "measure.act_at": "80%",
    "measure.min_effect": "10pp",
    "data.cases": "cases.csv",
    "data.id": "case_id",
    "data.inputs": "[message]",
    "data.control": "control",
    "data.slices": "[product]",
    "data.source.sampled": "{from: The support inbox, how: One a day, bias: English only.}",
    "credentials.env": "[OPENAI_API_KEY]",
    "credentials.access": "The team's vault.",
    "credentials.expect": 'output.route != ""',
    "known_gaps": "[{gap: No weekend traffic., closes: Sample two weekends.}]",
}
"""By dotted key. Each value is YAML."""

JUDGED = {
    "models.judge.id": "anthropic/claude-haiku-4-5-20251001",
    "models.judge.why": "Tone is not text to compare.",
    "measure.columns.polite.judge": "Is the reply polite?",
    "measure.columns.polite.sees": "[message]",
    "measure.also": "[{name: polite, value: polite}]",
    "credentials.env": "[OPENAI_API_KEY, ANTHROPIC_API_KEY]",
}
"""Changes that add a judged column."""

APP = {
    "router/__init__.py": "",
    "router/llm.py": 'def get_model():\n    return "gpt-4o-mini-2024-07-18"\n',
    "router/triage.py": 'def route(message):\n    return {"route": "none"}\n',
    "router/routes.md": "cards: lost cards.\nloans: borrowing.\nExplain your choice.\n",
}
CANDIDATE = {"router/routes.md": "cards: any card.\nloans: borrowing.\nExplain your choice.\n"}
"""Uncommitted, on top of `APP`."""


@cache
def message(number):
    """Nine words that share little with any other number's."""
    return " ".join(f"w{(number + 1) * prime % 9973}" for prime in range(101, 1000, 100))


def cases(count=250, **columns):
    """CSV text. Every fifth case is a control. A keyword maps a row's number to its cell."""
    columns = {
        "case_id": lambda n: f"c{n}",
        "message": message,
        "route": lambda n: "none" if n % 5 == 0 else ("cards", "loans")[n % 2],
        "control": lambda n: str(n % 5 == 0).lower(),
        "product": lambda n: ("debit", "credit", "savings")[n % 3],
    } | columns
    columns = {name: cell for name, cell in columns.items() if cell}
    rows = [[str(cell(n)) for cell in columns.values()] for n in range(count)]
    return "".join(",".join(row) + "\n" for row in [list(columns), *rows])


def plan_text(changes=None):
    """`PLAN` as YAML. A change replaces its key and all below it; None removes them."""
    root = {}
    for dotted, value in [*PLAN.items(), *(changes or {}).items()]:
        *parents, key = dotted.split(".")
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return "".join(_lines(root, ""))


def _lines(node, indent):
    for key, value in node.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:\n"
            yield from _lines(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{key}: {value}\n"


@dataclass
class Project:
    """Changes to the sound project. In each mapping of files, None deletes one."""

    plan: dict | str | bytes = field(default_factory=dict)
    """Changes for `plan_text`, or the whole file."""
    files: dict = field(default_factory=dict)
    """From the eval's folder."""
    app: dict = field(default_factory=dict)
    """From the repository's root, left uncommitted: the candidate alone has them."""
    committed: dict = field(default_factory=dict)
    """From the repository's root, committed on `main`: both arms have them."""
    then: object = None
    """Called last, with the repository's root."""
    rows: int = 250
    """How many cases there are, unless `files` has its own."""

    def build(self, root, template):
        """Write the project in `root`, which does not exist yet. Returns the plan's path."""
        shutil.copytree(template, root, ignore=shutil.ignore_patterns("hooks"))
        if self.committed:
            commit(root, self.committed)
        write(root, {k: v for k, v in CANDIDATE.items() if k not in self.committed} | self.app)
        self.write_eval(root / EVAL)
        if self.then:
            self.then(root)
        return root / EVAL / "plan.yaml"

    def write_eval(self, folder):
        text = plan_text(self.plan) if isinstance(self.plan, dict) else self.plan
        write(folder, {"plan.yaml": text, "cases.csv": cases(self.rows)})
        write(folder, self.files)

    @property
    def has_the_sound_app(self):
        """Whether only the cases change, and parts of the plan that say nothing of the app."""
        return (
            not (self.app or self.committed or self.then)
            and all(name == "cases.csv" and text for name, text in self.files.items())
            and isinstance(self.plan, dict)
            and all(key.startswith(("goal", "measure", "data")) for key in self.plan)
        )


@dataclass
class Trial:
    rule: str
    about: str
    project: Project
    count: int = 0
    says: str = ""
    at: str | None = None
    also: tuple = ()

    def __str__(self):
        return f"{self.rule} {'finds' if self.count else 'allows'} {self.about}"


def fails(rule, about, plan=None, *, says="", at=None, count=1, also=(), **changes):
    """The rule makes `count` findings. The first has `says` in its message or help.

    `at` is the text that it underlines in the plan, or `file:line` for another file. `also` names
    the other errors that this project rightly has.
    """
    return Trial(rule, about, Project(plan or {}, **changes), count, says, at, tuple(also))


def passes(rule, about, plan=None, **changes):
    """The rule finds nothing, and the plan and its cases are read without a problem."""
    return Trial(rule, about, Project(plan or {}, **changes))


_COUNTING = ("data", "data_values", "leaks", "measure_judges", "measure_numbers")
"""The modules of trials whose rules count the cases, or look at their mix. Others need only few."""


def all_trials():
    trials = []
    for name in sorted(path.stem for path in (Path(__file__).parent / "trials").glob("*.py")):
        for trial in import_module(f"check.trials.{name}").TRIALS:
            trial.project.rows = 250 if name in _COUNTING else 15
            trials.append(trial)
    return trials
