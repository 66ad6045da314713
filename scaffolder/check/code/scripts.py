"""What the text of a JavaScript or TypeScript file shows for certain about an export.

The file is not parsed, so whatever is written in an unusual way is left to the preflight.
"""

import re
from dataclasses import dataclass

from scaffolder.check.code.references import Fault
from scaffolder.errors import suggest
from scaffolder.experiment import script_of
from scaffolder.git.tree import Tree

_DECLARED = re.compile(
    r"\bexport\s+(?:(default)\b|(?:async\s+)?(?:function[\s*]+|(?:class|const|let|var)\s+)([\w$]+))"
)
_EXPORT_LIST = re.compile(r"\bexport\s*\{([^{}]*)\}")
_UNLISTED_EXPORTS = re.compile(r"\bexport\s*(\*|=|(const|let|var)\s*[\[{])|\bexports\b")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PLAIN_PARAMETER = re.compile(r"\s*([\w$]+\??\s*:\s*(?:string|number|boolean)(?:\[\])?)\s*[,)=]")
_DESTRUCTURED = re.compile(r"\s*\{([^{}()\[\]\"'`]*)\}\s*(?::\s*(\{[^{}]*\}))?")


@dataclass(frozen=True)
class Export:
    """The export `name` of a file."""

    file: str
    text: str
    name: str

    @classmethod
    def of(cls, tree: Tree, entry_point: str | None) -> "Export | None":
        """Read an entry point's file, if it is a script and this version has it."""
        if not (entry_point and (file := script_of(entry_point)) and tree.find(file)):
            return None
        return cls(file, tree.read(file).decode(errors="replace"), entry_point.rpartition(":")[2])

    @property
    def absence(self) -> Fault | None:
        text, own = self.text, self.name.partition(".")[0]
        names = [default or named for default, named in _DECLARED.findall(text)]
        for listing in _EXPORT_LIST.findall(text):
            names += re.findall(r"[\w$]+(?=\s*(?:,|$))", _COMMENT.sub("", listing))
        name = re.escape(own)
        # One statement may export several names: `export const a = 1, b = 2`.
        if own in names or re.search(rf",\s*{name}\s*=", text) or _UNLISTED_EXPORTS.search(text):
            return None
        if re.search(rf"\bdefault\s+(async\s+)?(function\s+)?{name}\b", text):
            help = f"it is the default export: write `{self.file}:default`"
        elif re.search(rf"\b(function|const|let|var)\s+{name}\b", text):
            help = "put `export` in front of it, in every version that is compared"
        else:
            help = suggest(own, names, "exports there")
        return Fault(f"{self.file} does not export `{own}`", help)

    @property
    def plain_parameter(self) -> str | None:
        """Return the first parameter if it is declared to be no object, as `message: string`."""
        found = _PLAIN_PARAMETER.match(self._parameters)
        return found[1] if found else None

    @property
    def keys(self) -> dict[str, bool]:
        """Map each key of a parameter like `{a, b = 1}` to whether its type says it is required."""
        found = _DESTRUCTURED.match(_COMMENT.sub("", self._parameters))
        if not found or "..." in found[1]:
            return {}
        required = re.findall(r"([\w$]+)\s*:", found[2] or "")
        entries = {
            key[0]: each for each in found[1].split(",") if (key := re.findall(r"[\w$]+", each))
        }
        return {key: key in required and "=" not in entry for key, entry in entries.items()}

    @property
    def _parameters(self) -> str:
        """Return the text after the function's opening bracket. Overloads give none."""
        name = re.escape(self.name)
        start = rf"function\s+{name}|(?:const|let)\s+{name}\s*=\s*(?:async\s*)?(?:function)?"
        if self.name == "default":
            start = r"export\s+default\s+(?:async\s*)?(?:function\s*[\w$]*)?"
        found = list(re.finditer(rf"\b(?:{start})\s*\(", self.text))
        return self.text[found[0].end() :][:2000] if len(found) == 1 else ""
