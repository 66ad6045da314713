"""Finds a change that neither arm has run, because both took that code from one other place.

The sign is a changed file that neither opened, and a file that stands in for it: output that was
compiled from it in the checkout, or a path that leads to the checkout's own.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from scaffolder.apps.workspaces import is_dotenv
from scaffolder.experiment import SCRIPT_SUFFIXES
from scaffolder.git.app_paths import is_production
from scaffolder.git.ignored import is_build_output, is_in_packages
from scaffolder.git.tree import Tree, parents
from scaffolder.run.arms import PreparedArm
from scaffolder.run.session import Session

_BINARIES = (".so", ".node", ".wasm", ".class", ".jar", ".dll", ".dylib")
_NATIVE_LANGUAGES = (
    *(".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".c", ".cc", ".cpp"),
    *(".pyx", ".proto"),
)
_PLAIN_SCRIPTS = (".js", ".mjs", ".cjs")
_SAYS_IT_IS_GENERATED = re.compile(rb"(?i)generated|do not edit")
_PROSE = (".md", ".rst")
_NO_SOURCE = re.compile(r"(?:^|/)[^./]*$|\.(?:json|txt)$|\.(?:example|sample|template)\b")
"""Files that code often names, such as LICENSE and package.json, without being made of them."""
_LARGEST_OUTPUT, _LARGEST_SETTINGS = 256 << 20, 100_000
_MOST_SOURCES = 50


def why_code_is_shared(session: Session, baseline: PreparedArm, arm: PreparedArm) -> str | None:
    prompts = session.experiment.app.files
    unopened = [
        path
        for path in baseline.tree.changed(arm.tree)
        if path in prompts or (is_production(path) and not path.endswith(_PROSE))
        if not (baseline.may_have_read([path]) or arm.may_have_read([path]))
    ][:_MOST_SOURCES]
    if not unopened:
        return None
    read = [x.removeprefix("own file:") for x in baseline.generation.reads if "own file:" in x]
    ignored = [
        path
        for path in sorted(read)
        if path not in baseline.tree.files and not is_in_packages(path)
        if os.path.isfile(baseline.tree.root / path) and path not in session.source.app_files
    ]
    tracked = sorted(path for path in read if path in baseline.tree.files)
    is_python = session.experiment.app.kind == "python"
    for source, output in compiled_from(
        baseline.tree, unopened, ignored, None if is_python else tracked
    ):
        return (
            f"{source} differs, and neither {baseline.name} nor {arm.name} opened it. Both got "
            f"{output}, which git ignores, as it was last compiled in your checkout. Add the "
            "command that makes it as `prompts.build`."
        )
    is_watched = is_python and baseline.routes.isdisjoint({"child", "helper"})
    for source, file in () if is_watched else _named(baseline, unopened, [*tracked, *ignored]):
        return (
            f"{source} differs, and neither {baseline.name} nor {arm.name} opened its own. "
            f"{file} has a path to the one in your checkout. Make that path relative."
        )
    return None


def compiled_from(
    tree: Tree, sources: Sequence[str], ignored: Sequence[str], tracked: Sequence[str] | None
) -> Iterator[tuple[str, str]]:
    """Pair sources with the ignored code that was made from them. `tracked` is all that it read."""
    folders = {folder for path in tree.files for folder in parents(path)}
    suffixes_run = {Path(path).suffix for path in tracked or ()}
    if scripts_run := suffixes_run.intersection(SCRIPT_SUFFIXES):
        # What runs TypeScript or JSX runs every kind of script.
        suffixes_run.update(SCRIPT_SUFFIXES if scripts_run - {*_PLAIN_SCRIPTS} else _PLAIN_SCRIPTS)
    for output in ignored:
        if not (languages := _source_languages(tree.root / output)):
            continue
        project = max((f"{x}/" for x in parents(output) if x in folders), default="")
        inner, content = output.removeprefix(project), _content(tree.root / output, _LARGEST_OUTPUT)
        is_built = languages is _NATIVE_LANGUAGES or is_build_output(inner)
        # A lone ignored file may be the user's own settings, which name files too.
        is_generated = is_built or "/" in inner or _SAYS_IT_IS_GENERATED.search(content[:2000])
        for source in sources:
            # An app that opens no file in the source's language runs all of that from its output.
            runs_only_output = tracked is not None and Path(source).suffix not in suffixes_run
            is_made_of_it = Path(source).stem == _stem(output) or (is_built and runs_only_output)
            is_near = source.endswith(languages) and source.startswith(project) and is_made_of_it
            if is_near or (is_generated and _is_named_in(content, source)):
                yield source, output


def _source_languages(output: Path) -> tuple[str, ...]:
    """List the suffixes of the code that a file may be compiled from. Empty if it is no code."""
    if output.suffix in _BINARIES or (not output.suffix and os.access(output, os.X_OK)):
        return _NATIVE_LANGUAGES
    if output.suffix in SCRIPT_SUFFIXES:
        return (*SCRIPT_SUFFIXES, ".proto")
    return (".proto",) if output.suffix == ".py" else ()


def _is_named_in(content: bytes, source: str) -> bool:
    """Bundlers, compilers and generators name their sources. Scripts share many a name."""
    steps = source.split("/")[-2 if source.endswith((*SCRIPT_SUFFIXES, ".py")) else -1 :]
    name = re.escape(os.fsencode("/".join(steps)))
    # The name comes first, which makes the search fast. It must be no part of a longer one.
    whole = rb"%b(?<![a-zA-Z_-]%b)" % (name, name)
    return not _NO_SOURCE.search(source) and bool(re.search(whole, content))


def _named(
    arm: PreparedArm, sources: Sequence[str], files: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Pair sources with the files that hold a path to them, or their folder, in the checkout."""
    root, home = arm.tree.root, Path.home()
    spellings = [str(root)]
    if root.is_relative_to(home):
        spellings += [f"{x}/{root.relative_to(home)}" for x in ("~", "$HOME", "${HOME}")]
    path = re.compile(
        rf"(?<![\w./@-])(?:{'|'.join(map(re.escape, spellings))})((?:/[\w.@+-]+)*)/?(?![\w./-])"
    )
    for file in files:
        if is_dotenv(file):  # Its variables have been led to the snapshot.
            continue
        is_tracked = file in arm.tree.files
        data = arm.tree.stored(file) if is_tracked else _content(root / file, _LARGEST_SETTINGS)
        for place in path.findall(data[:_LARGEST_SETTINGS].decode(errors="replace")):
            yield from ((x, file) for x in sources if f"/{x}/".startswith(f"{place}/"))


def _stem(path: str) -> str:
    """Return `a` for `a.js`, `a.cpython-311.so` and `a_pb2.py`."""
    return posixpath.basename(path).partition(".")[0].partition("_pb2")[0]


def _content(file: Path, largest: int) -> bytes:
    with suppress(OSError):
        if file.stat().st_size <= largest:
            return file.read_bytes()
    return b""
