"""What a finished table shows about whether its comparison was fair.

Each arm must have asked its model, must have sent its own prompt and not the other's, and the
change must have reached the model. A doubt about any of these leaves the arm with no verdict.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from scaffolder.apps.messages import BYPASSED, UNWATCHED
from scaffolder.git.tree import Tree
from scaffolder.models.ids import NAME_EACH_MODEL, is_hosted
from scaffolder.phrases import counted, excerpt, listed
from scaffolder.run.arms import PreparedArm
from scaffolder.run.differences import answered_requests, comparable
from scaffolder.run.skipped_requests import hidden_failures
from scaffolder.store.row import Row
from scaffolder.store.table import ArmRows, Table

ASKED = "each arm asked its model"
REACHED = "the change reached the model"
UNDISTURBED = "calls did not disturb each other"

_ROWS_SEARCHED = 50
_FEWEST_WORDS = 6
_LARGEST_SEARCHED = 1_000_000
_END_OF_PASSAGE = re.compile(r"\\n|[\n{}]|(?<=[.!?:]) ")
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\[nrt]")


def assess_fairness(table: Table, arms: Sequence[PreparedArm], *, timed: bool) -> None:
    """Add the doubts, the proofs and the arms that are unchanged to the table's facts."""
    run, (baseline, *others) = table.run, arms
    any_seen = any(_has_requests(rows) for rows in table.arms.values())
    for arm in arms:
        if doubt := _why_silent(table, arm, any_seen):
            run.doubts.setdefault(arm.name, []).append(doubt)
    run.proofs[ASKED] = all(_asked_its_model(rows) for rows in table.arms.values())
    run.proofs[REACHED] = all(map(_has_requests, table.arms.values()))
    for arm in others:
        old, new = table.baseline, table.arms[arm.name]
        changed = _changed_prompts(old, new)
        if arm.name not in run.doubts and (doubt := _why_cut_short(table, baseline, arm)):
            run.doubts[arm.name] = [doubt]
        if changed and (reason := _why_diluted(arm, new)):
            run.unproven[arm.name] = reason
        if not changed and _is_unchanged(baseline, arm, old, new, timed=timed):
            run.unchanged.append(arm.name)
        elif changed and _has_requests(old) and _has_requests(new):
            if doubts := list(_why_not_reached(table, baseline, arm, changed)):
                run.doubts.setdefault(arm.name, []).extend(doubts)
                run.proofs[REACHED] = False
        elif changed and arm.was_watched and arm.opened_files.isdisjoint(changed):
            run.unproven[arm.name] = _why_unproven(arm, changed)


def partly_observed(table: Table, arms: Sequence[PreparedArm]) -> Iterator[str]:
    """Say why usage is missing, if only some of an arm's requests came through the gateway."""
    if names := [
        x.name for x in arms if BYPASSED in x.routes and _has_requests(table.arms[x.name])
    ]:
        yield (
            f"The tokens and cost of {listed(names)} are unknown: the app also reaches its model "
            "without the gateway. Have every client take its address from a variable such as "
            "OPENAI_BASE_URL."
        )


def with_log(sentence: str, log: str) -> str:
    return f"{sentence} Its log says: {excerpt(log[-1500:], 1500)}" if log.strip() else sentence


def _has_requests(arm: ArmRows) -> bool:
    return any(row.usage.sent for row in arm.rows)


def _asked_its_model(arm: ArmRows) -> bool:
    return any(row.usage.version for row in arm.rows)


def _why_unproven(arm: PreparedArm, changed: Sequence[str]) -> str:
    why = f"no model request was seen, and it never opened {listed(changed)}"
    if UNWATCHED in arm.routes:
        why = (
            "no model request came through the gateway. Have the app take its model's address "
            "from a variable such as OPENAI_BASE_URL"
        )
    return f"Nothing shows that {arm.name} uses its change: {why}."


def _why_silent(table: Table, arm: PreparedArm, any_seen: bool) -> str | None:
    """Say so if an arm gave answers and never asked its model, and nothing explains that."""
    own = table.arms[arm.name]
    answered = [row for row in own.rows if not row.error]
    if _asked_its_model(own) or not answered:
        return None
    asked_by_another = any(
        x.model == own.model and _asked_its_model(x) for x in table.arms.values()
    )
    may_be_unseen = not is_hosted(own.model) or arm.routes or not (arm.was_watched or any_seen)
    if may_be_unseen and not asked_by_another:
        return None
    sentence = f"{arm.name} gave {len(answered):,} answers and never asked `{own.model}`."
    if own.answered_by:
        return f"{sentence} It used only {listed(own.answered_by)}, so {NAME_EACH_MODEL}."
    logs = (trace.log for row in answered[:_ROWS_SEARCHED] if (trace := row.trace))
    if not table.sealed and (log := next(filter(None, logs), "")):
        return with_log(sentence, log)
    return (
        f"{sentence} Look for an error that the app hides, or a cache of its own. "
        "If its model runs inside the app, give it an id that starts with `local/`."
    )


def _why_cut_short(table: Table, baseline: PreparedArm, arm: PreparedArm) -> str | None:
    """Say so if an arm seems to have hidden an error that kept it from asking its model."""
    rows = table.arms[arm.name].rows
    if not (skips := hidden_failures(table.baseline.rows, rows, baseline.tree, arm.tree)):
        return None
    row, log = skips[0]
    sentence = (
        f"{arm.name} left out a model request that {baseline.name} made, on at least "
        f"{counted(len(skips), 'row')}{'' if table.sealed else f', such as `{row.case.id}`'}. "
        "It seems to hide an error: fix that, or let the app raise it."
    )
    return with_log(sentence, "" if table.sealed else log)


