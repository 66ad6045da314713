"""pydantic-evals, once for each arm, with no progress bar and no printed report."""

import asyncio

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from work import app, arms, cases, concurrency

dataset = Dataset(
    name="bench",
    cases=[Case(name=c["id"], inputs=c["question"], expected_output=c["answer"]) for c in cases],
    evaluators=[EqualsExpected()],
)


async def main() -> None:
    for arm in arms:

        async def task(question: str, arm: str = arm) -> str:
            return await app.answer_async(f"{arm} {question}")

        report = await dataset.evaluate(task, max_concurrency=concurrency, progress=False)
        assert not report.failures
        assert report.averages().assertions == 1


asyncio.run(main())
