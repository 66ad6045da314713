"""Turn a YAML plan into a prompt eval whose verdict can be trusted.

These names are the public API. Each is imported on first use, so that a command pays only for
what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scaffolder.cases.examples import to_examples
    from scaffolder.cases.loader import load_cases
    from scaffolder.cli.run_eval.main import main
    from scaffolder.errors import ScaffoldError
    from scaffolder.experiment.app import App, Arm, Edit, Replacement
    from scaffolder.experiment.columns import Computed, HumanLabels, Judged, Scored
    from scaffolder.experiment.data import Cases, Splits
    from scaffolder.experiment.experiment import Credentials, Experiment, Judge, Search
    from scaffolder.experiment.measure import Mean, Measure, NoGuardrail, Number, Pooled, Statistic
    from scaffolder.report.html.page import render_html
    from scaffolder.report.markdown import render_markdown
    from scaffolder.report.text import render_text
    from scaffolder.run.api import evaluate, load_table
    from scaffolder.run.options import Options
    from scaffolder.table.table import Table
    from scaffolder.verdict.decide import decide
    from scaffolder.verdict.result import Result

__all__ = [
    "App",
    "Arm",
    "Cases",
    "Computed",
    "Credentials",
    "Edit",
    "Experiment",
    "HumanLabels",
    "Judge",
    "Judged",
    "Mean",
    "Measure",
    "NoGuardrail",
    "Number",
    "Options",
    "Pooled",
    "Replacement",
    "Result",
    "ScaffoldError",
    "Scored",
    "Search",
    "Splits",
    "Statistic",
    "Table",
    "decide",
    "evaluate",
    "load_cases",
    "load_table",
    "main",
    "render_html",
    "render_markdown",
    "render_text",
    "to_examples",
]

_MODULES = {
    "cases.examples": ("to_examples",),
    "cases.loader": ("load_cases",),
    "cli.run_eval.main": ("main",),
    "errors": ("ScaffoldError",),
    "experiment.app": ("App", "Arm", "Edit", "Replacement"),
    "experiment.columns": ("Computed", "HumanLabels", "Judged", "Scored"),
    "experiment.data": ("Cases", "Splits"),
    "experiment.measure": ("Mean", "Measure", "NoGuardrail", "Number", "Pooled", "Statistic"),
    "experiment.experiment": ("Credentials", "Experiment", "Judge", "Search"),
    "report.html.page": ("render_html",),
    "report.markdown": ("render_markdown",),
    "report.text": ("render_text",),
    "run.api": ("evaluate", "load_table"),
    "run.options": ("Options",),
    "table.table": ("Table",),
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
