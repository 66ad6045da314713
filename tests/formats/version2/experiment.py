"""How the shop eval is wired.

Generated: to change it, edit the plan and run `scaffold generate` again.
"""

# A formatter's changes would count as edits by hand.
# fmt: off

from pathlib import Path

from scaffolder import (
    App,
    Arm,
    Cases,
    Computed,
    Credentials,
    Experiment,
    Judge,
    Judged,
    Mean,
    Measure,
    NoGuardrail,
    Number,
)

# isort: split
import columns

experiment = Experiment(
    name="shop",
    folder=Path(__file__).resolve().parent,
    decision="Ship the new prompt if it wins.",
    app=App(
        entry_point="shop.app:answer",
        model="openai/gpt-4o-mini-2024-07-18",
        # The files that hold the prompt, from the root of the app's repository.
        files=["shop/prompt.txt"],
    ),
    # Each arm runs from its own snapshot. No `ref` means the working tree.
    arms=[Arm("baseline", ref="main"), Arm("candidate")],
    cases=Cases(
        files=["cases.csv"],
        # All that the app sees of a case, as {parameter: field}.
        inputs={"question": "question"},
        id="id",
        # The other fields that expressions and judges read.
        reads=["answer"],
        # A model wrote every case, so all are synthetic.
        generated=True,
    ),
    # What is recorded about every output.
    columns=[
        Computed("correct", columns.correct),
        Judged("sound", "Is it an answer?", sees=["question"]),
    ],
    measure=Measure(
        # The number that decides.
        metric=Number("right", "correct"),
        guardrail=NoGuardrail("Only one answer is right."),
        also=[
            Number("sound", "sound"),
            Number("steps", Mean(columns.also_2_value)),
        ],
        # What the metric must reach to ship. A rate is a fraction: 0.8 is 80%.
        act_at=0.6,
        # The smallest change in the metric that matters.
        min_effect=0.1,
        # Synthetic cases count towards the verdict.
        headline="all",
    ),
    # The model behind every `Judged` column.
    judge=Judge("anthropic/claude-haiku-4-5-20251001"),
    credentials=Credentials(
        # The variables that must be set. Names only, never values.
        env=["OPENAI_API_KEY"],
    ),
    known_gaps=["The cases are synthetic."],
)
