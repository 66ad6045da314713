"""A shop's assistant that needs an order's number, and a scripted model that plays its customer."""

import csv
import io
import json
import re

from support.evals import MODEL, Eval
from support.server import Reply

USER = "gpt-4.1-mini-2025-04-14"
APP = """
def answer(messages):
    return ask(PROMPT + "|" + "|".join(each["content"] for each in messages))
"""


def respond(request):
    """The old prompt never helps with an odd order. The user leaves once it is refunded."""
    if request.model == USER:
        number = re.search(r"secret (\d+)", request.text)[1]
        last = request.body["messages"][-1]["content"]
        # No two draws are alike, as with a real model.
        opening = f"I would like a refund (draw {request.number})."
        said = {"Which order?": f"order {number}", "Sorry.": "Please?"}.get(last, opening)
        return Reply("Thanks. [END]" if "Refunded" in last else said, input_tokens=1000)
    if not (order := re.search(r"order (\d+)", request.text)):
        return "Which order?"
    return "Sorry." if request.text.startswith("old") and int(order[1]) % 2 else "Refunded."


class Talks(Eval):
    def __init__(self, root, server, *, user, count, app=APP, files=None, columns="", more=""):
        rows = [
            {"id": f"c{n}", "goal": f"secret {n}", "turns": [f"Hello from {n}", f"order {n}"]}
            for n in range(count)
        ]
        who = "goal: goal, max_turns: 3" if user else "turns: turns"
        entry = "" if re.match("entry_point|command|service|chat", more) else "shop.app:answer"
        plan = [
            ("  entry_point: shop.app:answer", f"  entry_point: {entry}\n  {more}"),
            *([] if entry else [("  entry_point: \n", "")]),
            ("  baseline: main", f"  baseline: main\n  conversation: {{{who}}}"),
            ("models:", f"models:\n  user: {{id: openai/{USER}}}" if user else "models:"),
            ("output == case.answer", columns or "output[-1].content == 'Refunded.'"),
            ("cases: cases.csv", "cases: talks.jsonl"),
            ("  inputs: [question]\n", ""),
        ]
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        files = {"evals/shop/talks.jsonl": lines, **(files or {})}
        super().__init__(root, server, app=app, files=files, plan=plan)

    def rows(self):
        """The latest run's rows, by arm and case."""
        self.command("export", "--out", "rows.csv", expect=0)
        text = (self.folder / "rows.csv").read_text("utf-8-sig")
        return {(row["arm"], row["id"]): row for row in csv.DictReader(io.StringIO(text))}

    def asked(self, model=MODEL):
        return [request for request in self.server.requests if request.model == model]
