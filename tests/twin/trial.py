"""Plays one scenario, and gathers the product's faults."""

import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from support.forks import Forks
from twin.events import EVENTS
from twin.oracle import Comparison, Fault, Terms
from twin.project import Project
from twin.world import World


class Trial:
    """What an event acts on. `flags` are given to every run of the product."""

    def __init__(self, scenario, home, world, forks):
        self.scenario, self.world = scenario, world
        self.project = Project(home, scenario, world, forks)
        self.flags, self.faults, self.comparisons, self.children = {}, [], [], []
        self.paid, self._needed = Counter(), Counter()
        if "function" not in scenario.tags:
            self.flags["concurrency"] = 3  # Each call in flight is a process to start.
        for each in scenario.parts:
            if each.prepare:
                each.prepare(self)

    @property
    def is_finished(self):
        """Whether the last run gave a verdict, and left no row for the next to try again."""
        if not self.comparisons or self.comparisons[-1].is_refused:
            return False
        outputs = (x for row in self.comparisons[-1].product.outputs.values() for x in row)
        return all(isinstance(x, str) or x["error"].startswith("app:") for x in outputs)

    def compare(self, *flags, terms=None, meddle=None, stopped_by=None):
        """Run plainly and by the product. With `stopped_by`, a run with those flags goes first.

        `meddle` is the world's for the product's first run.
        """
        project, terms = self.project, terms or Terms()
        plain = project.plain_run()
        flags = [*(f"--{name}={value}" for name, value in self.flags.items()), *flags]
        product = self._product_run([*flags, *(stopped_by or ())], meddle)
        if stopped_by and product.ended.was_stopped:
            terms.before = self.world.settled()
            product = self._product_run(flags, None)
        product.contacts = self.world.start_over()[len(terms.before) :]
        if product.result:
            product.outputs = project.exported_outputs()
        expected = {n: project.expected(n) for n in project.tickets}
        tags, port = self.scenario.tags, self.world.ports["http"]
        comparison = Comparison(
            tags, plain, product, terms, expected, port, self.paid, self._needed
        )
        self.comparisons.append(comparison)
        number = len(self.comparisons)
        self.faults += [Fault(kind, f"run {number}: {said}") for kind, said in comparison.faults()]

    def _product_run(self, flags, meddle):
        self.world.meddle = meddle or (lambda contact: None)
        run = self.project.product_run(*flags)
        self.world.settled()
        self.world.meddle = lambda contact: None
        self._await_children()
        return run

    def _await_children(self):
        """The processes of a run that was killed must end by themselves."""
        deadline = time.monotonic() + 30
        while self.children:
            with suppress(psutil.NoSuchProcess):
                child = self.children.pop()
                while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
                    if time.monotonic() > deadline:
                        self.faults.append(Fault("left running", " ".join(child.cmdline())))
                        child.kill()
                    time.sleep(0.02)


@contextmanager
def stage():
    """Yield the forking processes, for the product and for apps, which trials can share."""
    with closing(Forks()) as product, closing(Forks()) as apps:
        yield product, apps


def play(scenario, forks, keep=None):
    """Return the trial, after its last event or its first fault. `keep` is a folder to play in."""
    with tempfile.TemporaryDirectory(prefix="twin-", ignore_cleanup_errors=True) as temporary:
        home = Path(keep or temporary).resolve()
        home.mkdir(exist_ok=True)
        with closing(World(home / "shared")) as world:
            trial = Trial(scenario, home, world, forks)
            for name in scenario.events:
                if not trial.faults:
                    EVENTS[name].happen(trial)
    return trial
