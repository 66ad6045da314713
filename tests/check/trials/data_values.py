from check.harness import cases, fails, passes

SLIPS = {1: "Loans", 3: "loans.", 7: '" loans\t"'}
TRACED = "from typing import Optional\nimport tracing\n@tracing.on"
MODEL = "from pydantic import BaseModel\nclass Ticket(BaseModel):\n    text: str\n"


def taking(annotation, above=""):
    return {"router/triage.py": f"{above}\ndef route(message: {annotation}): ...\n"}


def routes(spelled):
    return {"cases.csv": cases(route=lambda n: spelled.get(n, "loans"))}


TRIALS = [
    fails("input-is-text", "a list", committed=taking("list[str]"), says="`message: json`"),
    fails("input-is-text", "one arm's flag", app=taking("bool | None"), says="`message: bool`"),
    fails("input-is-text", "a model", committed=taking("'Ticket'", MODEL), says="`message: json`"),
    fails(
        "input-is-text",
        "an optional number behind a decorator",
        committed=taking("Optional[int]", TRACED),
        says="`message: int`",
    ),
    fails(
        "input-is-text",
        "an abstract sequence",
        committed=taking("Sequence[str]", "from collections.abc import Sequence"),
    ),
    fails(
        "input-is-text",
        "an adapter's parameter",
        {"prompts.adapter": "adapter:call"},
        files={"adapter.py": "def call(entry, message: float): ..."},
        says="`message: float`",
    ),
    passes("input-is-text", "text or a list", committed=taking("str | list[str]")),
    passes(
        "input-is-text",
        "a declared type",
        {"data.types": "{message: int}"},
        committed=taking("int"),
        files={"cases.csv": cases(message=str)},
    ),
    fails("label-spellings", "three slips", files=routes(SLIPS), count=3, at="cases.csv:3"),
    passes("label-spellings", "other answers", files=routes({1: "C", 2: "C++", 3: "5", 4: ".5"})),
    passes("label-spellings", "decomposed text", files=routes({1: "caf\xe9", 2: "cafe\u0301"})),
]
