"""The case files, and the fields that the plan expects in them."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scaffolder.cases.fields import ABSENT, column
from scaffolder.check.rule import Severity, found_by_reading, rule
from scaffolder.check.sites import sites
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.phrases import counted, listed
from scaffolder.plan.part import UnreadableError

found_by_reading(
    __name__,
    {
        "case-file-missing": """A file under `data.cases` does not exist.

        Correct its path, which starts at the plan's folder.""",
        "case-file-empty": """A case file holds no case, which usually means a failed export.

        Add cases, or take the file out of `data.cases`.""",
        "case-file-unreadable": """A case file is in another format or encoding than its name and
        the plan say, or it is malformed. A guess at its content could change every result.

        Save it as UTF-8 CSV, TSV, JSON Lines, JSON or YAML, or as xlsx. For another encoding, set
        `data.encoding`.""",
        "lfs-pointer": """The file is the small pointer that Git LFS leaves until the content has
        been fetched.

        Run `git lfs pull`. In GitHub Actions, give the checkout step `lfs: true`.""",
        "ragged-row": """A row does not fit the header, usually because a cell holds the separator.
        Read as it stands, its values would land in the wrong fields.

        Put double quotes around the cell.""",
        "missing-field": """`data` names a field that the cases lack, or a case lacks an input, an
        id or a family.

        Correct the name, or fill the field in. A nested field is written `input.question`.""",
        "duplicate-id": """Rows are paired across arms by the case's id, so two cases cannot share
        one.

        Give each case its own id, or leave out `data.id` to have ids made from the inputs.""",
        "bad-boolean": """A field that marks controls, synthetic or withheld cases, or is declared
        `bool`, holds something that is neither true nor false.

        Write true, false, yes, no, 1 or 0, in any letter case. An empty cell is false.""",
        "bad-value": """A value does not have the type that `data.types` declares, or a test such as
        `data.control` cannot be applied to this case.

        Correct the value, the declared type or the test.""",
        "missing-fixture": """A value written `@path` stands for that file's text, and the file is
        not there or may not be read. The app would be sent the path instead.

        Add the file, from the plan's folder. For text that starts with `@`, write `@@`.""",
        "case-too-large": """A case, a fixture or a case file is past the limits on size and nesting
        that keep a run's memory bounded.

        Shorten the case, or divide the file.""",
    },
)

_FILE_NOT_READ = ("case-file-missing", "case-file-empty", "case-file-unreadable", "lfs-pointer")


@rule("unknown-field", Severity.ERROR)
def unknown_field(subject: Subject) -> Iterator[Finding]:
    """An expression or a judge reads a field that no case has, so every row would be an error.

    Correct the name, or add the field to the cases. To look inside a cell that holds JSON, declare
    it as `json` under `data.types`.
    """
    found = subject.cases
    if not found.cases or any(each.rule in _FILE_NOT_READ for each in found.problems):
        return
    known, reported = set(found.fields), " ".join(p.finding.message for p in found.problems)
    for at, field in _fields_named(subject):
        if field in known or f"no case has the field `{field}`" in reported:
            continue
        parent, _, last = field.rpartition(".")
        help = suggest(field, found.fields, "fields")
        if parent in known and isinstance(found.cases[0].get(parent), str):
            help = f"`{parent}` is text; if it holds JSON, add `{parent}: json` to `data.types`"
        yield Finding(f"no case has the field `{field}`", at, help, word=last)


@rule("field-in-some-cases", Severity.WARNING)
def field_in_some_cases(subject: Subject) -> Iterator[Finding]:
    """A column reads a field that some records leave out. Each of their rows will be an error, and
    enough errors leave a run without a verdict.

    Give every case the field, or read it with `case.get("name")`.
    """
    cases = subject.sound_cases.cases
    for site in sites(subject):
        # Behind `and`, `or` or `if`, a field may be read only where it is present.
        guarded = any(isinstance(n, ast.BoolOp | ast.IfExp) for n in ast.walk(site.expression.tree))
        if site.role != "column" or guarded:
            continue
        for field in site.expression.fields("case"):
            values = column([case.fields for case in cases], field, ABSENT)
            lacking = [case for case, value in zip(cases, values, strict=True) if value is ABSENT]
            if 0 < len(lacking) < len(cases):
                yield Finding(
                    f"`{field}` is absent from {counted(len(lacking), 'case')}",
                    at=site.at,
                    word=field.rpartition(".")[2],
                    related={lacking[0].location: "this is one"},
                    help='fill it in, or read it with `.get("name")`, which gives None',
                )


@rule("unused-fixture", Severity.WARNING)
def unused_fixture(subject: Subject) -> Iterator[Finding]:
    """A fixture that no case reads is not tested, although its presence suggests that it is. A case
    may name it without the `@`, and so send the app a path.

    Write `@path` in a case, or remove the fixture.
    """
    used = subject.sound_cases.fixtures_used
    for index, name in enumerate(subject.plan.data.fixtures):
        root = Path(os.path.realpath(subject.folder / name))
        files = sorted(root.rglob("*")) if root.is_dir() else [root]
        unused = [
            os.path.relpath(file, subject.folder)
            for file in files
            if os.path.isfile(file)
            and file.resolve() not in used
            and not any(part.startswith((".", "README")) for part in file.relative_to(root).parts)
        ]
        if unused:
            yield Finding(
                f"no case reads {listed(unused)}",
                at=("data", "fixtures", index),
                help=f"a case reads a fixture with the value `@{unused[0]}`",
            )


def _fields_named(subject: Subject) -> Iterator[tuple[KeyPath, str]]:
    for site in sites(subject):
        yield from ((site.at, field) for field in site.expression.fields("case"))
    with suppress(UnreadableError):
        for name, each in subject.plan.measure.columns.items():
            for index, field in enumerate(each.readable("sees", [])):
                yield ("measure", "columns", name, "sees", index), field
