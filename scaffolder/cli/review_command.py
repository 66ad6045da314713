"""`scaffold review`: a page for reading and labelling outputs, traces or cases."""

import getpass
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted, excerpt

if TYPE_CHECKING:
    from scaffolder.review.review import Review, Scope

_MOST_LISTED = 10


def review(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[PLAN or FILE]", help="A plan, a file of traces, or a case file."),
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Label outputs for this judge, blind.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="A stored dev run. Default: the latest.")
    ] = None,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose outputs. Default: the candidate's.")
    ] = None,
    cases: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Draw this many. Default: all, or 100 for a judge."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives another order.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one .html file for a colleague.")
    ] = None,
    merge: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Add the answers that a colleague sent. Can be repeated."
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="Default: a free one.")
    ] = None,
    open: Annotated[bool, typer.Option("--open/--no-open", help="Open the browser.")] = True,
) -> None:
    """Read and label outputs, traces or cases in the browser.

    A plan gives its latest run's outputs, or its cases if it has no run. Every answer is saved at
    once. No call is made, and a holdout's cases are never shown.

    \b
    scaffold review traces.jsonl
    scaffold review evals/router --column polite
    """
    from scaffolder.review.review import Scope

    scope = Scope(run=run, arm=arm, column=column, cases=cases, seed=seed)
    if merge and out:
        raise typer.BadParameter("choose one of --out and --merge")
    for path in merge or ():
        _merge(source, path)
    if out:
        _write_page(_open(source, scope), source, out)
    elif not merge:
        _serve(_open(source, scope), port, opens=open)


def _open(source: Path | None, scope: "Scope") -> "Review":
    from scaffolder.cli.plan_commands import nearest_plan
    from scaffolder.generate.discovery import without_copies
    from scaffolder.review.opening import review_of_file, review_of_plan

    if source and source.suffix and not source.is_dir() and not _is_plan(source):
        return review_of_file(source, scope)
    return review_of_plan(without_copies([nearest_plan(source)])[0], scope)


def _is_plan(path: Path) -> bool:
    from scaffolder.generate.discovery import reads_as_a_plan

    return path.suffix in (".yaml", ".yml") and (path.stem == "plan" or reads_as_a_plan(path))


def _serve(review: "Review", port: int | None, *, opens: bool) -> None:
    from scaffolder.review.server import serve

    def ready(address: str) -> None:
        print(f"{counted(len(review.keys), 'item')} of {review.title}: {address}")
        print(*review.notes, f"Answers are saved to {_shown(review.path)}. Ctrl-C ends.", sep="\n")
        if opens and _has_a_screen():
            import threading
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(review, _reviewer(review.path.parent), port, ready)
    print()
    _summarise(review)


def _has_a_screen() -> bool:
    """Without one, Python would start a text browser in this very terminal."""
    has_desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return sys.stdout.isatty() and (sys.platform == "darwin" or has_desktop)


def _reviewer(folder: Path) -> str:
    from scaffolder.git.repository import Repository

    with suppress(ScaffoldError):
        if name := Repository.find(folder).git.attempt("config", "user.name").text.split():
            return " ".join(name)
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "owner"


def _write_page(review: "Review", source: Path | None, out: Path) -> None:
    from scaffolder.files import write_text
    from scaffolder.review.page import is_review_page, page_for_colleague

    if out.suffix.lower() not in (".html", ".htm"):
        raise ScaffoldError(f"{out} would not open in a browser", help="end its name in .html")
    if out.is_file() and not is_review_page(out):
        raise ScaffoldError(
            f"{out} is not a review, and is left as it is", help="choose another name"
        )
    write_text(out, page_for_colleague(review))
    command = shlex.join(["scaffold", "review", *([str(source)] if source else []), "--merge"])
    print(f"Wrote {out}: {counted(len(review.keys), 'item')} of {review.title}, in full.")
    print(f"When the answers come back: {command} ANSWERS.json")


def _merge(source: Path | None, path: Path) -> None:
    from scaffolder.review.merging import merge, read_sent_back

    sent = read_sent_back(path)
    if sent.scope.of == "traces" and not (source and source.is_file()):
        message = f"{path.name} holds answers about a file of traces"
        raise ScaffoldError(message, help="name that file before --merge")
    # The page may have held a sample, which new items would shift. A judge's sheet is that sample.
    scope = sent.scope if sent.scope.column else sent.scope.model_copy(update={"cases": None})
    review = _open(source, scope)
    merged = merge(review, sent)
    print(f"Merged {counted(merged.answers, 'answer')} by {sent.reviewer}.")
    if merged.replaced:
        print(f"They change {counted(merged.replaced, 'earlier answer')} under that name.")
    if merged.unmatched:
        print(f"Left out {merged.unmatched:,} whose item has since changed or been sealed.")
    if merged.shared:
        agreed = merged.shared - len(merged.disputed)
        print(f"Of {merged.shared:,} that someone else answered too, they agree on {agreed:,}.")
    for key in merged.disputed[:_MOST_LISTED]:
        said = (
            f"{each.reviewer or 'the sheet'}: {' '.join([each.label, *each.right_answer.values()])}"
            for each in review.answers()[key]
        )
        print(f"  {excerpt(review.item(key).id, 40)}  {excerpt('; '.join(said))}")
    if merged.disputed:
        print("The first answer counts. To change it, open the review and choose Disagreements.")
    _summarise(review)


def _summarise(review: "Review") -> None:
    from scaffolder.review.answers import kinds_of_failure

    answers = [first for first, *_ in review.answers().values()]
    if not answers:
        print("Nothing was answered.")
        return
    failed = sum(each.label == "fail" for each in answers)
    outcome = f", and {failed:,} failed" if "fail" in review.labels else ""
    print(f"Reviewed {len(answers):,} of {len(review.keys):,}{outcome}: {_shown(review.path)}")
    if kinds := kinds_of_failure(answers):
        print("Kinds of failure, each as `goal.failure` takes it:")
    for name, seen in kinds[:_MOST_LISTED]:
        print(f"  frequency: {{reviewed: {len(answers)}, seen: {seen}}}   # {excerpt(name, 60)}")
    print(*review.advice(), sep="\n")


def _shown(path: Path) -> str:
    return os.path.relpath(path)