def _why_diluted(arm: PreparedArm, own: ArmRows) -> str | None:
    """Say so if most answers may come from a cache that was filled before the change."""
    answered = [row for row in own.rows if not row.error]
    # An app that remembers its answers rightly asks only once about the same inputs.
    inputs = {row.case.inputs_hash for row in answered}
    unasked = inputs - {row.case.inputs_hash for row in answered if row.usage.sent}
    if not len(inputs) / 2 < len(unasked) < len(inputs):
        return None
    files = [name for name in arm.generation.reads if name.startswith("file:")]
    if not (arm.routes or arm.written_files or any(".env" not in name for name in files)):
        return None
    return (
        f"{arm.name} answered {len(unasked):,} of {len(inputs):,} inputs without asking a model, "
        "and it reads data from outside git. If that is a cache, switch it off: it may hold the "
        "old prompt's answers. Otherwise use cases that reach the model."
    )


def _changed_prompts(old: ArmRows, new: ArmRows) -> list[str]:
    paths = {**old.prompts, **new.prompts}
    return [p for p in paths if _meaning(p, old.prompts.get(p)) != _meaning(p, new.prompts.get(p))]


def _meaning(path: str, text: str | None) -> str | None:
    """Return a prompt file's text. A Python file's comments and layout are no part of it."""
    try:
        return ast.dump(ast.parse(text)) if text and path.endswith(".py") else text
    except (SyntaxError, ValueError, RecursionError):
        return text


def _is_unchanged(
    baseline: PreparedArm, arm: PreparedArm, old: ArmRows, new: ArmRows, *, timed: bool
) -> bool:
    """Tell whether every request and output is the baseline's. Other code may still be slower."""
    if old.model != new.model or (timed and arm.generation.parts != baseline.generation.parts):
        return False
    return all(
        one.id
        and other.id
        and one.usage.sent == other.usage.sent
        and bool(one.error) == bool(other.error)
        and (one.output_json == other.output_json or one.output == other.output)
        for one, other in zip(old.rows, new.rows, strict=True)
    )


def _why_not_reached(
    table: Table, baseline: PreparedArm, arm: PreparedArm, changed: Sequence[str]
) -> Iterator[str]:
    old, new = table.baseline, table.arms[arm.name]
    sent = {rows.name: _words_sent(rows) for rows in (old, new)}
    in_cases = _words(" ".join(str(case.inputs) for case in table.cases[:_ROWS_SEARCHED]))
    shows_its_change = False
    for owner, other in [(arm, baseline), (baseline, arm)]:
        theirs = _words(" ".join(table.arms[other.name].prompts.values()))
        for path in changed:
            own = [
                passage
                for passage in _passages(table.arms[owner.name].prompts.get(path, ""))
                if passage not in theirs and passage not in in_cases and passage in sent[owner.name]
            ]
            leaked = all(passage in sent[other.name] for passage in own)
            shows_its_change |= not leaked
            if own and leaked and not _holds(other.tree, own[0]):
                yield (
                    f"{other.name} sent text that only {owner.name}'s {path} holds "
                    f"(`{excerpt(own[0], 60)}`), so it did not run its own prompt. Look for a "
                    "service, a cache or a process that both arms get their prompt from."
                )
                return
    # Some providers take the model in the address, so another model may get the same body.
    shows_its_change |= old.model != new.model and old.answered_by != new.answered_by
    if not shows_its_change and _sent_the_same(zip(old.rows, new.rows, strict=True)):
        yield (
            f"{baseline.name} and {arm.name} sent identical requests, although {listed(changed)} "
            "differs. The change never reached the model: check that the app reads that file, "
            "and that the cases reach the changed part."
        )


def _sent_the_same(pairs: Iterable[tuple[Row, Row]]) -> bool:
    """Tell whether two arms' requests differ by nothing but the clock."""
    for one, other in pairs:
        if one.id and other.id and one.usage.sent != other.usage.sent:
            old, new = (comparable(answered_requests(row.trace)) for row in (one, other))
            if old != new or not old:
                return False
    return True


def _words_sent(arm: ArmRows) -> str:
    """Return the words of some rows' requests."""
    bodies = set()
    for row in arm.rows[:_ROWS_SEARCHED]:
        bodies.update(answered_requests(row.trace))
    return _words(" ".join(body.decode(errors="replace") for body in bodies))


def _passages(text: str) -> list[str]:
    passages = map(_words, _END_OF_PASSAGE.split(text))
    return [passage for passage in dict.fromkeys(passages) if passage.count(" ") > _FEWEST_WORDS]


def _words(text: str) -> str:
    """Return text as its words alone, so that quoting, escapes and wrapping do not matter."""
    text = _ESCAPE.sub(lambda m: chr(int(m[0][2:], 16)) if m[0][1] == "u" else " ", text)
    return f" {' '.join(_WORD.findall(text))} "


def _holds(tree: Tree, passage: str) -> bool:
    contents = (tree.stored(path) for path in tree.files)
    texts = (data.decode(errors="replace") for data in contents if len(data) < _LARGEST_SEARCHED)
    return any(passage in _words(text) for text in texts)
