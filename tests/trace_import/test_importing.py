"""Importing what tracing SDKs wrote, in every form that it may arrive in."""

import csv
import gzip
import json
import random
import tempfile
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.cases.loader import load_cases
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.trace_import import exports
from scaffolder.trace_import.importing import import_traces
from support.commands import scaffold

EXPORTS = Path(__file__).with_name("exports")
WITH_CONTENT = sorted(set(EXPORTS.glob("*.jsonl")) - {EXPORTS / "otel_no_content.jsonl"})
QUESTION, ANSWER = "Where is order 7?", "Order 7 has shipped."
EXPECTED = {
    "input": QUESTION,
    "messages": [
        {"role": "user", "content": "Hello there"},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": QUESTION},
    ],
    "logged_output": ANSWER,
    "tool_calls": [{"name": "find_order", "arguments": {"number": 7}, "result": "shipped"}],
    "session": "s1",
    "system": "You help a shop's customers.",
}
KEY = "sk-proj-" + "Ab3d" * 8


def records_of(name):
    return [json.loads(line) for line in (EXPORTS / f"{name}.jsonl").read_text().splitlines()]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def run_import(*contents, suffix=".json"):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"export{n}{suffix}") for n in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        imported = import_traces(files, out := Path(folder, "out.jsonl"), lambda *_: None)
        return [json.loads(line) for line in out.read_bytes().splitlines()], imported


def only_case(*contents, **options):
    [case], _ = run_import(*contents, **options)
    return case


def chat(text, answer="Done.", **more):
    said = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
    return {"messages": said, **more}


@pytest.mark.parametrize("path", WITH_CONTENT, ids=lambda path: path.stem)
def test_every_sdk_gives_the_same_case_even_twice_over_and_shuffled(path):
    records = records_of(path.stem)
    case = only_case(path.read_bytes())
    assert EXPECTED.items() <= case.items() and case["time"].startswith("2027-01-02T16:")
    shuffled = random.Random(0).sample(records, len(records))
    assert only_case(lines(shuffled[:1]), lines(shuffled[1:]), lines(records)) == case


def one_document(name):
    return {"resourceSpans": [x for line in records_of(name) for x in line["resourceSpans"]]}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(one_document("otel_current")).encode(),
        json.dumps(one_document("otel_current"), indent=2).replace("\n", "\r\n").encode(),
        json.dumps(records_of("otel_current"), indent=1).encode(),
        json.dumps(records_of("otel_log_events"), indent=1).encode(),
        "".join(json.dumps(x, indent=1) for x in records_of("otel_log_events")).encode(),
        json.dumps({"cursors": {"next": None}, "runs": records_of("langsmith")}, indent=1).encode(),
        gzip.compress(json.dumps(records_of("langsmith")).encode()),
        b"\xef\xbb\xbf\n" + lines(records_of("langsmith")).replace(b"\n", b"\r\n\r\n"),
        lines(records_of("otel_log_events")),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("longest_whole", [1500, 2**20])
def test_the_files_layout_does_not_matter(content, longest_whole, monkeypatch):
    monkeypatch.setattr(exports, "_LONGEST_WHOLE", longest_whole)
    assert EXPECTED.items() <= only_case(content).items()


def langfuse_observations():
    """The SDK's spans, as the server's API lists them: inputs and outputs are always text."""
    for span in exports.listed_in(records_of("langfuse_spans")):
        said = {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}
        yield {
            "id": span["spanId"],
            "traceId": span["traceId"],
            "parentObservationId": span.get("parentSpanId", ""),
            "type": said["langfuse.observation.type"].upper(),
            "name": span["name"],
            "startTime": f"2027-01-02 16:00:00.{span['startTimeUnixNano'][-9:-3]}",
            "sessionId": said["session.id"],
            "input": said["langfuse.observation.input"],
            "output": said["langfuse.observation.output"],
        }


