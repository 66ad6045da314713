"""Keeping a cell that looks like a formula as text in a spreadsheet, and undoing that."""

import re

# A bare apostrophe is undone only where it cannot open a quotation, as it does in `'-v' fails`.
# Other text is marked with an invisible word joiner as well.
_MARK = "'\u2060"
_FORMULA = re.compile(r"\s*[=+\-@]")
_GUARDED = re.compile(r"'(?:\u2060|(?=\s*[=+\-@][^']*\Z))")
MAY_BE_GUARDED = re.compile(r"'(?:\u2060|\s*[=+\-@])")


def guard(text: str) -> str:
    if _FORMULA.match(text) or _GUARDED.match(text):
        return (_MARK if "'" in text else "'") + text
    return text


def unguard(cell: str) -> str:
    match = _GUARDED.match(cell)
    return cell[match.end() :] if match else cell
