"""What an app that is not Python suggests for a first plan. Its code is searched as text."""

import json
import posixpath
import re
from collections.abc import Container
from contextlib import suppress

from scaffolder.check.code.model_mentions import OTHER_CODE, texts
from scaffolder.generate.starter import clues
from scaffolder.git.tree import Tree
from scaffolder.models.ids import usual_variables

_MOST_FILES = 500
_TEST = re.compile(r"[._](test|spec)\.\w+$|(^|/)(__tests__|node_modules|vendor)/")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`""", re.DOTALL)
_VARIABLE = re.compile(r"""(?i:env)(?:\.fetch|::var)?(?:\.|[(\[]\s*["'])([A-Z][A-Z0-9_]+)""")
_IN_EXAMPLE = re.compile(r"^[ \t]*(?:export +)?([A-Z][A-Z0-9_]+) *=", re.MULTILINE)
_ENV_EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.local.example")
_KEY = re.compile(r"(_|^)(API_?)?(KEY|TOKEN)$")
_BUILT = re.compile(r"(^|[\s/])(dist|build|out|lib)/|\bnext start\b")
_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


class CodeText:
    """The text of one version's source files, in any language."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        paths = [path for path in tree.files if _is_source(path)][:_MOST_FILES]
        self._text = "\n".join(texts(tree, paths))

    def changed_prompts(self, before: Tree) -> list[str]:
        """Guess the prompt files: code whose prose changed, and changed text that it names."""
        named = " ".join(string[1:-1] for string in _STRING.findall(self._text))
        changed = before.changed(self._tree)
        prose = [p for p in changed if _is_source(p) and _prose(before, p) != _prose(self._tree, p)]
        files = [p for p in changed if clues.is_prompt_text(p, named) and "package" not in p]
        return sorted({*prose, *files})

    def model_ids(self) -> list[str]:
        strings = (string[1:-1] for string in _STRING.findall(self._text))
        found = {clues.with_provider(text) for text in strings if clues.is_model(text)}
        return sorted(found) or clues.model_ids(self._tree, [])

    def variables(self, models: list[str], are_set: Container[str]) -> clues.Variables:
        """Sort the variables that the code reads or an example dotenv file lists."""
        examples = texts(self._tree, [name for name in _ENV_EXAMPLES if name in self._tree.files])
        listed = set(_IN_EXAMPLE.findall("\n".join(examples)))
        read = listed | set(_VARIABLE.findall(self._text))
        keys = set(filter(_KEY.search, listed or read))
        for usual in filter(None, map(usual_variables, models)):
            # An SDK reads its provider's key by itself, unless the app has another name for it.
            if not any(key.startswith(usual[0].partition("_")[0]) for key in keys):
                keys.add(usual[0])
        chosen = keys if len(keys) == 1 else {key for key in keys if key in are_set}
        return clues.Variables(
            sorted(chosen), sorted(read - chosen), [] if chosen else sorted(keys)
        )


def build_command(tree: Tree, command: str) -> tuple[str | None, bool]:
    """Return the command for package.json's `build`, and whether `command` seems to need it."""
    with suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(next(texts(tree, ["package.json"]), "{}")).get("scripts", {})
        if "build" in scripts:
            runner = next((name for lock, name in _RUNNERS.items() if lock in tree.files), "npm")
            # `npm start` may stand for `node dist/server.js`.
            meant = " ".join(f"{word} {scripts.get(word, '')}" for word in command.split())
            is_workspace = sum(posixpath.basename(p) == "package.json" for p in tree.files) > 1
            return f"{runner} run build", is_workspace or bool(_BUILT.search(meant))
    return None, False


def has_code(tree: Tree, suffix: str = "") -> bool:
    return any(_is_source(path) and path.endswith(suffix) for path in tree.files)


def _is_source(path: str) -> bool:
    is_code = path.endswith(".py") or OTHER_CODE.search(path)
    return bool(is_code and not clues.NOT_THE_APP.search(path) and not _TEST.search(path))


def _prose(tree: Tree, path: str) -> set[str]:
    strings = _STRING.findall(next(texts(tree, [path]), ""))
    return {text for text in strings if len(text.split()) >= clues.WORDS_OF_PROSE}
