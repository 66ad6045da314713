"""`dspy.Evaluate`, once for each arm."""

import dspy
from work import app, arms, cases, concurrency

examples = [dspy.Example(**case).with_inputs("question") for case in cases]
evaluate = dspy.Evaluate(
    devset=examples,
    metric=lambda example, output: output == example.answer,
    num_threads=concurrency,
)
for arm in arms:
    assert evaluate(lambda question, arm=arm: app.answer(f"{arm} {question}")).score == 100
