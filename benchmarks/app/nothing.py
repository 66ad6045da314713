"""An app that does nothing, so that only the harness is timed."""


def answer(question: str) -> str:
    return "yes"


async def answer_async(question: str) -> str:
    return "yes"
