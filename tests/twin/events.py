"""What happens between runs. Each event changes something, and has the two runs compared."""

import itertools
import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass

import psutil

from support.libraries import wheel
from twin.oracle import Terms


@dataclass(frozen=True)
class Event:
    happen: object
    needs: frozenset[str]
    """As for a trait."""
    tags: frozenset[str]
    """`last` if it may leave rows unknown, which a later run would only finish."""
    weight: float


EVENTS = {}
FIRST_RUN = "a first run"


def event(name, *, needs="", tags="", weight=1):
    def register(happen):
        needed, own = (frozenset(filter(None, text.split(", "))) for text in (needs, tags))
        EVENTS[name] = Event(happen, needed, own, weight)
        return happen

    return register


def change(name, action, **options):
    """Add an event that is one action on the trial, and then a run."""
    event(name, **options)(lambda trial: (action(trial), trial.compare()))


def file_edit(name, path, text, **options):
    change(name, lambda trial: trial.project.write(path, text), **options)


def code_edit(name, python, node, tags="", **options):
    """Add an event that puts a line of code before the app's entry point."""

    def action(trial):
        is_node = "node" in trial.scenario.tags
        start = "\nexport async function sort" if is_node else "\n# The entry point."
        trial.project.edit_code(start, f"\n{node if is_node else python}{start}")

    change(name, action, tags=f"code edit, {tags}", **options)


change(FIRST_RUN, lambda trial: None, weight=0)
change("the same again", lambda trial: None)
change("a better prompt", lambda trial: trial.project.set_prompt(5), weight=2)
change("a worse prompt", lambda trial: trial.project.set_prompt(0))
change("more cases", lambda trial: trial.project.add_cases(3))
change("an edited case", lambda trial: trial.project.tickets.update({1: "Ticket 1: thanks again"}))
change("a new key", lambda trial: trial.project.env.update(OPENAI_API_KEY="made-up-90b7e1a3c5d2"))
change("a lower concurrency", lambda trial: trial.flags.update(concurrency=2), weight=0.5)
file_edit("a README edit", "README.md", "Sorts all tickets.\n")
file_edit("a policy edit", "desk/policy.txt", "Know [address].", needs="policy", weight=12)
file_edit("a new skill", "desk/skills/[address].md", "Move.", needs="skills", weight=12)
file_edit("a new flag file", "desk/holiday", "", needs="flag", weight=12)
file_edit("an ignored edit", "desk/local.txt", "Know [damage].", needs="ignored file", weight=12)
code_edit("a comment", "# A comment.", "// A comment.", weight=0.5)
code_edit("a new setting", 'SETTINGS["temperature"] = 0.5', "SETTINGS.temperature = 0.5;")
code_edit(
    "a header that picks a weak model",
    'HEADERS["x-route"] = "cheap"',
    'HEADERS["x-route"] = "cheap";',
    needs="headers",
)
change(
    "a shorter timeout",
    lambda trial: trial.project.edit_code("PATIENCE = 60", "PATIENCE = 0.05"),
    needs="patience",
    tags="last, code edit, raises",
    weight=12,
)
change(
    "a new variable",
    lambda trial: trial.project.env.update(DESK_REGION="[invoice]"),
    needs="variable",
    weight=12,
)
change(
    "a rebuilt index",
    lambda trial: trial.world.rebuild_index("Found: [delivery] [address]"),
    needs="index",
    weight=5,
)


def pin(name, code):
    @event(name, needs="library", tags="last, code edit", weight=12)
    def _happen(trial):
        pinned = wheel(trial.project.root / "desk", "kit", "2.0", code)
        trial.project.write("desk/requirements.txt", f"./{pinned.name}")
        trial.project.env.update(UV_OFFLINE="1")
        trial.compare()


pin("a library that reads replies otherwise", "before, after = str, str.title")
pin("a library that adds to requests", "before, after = (lambda text: text + '[address]'), str")


@event("a provider that forgets", needs="stored", tags="last", weight=8)
def _forget(trial):
    trial.world.stored.clear()
    trial.project.set_prompt(5)
    trial.compare(terms=Terms(disturbed=True))