def test_langfuse_is_read_from_its_api_and_its_tables_with_its_scores(tmp_path):
    rows = list(langfuse_observations())
    score = {"traceId": rows[0]["traceId"], "name": "thumbs", "value": 0}
    case = only_case(json.dumps({"data": rows, "meta": {}}).encode(), lines([score]))
    assert EXPECTED.items() <= case.items()
    assert (case["feedback"], case["time"]) == ({"thumbs": 0}, "2027-01-02T16:00:00+00:00")

    trace = {"id": rows[0]["traceId"], "input": QUESTION, "output": ANSWER, "sessionId": "s1"}
    assert only_case(lines([trace | {"observations": rows, "scores": [score]}])) == case

    row = trace | {"bookmarked": False, "tags": ["web"], "thumbs": [0], "data": []}
    assert only_case(lines([row]))["feedback"] == {"thumbs": 0}

    with (table := tmp_path / "table.csv").open("w", newline="") as file:
        file.write("Exported in January\n\n")
        writer = csv.writer(file, delimiter=";")
        writer.writerow(name.replace("Id", "_id").upper() for name in rows[0])
        writer.writerows(row.values() for row in rows)
    assert only_case(table.read_bytes(), suffix=".csv") == case | {"feedback": None}


def test_spans_as_the_console_exporter_prints_them_and_a_search_alone_is_no_case():
    def printed(trace, attributes, events=()):
        span = {"name": "x", "context": {"trace_id": trace, "span_id": "0x1"}, "parent_id": None}
        span |= {"start_time": "2027-01-02T16:00:00.5Z", "status": {"status_code": "ERROR"}}
        return json.dumps(span | {"attributes": attributes, "events": events}, indent=4) + "\n"

    prompt = {"name": "gen_ai.content.prompt", "attributes": {"gen_ai.prompt": json.dumps([HI])}}
    search = {"openinference.span.kind": "EMBEDDING", "input.value": "A page to index."}
    spans = printed("0xa", {"gen_ai.system": "openai"}, [prompt]) + printed("0xb", search)
    case = only_case(spans.encode())
    assert (case["input"], case["logged_output"], case["error"]) == ("Hi", None, "error")


def test_parquet_is_read_as_json_is(tmp_path):
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    rows = list(langfuse_observations())
    dated = [row | {"startTime": datetime.fromisoformat(row["startTime"])} for row in rows]
    parquet.write_table(arrow.Table.from_pylist(dated), file := tmp_path / "rows.parquet")
    assert only_case(file.read_bytes(), suffix=".parquet") == only_case(lines(rows))


def test_a_langsmith_project_is_no_session_and_its_feedback_is_kept():
    root, *children = records_of("langsmith")
    root |= {"session_id": "project", "feedback_stats": {"helpful": {"n": 2, "avg": 0.5}}}
    case = only_case(
        lines([root | {"extra": {}, "child_runs": [x | {"extra": {}} for x in children]}])
    )
    assert (case["session"], case["feedback"]) == (root["id"], {"helpful": 0.5})
    assert case["tool_calls"] == EXPECTED["tool_calls"]


def test_the_users_own_words_are_taken_and_not_the_template_around_them():
    def run(id, kind, parent, inputs, outputs):
        fields = {"id": id, "trace_id": "a", "run_type": kind, "parent_run_id": parent}
        return fields | {"inputs": inputs, "outputs": outputs, "start_time": ord(id)}

    runs = [
        run("a", "chain", None, {"ticket": "It broke.", "plan": "gold"}, {"team": "repairs"}),
        run("b", "retriever", "a", {"query": "broke"}, {"documents": []}),
        run("c", "llm", "a", chat("Sort this: It broke."), {"role": "assistant", "content": "1"}),
    ]
    case = only_case(lines(runs))
    assert case["messages"] == [{"role": "user", "content": "It broke."}]
    assert json.loads(case["logged_output"]) == {"team": "repairs"}
    assert case["inputs"] == runs[0]["inputs"]


USE = {"type": "tool_use", "id": "u1", "name": "look", "input": {"n": 1}}
RESULT = {"type": "tool_result", "tool_use_id": "u1", "content": "found"}
HI, OK = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "OK"}


@pytest.mark.parametrize(
    "records",
    [
        [[HI, OK]],
        [{"Messages": [HI], "Response": "OK"}],
        [{"request": {"messages": [HI]}, "response": {"choices": [{"message": OK}]}}],
        [{"request": {"model": "m", "input": "Hi"}, "response": {"output": [OK]}}],
        [{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "OK"}]}],
        [{"prompt": "Hi", "completion": "OK"}],
        [HI | {"conversation_id": 7}, OK | {"conversation_id": 7}],
        [{"messages": [HI, OK | {"content": [USE]}, HI | {"content": [RESULT]}, OK]}],
    ],
    ids=range(8),
)
def test_chat_logs_of_every_shape(records):
    case = only_case(lines(records))
    assert (case["input"], case["messages"], case["logged_output"]) == ("Hi", [HI], "OK")
    assert [call["result"] for call in case["tool_calls"]] == ["found"] * ("u1" in str(records))


