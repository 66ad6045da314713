from check.harness import cases, fails, passes

RESTATES = "guardrail-restates-metric"
OFF_CONTROLS = "guardrail-not-on-controls"
WHERE, BUDGET = "measure.metric.where", "measure.guardrail.at_most"
ROWS = "acted and not control"
TOKENS = {
    "measure.metric.value": "mean(tokens)",
    "measure.baseline_score": "300",
    "measure.act_at": "200",
    "measure.min_effect": "20",
}
SPEED = TOKENS | {"measure.metric.value": "sum(tokens) / sum(seconds)"}
AMOUNT = TOKENS | {"measure.metric.value": "mean(output.slips)", "measure.baseline_score": None}
LENGTH = AMOUNT | {"measure.metric.value": "mean(len(output.text))"}
SAID = {"measure.metric.higher_is_better": "false"}
F1 = {"measure.columns.correct": "output.a / output.b", "measure.metric.value": "mean(correct)"}
NO_COVERAGE = {"measure.coverage": None, WHERE: "not control"}
UNMARKED = NO_COVERAGE | {WHERE: None, "data.control": None}
FLOOR = {BUDGET: None, "measure.guardrail.at_least": "80%"}
FEW = {"cases.csv": cases(50)}


def guardrail(value, where=ROWS, **columns):
    named = {f"measure.columns.{name}": text for name, text in columns.items()}
    return {"measure.guardrail.value": value, "measure.guardrail.where": where, **named}


def families(count):
    return {"cases.csv": cases(500, customer=lambda n: f"f{n // 5 % count}")}


