"""Made-up traces, and `scaffold review` running as a user would start it."""

import json
import os
import re
import signal
from contextlib import contextmanager

from scaffolder.review.answers import Answer
from support.commands import forked


def trace(n, **fields):
    said = f"Where is order {7000 + n}?"
    return {
        "id": f"t{n}",
        "input": said,
        "messages": [
            {"role": "system", "content": "You help a shop's customers."},
            {"role": "user", "content": said},
        ],
        "logged_output": f"Order {7000 + n} has shipped.",
        "tool_calls": [{"name": "find_order", "arguments": {"id": 7000 + n}, "result": "shipped"}],
        "session": f"s{n // 2}",
        "time": None,
        "feedback": None,
        **fields,
    }


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read_lines(path):
    return list(map(json.loads, path.read_bytes().splitlines()))


def key_of(review, id):
    return next(key for key in review.keys if review.item(key).id == id)


def answer(review, id, label, **fields):
    """Answer as the person who started the review. With no label, withdraw the answer."""
    given = label and Answer(label=label, **fields)
    review.save({key_of(review, id): given}, "owner", decides=True)


class Served:
    def __init__(self, process, output):
        self.process, self._output, first = process, output, output.readline()
        found = re.search(r"http://\S+", first)
        assert found, first + output.read()
        self.address = found[0]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def end(self):
        """Press Ctrl-C, and return all that was printed."""
        self.process.send_signal(signal.SIGINT)
        printed = self._output.read()
        assert self.process.wait() == 0, printed
        return printed


@contextmanager
def serving(folder, *arguments):
    reader, writer = os.pipe()
    pipes = writer, os.dup(writer)
    process = forked("-m", "scaffolder", "review", *arguments, cwd=folder, printing_to=pipes)
    with open(reader, encoding="utf-8") as output:
        try:
            yield Served(process, output)
        finally:
            process.kill()
            process.wait()
