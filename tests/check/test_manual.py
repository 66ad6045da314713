from itertools import groupby

from scaffolder.check.rule import all_rules, entry
from support.drift import assert_current


def test_the_rule_reference_has_not_drifted():
    blocks = []
    for section, rules in groupby(all_rules().values(), key=lambda rule: rule.section):
        blocks.append(f"## {section.capitalize()}")
        for rule in rules:
            reason, *rest = entry(rule)
            blocks += [f"### {rule.name}", f"**{rule.severity.capitalize()}.** {reason}", *rest]
    assert_current("docs/rules.md", "\n\n".join(blocks))