def test_the_command_removes_keys_drops_repeats_and_counts_what_it_skipped(tmp_path):
    nested = json.loads("[" * 80 + "1" + "]" * 80)
    records = [
        chat(f"{'word ' * 500}My key {KEY} fails", id="a", metadata={"apiKey": "plain"}),
        chat("my password is hunter22", "See https://ada:s3cr3tpw@db.example.com", id="a"),
        chat("It says opensesame99 \ud83d", id="b"),
        chat("@notes.txt", id="c"),
        chat("@notes.txt", id="d"),
        chat("@notes.txt", "Another answer.", id="e"),
        chat("Deep", id="f", metadata={"x": nested}),
        {"id": "g", "messages": [OK]},
        {"level": "info"},
    ]
    (tmp_path / "log.jsonl").write_bytes(lines(records) + b'{"messages": [{"ro')
    arguments = (
        "cases",
        "import",
        "log.jsonl",
        EXPORTS / "otel_no_content.jsonl",
        "--out",
        "t.jsonl",
    )
    said = scaffold(*arguments, cwd=tmp_path, env={"SHOP_API_KEY": "opensesame99"}, expect=0).stdout
    assert said.splitlines()[:8] == [
        "Wrote 5 cases to t.jsonl.",
        "Skipped 1 trace that exactly repeated an earlier one, such as d.",
        "Skipped 1 trace too large or too deeply nested for a case, such as f.",
        "Skipped 1 trace with no message from a user, such as g.",
        "Skipped 1 trace whose messages were not recorded, such as "
        "c9e7c98f7bd92d1840c3801208e4a43d.",
        "Skipped 1 record of no known format, such as log.jsonl:9.",
        "Skipped 1 record that could not be parsed, such as log.jsonl:10.",
        "Removed 5 keys and passwords.",
    ]
    written = (tmp_path / "t.jsonl").read_text()
    assert not [x for x in (KEY[-8:], "plain", "hunter22", "s3cr3t", "opensesame") if x in written]
    cases = load_cases(Cases(files=["t.jsonl"], inputs={"x": "input"}, id="id"), tmp_path)
    assert [case.inputs["x"] for case in cases if case.id in "ce"] == ["@notes.txt"] * 2
    assert "is there already" in scaffold(*arguments, cwd=tmp_path, expect=2).stderr

    scaffold("cases", "sample", "t.jsonl", "--input", "input", cwd=tmp_path, expect=0)
    sampled = load_cases(Cases(files=["cases.jsonl"], inputs={"x": "input"}), tmp_path)
    assert sorted(case.inputs["x"] for case in sampled) == sorted({c.inputs["x"] for c in cases})


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ((EXPORTS / "otel_no_content.jsonl").read_bytes(), "CAPTURE_MESSAGE_CONTENT"),
        (b"", "the export is empty"),
        (lines([chat("Hi")]).decode().encode("utf-16"), "is not UTF-8"),
        (gzip.compress(lines([chat("Hi")]))[:-9], "damaged gzip"),
        (b"[\n" + b"[" * 5000, "breaks off"),
    ],
    ids=range(5),
)
def test_an_export_with_no_case_is_an_error_that_says_why(content, said):
    with pytest.raises(ScaffoldError, match=said):
        run_import(content)


def test_a_document_that_breaks_off_is_refused_since_its_rest_is_lost():
    content = json.dumps([chat(f"Hi {n}") for n in range(9)], indent=1).encode()
    with pytest.raises(ScaffoldError, match="breaks off"):
        run_import(content[:-100])


JUNK = st.sampled_from([None, 7, "", "x", "{", [], [None], [[]], {}, {"a": {}}, [{"role": 1}]])


@settings(max_examples=150)
@given(st.sampled_from(WITH_CONTENT), st.integers(0, 10**6), JUNK)
def test_a_value_of_the_wrong_shape_spoils_only_its_own_trace(path, seed, junk):
    records, draw = records_of(path.stem), random.Random(seed)
    node = records
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or draw.random() < 0.15:
            break
        node = node[key]
    node[key] = junk
    cases, _ = run_import(lines([*records, chat("Sound")]))
    assert cases[-1]["input"] == "Sound"
    assert all(type(case["input"]) is type(case["session"]) is str for case in cases)