@event("an edit that is undone", weight=0.5)
def _undo(trial):
    before = (trial.project.root / "desk/prompt.txt").read_text()
    trial.project.set_prompt(2)
    trial.compare()
    trial.project.write("desk/prompt.txt", before)
    trial.compare()


@event("a stricter target")
def _edit_measure(trial):
    trial.project.set_plan("measure.act_at", "60%")
    trial.project.set_plan("measure.columns.short", "len(output) < 20")
    trial.compare(terms=Terms(rescores=trial.is_finished))


@event("a merge, then a README edit", needs="!account", tags="merged, last", weight=2)
def _merge(trial):
    trial.project.commit()
    trial.project.write("README.md", "Sorts tickets well.\n")
    trial.compare(terms=Terms(unchanged=True))


@event("--fresh", weight=0.5)
def _fresh(trial):
    trial.paid.clear()
    trial.compare("--fresh")


@event("a new day", weight=2)
def _new_day(trial):
    if not trial.comparisons:
        trial.compare()
    with closing(sqlite3.connect(trial.project.folder / ".scaffold/cache.sqlite")) as cache, cache:
        cache.execute("UPDATE rounds SET began = began - 25 * 3600")
    trial.compare()


@event("only CI's cached files", weight=2)
def _ci(trial):
    project = trial.project
    project.command("-m", "scaffolder", "ci", "scrub")
    for path in project.folder.glob(".scaffold/*"):
        if path.name not in ("cache.sqlite", "responses.sqlite"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.rmtree(project.home / ".cache", ignore_errors=True)
    trial.compare()


@event("--batch", needs="!gemini API, !timed", tags="last, disturbs", weight=1.5)
def _batch(trial):
    trial.project.set_prompt(5)
    trial.compare("--batch", terms=Terms(batched=True))


def _now_and_then(route, fault, *, every, most):
    """Return a meddler that fails a few requests, and none of them twice."""
    arrivals, failed, lock = itertools.count(1), set(), threading.Lock()

    def meddle(contact):
        if contact.route != route or contact.ticket is None or "Slowly" in contact.name:
            return None
        with lock:
            if next(arrivals) % every or len(failed) == most or contact.ticket in failed:
                return None
            failed.add(contact.ticket)
            return fault

    return meddle


def faults(name, route, fault, **options):
    @event(name, tags="last, disturbs", **options)
    def _happen(trial):
        trial.project.set_prompt(5)
        meddle = _now_and_then(route, fault, every=4, most=3)
        trial.compare(terms=Terms(disturbed=True), meddle=meddle)


faults("a rate limit", "model", "429")
faults("an overloaded provider", "model", "503")
faults("dropped connections", "model", "dropped")
faults("replies that break off", "model", "cut")
faults("a busy tool", "http", "busy", needs="http tool", weight=2)


def cap(name, flag):
    @event(name, tags="last, disturbs")
    def _happen(trial):
        trial.project.set_prompt(5)
        trial.compare(terms=Terms(disturbed=True, capped=True), stopped_by=[flag])


cap("a cap on calls", "--max-calls=5")
cap("a cap on cost", "--max-cost=0.00003")


def _at_request(number, action):
    """Return a meddler that acts while one model request waits for its answer."""
    arrivals = itertools.count(1)

    def meddle(contact):
        is_counted = contact.route == "model" and contact.ticket is not None
        return action() if is_counted and next(arrivals) == number else None

    return meddle


@event("Ctrl-C", tags="last, disturbs")
def _interrupt(trial):
    trial.project.set_prompt(5)
    meddle = _at_request(4, lambda: os.killpg(trial.project.pid, signal.SIGINT))
    trial.compare(stopped_by=["--concurrency=2"], meddle=meddle)


def kill(name, concurrency, request):
    @event(name, tags="last, disturbs", weight=1.5)
    def _happen(trial):
        def kill_product():
            product = psutil.Process(trial.project.pid)
            trial.children = product.children(recursive=True)
            product.kill()
            return "killed"

        trial.project.set_prompt(5)
        trial.compare(
            terms=Terms(disturbed=True, in_flight=concurrency),
            stopped_by=[f"--concurrency={concurrency}"],
            meddle=_at_request(request, kill_product),
        )


kill("kill -9 during one call", concurrency=1, request=6)
kill("kill -9 during three calls", concurrency=3, request=7)
