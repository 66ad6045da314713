"""BootstrapFewShot and MIPROv2, run on a stand-in for the app's program.

The stand-in has the same predictors. Where DSPy would run it, its state is written as the saved
file and the real app runs with that. So the plan's columns score the entry point's output, and the
app's interpreter needs no optimiser's dependencies.
"""

import io
import logging
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from statistics import fmean
from typing import Any

import dspy

from scaffolder.cases.case import Case, to_examples
from scaffolder.errors import ScaffoldError
from scaffolder.optimize.preparing import BATCH, INSTRUCTIONS, SUMMARY_BATCH
from scaffolder.optimize.prompt_files import ProgramFile
from scaffolder.optimize.proposer import Proposer, halting
from scaffolder.optimize.trials import TrainResult, Trials
from scaffolder.store.cache import digest

_DEMOS = 4
_DEMO_SETS = 4
_MOST_TRIALS = 40


def bootstrap(trials: Trials, file: ProgramFile) -> None:
    """Try several draws of demonstrations from the train cases that the app passes."""
    stand_in, examples = _StandIn(trials, file), to_examples(trials.train)
    for seed in range(_DEMO_SETS):
        random.Random(seed).shuffle(examples)
        # A case's fields are what the columns read, which need not be what a predictor should say.
        optimizer = dspy.BootstrapFewShot(
            _score, max_bootstrapped_demos=_DEMOS, max_labeled_demos=0
        )
        with _quiet():
            compiled = optimizer.compile(stand_in.program, trainset=examples)
        if not any(step.demos for step in compiled.steps):
            raise ScaffoldError(
                "no train case passed by way of the saved program, so there is nothing to show",
                help="check that the entry point loads `prompts.optimize.file`. If every case "
                "fails, use `--optimizer gepa`, which learns from failures",
            )
        trials.on_dev(stand_in.written(compiled))


def mipro(trials: Trials, file: ProgramFile, proposer: Proposer) -> None:
    """Run MIPROv2. One empty example stands for the dev split, so DSPy never sees a dev case."""
    program = _StandIn(trials, file).program
    optimizer = dspy.MIPROv2(
        _score,
        prompt_model=proposer.lm,
        task_model=proposer.lm,  # Required, and never called: the app calls its own.
        auto=None,
        num_candidates=INSTRUCTIONS,
        max_bootstrapped_demos=_DEMOS,
        max_labeled_demos=0,
        num_threads=1,
    )
    with _quiet():
        optimizer.compile(
            program,
            trainset=to_examples(trials.train),
            valset=[dspy.Example().with_inputs()],
            num_trials=_MOST_TRIALS,
            minibatch=False,
            program_aware_proposer=False,
            view_data_batch_size=SUMMARY_BATCH,
        )


def _score(example: Any, prediction: Any, trace: Any = None) -> Any:
    """Return the stand-in's score: a boolean on train, where DSPy keeps any score but 0."""
    return prediction.result


class _StandIn:
    """A DSPy program with the app's predictors, whose `forward` runs the real app.

    Create it outside `_quiet`, since it keeps the real stderr for the search's progress.
    """

    def __init__(self, trials: Trials, file: ProgramFile) -> None:
        self._trials, self._file = trials, file
        self._cases = {digest(case.inputs): case for case in trials.train}
        forward, stderr = self._forward, sys.stderr

        class Program(dspy.Module):  # type: ignore[misc]
            # A closure, because DSPy makes deep copies of a program's attributes.
            def forward(self, **inputs: Any) -> Any:
                with halting(), redirect_stderr(stderr):
                    return dspy.Prediction(result=forward(self, inputs))

        self.program = Program()
        self.program.steps = [self._predictor(name) for name in file.predictors]

    def written(self, program: Any) -> bytes:
        texts, demos = dict(self._file.texts), {}
        for name, step in zip(texts, program.steps, strict=True):
            demos[name] = [dict(demo) for demo in step.demos]
            if step.signature.instructions.split() != texts[name].split():
                texts[name] = step.signature.instructions
        return self._file.written(texts, demos)

    def _predictor(self, name: str) -> Any:
        described = self._file.predictors[name]
        fields = {field: (str, dspy.InputField()) for field in described.inputs}
        fields |= {field: (str, dspy.OutputField()) for field in described.outputs}
        predictor = dspy.Predict(dspy.Signature(fields, self._file.texts[name]))
        predictor.demos = self._file.demos[name]
        return predictor

    def _forward(self, program: Any, inputs: dict[str, Any]) -> bool | float:
        data = self.written(program)
        if not inputs:
            return fmean(self._trials.on_dev(data))
        result = self._train_result(data, self._cases[digest(inputs)])
        steps = dict(zip(self._file.predictors, program.steps, strict=True))
        dspy.settings.trace.extend((steps[s.predictor], s.inputs, s.outputs) for s in result.steps)
        return result.scored.passed and bool(result.steps)

    def _train_result(self, data: bytes, case: Case) -> TrainResult:
        """Run one train case, batched with others because starting the app takes time."""
        trials = self._trials
        if trials.has_run(data, case):
            return trials.on_train(data, [case])[0]
        others = [c for c in trials.train if c is not case and not trials.has_run(data, c)]
        return trials.on_train(data, [case, *others[: BATCH - 1]])[0]


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence DSPy, which has no switch for its prints and progress bars."""
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
