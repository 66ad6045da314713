"""A search from its first call to its winner."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from scaffolder.errors import ScaffoldError
from scaffolder.optimize.preparing import Prepared, reference_fields
from scaffolder.optimize.prompt_files import ProgramFile
from scaffolder.optimize.proposer import Halt, Proposer
from scaffolder.optimize.ranking import paired
from scaffolder.optimize.runner import BrokenAppError, Runner, require_known
from scaffolder.optimize.trials import Trials
from scaffolder.run.calls.budget import Budget
from scaffolder.run.options import Listener, Progress
from scaffolder.run.session import Session
from scaffolder.store.table import Table

INTERRUPTED = "it was interrupted"


@dataclass(frozen=True)
class SearchResult:
    best: bytes | None
    """None if no proposal beat the start."""
    table: Table
    """Dev, with the arms `before` and, if there is a best, `after`."""
    proposals: list[str]
    """What became of each."""
    stopped: str
    failure: ScaffoldError | None
    """What cut the search short after it had found its best. Any earlier one is raised."""
    observed: bool
    """Whether the best was seen to change the app's requests."""
    calls: int
    proposer_calls: int
    cost: float | None


def run_search(session: Session, prepared: Prepared) -> SearchResult:
    """Score the starting file, run the optimiser, and score its best proposal."""
    search, listener = prepared.search, session.listener
    options = replace(session.options, max_calls=search.budget)
    session = replace(session, options=options, listener=Listener())
    session.budget = Budget(options, requests=prepared.allowance.requests)
    progress = Progress("search", search.budget)

    def notify(news: str | None) -> None:
        progress.done, progress.cost = session.budget.calls, session.budget.cost
        if news:
            listener.note(news)
        else:
            listener.progress(progress)

    proposer = _probed_proposer(session, prepared)
    with TemporaryDirectory(prefix="scaffold-optimize-") as scratch:
        runner = Runner(session, prepared.cases, search.file, prepared.file.original, Path(scratch))
        before, once = _score_start(runner)
        trials = Trials(runner, prepared.file, prepared.allowance, once, notify)
        halt = _run_optimizer(session, prepared, trials, proposer)
        if halt.failure and trials.best is None:
            raise halt.failure
        runner.require_file_read(after=1)
        table, halt = _score_best(runner, trials, (before, once), halt)
    return SearchResult(
        best=trials.best,
        table=table,
        proposals=list(trials.proposals.values()),
        stopped=halt.reason,
        failure=halt.failure,
        observed=bool(trials.best and runner.changes_requests(trials.best)),
        calls=session.budget.calls,
        proposer_calls=proposer.calls if proposer else 0,
        cost=session.budget.cost,
    )


def _probed_proposer(session: Session, prepared: Prepared) -> Proposer | None:
    """Build the proposer and call it once, so that a refused key shows before the app is paid."""
    search = prepared.search
    if prepared.model is None:
        session.secrets.require()
        return None
    if (chat := session.experiment.app.chat) and not search.model:
        # The model under test proposes, so it is reached in the same way.
        address = {k: v for k, v in chat.options.items() if k in ("api_base", "base_url")}
        search = replace(
            search,
            options={**address, **search.options},
            base_url_env=search.base_url_env or chat.base_url_env,
            key_env=search.key_env or chat.key_env,
        )
    session.secrets.require(filter(None, (search.base_url_env, search.key_env)))
    proposer = Proposer(session, search, prepared.model)
    try:
        proposer.ask("Reply with the word OK.")
    except Halt as halt:
        raise halt.failure or session.budget.reached(1) from None
    return proposer


def _score_start(runner: Runner) -> tuple[Table, Table]:
    """Score the starting file on dev, with the plan's repeats and with one.

    The first case goes alone, in case a key is refused.
    """
    dev, repeats = runner.cases.dev, runner.session.experiment.repeats
    with suppress(BrokenAppError):
        runner.run(runner.original, dev[:1])
    before = runner.run(runner.original, dev, repeats=repeats)
    require_known(before)
    return before, before if repeats == 1 else runner.run(runner.original, dev)


def _run_optimizer(
    session: Session, prepared: Prepared, trials: Trials, proposer: Proposer | None
) -> Halt:
    from scaffolder.optimize.dspy_optimizers import bootstrap, mipro
    from scaffolder.optimize.gepa_optimizer import run_gepa

    file = prepared.file
    try:
        trials.on_dev(file.original)
        if proposer and prepared.search.optimizer == "gepa":
            run_gepa(trials, proposer, reference_fields(session.experiment))
        elif proposer and isinstance(file, ProgramFile):
            mipro(trials, file, proposer)
        elif isinstance(file, ProgramFile):
            bootstrap(trials, file)
    except Halt as halt:
        return halt
    except KeyboardInterrupt:
        if trials.best is None:
            raise
        return Halt(INTERRUPTED)
    except Exception as error:
        return Halt.of(error)
    return Halt("the optimiser had nothing more to try")


def _score_best(
    runner: Runner, trials: Trials, start: tuple[Table, Table], halt: Halt
) -> tuple[Table, Halt]:
    """Score the winner with the plan's repeats, or else compare the first repeat of each."""
    before, once = start
    if trials.best is None or trials.best_table is None:
        return paired(before), halt
    if before.repeats > 1 and not halt.failure and halt.reason != INTERRUPTED:
        try:
            after = runner.run(trials.best, runner.cases.dev, repeats=before.repeats)
        except ScaffoldError as error:
            halt = Halt.of(error)
        except KeyboardInterrupt:
            halt = Halt(INTERRUPTED)
        else:
            return paired(before, after), halt
    return paired(once, trials.best_table), halt
