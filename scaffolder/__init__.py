"""Turn a YAML plan into a prompt eval whose verdict can be trusted.

These names are the public API. Each is imported on first use, so that a command pays only for
what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scaffolder.cases.case import to_examples
    from scaffolder.cases.loader import load_cases
    from scaffolder.cli.run_eval import main
    from scaffolder.errors import ScaffoldError
    from scaffolder.experiment import (
        App,
        Arm,
        Cases,
        Chat,
        Command,
        Conversation,
        Credentials,
        Edit,
        Experiment,
        Judge,
        Replacement,
        Search,
        Service,
        Splits,
    )
    from scaffolder.measures import (
        Always,
        Compared,
        Computed,
        HumanLabels,
        Judged,
        Mean,
        Measure,
        MustPass,
        NoGuardrail,
        Number,
        Pooled,
        Quantile,
        Scored,
        Statistic,
    )
    from scaffolder.plan.text_checks import is_json, matches, parse_json
    from scaffolder.report.markdown import render_markdown
    from scaffolder.report.page.html_page import render_html
    from scaffolder.report.text import render_text
    from scaffolder.run.api import evaluate, load_table
    from scaffolder.run.options import Options
    from scaffolder.store.table import Table
    from scaffolder.tools import Fake, Returns
    from scaffolder.verdict.decide import decide
    from scaffolder.verdict.result import Result

__all__ = [
    "Always",
    "App",
    "Arm",
    "Cases",
    "Chat",
    "Command",
    "Compared",
    "Computed",
    "Conversation",
    "Credentials",
    "Edit",
    "Experiment",
    "Fake",
    "HumanLabels",
    "Judge",
    "Judged",
    "Mean",
    "Measure",
    "MustPass",
    "NoGuardrail",
    "Number",
    "Options",
    "Pooled",
    "Quantile",
    "Replacement",
    "Result",
    "Returns",
    "ScaffoldError",
    "Scored",
    "Search",
    "Service",
    "Splits",
    "Statistic",
    "Table",
    "decide",
    "evaluate",
    "is_json",
    "load_cases",
    "load_table",
    "main",
    "matches",
    "parse_json",
    "render_html",
    "render_markdown",
    "render_text",
    "to_examples",
]

_MODULES = {
    "cases.case": ("to_examples",),
    "cases.loader": ("load_cases",),
    "cli.run_eval": ("main",),
    "errors": ("ScaffoldError",),
    "experiment": (
        *("App", "Arm", "Cases", "Chat", "Command", "Conversation", "Credentials", "Edit"),
        *("Experiment", "Judge", "Replacement", "Search", "Service", "Splits"),
    ),
    "measures": (
        *("Always", "Compared", "Computed", "HumanLabels", "Judged", "Mean", "Measure"),
        *("MustPass", "NoGuardrail", "Number", "Pooled", "Quantile", "Scored", "Statistic"),
    ),
    "plan.text_checks": ("is_json", "matches", "parse_json"),
    "report.markdown": ("render_markdown",),
    "report.page.html_page": ("render_html",),
    "report.text": ("render_text",),
    "run.api": ("evaluate", "load_table"),
    "run.options": ("Options",),
    "store.table": ("Table",),
    "tools": ("Fake", "Returns"),
    "verdict.decide": ("decide",),
    "verdict.result": ("Result",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
