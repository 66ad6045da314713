"""No harness at all: the floor for a given client."""

import asyncio

from work import app, arms, cases, concurrency


async def main() -> None:
    room = asyncio.Semaphore(concurrency or len(cases) * len(arms))

    async def is_right(arm: str, case: dict[str, str]) -> bool:
        async with room:
            return await app.answer_async(f"{arm} {case['question']}") == case["answer"]

    assert all(await asyncio.gather(*(is_right(arm, case) for arm in arms for case in cases)))


asyncio.run(main())
