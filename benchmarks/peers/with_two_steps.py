"""A peer's run of the two-step app, on `main`'s prompts and then on the working tree's.

The client `native` runs under DSPy, with its cache. `two_steps` runs under pydantic-evals.
"""

import subprocess

from work import app, cases, folder


def with_dspy(prompts: str) -> None:
    import dspy

    first, second = map(app.predictor, prompts.splitlines())

    def answer(question: str) -> str:
        return second(question=f"{question} {first(question=question).answer}").answer

    examples = [dspy.Example(**case).with_inputs("question") for case in cases]
    evaluate = dspy.Evaluate(devset=examples, metric=lambda case, output: output == case.answer)
    assert evaluate(answer).score > 50


def with_pydantic_evals(prompts: str) -> None:
    from pydantic_evals import Case, Dataset

    dataset = Dataset(name="bench", cases=[Case(name=c["id"], inputs=c["question"]) for c in cases])
    report = dataset.evaluate_sync(lambda question: app.answer(question, prompts), progress=False)
    assert not report.failures


evaluate_arm = with_dspy if app.__name__ == "native" else with_pydantic_evals
evaluate_arm(subprocess.check_output(["git", "show", "main:prompt.txt"], cwd=folder, text=True))
evaluate_arm((folder / "prompt.txt").read_text())
