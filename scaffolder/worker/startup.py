"""A worker's life: read the settings, prepare the interpreter, import the app, answer calls."""

from __future__ import annotations

import faulthandler
import gc
import os
import sys
from typing import Any

from . import dspy_support, loading, logs, main_thread, runners
from .adapters import AdapterSupport
from .channel import Channel
from .conversation import Conversations
from .dspy_support import Tracer
from .failures import StartError
from .input_files import InputFiles
from .isolation.acts import Acts
from .isolation.audit import Audit
from .isolation.file_uses import FileUses
from .isolation.guard import Isolation
from .isolation.other_versions import Layout
from .isolation.own_copies import OwnCopies
from .isolation.reads import FileReads, VariableReads, WatchedFiles
from .isolation.shared_state import SharedFiles
from .loading import Loader
from .running_calls import RunningCalls
from .traffic import observer
from .traffic.asking import Gate

_OBJECTS_BETWEEN_COLLECTIONS = 700_000
"""While the app is imported. That makes many objects and little garbage."""
_SETUP_STOPPED = (
    "the set-up reached --max-calls or --max-cost",
    "raise the cap and run again: the responses so far are kept",
)


def serve(calls: int, replies: int, frames: int, app_path: list[str], preloaded: set[str]) -> None:
    channel = Channel(calls, replies, frames)
    arrivals = channel.receive()
    [settings] = next(arrivals)
    gate = Gate(channel)
    gate.on_stop = lambda _: channel.quit(fault=_SETUP_STOPPED)
    _prepare(channel, gate)
    tracer = Tracer()
    own_folders = list(filter(None, [settings["folder"], settings["scratch"]]))
    sealed, guarded = settings["sealed"], settings["guards_sockets"]
    acts = Acts(channel, gate, own_folders, sealed=sealed, guarded=guarded)
    if rules := settings["functions"]:  # Now, before the app's modules can shadow what it needs.
        from .tools.finding import ListedFunctions
    support = AdapterSupport(settings, channel)
    _isolate_and_watch(settings, channel, acts, app_path, preloaded)
    faulthandler.dump_traceback_later(settings["import_limit"])
    loader = Loader(
        loading.Helpers(settings["helper_folder"]), lambda step: channel.send(step=step)
    )
    listed = ListedFunctions(rules, gate, channel, loader.load) if rules else None
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    is_async = False
    traced: list[str] = []
    try:
        if settings["entry_point"] is None:
            target, traced = loader.scorers(settings["scorers"])
        else:
            files = InputFiles(
                settings["helper_folder"], settings["files"], lambda *why: channel.quit(fault=why)
            )
            target, is_async = loader.app(settings, files, support, Conversations(gate, settings))
        if listed:
            listed.require_all(lambda step: channel.send(step=step))
    except StartError as error:
        channel.quit(fault=error.args)
    faulthandler.cancel_dump_traceback_later()
    if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:  # The app may have set its own.
        # This makes the import's objects old at no cost. Otherwise two collections walk them all.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*usual)
    target = tracer.wrap(target)
    acts.finish_import()
    gate.end_setup()
    logs.unbuffer()

    running = RunningCalls(channel, gate, settings["timeout"], settings["serial"])
    channel.send(ready=True, traced=traced)
    if settings["serial"]:
        runners.run_in_turn(target, arrivals, running)
    elif is_async:
        runners.run_on_loop(target, arrivals, running)
    else:
        runners.run_in_threads(target, arrivals, running)


def _prepare(channel: Channel, gate: Gate) -> None:
    faulthandler.enable(all_threads=False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Without it, the first call stalls while a price table is fetched.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    observer.install(gate)
    logs.install()
    dspy_support.disable()
    main_thread.install(lambda reason: channel.quit(serial=reason))


def _isolate_and_watch(
    settings: dict[str, Any], channel: Channel, acts: Acts, path: list[str], preloaded: set[str]
) -> None:
    """Give the app its search path, and from then on watch what it reads, writes and runs."""
    folder, guard = settings["folder"], settings["guard"]
    roots = settings["import_roots"] or [folder]
    layout = Layout(folder, roots, path, **guard) if guard else None
    loading.hand_over(layout.path if layout else [*roots, *path], preloaded)
    files, variables = FileReads(layout, channel.report_read), VariableReads(channel.report_read)
    shared = SharedFiles(folder, channel.report_read)
    # First, so that it sees a database only after `OwnCopies` has steered it.
    shared.install(acts.changed_database)
    isolation = copies = None
    if layout:

        def stop(*fault: str) -> None:
            channel.quit(fault=fault)

        isolation = Isolation(layout, stop, files.looked_for)
        isolation.install()
        copies = OwnCopies(layout, files.was_read, stop)
        copies.install()
    variables.install()
    acts.install()
    channel.before_answers = shared.report_new
    watched = WatchedFiles(folder, settings["watched"], channel.report_read)
    check = isolation.check if isolation else lambda _: None
    Audit(check, files, variables, copies, watched, shared, FileUses(channel), acts).install()
