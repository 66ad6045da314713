"""Time `scaffold cases import` on made-up OpenTelemetry spans, and measure its memory.

python benchmarks/importing.py --megabytes 1000
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

WORDS = ["order", "parcel", "refund", "late", "card", "please", "where", "my", "the", "is", "not"]
SYSTEM = "You help a shop's customers. Look an order up before you answer. " * 4
BATCH = 512


def said(role: str, **part: object) -> dict[str, object]:
    return {"role": role, "parts": [{"type": "text"} | part]}


def span(trace: int, number: int, name: str, fields: dict[str, object]) -> str:
    texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in fields.items()}
    start = 1_790_000_000_000_000_000 + trace * 10**6 + number
    return json.dumps(
        {
            "traceId": f"{trace * 0x9E3779B97F4A7C15 % 2**64:032x}",
            "spanId": f"{number + 1:016x}",
            "parentSpanId": f"{1:016x}" if number else "",
            "name": name,
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + 10**5),
            "attributes": [{"key": key, "value": {"stringValue": x}} for key, x in texts.items()],
            "status": {},
        }
    )


def spans(shape: str) -> Iterator[str]:
    """Yield traces of one model call each, or of an agent: a request, two calls and a tool."""
    draw = random.Random(0)
    texts = [" ".join(draw.choices(WORDS, k=40)) for _ in range(1000)]
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
    for n in count(1):
        asked = [said("system", content=SYSTEM), said("user", content=f"{n} {draw.choice(texts)}")]
        answer = {"gen_ai.output.messages": [said("assistant", content=draw.choice(texts))]}
        if shape == "agent":
            id = f"call_{n:024x}"
            call = said("assistant", type="tool_call", id=id, name="find", arguments={"order": n})
            first = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [call]}
            yield span(n, 1, "chat", chat | first)
            yield span(n, 2, "find", {"gen_ai.tool.name": "find", "gen_ai.tool.call.id": id})
            yield span(n, 0, "POST /chat", {"session.id": f"s{n // 3}", "http.route": "/chat"})
            asked += [call, said("tool", type="tool_call_response", id=id, response="shipped")]
        yield span(n, 3, "chat", chat | {"gen_ai.input.messages": asked} | answer)


def write_export(path: Path, shape: str, layout: str, size: int) -> None:
    start, end = '{"resourceSpans":[{"scopeSpans":[{"spans":[', "]}]}]}\n"
    between, source = end + start if layout == "lines" else ",", spans(shape)
    with path.open("w") as file:
        file.write(start + ",".join(islice(source, BATCH)))
        while file.tell() < size:
            file.write(between + ",".join(islice(source, BATCH)))
        file.write(end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--shape", choices=["agent", "chat"], default="agent")
    parser.add_argument("--layout", choices=["lines", "document"], default="lines")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export, out = Path(folder, "spans.json"), Path(folder, "cases.jsonl")
        write_export(export, options.shape, options.layout, options.megabytes * 10**6)
        command = [sys.executable, "-m", "scaffolder", "cases", "import", export, "--out", out]
        _, status, used = os.wait4(subprocess.Popen(command).pid, 0)
    seconds = used.ru_utime + used.ru_stime
    print(f"{seconds:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB at most, exit status {status}")


if __name__ == "__main__":
    main()
