"""The rules' own words, as `scaffold explain` prints them."""

import textwrap
from itertools import groupby

from scaffolder.check.rule import Rule, all_rules
from scaffolder.errors import ScaffoldError, suggest

_WIDTH = 100


def explain(name: str) -> str:
    rules = all_rules()
    if name not in rules:
        nearest = suggest(name, rules, "rules").partition(" The rules are")[0]
        guess = f"{nearest} " if nearest.endswith("?") else ""
        raise ScaffoldError(
            f"no rule is called `{name}`", help=f"{guess}`scaffold explain` lists the rules"
        )
    return "\n\n".join([f"{rules[name].severity}[{name}]", *entry(rules[name])])


def index() -> str:
    """Every rule's name and severity, by section."""
    lines = []
    for section, rules in groupby(all_rules().values(), key=lambda rule: rule.section):
        lines += [section.capitalize(), *(f"  {rule.severity:<8} {rule.name}" for rule in rules)]
    return "\n".join(lines)


def entry(rule: Rule) -> list[str]:
    """The reason and the remedy, as wrapped paragraphs."""
    *reason, remedy = rule.paragraphs
    return [
        textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in (*reason, f"Fix: {remedy}")
    ]
