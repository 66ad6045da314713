"""An eval with 50 dev and 200 holdout cases, whose model gets exactly the planted ones right."""

import json
import shlex

from support.evals import MODEL, Eval, number_in
from support.repos import commit, write
from support.server import Reply

NEXT_MODEL = "gpt-4o-2024-08-06"
DEV, HOLDOUT, RECENT = range(50), range(1000, 1200), range(5000, 5060)


def right(cases, percent, skip=0):
    """The first `percent` of these cases, after `skip` of them."""
    return set(cases[skip : skip + round(len(cases) * percent / 100)])


def rows(numbers, part="", kind=lambda n: f"k{n % 2}"):
    return "".join(f"c{n},q{n},a{n},{kind(n)},{part}\n" for n in numbers)


def case_file(*bodies):
    return "id,question,answer,kind,part\n" + "".join(bodies)


class Shop(Eval):
    """`knows` maps a prompt, or a prompt and a model, to the cases that it gets right."""

    def __init__(self, root, server, knows, *, dev=DEV, holdout=HOLDOUT, plan=()):
        super().__init__(root, server)
        self.knows, self.snapshot, server.respond = knows, None, self._respond
        write(self.folder, {"cases.csv": case_file(rows(dev, "dev"), rows(holdout, "holdout"))})
        self.replan(("  id: id", "  id: id\n  category: kind\n  splits: {field: part}"), *plan)

    def _respond(self, request):
        prompt, number = request.text.split()[0], number_in(request)
        known = self.knows.get((prompt, request.model), self.knows[prompt])
        return Reply(f"a{number}" if number in known else "wrong", model=self.snapshot)

    def merge(self):
        commit(self.root, {})

    def change_model(self):
        client = (self.root / "shop/client.py").read_text()
        write(self.root, {"shop/client.py": client.replace(MODEL, NEXT_MODEL)})
        self.replan((MODEL, NEXT_MODEL))
        commit(self.root, {})

    def status(self, *arguments):
        before = len(self.server.requests)
        found = json.loads(self.command("status", "--json", *arguments, expect=0).stdout)
        assert len(self.server.requests) == before
        return found

    def says(self, *arguments):
        """What a command prints, on one line."""
        return " ".join(self.command(*arguments).stdout.split())

    def follow(self, command):
        return self.run(*shlex.split(command)[3:])

    @property
    def records(self):
        return [json.loads(line) for line in (self.folder / "runs.jsonl").read_text().splitlines()]

    @records.setter
    def records(self, records):
        write(self.folder, {"runs.jsonl": "".join(json.dumps(each) + "\n" for each in records)})
