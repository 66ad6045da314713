"""What the text of a JavaScript or TypeScript entry point suggests for a first plan.

The file is not parsed, so these are guesses, and the plan says so.
"""

import re

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DESTRUCTURED = r"\{([^{}()\[\]\"'`]*)\}\s*(?::\s*(\{[^{}]*\}))?"


def parameter_keys(text: str, name: str) -> dict[str, bool]:
    """Map each key of a parameter like `{a, b = 1}` to whether its type says it is required."""
    own = re.escape(name)
    start = rf"function\s+{own}|(?:const|let)\s+{own}\s*=\s*(?:async\s*)?(?:function)?"
    if name == "default":
        start = r"export\s+default\s+(?:async\s*)?(?:function\s*[\w$]*)?"
    starts = list(re.finditer(rf"\b(?:{start})\s*\(\s*", text))
    parameters = _COMMENT.sub("", text[starts[0].end() :][:2000]) if len(starts) == 1 else ""
    found = re.match(rf"\s*{_DESTRUCTURED}", parameters)
    if not found or "..." in found[1]:
        return {}
    required = re.findall(r"([\w$]+)\s*:", found[2] or "")
    entries = {key[0]: each for each in found[1].split(",") if (key := re.findall(r"[\w$]+", each))}
    return {key: key in required and "=" not in entry for key, entry in entries.items()}
