"""How fast a review starts, opens and saves: `python benchmarks/review_page.py [TRACES]`.

Each made-up trace has a system prompt, a few turns and two tool calls, about 5 KB in all.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Browser, sync_playwright
from report_page import QUIET

from scaffolder.review.answers import Answer
from scaffolder.review.opening import review_of_file
from scaffolder.review.review import Scope

CHANCE = random.Random(0)
WORDS = [CHANCE.randbytes(3).hex() for _ in range(3000)]
COMMAND = [sys.executable, "-m", "scaffolder", "review", "traces.jsonl"]


def words(count: int) -> str:
    return " ".join(CHANCE.choices(WORDS, k=count))


def write_traces(path: Path, count: int) -> None:
    system = {"role": "system", "content": words(300)}
    with path.open("w") as file:
        for n in range(count):
            turns = [{"role": role, "content": words(40)} for role in ("user", "assistant", "user")]
            calls = [{"name": "look", "arguments": {"id": n}, "result": words(70)} for _ in "ab"]
            trace = {"id": f"t{n}", "input": turns[-1]["content"], "messages": [system, *turns]}
            print(json.dumps(trace | {"tool_calls": calls, "logged_output": words(80)}), file=file)


def opening(browser: Browser, address: str) -> str:
    """Time a page until its first item is drawn."""
    page = browser.new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")
    page.goto(address)
    drawn = page.wait_for_function("() => document.querySelector('.answer') && performance.now()")
    metrics = tools.send("Performance.getMetrics")["metrics"]
    busy = next(each["value"] for each in metrics if each["name"] == "ProcessTime")
    return f"{drawn.json_value() / 1000:.2f} s, {busy:.2f} s of CPU"


def time_pages(browser: Browser, folder: Path) -> None:
    with subprocess.Popen([*COMMAND, "--no-open"], stdout=subprocess.PIPE, text=True) as server:
        try:
            [address] = re.findall(r"http\S+", server.stdout.readline())
            process = psutil.Process(server.pid)
            spent, memory = sum(process.cpu_times()[:2]), process.memory_info().rss / 1e6
            print(f"Starting the server: {spent:.2f} s of CPU, {memory:.0f} MB")
            print(f"Opening its page: {opening(browser, address)}")
        finally:
            server.terminate()
            server.communicate()
    before = sum(os.times()[2:4])
    subprocess.run([*COMMAND, "--out", "page.html"], check=True, capture_output=True)
    print(f"Writing one file: {sum(os.times()[2:4]) - before:.2f} s of CPU")
    page = folder / "page.html"
    print(f"Opening its {page.stat().st_size / 1e6:.1f} MB: {opening(browser, page.as_uri())}")


def time_saving(traces: Path) -> None:
    review, passed = review_of_file(traces, Scope()), Answer(label="pass")
    for count in (100, 1000):
        review.save(dict.fromkeys(review.keys[:count], passed), "owner", decides=True)
        review.answers()
        start = time.process_time()
        review.save({review.keys[-1]: passed}, "owner", decides=True)
        review.answers()
        print(f"Saving after {count:,} answers: {time.process_time() - start:.3f} s of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        os.chdir(folder := Path(name))
        write_traces(
            traces := folder / "traces.jsonl", int(sys.argv[1]) if sys.argv[1:] else 10_000
        )
        print(f"Traces: {traces.stat().st_size / 1e6:.0f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        time_pages(browser, folder)
        time_saving(traces)


if __name__ == "__main__":
    main()
