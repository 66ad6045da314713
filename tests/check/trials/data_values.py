from check.harness import cases, fails, passes

SLIPS = {1: "Loans", 3: "loans.", 7: '" loans\t"'}
TRACED = "from typing import Optional\nimport tracing\n@tracing.on"
MODEL = "from pydantic import BaseModel\nclass Ticket(BaseModel):\n    text: str\n"


def taking(annotation, above=""):
    return {"router/triage.py": f"{above}\ndef route(message: {annotation}): ...\n"}


def routes(spelled):
    return {"cases.csv": cases(route=lambda n: spelled.get(n, "loans"))}


def asserting(column):
    return {
        "plan": {"measure.columns.correct": column},
        "files": {
            "cases.csv": cases(__expected=lambda n: "icontains:loans" if n == 2 else "cards")
        },
    }


def in_yaml(odd):
    rows = (
        f"- {{case_id: c{n}, message: m{n}, control: no, product: a, route: {odd.get(n, n)}}}"
        for n in range(20)
    )
    return {"plan": {"data.cases": "cases.yaml"}, "files": {"cases.yaml": "\n".join(rows)}}


TUNING = """{"case_id": "c1", "control": false, "product": "a", "route": "a",
"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}"""

TRIALS = [
    fails(
        "input-looks-like-label",
        "rows for fine-tuning",
        {"data.cases": "cases.jsonl", "data.inputs": "{message: messages}"},
        files={"cases.jsonl": TUNING},
        says="assistant's message",
    ),
    passes("numbers-read-as-text", "codes", **in_yaml({3: "00420"})),
    fails(
        "assertion-as-answer",
        "one",
        says=".lower() in",
        **asserting("output.route == case['__expected']"),
    ),
    passes(
        "assertion-as-answer",
        "its test",
        **asserting("case['__expected'].removeprefix('icontains:') in output.route"),
    ),
    fails("numbers-read-as-text", "a word", says="N/A", at="cases.yaml:4", **in_yaml({3: "N/A"})),
    fails("numbers-read-as-text", "a spelling", says="5.00", **in_yaml({5: "5.00"})),
    passes("numbers-read-as-text", "a null", **in_yaml({3: "null"})),
    passes("numbers-read-as-text", "mostly words", **in_yaml(dict.fromkeys(range(15), "cards"))),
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
