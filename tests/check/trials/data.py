import json

from check.harness import JUDGED, cases, fails, message, passes

CORRECT = "measure.columns.correct"
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
BY_PRODUCT = {"data.splits": "{by: product, train: [debit], dev: [credit], holdout: [savings]}"}
BY_FIELD = {"data.splits": "{field: split}"}
SEARCH = {"prompts.optimize": "{file: router/routes.md}"}
GENERATED = {"data.source.generated": "{model: m-1}"}
FIXTURES = {"data.fixtures": "[mail]"}


def csv(count=250, **columns):
    return {"cases.csv": cases(count, **columns)}


def row(text):
    return {"cases.csv": cases() + text + "\n"}


def jsonl(**last):
    records = [
        {"case_id": n, "message": message(n), "route": "a", "control": n < 2, "product": "b"}
        for n in range(9)
    ]
    records[-1] = {k: v for k, v in (records[-1] | last).items() if v is not None}
    files = {"cases.jsonl": "".join(json.dumps(record) + "\n" for record in records)}
    return {"plan": {"data.cases": "cases.jsonl"}, "files": files}


def splits(text):
    return {"data.splits": f"{{by: product, {text}}}"}


TRIALS = [
    fails("case-file-missing", "a typo", {"data.cases": "case.csv"}, says="`cases.csv`"),
    passes("case-file-missing", "a list", {"data.cases": "[./cases.csv]"}),
    fails("case-file-empty", "a header alone", files=csv(0)),
    passes("case-file-empty", "one case", files=csv(1)),
    fails(
        "case-file-unreadable", "cp1252", files={"cases.csv": b"caf\xe9\n"}, says="data.encoding"
    ),
    passes(
        "case-file-unreadable",
        "a stated encoding",
        {"data.encoding": "utf-16"},
        files={"cases.csv": cases().encode("utf-16")},
    ),
    fails("lfs-pointer", "a pointer", files={"cases.csv": LFS}, says="git lfs pull"),
    passes("lfs-pointer", "the content"),
    fails("ragged-row", "a bare comma", files=row("x,Hi, you,cards,no,debit"), at="cases.csv:252"),
    passes("ragged-row", "a quoted comma", files=row('x,"Hi, you",cards,no,debit')),
    fails("missing-field", "an input", {"data.inputs": "{message: mesage}"}, at="mesage"),
    fails(
        "missing-field", "a slice that is read", {"data.slices": "[a]", CORRECT: "case.a == 'b'"}
    ),
    passes("missing-field", "capitals", files={"cases.csv": cases().replace("message", "Message")}),
    fails("duplicate-id", "one", files=row("c7,Hi,cards,no,debit"), at="cases.csv:252"),
    passes("duplicate-id", "no ids", {"data.id": None}, files=row("c7,Hi,cards,no,debit")),
    fails("bad-boolean", "maybe", files=row("x,Hi,cards,maybe,debit"), at="cases.csv:252"),
    passes("bad-boolean", "Yes", files=row("x,Hi,none,Yes,debit")),
    fails("bad-value", "a word", {"data.types.n": "int"}, files=csv(n=lambda n: n or "none")),
    fails("bad-value", "a flag", {"data.control": "case.route == 0"}, count=3, says="data.types"),
    passes("bad-value", "digits", {"data.types.n": "int"}, files=csv(n=str)),
    fails("missing-fixture", "a lost file", files=row("x,@mail/a.txt,cards,no,debit")),
    passes("missing-fixture", "a handle", files=row("x,@support help,cards,no,debit")),
    fails("case-too-large", "depth", **jsonl(message=json.loads("[" * 99 + "]" * 99))),
    passes("case-too-large", "a long cell", files=row(f"x,{'a' * 200_000},cards,no,debit")),
    fails("unknown-field", "a typo", {CORRECT: "output == case.rout"}, at="rout", says="`route`?"),
    fails("unknown-field", "one in a flag", {"data.control": 'case.rout == "none"'}, at="rout"),
    fails("unknown-field", "one in sees", JUDGED | {"measure.columns.polite.sees": "[msg]"}),
    fails("unknown-field", "a part of text", {CORRECT: "case.route.id == output"}, says="json"),
    passes("unknown-field", "get", {CORRECT: 'output == case.get("other")'}),
    fails("field-in-some-cases", "one record", **jsonl(route=None), says="1 case"),
    passes("field-in-some-cases", "every record", **jsonl()),
    fails("unused-fixture", "a spare", FIXTURES, files={"mail/a.txt": "Hi"}, says="mail/a.txt"),
    passes(
        "unused-fixture",
        "one that is read",
        FIXTURES,
        files={"mail/a.txt": "Hi", "mail/.keep": ""} | row("x,@mail/a.txt,cards,no,debit"),
    ),
    fails("label-as-input", "one", {"data.labels": "[message]"}, at="message"),
    fails(
        "label-as-input",
        "a part of one",
        {"data.cases": "cases.jsonl", "data.labels": "[message.gold]"},
        files=jsonl(message={"gold": "a"})["files"],
    ),
    passes("label-as-input", "a label kept back", {"data.labels": "[route]"}),
    fails(
        "input-looks-like-label", "the metric's", {"data.inputs": "[message, route]"}, at="route"
    ),
    fails(
        "input-looks-like-label",
        "a name",
        {"data.inputs": "[message, expected_team]"},
        files=csv(expected_team=str),
    ),
    fails(
        "input-looks-like-label",
        "a copy",
        {"data.inputs": "[message, hint]", "data.labels": "[team]"},
        files=csv(hint=str, team=str),
    ),
    passes(
        "input-looks-like-label",
        "a setting",
        {"data.inputs": "[message, target_language]"},
        files=csv(target_language=str),
    ),
    fails("inputs-in-two-splits", "a copy", BY_PRODUCT, files=row(f"x,{message(1)},a,no,savings")),
    passes(
        "inputs-in-two-splits", "one split", BY_PRODUCT, files=row(f"x,{message(1)},a,no,credit")
    ),
    fails(
        "duplicate-inputs", "a copy", files=row(f"x,{message(1)},a,no,debit"), at="cases.csv:252"
    ),
    fails("duplicate-inputs", "many, once", files=csv(message=lambda n: n % 9), says="240 more"),
    passes("duplicate-inputs", "distinct inputs"),
    fails("no-real-cases", "all marked", files=csv(synthetic=lambda n: "yes")),
    fails("no-real-cases", "a generated source", GENERATED | {"data.source.sampled": None}),
    passes("no-real-cases", "all", {"data.headline": "all"}, files=csv(synthetic=lambda n: "yes")),
    fails("headline-needs-gap", "no gap", {"data.headline": "all", "known_gaps": None}, at="all"),
    passes("headline-needs-gap", "a gap", {"data.headline": "all"}),
    fails("unmarked-synthetic", "no mark", GENERATED),
    passes("unmarked-synthetic", "a mark", GENERATED, files=csv(synthetic=lambda n: n > 200)),
    fails("control-share", "2%", files=csv(control=lambda n: n < 5), says="5 of 250"),
    fails("control-share", "half", files=csv(control=lambda n: n % 2)),
    passes("control-share", "a fifth"),
    fails("thin-slice", "one case", files=row("x,Hi,cards,no,gold"), says="`gold`"),
    fails("thin-slice", "a category", {"data.category": "case_id"}, says="195 more"),
    passes("thin-slice", "a value of controls", files=row("x,Hi,none,yes,other")),
    fails("family-in-two-splits", "one", splits("dev: [debit, credit], holdout: [savings, debit]")),
    passes("family-in-two-splits", "whole families", BY_PRODUCT),
    fails("family-in-no-split", "one", splits("dev: [debit, credit]"), says="`savings`"),
    passes("family-in-no-split", "whole families", BY_PRODUCT),
    fails("unknown-split", "exam", BY_FIELD, files=csv(split=lambda n: "dev" if n else "exam")),
    passes("unknown-split", "test", BY_FIELD, files=csv(split=lambda n: "dev" if n else "test")),
    passes("unknown-split", "capitals", BY_FIELD, files=csv(split=lambda n: "Dev")),
    fails("empty-split", "no dev", splits("train: [debit], holdout: [credit, savings]")),
    fails("empty-split", "a bare holdout", splits("dev: [debit, credit, savings], holdout: []")),
    fails("empty-split", "all withheld", files=csv(withheld=lambda n: "yes")),
    passes("empty-split", "no train", splits("dev: [debit, credit], holdout: [savings]")),
    fails("optimize-needs-splits", "none", SEARCH, at="optimize"),
    fails("optimize-needs-splits", "no train", SEARCH | splits("dev: [debit, credit, savings]")),
    passes("optimize-needs-splits", "three", SEARCH | BY_PRODUCT),
    fails(
        "optimize-without-holdout", "two", SEARCH | splits("train: debit, dev: [credit, savings]")
    ),
    passes("optimize-without-holdout", "three", SEARCH | BY_PRODUCT),
    fails("small-dev-split", "20", BY_PRODUCT, files=csv(60), says="20 scored cases"),
    passes("small-dev-split", "83", BY_PRODUCT),
    fails(
        "one-case-per-family",
        "the id",
        {"data.splits": "{by: case_id, field: split}"},
        files=csv(split=lambda n: "dev"),
    ),
    passes("one-case-per-family", "products", BY_PRODUCT),
    fails(
        "category-missing-from-split",
        "one",
        BY_PRODUCT | {"data.category": "kind"},
        files=csv(kind=lambda n: "tone" if n < 2 else "fact"),
        says="holdout split has no case of `tone`",
    ),
    passes("category-missing-from-split", "routes", BY_PRODUCT | {"data.category": "route"}),
]
