from check.harness import JUDGED, cases, fails, passes

ACTED, CORRECT = "measure.columns.acted", "measure.columns.correct"
VALUE, WHERE = "measure.metric.value", "measure.metric.where"
COUNTS = {"cases.csv": cases(n=lambda n: n % 12, vip=lambda n: ("yes", "no")[n % 2])}
YEARS = {"cases.csv": cases(year=lambda n: 2000 + n % 25)}
GRADED = {"measure.columns.grade": "{function: 'scorers:grade', type: mapping}"}
GRADER = {"scorers.py": "def grade(case, output):\n    return {'passed': True, 'n': 1}\n"}
SCANS = {"cases.csv": cases(scan=lambda n: "@a.png"), "a.png": "pixels"}
SCANNED = JUDGED | {"data.types.scan": "path"}


def also(value):
    return {"measure.also": f"[{{name: extra, value: '{value}'}}]"}


TRIALS = [
    fails("invalid-expression", "one =", {ACTED: 'output.route = "x"'}, says="`==`"),
    fails("invalid-expression", "a mean in a sum", also("mean(tokens) + 1"), at="mean"),
    fails("invalid-expression", "a broken flag", {"data.control": "case.route =="}),
    fails("invalid-expression", "a comma for and", {WHERE: "acted, not control"}, says="`and`"),
    fails("invalid-expression", "a bare loop", {"credentials.expect": "r for r in output.routes"}),
    fails("invalid-expression", "a list", {WHERE: '"[acted]"'}, says="several values"),
    fails("invalid-expression", "a list from a loop", {ACTED: '"[r for r in output.routes]"'}),
    fails("invalid-expression", "over zero", also("sum(tokens) / 0"), says="divides by zero"),
    passes("invalid-expression", "a loop", {ACTED: "any(r != 'none' for r in output.routes)"}),
    fails("invalid-expression", "a p95 in a sum", also("p95(tokens) + 1"), at="p95"),
    fails(
        "invalid-expression",
        "a bad pattern",
        {ACTED: 'matches(output.route, "(")'},
        says="unclosed",
    ),
    fails("unsafe-expression", "& for and", {WHERE: "acted & control"}, says="`and`"),
    fails("quantile-of-boolean", "a median", also("median(correct)"), says="value: correct"),
    passes("quantile-of-boolean", "an amount", also("p95(seconds)")),
    fails("rate-over-non-boolean", "always", also("always(tokens)"), says="always(tokens > 0)"),
    fails("text-as-number", "a median", also("median(case.n)"), files=COUNTS),
    fails("mapping-misused", "as a rate", GRADED | also("grade"), files=GRADER),
    fails("mapping-misused", "as a test", GRADED | {CORRECT: "acted and grade"}, files=GRADER),
    fails("mapping-misused", "a boolean's field", also("correct.passed"), says="type: mapping"),
    passes("mapping-misused", "fields", GRADED | also("sum(grade.n) / sum(acted)"), files=GRADER),
    fails(
        "judge-sees-file",
        "a scan",
        SCANNED | {"measure.columns.polite.sees": "[scan]"},
        files=SCANS,
    ),
    passes("judge-sees-file", "text", SCANNED, files=SCANS),
    fails("unsafe-expression", "an import", {ACTED: '__import__("os")'}, at="__import__"),
    fails("unsafe-expression", "a dunder", {WHERE: "output.__class__"}, at="__class__"),
    passes("unsafe-expression", "text methods", {ACTED: 'output.route.strip().lower() != "x"'}),
    fails("name-out-of-reach", "a bare field", {"data.control": 'route == "a"'}, says="case.route"),
    fails("name-out-of-reach", "a flag on output", {"data.control": "output.a == 1"}, at="output"),
    fails("name-out-of-reach", "a column in expect", {"credentials.expect": "acted"}, at="acted"),
    passes("name-out-of-reach", "a test of a case", {"data.control": 'case.route == "none"'}),
    fails("unknown-column", "a typo", {VALUE: "corect"}, at="corect", says="mean `correct`?"),
    fails("unknown-column", "one in where", {WHERE: "acted and not contrl"}, at="contrl"),
    fails("unknown-column", "one in a sum", also("sum(acted) / sum(asked)"), at="asked"),
    fails("unknown-column", "a bare field", {WHERE: 'product == "x"'}, says="`case.product`"),
    fails("unknown-column", "unquoted text", {ACTED: "output.route != none"}, says='`"none"`'),
    passes("unknown-column", "a built-in", also("mean(seconds)")),
    passes("unknown-column", "a later column", {ACTED: "correct or output.sure"}),
    fails("unknown-trace-field", "a typo", also("mean(trace.step)"), at="step", says="`steps`?"),
    fails("unknown-trace-field", "a list's field", also("len(trace.tools.name) > 0"), at="name"),
    fails(
        "unknown-trace-field", "one seen", JUDGED | {"measure.columns.polite.sees": "[trace.calls]"}
    ),
    passes("unknown-trace-field", "the steps", also("mean(trace.steps)")),
    fails("column-cycle", "two", {ACTED: "correct", CORRECT: "not acted"}, says="acted -> correct"),
    fails("column-cycle", "one", {CORRECT: "not correct"}, says="correct -> correct"),
    passes("column-cycle", "a diamond", {CORRECT: "acted and b", "measure.columns.b": "acted"}),
    fails("unused-column", "a spare", {"measure.columns.long": "len(output.why) > 9"}, at="long"),
    passes("unused-column", "an indirect use", {CORRECT: "b", "measure.columns.b": "output.ok"}),
    fails(
        "rate-over-non-boolean", "a count", {CORRECT: "len(output.routes)"}, says="mean(correct)"
    ),
    fails("rate-over-non-boolean", "a fraction", {CORRECT: "output.a / output.b"}),
    fails("rate-over-non-boolean", "tokens", also("tokens")),
    fails("rate-over-non-boolean", "a text field", also("case.product"), says="data.types"),
    passes("rate-over-non-boolean", "an unknown type", {CORRECT: "output.ok"}),
    passes("rate-over-non-boolean", "a mean", also("mean(tokens)")),
    fails("condition-not-boolean", "a number", {WHERE: "tokens"}, says="tokens > 0"),
    fails("condition-not-boolean", "text", {WHERE: "case.vip"}, files=COUNTS, says="{vip: bool}"),
    passes(
        "condition-not-boolean",
        "a declared field",
        {WHERE: "case.vip", "data.types.vip": "bool"},
        files=COUNTS,
    ),
    fails("wrong-column-type", "a count", {CORRECT: "{expr: len(output), type: bool}"}, at="bool"),
    passes("wrong-column-type", "a wider type", {"measure.columns.n": "{expr: '1', type: float}"}),
    fails("text-as-number", "==", {CORRECT: "case.n == 3"}, files=COUNTS, says="{n: int}"),
    fails(
        "text-as-number", "a length", {CORRECT: "len(output) <= case.n"}, files=COUNTS, at="case.n"
    ),
    fails("text-as-number", "ordering", {CORRECT: "output.n < case.n"}, files=COUNTS),
    fails("text-as-number", "in", {CORRECT: "case.n in [1, 2]"}, files=COUNTS),
    fails("text-as-number", "arithmetic", {CORRECT: "case.n * 2 == output.n"}, files=COUNTS),
    fails("text-as-number", "a mean", also("mean(case.n)"), files=COUNTS),
    fails("text-as-number", "true", {CORRECT: "case.vip == true"}, files=COUNTS, says="vip: bool"),
    fails("text-as-number", "`no` as a test", {CORRECT: "acted and case.vip"}, files=COUNTS),
    fails(
        "text-as-number",
        "a number compared with text",
        {CORRECT: 'case.n == "3"', "data.types.n": "int"},
        files=COUNTS,
        says="quotes",
    ),
    fails(
        "text-as-number",
        "a sum of text",
        also("sum(n) / sum(acted)") | {"measure.columns.n": "case.n"},
        files=COUNTS,
    ),
    passes(
        "text-as-number", "a type", {CORRECT: "case.n > 3", "data.types.n": "int"}, files=COUNTS
    ),
    passes("text-as-number", "int()", {CORRECT: "int(case.n) == 3"}, files=COUNTS),
    passes("text-as-number", "years as text", {CORRECT: 'case.year >= "2020"'}, files=YEARS),
    passes("text-as-number", "a test for emptiness", {CORRECT: "acted and not case.product"}),
    passes("text-as-number", "joined text", {CORRECT: 'case.route + "!" == output.route'}),
]
