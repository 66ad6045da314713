from check.harness import cases, fails, message, passes

PROMPT = "router/routes.md"
SPLIT = {"data.splits": "{field: split}"}


def quoting(*numbers):
    return {PROMPT: "Examples:\n" + "\n".join(message(n).upper() for n in numbers)}


def table(text=None, **columns):
    """The usual cases, with `text` in place of some messages."""
    return {"cases.csv": cases(message=lambda n: (text or {}).get(n, message(n)), **columns)}


def split(number):
    return ("train", "dev", "holdout")[number % 3]


TRIALS = [
    fails(
        "case-in-prompt",
        "a pasted case, once for all arms",
        committed=quoting(7),
        at="cases.csv:9",
        says="routes.md, line 2, in the baseline and the candidate",
    ),
    fails(
        "case-in-prompt",
        "a holdout case",
        SPLIT,
        files=table(split=split),
        app=quoting(2),
        says="holdout",
    ),
    fails(
        "case-in-prompt",
        "one that a variant adds",
        {"prompts.variants.v": f"{{file: {PROMPT}, old: choice, new: {message(3)}}}"},
        says="`v`",
    ),
    fails("case-in-prompt", "the first few of many", app=quoting(*range(30)), count=10),
    passes("case-in-prompt", "a train case", SPLIT, files=table(split=split), app=quoting(3)),
    passes(
        "case-in-prompt", "a withheld case", files=table(withheld=lambda n: n == 7), app=quoting(7)
    ),
    fails(
        "short-case-in-prompt",
        "three words",
        files=table({4: "Explain your choice!"}),
        at="cases.csv:6",
    ),
    passes("short-case-in-prompt", "one word", files=table({4: "borrowing"})),
    fails(
        "near-duplicate-inputs",
        "a word added",
        files=table({4: f"{message(1)} please"}),
        at="cases.csv:6",
    ),
    passes(
        "near-duplicate-inputs",
        "equal inputs, which have their own rule",
        files=table({4: message(1)}),
    ),
    passes(
        "near-duplicate-inputs",
        "cases that are resampled together",
        {"measure.resample": "product"},
        files=table({4: f"{message(1)} please"}),
    ),
    fails(
        "near-duplicates-across-splits",
        "capitals",
        SPLIT,
        files=table({5: message(1).upper()}, split=split),
        says="holdout case has nearly the same inputs as a dev",
    ),
    passes(
        "near-duplicates-across-splits",
        "a pair within one",
        SPLIT,
        files=table({4: message(1).upper()}, split=split),
    ),
]
