"""The file as a whole: its syntax, its keys, and the questions that it leaves open."""

import os
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, all_rules, document_errors, rule
from scaffolder.doubts import DOUBT_NAMES
from scaffolder.errors import Finding, KeyPath, ScaffoldError, suggest
from scaffolder.files import read_text
from scaffolder.plan.document import dotted
from scaffolder.plan.values import Part, UnreadableError

document_errors(
    __name__,
    {
        "invalid-yaml": """The plan cannot be read as one YAML mapping in UTF-8, so nothing else in
        it can be checked.

        Indent with spaces. Put quotes around text that holds `: ` or ` #`, or that starts with `@`,
        `*`, `!`, `%`, `[` or `{`.""",
        "limit-exceeded": """The plan is too large. The limits are 1 MiB, 50,000 keys and values, 32
        levels of nesting, and 1,000,000 characters added by aliases. They stop a plan from using up
        the machine's memory.

        Keep cases, rubrics and long lists in files of their own.""",
        "duplicate-key": """The same key appears twice. Most YAML readers silently keep only the
        last, so the plan would not do what it seems to say.

        Keep one of the two.""",
        "unknown-key": """The plan has a key that does not exist, such as `at_mots`. If it were
        ignored, the gate or filter that you meant to set would be missing.

        Use the key that the message suggests, or check its indentation.""",
        "missing-key": """A run needs this section or key, and no default would be safe.

        Add it. The message says what it holds.""",
        "invalid-value": """The value has the wrong type or form for its key, or two keys were given
        that cannot be used together.

        Write it in the form that the message gives.""",
        "placeholder": """A value is still `TODO`, `TBD`, `FIXME` or `???`.

        Fill it in. If you do not know the answer, remove the key and say so under `known_gaps`.""",
        "import-path": """Python code is named as `module:name`, as in `helpdesk.triage:pick_team`.
        A file path does not work. Nor do dots alone, which do not show where the module's name
        ends.

        Write `package.module:function` or `package.module:Class.method`.""",
    },
)

_QUESTIONS = {
    "goal.background": "What does the app do, and what does a wrong answer cost?",
    "goal.today": "How does the app handle this today?",
    "goal.failure": "Which failure should the change fix?",
    "goal.failure.quote": "What is one real example of the failure, word for word?",
    "goal.failure.source": "Where did the example come from?",
    "goal.failure.frequency": "How often does it happen (`{reviewed: N, seen: N}`, or `unknown`)?",
    "goal.unlocks": "What becomes possible if the change works?",
    "models.under_test.why": "Why is this the model to test?",
    "models.judge.why": "Why does this need a judge, and why this one?",
    "measure.guardrail.blocks": "How could the metric be gamed without this guardrail?",
    "measure.baseline_score": "What is the metric's value today (a number, or `unknown`)?",
    "data.source.sampled.bias": "What does the sample leave out or overstate?",
    "data.source.generated.distinct": "What keeps the generated cases from all being alike?",
    "credentials.access": "How does a colleague get these credentials?",
}


@rule("unanswered-question", Severity.QUESTION)
def unanswered_question(context: CheckContext) -> Iterator[Finding]:
    """An optional key that explains the eval is missing, such as `goal.background`. A run does not
    need it. A reviewer does, to know what the number means and how far to trust it.

    Add the key with a sentence or two. It goes into the generated README.
    """
    for name, question in _QUESTIONS.items():
        *parents, key = name.split(".")
        with suppress(UnreadableError):
            if name == "credentials.access" and not context.plan.credentials.env:
                continue
            part: Part | None = context.plan
            for step in parents:
                part = getattr(part, step) if part else None
            if part and part.is_left_out(key):
                yield Finding(f"`{name}` is not given", tuple(parents), question)


@rule("no-known-gaps", Severity.QUESTION)
def no_known_gaps(context: CheckContext) -> Iterator[Finding]:
    """Every test set leaves something out, such as other languages or long inputs. If the plan
    lists no limits, readers will assume that there are none.

    List what this eval cannot show under `known_gaps`, each with what would close it.
    """
    if not context.plan.known_gaps:
        yield Finding(
            "the plan lists no known gaps",
            at=("known_gaps",) if "known_gaps" in context.document.root else ("name", "[key]"),
            help="What can this eval not show? Add `known_gaps: [{gap: ..., closes: ...}]`",
        )


@rule("gap-never-closes", Severity.QUESTION)
def gap_never_closes(context: CheckContext) -> Iterator[Finding]:
    """A known gap has no next step, so it is likely to stay open.

    Say under `closes` what would close it, or why nothing will.
    """
    for index, gap in enumerate(context.plan.known_gaps):
        if gap.is_left_out("closes"):
            yield Finding("nothing closes this gap", ("known_gaps", index, "gap"), "add `closes`")


@rule("bad-ignore", Severity.ERROR)
def bad_ignore(context: CheckContext) -> Iterator[Finding]:
    """`ignore` takes only warnings, questions and a run's doubts. This entry names an error, or
    nothing that exists, so it has no effect.

    Correct the name, or fix the error and remove the entry.
    """
    rules = all_rules()
    warnings = [name for name, each in rules.items() if each.severity is not Severity.ERROR]
    allowed = [*warnings, *DOUBT_NAMES]
    for name in context.plan.ignore:
        at = ("ignore", name, "[key]")
        if name in allowed:
            continue
        if name not in rules:
            nearest = suggest(name, allowed, "warnings and doubts")
            yield Finding(f"no rule or doubt is called `{name}`", at, nearest)
        else:
            fix = f"remove this entry; `scaffold explain {name}` says how to fix the error"
            yield Finding(f"`{name}` is an error, and errors cannot be ignored", at, fix)


@rule("missing-file", Severity.ERROR)
def missing_file(context: CheckContext) -> Iterator[Finding]:
    """The plan names a file that does not exist: a judge's rubric, a file of labels, or the prompt
    that generated the cases. The eval cannot be run or reproduced without it.

    Add the file, or correct its path, which starts at the plan's folder.
    """
    for at, name in _named_files(context):
        path = context.folder / name
        if not os.path.isfile(path):
            siblings = sorted(os.listdir(path.parent)) if os.path.isdir(path.parent) else []
            beside = suggest(path.name, siblings, "files in that folder")
            help = f"the path starts at the plan's folder; {beside}"
            yield Finding(f"`{dotted(at)}` names `{name}`, and there is no such file", at, help)
            continue
        try:
            if not (read_text(path).strip() if at[-1] == "judge" else path.stat().st_size):
                yield Finding(f"`{name}` is empty", at, "write it, or name another file")
        except ScaffoldError as error:
            yield Finding(error.message, at, error.help)


def _named_files(context: CheckContext) -> Iterator[tuple[KeyPath, str]]:
    with suppress(UnreadableError):
        generated = context.plan.data.source.generated
        if generated and generated.prompt:
            yield ("data", "source", "generated", "prompt"), generated.prompt
    for name, column in context.plan.measure.columns.items():
        with suppress(UnreadableError):
            if column.question and column.question.startswith("@"):
                yield ("measure", "columns", name, column.question_key), column.question[1:]
            if column.human and column.human.file:
                yield ("measure", "columns", name, "human", "file"), column.human.file
