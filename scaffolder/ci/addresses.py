"""The addresses that an app is given on this machine, and that CI would lack."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values

from scaffolder.apps.base_urls import model_address
from scaffolder.generate.render import expected_variables
from scaffolder.git.app_paths import named_paths
from scaffolder.git.repository import Repository
from scaffolder.plan.document import Document
from scaffolder.plan.wiring import wire_app

_PROVIDERS_OWN = re.compile(r"https://api\.(openai|anthropic)\.com(/v1)?/?")
_NAME = re.compile(r"[A-Z_][A-Z0-9_]*(?<!_PROXY)")
_DOTENV = (".env", ".env.local")
_NOT_CODE = (":!*.md", ":!.github")


@dataclass
class Addresses:
    """Variables that are set in the shell or in an ignored dotenv file, and not by a plan."""

    of_models: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)

    def add_those_of(self, document: Document, root: Path) -> None:
        plan, repository = document.plan, Repository.find(root)
        stated: dict[str, str | None] = {}
        for file in _dotenv_files(document, repository):
            stated |= dotenv_values(file)
        stated |= {name: value for name, value in os.environ.items() if value}
        expected = expected_variables(plan)
        models = [plan.models.under_test, *filter(None, [plan.models.judge, plan.models.user])]
        owners = {_owner(name) for name in [*expected, *(each.id for each in models)]}
        for name, value in stated.items():
            is_address = re.match("https?://", value or "") and _NAME.fullmatch(name)
            if not (value and is_address) or name in plan.prompts.env:
                continue
            is_named = repository.git.attempt("grep", "-qIwF", name, "--", *_NOT_CODE).ok
            if not model_address(name, value):
                self.others.update([name] if is_named and name not in expected else [])
            # An SDK reads its provider's variable, though the app's code never names it.
            elif (is_named or _owner(name) in owners) and not _PROVIDERS_OWN.fullmatch(value):
                self.of_models.add(name)


def _owner(name: str) -> str:
    """Return the provider with which a variable's name or a model's id begins."""
    return re.split("[_/]", name.lower())[0].replace("google", "gemini")


def _dotenv_files(document: Document, repository: Repository) -> Iterator[Path]:
    """Find the plan's own file, and those on the way to the files that it names."""
    app, root = wire_app(document.plan), repository.root
    paths = [root / path for path in (*named_paths(app), *app.files)]
    folders = {root, *(each for path in paths for each in path.parents)}
    files = (each / name for each in sorted(folders) for name in _DOTENV)
    yield from (
        f for f in files if f.is_relative_to(root) and f.is_file() and repository.is_ignored(f)
    )
    if own := document.plan.credentials.env_file:
        yield from filter(Path.is_file, [document.folder / os.path.expanduser(own)])
