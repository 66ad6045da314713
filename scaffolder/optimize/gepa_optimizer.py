"""GEPA: a model reads how the instructions did on train cases, and rewrites them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import gepa

from scaffolder.cases.case import Case
from scaffolder.optimize.preparing import BATCH
from scaffolder.optimize.prompt_files import PromptFile, placeholders
from scaffolder.optimize.proposer import Halt, Proposer, halting
from scaffolder.optimize.trials import TrainResult, Trials

_LONGEST_VALUE = 4000
_LEAST_PATIENCE = 8
_REQUEST = """\
An app gives a model these instructions:
```
<curr_param>
```

Here is how the app did on some training cases, with feedback on each:
```
<side_info>
```

Rewrite the instructions so that the app mends those faults and keeps what it got right. They will
be tested on other cases, so state general rules: copy no wording, name or number from a case. Code
reads the model's reply, so keep the reply's format, and the format of the instructions too.{keep}

Give the whole of the new instructions in one ``` block."""


def run_gepa(trials: Trials, proposer: Proposer, references: Sequence[str]) -> None:
    """Run GEPA. Its dev set is row numbers, so no dev case can reach the proposing model."""
    batch, texts = min(BATCH, len(trials.train)), trials.file.texts

    def ask(prompt: str) -> str:
        trials.require_room(1 + batch * trials.allowance.row)
        return proposer.ask(prompt)

    kept = placeholders(*texts.values()) if isinstance(trials.file, PromptFile) else []
    keep = f"\nThe app fills in these, so keep each exactly: {' '.join(kept)}" if kept else ""
    gepa.optimize(
        seed_candidate=dict(texts),
        trainset=trials.train,
        valset=list(range(trials.dev_size)),
        adapter=_Adapter(trials, references),
        reflection_lm=ask,
        reflection_prompt_template=_REQUEST.format(keep=keep),
        reflection_minibatch_size=batch,
        skip_perfect_score=False,
        stop_callbacks=_Stalled(trials, max(_LEAST_PATIENCE, 2 * len(trials.train) // batch)),
        logger=QuietLogger(),
    )
    if not trials.proposals and not trials.has_failed_on_train:
        raise Halt("no train case fails, so there is nothing to learn from. Add harder ones")


class _Adapter:
    """Implements GEPA's adapter protocol on top of `Trials`."""

    propose_new_texts = None

    def __init__(self, trials: Trials, references: Sequence[str]) -> None:
        self._trials, self._references = trials, references

    def evaluate(
        self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        trials, nothing = self._trials, [None] * len(batch)
        data = trials.file.written(candidate)
        if not isinstance(batch[0], Case):
            scores = trials.on_dev(data)
            return gepa.EvaluationBatch(nothing, [scores[row] for row in batch])
        results = trials.on_train(data, batch)
        scored = [result.scored for result in results]
        # Given no results, GEPA moves on without asking the model.
        results = results if any(each.faults for each in scored) else []
        return gepa.EvaluationBatch(nothing, trials.scores(batch, scored), results)

    def make_reflective_dataset(
        self, candidate: dict[str, str], batch: Any, names: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        known = [result for result in batch.trajectories if result.scored.score is not None]
        with halting():
            return {name: [self._record(result, name) for result in known] for name in names}

    def _record(self, result: TrainResult, name: str) -> dict[str, str]:
        case = result.case
        steps = [
            {"given": s.inputs, "said": s.outputs} for s in result.steps if s.predictor == name
        ]
        parts: Mapping[str, Any] = {
            "The app's inputs": case.inputs,
            "The step that has these instructions": steps if len(result.steps) > 1 else None,
            "The app's output": result.output,
            "Reference": {field: case.get(field) for field in self._references},
            "Checks": result.columns,
            "The judge's reasons": result.reasons,
            "Feedback": " ".join(result.scored.faults) or "No fault.",
        }
        return {
            title: _shown(value) for title, value in parts.items() if value not in (None, {}, [])
        }


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_shown(each)}" for name, each in value.items())
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} [cut]"


class _Stalled:
    """Stops GEPA once it has run nothing new for a while. Such rounds are free, so never end."""

    def __init__(self, trials: Trials, patience: int) -> None:
        self._trials, self._patience = trials, patience
        self._runs = self._since = 0

    def __call__(self, state: Any) -> bool:
        if self._trials.runs != self._runs:
            self._runs, self._since = self._trials.runs, state.i
        return bool(state.i - self._since >= self._patience)


class QuietLogger:
    def log(self, message: str) -> None:
        """Drop the message: GEPA would print every proposal."""
