"""Real workers on small apps."""

import json
import os
import sys
from pathlib import Path
from queue import SimpleQueue

from scaffolder.process.messages import Call, Launch
from scaffolder.process.supervisor import Worker
from support.repos import write

PATIENCE = 60


class Session(Worker):
    """A worker with an inbox of its own, and everything that has arrived there."""

    def __init__(self, folder, **settings):
        defaults = {
            "name": "baseline",
            "python": Path(sys.executable),
            "env": dict(os.environ),
            "timeout": 30,
            "entry_point": None if "scorers" in settings else "app:run",
            "parameters": ["x"],
        }
        self.inbox = SimpleQueue()
        self.batches = []
        super().__init__(Launch(folder=folder, **defaults | settings), self.inbox)

    def ask(self, *values):
        """The answers to one call for each value of `x`, all in flight together."""
        return self.ask_with(*({"x": value} for value in values))

    def ask_with(self, *inputs):
        self.submit([Call(number, each) for number, each in enumerate(inputs)])
        answers = []
        while len(answers) < len(inputs):
            self.batches.append(batch := self.inbox.get(timeout=PATIENCE))
            if batch.fault:
                raise batch.fault
            answers += batch.answers
        answers.sort(key=lambda answer: answer.id)
        assert [answer.id for answer in answers] == list(range(len(inputs)))
        return answers

    def outputs(self, *values):
        answers = self.ask(*values)
        assert [answer.failure for answer in answers] == [None] * len(values)
        return [json.loads(answer.output) for answer in answers]

    def read(self, field):
        return {
            name for batch in self.batches if batch.reads for name in getattr(batch.reads, field)
        }

    @property
    def read_whole_environment(self):
        return any(batch.reads.whole_environment for batch in self.batches if batch.reads)


def app(folder, source, **settings):
    """A session on `source`, saved as app.py."""
    write(folder, {"app.py": source})
    return Session(folder, **settings)
