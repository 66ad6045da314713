"""The slow work that every run begins with. A forking parent does it once, for all its forks."""

import importlib
import os
import pkgutil
from contextlib import suppress
from functools import cache

import typer.main
from genai_prices import Usage, calc_price
from pydantic import BaseModel

import scaffolder
from scaffolder.check.rule import all_rules
from scaffolder.generate.render import TEMPLATES, template
from scaffolder.models.prices import rates

# These run only in a worker, or bring in DSPy.
_LEFT_OUT = ("__main__", ".worker.", "_program", "judge_client", "optimize.", "align.")
_LIBRARIES = (
    "dotenv",
    "encodings.utf_8_sig",
    "git",
    "numpy.ma",
    "numpy.random",
    "typer._adapters",
    "typer._click.decorators",
)

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As a run sets it, before NumPy loads.
for module in pkgutil.walk_packages(scaffolder.__path__, "scaffolder."):
    if not any(part in module.name for part in _LEFT_OUT):
        importlib.import_module(module.name)
for name in _LIBRARIES:
    with suppress(ImportError):
        importlib.import_module(name)

all_rules()
models = BaseModel.__subclasses__()
for model in models:
    models += model.__subclasses__()
    if model.__module__.startswith("scaffolder."):
        model.model_rebuild()
rates("openai/gpt-4o-mini-2024-07-18")
with suppress(LookupError):  # An unknown address is held against every provider's pattern.
    calc_price(Usage(), "gpt-4o-mini", provider_api_url="https://127.0.0.1/")
for name in TEMPLATES.values():
    template(name)
pkgutil.resolve_name("os")  # Its pattern is slow to compile.


def _build_options(command):
    for option in command.params:
        with suppress(AttributeError):  # Older versions of Typer have nothing to build.
            option.get_runtime_param()
    for each in getattr(command, "commands", {}).values():
        _build_options(each)


typer.main.get_command = cache(typer.main.get_command)
for app in (scaffolder.cli.scaffold.app, scaffolder.cli.run_eval.app):
    _build_options(typer.main.get_command(app))
