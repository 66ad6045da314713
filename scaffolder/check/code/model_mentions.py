"""Where an app's text names a model."""

import re
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.errors import ScaffoldError
from scaffolder.git.tree import Tree, parents
from scaffolder.models.ids import bare_name, same_model

MAX_FILES = 3000
"""In a larger app, only this many are searched: those nearest to the prompt."""

OTHER_CODE = re.compile(
    r"\.([cm]?[jt]s|[jt]sx|go|rb|rs|java|kt|scala|cs|php|pl|exs?|swift|cpp|sh)$"
)
"""Source files in languages other than Python."""

_CODE_OR_SETTINGS = re.compile(
    r"\.(py|json|ya?ml|toml|ini|cfg|conf|properties|txt|md|sh|prompty?|jinja2?|j2)$"
    r"|(^|/)(\w*\.env[^/]*|Dockerfile|Makefile|Modelfile)$"
    rf"|{OTHER_CODE.pattern}"
)
_NAME = re.compile(r"\w[\w.:/@-]{0,150}(?<![.:/@-])")


def searched_files(tree: Tree, near: str) -> list[str]:
    """List the files that can hold code or settings, those closest to `near` first."""
    paths = filter(_CODE_OR_SETTINGS.search, tree.files)
    around = set(parents(near))
    return sorted(paths, key=lambda path: (-len(around.intersection(parents(path))), path))


def texts(tree: Tree, paths: list[str]) -> Iterator[str]:
    for path in paths[:MAX_FILES]:
        with suppress(ScaffoldError):
            yield tree.read(path).decode(errors="replace")


def names_in(text: str) -> set[str]:
    """Find every word that has the shape of a model's id."""
    return set(_NAME.findall(text))


def names_model(text: str, id: str) -> bool:
    """Tell whether `text` has this id, or its alias or dated version, under any host."""
    name, text = bare_name(id).lower().rpartition("/")[2], text.lower()
    # A file of weights adds its format and precision to the name.
    if re.search(
        rf"{re.escape(name)}(?![\w.-])|{re.escape(name)}[\w.-]{{0,30}}\.(gguf|onnx)", text
    ):
        return True
    longest = max(re.findall("[a-z]+", name.removesuffix("latest")) or [name], key=len)
    return longest in text and any(
        same_model(each, id) for each in names_in(text) if longest in each
    )
