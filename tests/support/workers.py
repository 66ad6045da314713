"""Real workers on small apps."""

import json
import os
import shutil
import subprocess
import sys
import venv
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

from scaffolder.apps.interface import Host
from scaffolder.apps.messages import Call, Guard, Launch
from scaffolder.apps.permits import Permit
from scaffolder.apps.supervisor import Worker
from scaffolder.models.exchange import TIMED_OUT
from scaffolder.models.providers.reading import read_request, read_response
from scaffolder.run.exchanges.identity import stable_body
from scaffolder.run.exchanges.scripts import as_received, script_of
from support.repos import write

PATIENCE = 60


class Observer(Host):
    """Lets every request go, and reads those to models as a run does.

    With `replays`, a request that has been answered well before gets that response again.
    """

    def __init__(self, *, replays=False, sealed=False):
        super().__init__()
        self.is_sealed, self.replays = sealed, replays
        self.forget()

    def forget(self):
        self.asks, self.acts, self.endings, self.responses, self._failures = [], [], [], {}, []
        self.requests = defaultdict(list)
        """By call, what it asked of models."""

    def admit(self, ask):
        if ask.is_resend:
            script = self._failures.pop(0) if self._failures else None
            return Permit(script=script) if script else "fail"
        self.asks.append(ask)
        exchange = ask.exchange._replace(request=stable_body(ask.exchange.request))
        key = exchange.method, exchange.url, exchange.request
        recorded = self.responses.get(key) if self.replays else None
        own, request = self.requests[ask.call], read_request(exchange, ())
        place = len(own)
        own += [request] if request else []

        def settle(ending):
            self.endings.append(ending)
            if ending is None:
                return
            response = recorded or as_received(ending, ask.timeout)
            error = {"timeout": TIMED_OUT, "left": None}.get(ending.how, ending.error)
            ended = exchange._replace(response=response, error=error)
            if request:
                own[place] = read_response(request, ended)
            if ending.status >= 400 and not recorded:
                self._failures.append(script_of(response._replace(is_whole=True), None))
            elif response and not (own[place].failed if request else error):
                self.responses[key] = response

        return Permit(settle, recorded and script_of(recorded, ask.timeout))

    def note_act(self, call, route, target):
        self.acts.append((call, route, target))


class Session(Worker):
    """A worker with a host of its own, and everything that has arrived there."""

    def __init__(self, folder, host=None, **settings):
        defaults = {
            "name": "baseline",
            "python": Path(sys.executable),
            "env": dict(os.environ),
            "timeout": 30,
            "entry_point": None if "scorers" in settings else "app:run",
            "parameters": ["x"],
        }
        self.host = host or Observer()
        self.inbox = self.host.inbox
        self.batches = []
        super().__init__(Launch(folder=folder, **defaults | settings), self.host)

    def ask(self, *values):
        """The answers to one call for each value of `x`, all in flight together."""
        return self.ask_with(*({"x": value} for value in values))

    def ask_with(self, *inputs):
        self.host.requests.clear()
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


@cache
def oldest_python():
    """A working Python 3.9, or a skipped test."""
    for python in filter(None, _pythons_named_3_9()):
        # A pyenv shim is on the PATH even where it leads to nothing.
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return Path(python)
    pytest.skip("there is no Python 3.9 in pyenv, on the PATH or known to uv")


def _pythons_named_3_9():
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    yield from sorted(pyenv.glob("versions/3.9*/bin/python3.9"))
    yield shutil.which("python3.9")
    if uv := shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent):
        find = [uv, "python", "find", "--offline", "--no-project", "3.9"]
        yield subprocess.run(find, capture_output=True, text=True).stdout.strip()


def virtual_environment(folder):
    """Make an empty one. Returns its interpreter and its site-packages."""
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python", next(folder.glob("lib/python*/site-packages"))


def dist_info(name, source=None, *, editable=False, files=()):
    """The metadata that an installer leaves in site-packages."""
    folder = f"{name}-1.0.dist-info"
    info = {f"{folder}/RECORD": "".join(f"{file},,\n" for file in files)}
    if source:
        origin = {"url": source.as_uri(), "dir_info": {"editable": editable}}
        info[f"{folder}/direct_url.json"] = json.dumps(origin)
    return info


class Checkout:
    """A live checkout and an older snapshot of it, with an eval folder in the first."""

    def __init__(self, folder, *, old, new):
        self.live, self.snapshot = folder / "live", folder / "snapshot"
        self.evals = self.live / "evals" / "one"
        self.evals.mkdir(parents=True)
        write(self.snapshot, old)
        write(self.live, old | new)
        self.guard = Guard(
            live_root=self.live, eval_folder=self.evals, app_files=frozenset(old | new)
        )

    def ignore(self, files):
        """Add ignored files, which reach the snapshot as links."""
        write(self.live, files)
        for name in files:
            (self.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            (self.snapshot / name).symlink_to(self.live / name)

    def session(self, *roots, **settings):
        return Session(
            self.snapshot,
            import_roots=[self.snapshot / root for root in roots or ["."]],
            helper_folder=self.evals,
            guard=self.guard,
            **settings,
        )
