"""How the shop eval is wired.

Generated: to change it, edit the plan and run `scaffold generate` again.
"""

from pathlib import Path

from scaffolder import (
    App,
    Arm,
    Cases,
    Computed,
    Credentials,
    Experiment,
    HumanLabels,
    Judge,
    Judged,
    Measure,
    NoGuardrail,
    Number,
    Splits,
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
        files=["shop/prompt.txt"],
    ),
    # Each arm runs from its own snapshot. No `ref` means the working tree.
    arms=[
        Arm("baseline", ref="main"),
        Arm("candidate"),
    ],
    cases=Cases(
        files=["cases.csv"],
        # All that the app sees of a case, as {parameter: field}.
        inputs={"question": "question"},
        id="id",
        reads=["answer"],
        generated=True,
        splits=Splits(field="part"),
    ),
    # What is recorded about every output.
    columns=[
        Computed("correct", columns.correct),
        Judged(
            "sound",
            "Is it an answer?",
            sees=["question"],
            human=HumanLabels(file="labels.csv", reason="reason"),
        ),
    ],
    measure=Measure(
        # The number that decides.
        metric=Number("right", "correct"),
        guardrail=NoGuardrail("Only one answer is right."),
        also=[Number("sound", "sound")],
        # The level needed to ship, and the smallest change that matters.
        act_at=0.6,
        min_effect=0.1,
        headline="all",
    ),
    judge=Judge("anthropic/claude-haiku-4-5-20251001"),
    # Names only. The preflight tests one live answer with `expect`.
    credentials=Credentials(env=["OPENAI_API_KEY"]),
    known_gaps=["The cases are synthetic."],
)
