"""promptfoo's assertions, which a table keeps in `__expected` where others keep the answer."""

import re
from typing import NamedTuple

_FIELD = re.compile(r"__expected\d*")
_KINDS = (
    r"i?contains(?:-[a-z]+)?|equals|starts-with|regex|is-[a-z-]+|javascript|python|ruby|fn|eval"
    r"|grade|llm-rubric|g-eval|similar|levenshtein|rouge-n|bleu|gleu|meteor|factuality|webhook"
    r"|model-graded-[a-z]+|answer-relevance|context-[a-z]+|classifier|moderation|cost|latency"
    r"|perplexity(?:-score)?|select-best|max-score|word-count|finish-reason"
)
_ASSERTION = re.compile(
    rf"(?P<kind>(?:not-)?(?:{_KINDS}))(?:\([\d.]+\))?:|(?P<bare>(?:not-)?(?:is|contains)-[a-z-]+)$"
    r"|(?P<file>file)://"
)
_TESTS = {
    "equals": "output == {value}",
    "contains": "{value} in output",
    "icontains": "{value}.lower() in output.lower()",
    "starts-with": "output.startswith({value})",
    "regex": "matches(output, {value})",
}


class Assertion(NamedTuple):
    kind: str
    """Such as `icontains`. Empty for a plain answer, which promptfoo compares for equality."""

    def as_expression(self, field: str) -> str | None:
        """Write the same test of the cell that the expression `field` reads, if there is one."""
        if not self.kind:
            return f"output == {field}"
        if not (test := _TESTS.get(self.kind.removeprefix("not-"))):
            return None
        test = test.format(value=f"{field}.removeprefix('{self.kind}:').strip()")
        return f"not ({test})" if self.kind.startswith("not-") else test


def holds_assertions(field: str) -> bool:
    return bool(_FIELD.fullmatch(field))


def assertion_in(cell: object) -> Assertion:
    match = _ASSERTION.match(str(cell))
    return Assertion(match[match.lastgroup or 0] if match else "")
