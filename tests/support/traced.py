"""A support agent's table with stored traces: three arms, two repeats, controls and a judge."""

import json

from scaffolder.measures import Mean, Number
from scaffolder.models.exchange import Exchange, Response
from scaffolder.store.responses import request_key
from scaffolder.store.row import RowError, TraceOnDisk
from scaffolder.store.traces import Trace, Traces
from support.tables import edit_rows, label, measure_of, set_reasons, spoil, table_of

URL = "http://127.0.0.1/v1/chat/completions"
RULES = "".join(f"Rule {n}: be brief and name the order. " for n in range(40))
PROMPTS = {
    "baseline": f"You help a shop's customers. {RULES}Look the order up first.",
    "candidate": f"You help a shop's customers. {RULES}Look the invoice up first.",
    "terse": f"You help a shop's customers. {RULES}Look the order up first. Use few words.",
}
SNAPSHOT = "/home/user/.cache/plan-to-eval/snapshots/v1-1000/0123456789ab-0/shop/"
TEAMS = ("billing", "invoice", "delivery")
MEASURE = measure_of(
    metric=Number("right team", "correct", where=lambda control: not control),
    guardrail=Number("acted off-topic", "acted", where="control", at_most=0.25),
    also=[Number("polite", "polite"), Number("tokens", Mean("tokens"))],
)


def conversation(case):
    return [
        {"role": "assistant", "content": "Hello! How can I help?"},
        {"role": "user", "content": f"I was charged twice for order {7000 + case}."},
    ]


def is_control(case):
    return case % 10 == 9


def is_right(arm, case, repeat):
    """The candidate mends every fourth case and breaks every twentieth. `terse` is erratic."""
    if arm == "terse":
        return (case + repeat) % 5 > 0
    return case % 20 != 1 if arm == "candidate" else case % 4 > 0


def agent_table(folder, count=60, **run):
    """Case 1 is the candidate's regression, case 2 its crash and case 9 the control it breaks."""
    rows = [(case, repeat) for case in range(count) for repeat in range(2)]
    arms = {}
    for arm in PROMPTS:
        right = [is_right(arm, *row) for row in rows]
        teams = [TEAMS[(case + (not ok)) % 3] for (case, _), ok in zip(rows, right, strict=True)]
        arms[arm] = {
            "polite": [arm != "terse" or case % 3 > 0 for case, _ in rows],
            "acted": [not is_control(case) or (arm, case) == ("candidate", 9) for case, _ in rows],
            "correct": right,
            "output": [
                {"team": x, "reply": f"Sorry about that. The {x} team will call."} for x in teams
            ],
            "seconds": [0.00002156 if case else 1.2345678 for case, _ in rows],
            "tokens": [1200 + 300 * (arm == "candidate") + case for case, _ in rows],
            "cost": [0.00042] * len(rows),
        }
    fields = {
        "team": [TEAMS[case % 3] for case in range(count)],
        "control": list(map(is_control, range(count))),
    }
    options = {"slices": ["team"], "answer_fields": ["team"], "run": run}
    table = table_of(arms, fields=fields, repeats=2, **options)
    for number, case in enumerate(table.cases):
        case.inputs["message"] = case.fields["message"] = conversation(number)
    traces = Traces(folder)
    for arm, prompt in PROMPTS.items():
        table.arms[arm].prompts = {"prompt.txt": prompt}
        set_reasons(
            table,
            arm,
            "polite",
            ["It apologises." if x else "It is curt." for x in arms[arm]["polite"]],
        )
        edit_rows(table, arm, lambda n, row: _traced(traces, n // 2, row))
    traces.commit()
    label(
        table,
        "terse",
        [case % 3 > 0 or case == 3 for case, _ in rows],
        range(0, 80, 2),
        "polite",
        random=False,
    )
    spoil(table, "candidate", [4, 5])
    crash = RowError("app", "KeyError: 'team'", detail=f'File "{SNAPSHOT}shop/app.py", line 7')
    edit_rows(
        table, "candidate", lambda _, row: row._replace(errors=(crash,)) if row.errors else row
    )
    return table


def _traced(traces, case, row):
    """Give a row three steps. Only the second one's tool depends on the arm."""
    tool = "find_invoice" if row.arm == "candidate" else "find_order"
    messages = [{"role": "system", "content": PROMPTS[row.arm]}, *conversation(case)]
    calls = [("find_customer", "Customer 12, since 2021"), (tool, f"{tool[5:]} paid twice")]
    exchanges = []
    for name, result in [*calls, (None, None)]:
        id = f"call_{row.arm}_{name}"
        function = {"name": name, "arguments": json.dumps({"order": 7000 + case})}
        reply = {"role": "assistant", "content": None if name else row.output["reply"]}
        if name:
            reply["tool_calls"] = [{"id": id, "type": "function", "function": function}]
        request = json.dumps({"model": "small-1", "messages": messages}).encode()
        body = json.dumps({"choices": [{"index": 0, "message": reply}]}).encode()
        recording = Response(
            200, [("Content-Type", "application/json")], body, 0.4, created=1.0, answered="small-1"
        )
        key = request_key(row.key, 0, request.hex())
        traces.responses.add(key, row.key, recording)
        exchanges.append(Exchange(URL, request, "small-1", "generation", key, recording))
        messages = [*messages, reply, {"role": "tool", "tool_call_id": id, "content": result}]
    id = traces.add(Trace(exchanges, f"INFO shop: called {tool}\n"))
    return row._replace(stored_trace=TraceOnDisk(traces.read, id))