TRIALS = [
    fails("too-few-controls", "a mean of tokens", TOKENS, files=FEW, count=2, says="it takes 60"),
    fails("duplicate-number-name", "two", {"measure.guardrail.name": "routed"}, at="routed"),
    passes("duplicate-number-name", "a number named as a column", {"measure.metric.name": "acted"}),
    fails("no-coverage", "a filter on the output", {"measure.coverage": None}, at=ROWS),
    fails("no-coverage", "a filter on time", {"measure.coverage": None, WHERE: "seconds < 2"}),
    passes("no-coverage", "a filter on cases", {"measure.coverage": None, WHERE: "not control"}),
    fails(RESTATES, "the same column", guardrail("correct"), says="same test"),
    fails(RESTATES, "its negation", guardrail("not correct"), says="opposite"),
    fails(RESTATES, "!= swapped", guardrail("wrong", wrong="case.route != output['route']")),
    fails(RESTATES, "an alias of an alias", guardrail("b", b="a == false", a="bool(correct)")),
    fails(RESTATES, "De Morgan", guardrail("correct", "not (control or not acted)")),
    fails(RESTATES, "a test that the filter implies", guardrail("acted and not correct")),
    fails(RESTATES, "a mean", guardrail("mean(correct)")),
    fails(RESTATES, "a value's other name", guardrail("said != case.route", said="output.route")),
    fails(RESTATES, "a list of one", guardrail("output.route not in [case.route]")),
    fails(
        RESTATES,
        "the control's own test",
        guardrail("correct", 'case.route != "none" and acted')
        | {"data.control": 'case.route == "none"'},
    ),
    fails(
        RESTATES,
        "other words for the same cases",
        guardrail("correct", 'case.route != "none"') | {WHERE: "not control"},
    ),
    fails(RESTATES, "< and >=", guardrail("9 <= output.n", correct="output.n < 9")),
    fails(RESTATES, "the same mean", TOKENS | guardrail("mean(tokens)") | {BUDGET: "500"}),
    passes(RESTATES, "the same test on controls", guardrail("correct", "control")),
    passes(RESTATES, "the same test on fewer rows", guardrail("correct", f"{ROWS} and output.a")),
    passes(RESTATES, "another test", guardrail("output.route == case.product")),
    passes(RESTATES, "< and >", guardrail("output.n > 9", correct="output.n < 9")),
    fails("guardrail-not-on-controls", "no filter", {"measure.guardrail.where": None}),
    passes("guardrail-not-on-controls", "other words", guardrail("acted", 'case.route == "none"')),
    passes("guardrail-not-on-controls", "some of them", guardrail("acted", "control and output.a")),
    fails(OFF_CONTROLS, "the filter reversed", guardrail("acted", "not control")),
    fails(OFF_CONTROLS, "a floor under silence", guardrail("not acted", None) | FLOOR),
    fails(OFF_CONTROLS, "no marks", guardrail("acted", None) | UNMARKED, says="data.control"),
    fails(OFF_CONTROLS, "one action", guardrail('output.route == "cards"', None) | NO_COVERAGE),
    passes(OFF_CONTROLS, "recall", guardrail("correct", "not control") | FLOOR),
    passes(OFF_CONTROLS, "recall of acting", guardrail("acted", None) | FLOOR | UNMARKED),
    passes(OFF_CONTROLS, "a cap on misses", guardrail("not acted", "not control")),
    passes(OFF_CONTROLS, "wrong answers", guardrail("acted and not correct", None)),
    passes(OFF_CONTROLS, "cost", guardrail("mean(cost)", None) | {BUDGET: "0.01"}),
    passes(OFF_CONTROLS, "slow calls", guardrail("seconds > 5", None)),
    passes(OFF_CONTROLS, "length", guardrail("len(output.text) > 500", None) | UNMARKED),
    passes(
        OFF_CONTROLS, "unmarked controls", guardrail("acted", 'case.route == "none"') | UNMARKED
    ),
    fails("constant-number", "a value in its own filter", guardrail("acted", "acted and control")),
    fails(
        "constant-number", "a test of the case", guardrail("control", None), says="does not read"
    ),
    passes("constant-number", "recall's mirror", guardrail("control", "acted")),
    passes(
        "empty-filter",
        "a side figure",
        {"measure.also": "[{name: a, value: acted, where: synthetic}]"},
        files={"cases.csv": cases(synthetic=lambda n: n > 240)},
    ),
    fails("ambiguous-rate", "5", {BUDGET: "5"}, says="`5%` or `0.05`", at="5"),
    fails("ambiguous-rate", "1", {"measure.min_effect": "1"}, says="`1%`"),
    fails("ambiguous-rate", "a baseline", {"measure.baseline_score": "70"}),
    passes("ambiguous-rate", "1.0 and 0", {"measure.act_at": "1.0", BUDGET: "0"}),
    passes("ambiguous-rate", "tokens", TOKENS),
    fails("percentage-of-non-rate", "tokens", TOKENS | {"measure.min_effect": "10%"}, says="0.1"),
    fails("percentage-of-non-rate", "two scales", F1 | {"measure.act_at": "80"}, count=2),
    passes("percentage-of-non-rate", "a mean of fractions", F1),
    passes(
        "percentage-of-non-rate",
        "a ratio of counts",
        {"measure.columns.n": "len(output)", "measure.metric.value": "sum(correct) / sum(n)"},
    ),
    fails("impossible-threshold", "no effect", {"measure.min_effect": "0"}),
    fails("impossible-threshold", "a signed effect", TOKENS | {"measure.min_effect": "-20"}),
    fails("impossible-threshold", "over all", {"measure.act_at": "120%"}),
    fails("impossible-threshold", "crossed gates", {"measure.guardrail.at_least": "9%"}),
    passes("impossible-threshold", "a band", {"measure.guardrail.at_least": "1%"}),
    fails("act-at-wrong-side", "below", {"measure.act_at": "60%"}, at="60%"),
    fails("act-at-wrong-side", "above", TOKENS | {"measure.act_at": "400"}, says="lower is"),
    passes("act-at-wrong-side", "lower is better", TOKENS),
    passes("act-at-wrong-side", "no_worse", {"measure.act_at": "65%", "measure.aim": "no_worse"}),
    fails("no-controls", "no mark", {"data.control": None}, says="data.control"),
    fails("no-controls", "no such case", files={"cases.csv": cases(control=lambda n: "no")}),
    fails("no-controls", "a literal", {"data.control": 'case.route == "None"'}, says="`none`?"),
    passes(
        "no-controls",
        "numbers that do not read them",
        guardrail("acted", None) | {"data.control": None, "measure.coverage": None, WHERE: None},
    ),
    fails(
        "empty-filter", "a literal", {WHERE: 'acted and case.product == "Debit"'}, says="`debit`"
    ),
    fails("empty-filter", "a contradiction", {WHERE: "control and not control"}),
    fails(
        "empty-filter",
        "one through columns",
        {WHERE: "long and acted", "measure.columns.long": "n > 999"}
        | {"measure.columns.n": "len(case.message)"},
    ),
    fails(
        "empty-filter",
        "controls that are all synthetic",
        files={"cases.csv": cases(synthetic=lambda n: n % 5 == 0)},
        says="synthetic",
    ),
    passes("empty-filter", "what the output may rescue", {WHERE: 'case.product == "x" or acted'}),
    fails("literal-in-no-case", "a capital", {WHERE: 'case.route != "None"'}, at="None"),
    passes("literal-in-no-case", "a value for later", {WHERE: 'case.product != "mortgage"'}),
    fails("too-few-cases", "40", files=FEW, says="it takes about"),
    fails("too-few-cases", "families", {"measure.resample": "customer"}, files=families(4)),
    fails("too-few-cases", "a mean of 4", TOKENS, files={"cases.csv": cases(5)}),
    fails(
        "too-few-cases",
        "a small saving",
        TOKENS | {"measure.min_effect": "2"},
        says="at least 299 cases",
    ),
    passes("too-few-cases", "a large saving", TOKENS),
    passes("too-few-cases", "200"),
    passes("too-few-cases", "50 families", {"measure.resample": "customer"}, files=families(50)),
    passes("too-few-cases", "a large effect", {"measure.min_effect": "30pp"}, files=FEW),
    fails("too-few-controls", "10 at 5%", files=FEW, says="it takes 20"),
    fails(
        "too-few-controls",
        "a p95",
        {BUDGET: "2", "measure.guardrail.value": "p95(seconds)"},
        files=FEW,
        says="it takes 20 to test this limit: add cases that it counts; a looser limit takes as",
    ),
    passes(
        "guardrail-restates-metric",
        "every repeat",
        {
            "measure.repeats": "3",
            "measure.guardrail.value": "always(correct)",
            "measure.guardrail.where": "acted and not control",
        },
    ),
    passes("too-few-controls", "20 at 5%", files={"cases.csv": cases(100)}),
    fails("too-few-controls", "a budget of none", {BUDGET: "0%"}, files=FEW, says="it takes 50"),
    passes("too-few-controls", "50 at 0.1%", {BUDGET: "0.1%"}, files={"cases.csv": cases(250)}),
    fails(
        "too-few-controls",
        "coverage",
        {
            BUDGET: "10%",
            "measure.coverage": "{name: a, value: acted, where: not control, at_least: 99%}",
        },
        files=FEW,
        says="only 40 cases",
    ),
    fails(
        "too-few-controls",
        "a ratio in also",
        {BUDGET: "10%", "measure.also": "[{name: a, value: sum(acted)/sum(control), at_most: 5%}]"},
        files=FEW,
        says="only 10 cases",
    ),
    fails("unknown-direction", "tokens a second", SPEED),
    fails("unknown-direction", "a length", LENGTH),
    passes("unknown-direction", "tokens", TOKENS),
    passes("unknown-direction", "once it is said", SPEED | SAID),
    fails("assumed-direction", "an amount", AMOUNT),
    passes("assumed-direction", "once it is said", AMOUNT | SAID),
    passes("assumed-direction", "a fraction", F1),
]
