"""The tutorial, followed block by block against a scripted server."""

import csv
import re
from pathlib import Path

import pytest

from support.manual import shell
from support.repos import write
from support.server import ModelServer

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', PAGE, re.M | re.S)
[CASES] = [list(csv.DictReader(text.splitlines())) for kind, _, text in BLOCKS if kind == "csv"]
RETURNS = {case["message"] for case in CASES[11:19]}


def help_desk(request):
    prompt, message = (each["content"] for each in request.body["messages"])
    if message in RETURNS and "Returns" not in prompt:
        return "Billing"
    return next((case["team"] for case in CASES if case["message"] == message), "shipping")


@pytest.mark.preloaded("openai")
def test_it_leads_to_the_verdict_that_it_shows(tmp_path):
    printed = ""
    with ModelServer(help_desk) as server:
        for kind, file, text in BLOCKS:
            if file:
                write(tmp_path, {file: text})
            elif kind == "sh":
                printed = shell(text, cwd=tmp_path, env=server.env() | {"COLUMNS": "100"})
            else:
                assert text in printed
    assert "user: Can I swap it for store credit?" in printed
    assert f"make {len(server.requests)} small calls" in PAGE
