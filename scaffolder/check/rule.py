"""What a rule is, the list of them all, and how `scaffold explain` prints one."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib import import_module
from itertools import groupby
from pkgutil import walk_packages

from scaffolder.check import rules
from scaffolder.check.context import CheckContext
from scaffolder.errors import Finding, ScaffoldError, suggest

SECTIONS = ("file", "goal", "models", "prompts", "measure", "data", "leaks", "credentials")

Search = Callable[[CheckContext], Iterable[Finding]]

_WIDTH = 100


class Severity(StrEnum):
    ERROR = "error"
    """The run would fail, or give a wrong number. Nothing runs until it is mended."""
    WARNING = "warning"
    """The result is at risk."""
    QUESTION = "question"
    """A reviewer would ask about it, but the result stands. It is only counted until asked for."""

    @property
    def rank(self) -> int:
        """Return its place in a listing, gravest first."""
        return list(Severity).index(self)

    @property
    def level(self) -> str:
        """Name it for JSON, SARIF and GitHub's annotations, where a question is a warning."""
        return "error" if self is Severity.ERROR else "warning"


@dataclass(frozen=True)
class Rule:
    """A named mistake. `explanation` gives the reason and, in a last paragraph, the remedy."""

    name: str
    severity: Severity
    section: str
    explanation: str
    search: Search

    @property
    def paragraphs(self) -> list[str]:
        return [" ".join(each.split()) for each in self.explanation.split("\n\n")]


_RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity) -> Callable[[Search], Search]:
    """Register a function that yields findings. Its docstring is the rule's manual entry.

    `UnreadableError` ends the rule silently. A rule that loops suppresses it for each item, so
    that one broken item does not hide the others.
    """

    def register(search: Search) -> Search:
        _add(name, severity, search.__module__, search.__doc__ or "", search)
        return search

    return register


def document_errors(module: str, explanations: dict[str, str]) -> None:
    """Document the errors that the plan's reader and the case loader find by themselves."""
    for name, explanation in explanations.items():
        _add(name, Severity.ERROR, module, explanation, lambda _: ())


@cache
def all_rules() -> dict[str, Rule]:
    """Give every rule by name, in the order of the plan's sections, errors first."""
    for module in walk_packages(rules.__path__, f"{rules.__name__}."):
        import_module(module.name)
    ordered = sorted(
        _RULES.values(), key=lambda r: (SECTIONS.index(r.section), r.severity.rank, r.name)
    )
    return {each.name: each for each in ordered}


def _add(name: str, severity: Severity, module: str, explanation: str, search: Search) -> None:
    if name in _RULES:
        raise ValueError(f"two rules are called {name}")
    section = module.removeprefix(f"{rules.__name__}.").partition(".")[0]
    _RULES[name] = Rule(name, severity, section, inspect.cleandoc(explanation), search)


def explain(name: str) -> str:
    """Write one rule's entry for `scaffold explain`."""
    known = all_rules()
    if name not in known:
        nearest = suggest(name, known, "rules").partition(" The rules are")[0]
        guess = f"{nearest} " if nearest.endswith("?") else ""
        raise ScaffoldError(
            f"no rule is called `{name}`", help=f"{guess}`scaffold explain` lists the rules"
        )
    return "\n\n".join([f"{known[name].severity}[{name}]", *entry(known[name])])


def index() -> str:
    """List every rule's name and severity, by section."""
    lines = []
    for section, group in groupby(all_rules().values(), key=lambda rule: rule.section):
        lines += [section.capitalize(), *(f"  {rule.severity:<8} {rule.name}" for rule in group)]
    return "\n".join(lines)


def entry(rule: Rule) -> list[str]:
    """Wrap a rule's reason and its fix as paragraphs."""
    *reason, remedy = rule.paragraphs
    return [
        textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in (*reason, f"Fix: {remedy}")
    ]
