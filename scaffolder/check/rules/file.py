"""The file as a whole: its syntax, its keys, and the questions that it leaves open."""

import os
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, all_rules, document_errors, rule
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
        "limit-exceeded": """A plan may be 1 MiB long, hold 50,000 keys and values, and be nested 32
        deep. Its aliases may add 1,000,000 characters. Past that, a small file could exhaust the
        machine that reads it.

        Keep cases, rubrics and long lists in files of their own.""",
        "duplicate-key": """Most YAML readers keep the last of two equal keys and drop the first
        without a word, so the plan would not mean what it appears to.

        Keep one of the two.""",
        "unknown-key": """A misspelt key would be ignored, and the gate or filter that it was meant
        to set would not exist.

        Use the key that the message suggests, or check its indentation.""",
        "missing-key": """A run needs this section or key, and no default would be safe.

        Add it. The message says what it holds.""",
        "invalid-value": """The value is not of the kind that its key takes, or the keys of a
        mapping do not go together.

        Write it in the form that the message gives.""",
        "placeholder": """A value that is only `TODO`, `TBD`, `FIXME` or `???` marks a question that
        nobody has answered.

        Answer it. If the answer is not known, remove the key and say so under `known_gaps`.""",
        "import-path": """Code is named as `module:name`, the way Python would import it. A file's
        path, or a name with dots alone, does not say where the module ends.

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
    "measure.guardrail.blocks": "Which cheap way to raise the metric does the guardrail stop?",
    "measure.baseline_score": "What does the metric read today (a number, or `unknown`)?",
    "data.source.sampled.bias": "What does the sample leave out or overstate?",
    "data.source.generated.distinct": "What keeps the generated cases from being one case?",
    "credentials.access": "How does a colleague get these credentials?",
}


@rule("unanswered-question", Severity.QUESTION)
def unanswered_question(context: CheckContext) -> Iterator[Finding]:
    """A run does not need these answers, but whoever reads its verdict does: they say what the
    number stands for and how far it can be trusted.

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
    """Every set of cases leaves something out. A verdict that names no limit is read as if it had
    none.

    List what this eval cannot show under `known_gaps`, each with what would close it.
    """
    if not context.plan.known_gaps:
        yield Finding(
            "the plan admits no gap",
            at=("known_gaps",) if "known_gaps" in context.document.root else ("name", "[key]"),
            help="What can this eval not show? Add `known_gaps: [{gap: ..., closes: ...}]`",
        )


@rule("gap-never-closes", Severity.QUESTION)
def gap_never_closes(context: CheckContext) -> Iterator[Finding]:
    """A gap with no next step stays open for as long as the eval is used.

    Say under `closes` what would close it, or why nothing will.
    """
    for index, gap in enumerate(context.plan.known_gaps):
        if gap.is_left_out("closes"):
            yield Finding("nothing closes this gap", ("known_gaps", index, "gap"), "add `closes`")


@rule("bad-ignore", Severity.ERROR)
def bad_ignore(context: CheckContext) -> Iterator[Finding]:
    """`ignore` silences only warnings and questions. An entry for an error, or for a rule that
    does not exist, would look like a decision and have no effect.

    Correct the rule's name, or fix the error and remove the entry.
    """
    rules = all_rules()
    warnings = [name for name, each in rules.items() if each.severity is not Severity.ERROR]
    for name in context.plan.ignore:
        at = ("ignore", name, "[key]")
        if name not in rules:
            yield Finding(f"no rule is called `{name}`", at, suggest(name, warnings, "warnings"))
        elif name not in warnings:
            fix = f"remove this entry; `scaffold explain {name}` says how to fix the error"
            yield Finding(f"`{name}` is an error, and only a warning can be ignored", at, fix)


@rule("missing-file", Severity.ERROR)
def missing_file(context: CheckContext) -> Iterator[Finding]:
    """A judge's rubric, a file of people's labels, and the prompt that generated the cases are part
    of the eval. Without them it cannot be run or repeated.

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
