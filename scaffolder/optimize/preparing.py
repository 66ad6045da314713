"""All that can be settled about a search before any call."""

from dataclasses import dataclass
from importlib.util import find_spec

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.app import Arm
from scaffolder.experiment.columns import Judged
from scaffolder.experiment.experiment import Experiment, Search
from scaffolder.optimize.allowance import Allowance, calls_to_propose
from scaffolder.optimize.case_scores import require_scorable
from scaffolder.optimize.open_cases import OpenCases
from scaffolder.optimize.program_file import SAVE_IT, ProgramFile, read_program
from scaffolder.optimize.prompt_file import PromptFile
from scaffolder.repo.tree import Tree
from scaffolder.run.arms.calling import row_keys
from scaffolder.run.arms.versions import Version, find_versions
from scaffolder.run.session import Session

_LIBRARIES = {"gepa": ("gepa", "gepa"), "mipro": ("optuna", '"dspy[optuna]"')}
"""What an optimiser needs beside DSPy, and how to install it."""


@dataclass(frozen=True)
class Prepared:
    search: Search
    cases: OpenCases
    tree: Tree
    """The candidate's, which the search starts from."""
    file: PromptFile | ProgramFile
    allowance: Allowance
    model: str | None
    """The proposing model, if the optimiser has one."""


def reference_fields(experiment: Experiment) -> list[str]:
    return list(dict.fromkeys([*experiment.cases.labels, *experiment.cases.reads]))


def prepare(session: Session, search: Search) -> Prepared:
    experiment = session.experiment
    _require_optimizer(search)
    require_scorable(experiment)
    cases, candidate = OpenCases.of(session), experiment.arms[1]
    [version] = find_versions(session, [Arm(candidate.name, ref=candidate.ref)])
    file = _read(session, search, version)
    model = None if search.optimizer == "bootstrap" else search.model or experiment.app.model
    judged = sum(isinstance(column, Judged) for column in experiment.columns)
    predictors = len(file.texts)
    row = predictors + judged
    keys, trial = row_keys(cases.dev, experiment.repeats), len(cases.dev) * row
    lead_in = calls_to_propose(search.optimizer, len(cases.train), predictors, row)
    allowance = Allowance(
        budget=search.budget,
        requests=predictors,
        probe=int(model is not None),
        before=predictors * len(version.caller.missing(keys)) + judged * len(keys),
        after=trial * (experiment.repeats - 1),
        row=row,
        trial=trial,
        least=lead_in + trial,
    )
    allowance.require_enough()
    return Prepared(search, cases, version.tree, file, allowance, model)


def _require_optimizer(search: Search) -> None:
    if search.optimizer != "gepa" and not search.program:
        raise ScaffoldError(
            f"`{search.optimizer}` needs a DSPy program",
            help="name one in `prompts.optimize.program`, or use `gepa`, which rewrites any prompt",
        )
    if (needed := _LIBRARIES.get(search.optimizer)) and find_spec(needed[0]) is None:
        raise ScaffoldError(
            f"`{search.optimizer}` needs {needed[0]}, which is not installed",
            help=f"run `pip install {needed[1]}` in the environment that runs `run_eval.py`",
        )


def _read(session: Session, search: Search, version: Version) -> PromptFile | ProgramFile:
    if not search.program:
        return PromptFile(search.file, version.tree.read(search.file))
    if not version.tree.find(search.file):
        raise ScaffoldError(f"the candidate has no saved program {search.file}", help=SAVE_IT)
    return read_program(session, version, search.program, search.file)
