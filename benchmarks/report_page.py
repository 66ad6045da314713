"""What the report's page costs to write and to open: `python benchmarks/report_page.py [CASES]`.

Two arms answer each case with one request, which holds a system prompt of 20 KB. The page is
written twice, as after a run and after an unchanged rerun, and then opened in headless Chromium.
"""

import json
import random
import shutil
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from playwright.sync_api import sync_playwright

from scaffolder import Measure, NoGuardrail, Number, decide
from scaffolder.cases.case import Case
from scaffolder.models.exchange import Exchange, Response
from scaffolder.report.publishing import Reports
from scaffolder.store.responses import request_key
from scaffolder.store.row import Row, TraceOnDisk, Usage
from scaffolder.store.table import ArmRows, RunFacts, Table
from scaffolder.store.traces import Trace, Traces

URL = "http://127.0.0.1/v1/chat/completions"
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
MEASURE = Measure(
    metric=Number("right", "correct"), guardrail=NoGuardrail("None."), act_at=0.8, min_effect=0.1
)
CHANCE = random.Random(0)
PROMPT = ". ".join(CHANCE.randbytes(30).hex() for _ in range(330))


def traced_row(traces: Traces, case: Case, arm: str) -> Row:
    output = f"The answer to {case.id} is {CHANCE.randbytes(40).hex()}."
    messages = [
        {"role": "system", "content": f"{PROMPT} You are the {arm}."},
        {"role": "user", "content": case.inputs["question"]},
    ]
    request = json.dumps({"model": "m", "messages": messages}).encode()
    body = json.dumps({"choices": [{"message": {"role": "assistant", "content": output}}]})
    response = Response(
        200,
        [("Content-Type", "application/json")],
        body.encode(),
        CHANCE.random(),
        created=1.0,
        answered="m",
    )
    key = request_key(case.key, 0, request.hex())
    traces.responses.add(key, case.key, response)
    id = traces.add(Trace([Exchange(URL, request, "m", "generation", key, response)], case.id))
    usage, cells = Usage(response.seconds, 5000, 0.001), {"correct": CHANCE.random() < 0.8}
    trace = TraceOnDisk(traces.read, id)
    return Row(case, arm, 0, json.dumps(output), usage, stored_trace=trace, cells=cells)


def traced_table(folder: Path, count: int) -> Table:
    cases, traces = [], Traces(folder)
    for id in map("c{:05}".format, range(count)):
        inputs = {"question": f"What about {CHANCE.randbytes(40).hex()}?"}
        cases.append(Case(id=id, key=id, unit=id, inputs=inputs, fields=inputs))
    arms = {
        arm: ArmRows(name=arm, rows=[traced_row(traces, case, arm) for case in cases])
        for arm in ("baseline", "candidate")
    }
    traces.commit()
    return Table(cases=cases, arms=arms, run=RunFacts(id="20270101-000000-0000"))


def seconds_to_open(path: Path) -> tuple[float, float]:
    """Return the time until the page has loaded, and the CPU time of its process until then."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable")
        page.goto(path.as_uri())
        page.wait_for_selector(".step")
        loaded = page.evaluate("() => performance.getEntriesByType('navigation')[0].duration")
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return loaded / 1000, next(x["value"] for x in metrics if x["name"] == "ProcessTime")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        table = traced_table(Path(name), int(sys.argv[1]) if sys.argv[1:] else 10_000)
        result, reports = decide(table, MEASURE), Reports(Path(name))
        for occasion in ("a run", "an unchanged rerun"):
            start = time.process_time()
            path = reports.publish(table, result)
            print(f"Writing after {occasion}: {time.process_time() - start:.3f} s of CPU")
        wall, busy = seconds_to_open(path)
        print(f"Opening {path.stat().st_size / 1e6:.1f} MB: {wall:.2f} s, {busy:.2f} s of CPU")
        path.unlink()
        tracemalloc.start()
        reports.publish(table, result)
        print(f"Most memory while writing: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
