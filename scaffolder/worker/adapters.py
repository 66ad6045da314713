"""What an adapter can ask for: a set-up that runs once for its arm, and scratch folders."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from . import lazy, runners
from .channel import Channel
from .failures import StartError, traceback_tail
from .running_calls import RunningCall, RunningCalls
from .traffic.ownership import owner, run_for


class AdapterSupport:
    """Serves one arm's adapter. Make it before the app's own modules can shadow standard ones."""

    def __init__(
        self, settings: dict[str, Any], channel: Channel, running: Callable[[], RunningCalls]
    ) -> None:
        self._root, self._limit = settings["scratch"], settings["import_limit"]
        self._channel, self._running = channel, running
        if settings["adapter"]:
            self._make = import_module("tempfile").mkdtemp
            self._remove = partial(import_module("shutil").rmtree, ignore_errors=True)
            self._path = import_module("pathlib").Path

    def folder(self) -> Any:
        """Make an empty folder, which the host removes when the arm ends."""
        return self._path(self._make(dir=self._root))

    def folder_for_call(self) -> Any:
        """Make an empty folder that goes as soon as the running call has its answer."""
        folder, requests = self.folder(), owner()
        if requests is not None and isinstance(requests.gate, RunningCall):
            requests.gate.cleanups.append(partial(self._remove, folder))
        return folder

    def set_up(self, work: Callable[[], Any]) -> Any:
        """Run the set-up and return its result. Its model requests ask the host, as a call's do."""
        too_slow = f"the set-up took over {self._limit:g} s", "load what was built beforehand"
        timer = threading.Timer(self._limit, lambda: self._channel.quit(fault=too_slow))
        timer.daemon = True
        timer.start()

        def observed() -> Any:
            with self._running().setting_up():
                result = work()
                return runners.wait_for(result) if lazy.inspect.isawaitable(result) else result

        try:
            return run_for(None, observed)
        except BaseException as error:
            message = f"the set-up failed\n{traceback_tail(error)}"
            raise StartError(message, "fix the function that `prompts.setup` names") from None
        finally:
            timer.cancel()
