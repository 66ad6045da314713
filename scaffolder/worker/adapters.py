"""What an adapter can ask for: a set-up that runs once for its arm, and scratch folders.

A folder's path is the same in every run, because a prompt may hold it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from . import lazy, runners
from .channel import Channel
from .failures import StartError, traceback_tail
from .traffic.ownership import owner


class AdapterSupport:
    """Serves one arm's adapter. Make it before the app's own modules can shadow standard ones."""

    def __init__(self, settings: dict[str, Any], channel: Channel) -> None:
        self._root, self._limit = settings["scratch"], settings["import_limit"]
        self._arm, self._channel = settings["name"], channel
        if settings["adapter"]:
            self._remove = partial(import_module("shutil").rmtree, ignore_errors=True)
            self._path = import_module("pathlib").Path

    def folder(self) -> Any:
        """Make the set-up's empty folder, which the host removes when the arm ends."""
        return self._emptied(self._arm)

    def folder_for_call(self) -> Any:
        """Make an empty folder that goes as soon as the running call has its answer.

        Every arm gets the same path for a row, as no two of them run that row at once.
        """
        call = owner()
        assert call is not None
        if call.scratch is None:  # The turns of a conversation share it.
            call.scratch = self._emptied(f"row-{call.key or call.id}")
            call.cleanups.append(partial(self._remove, call.scratch))
        return call.scratch

    def set_up(self, work: Callable[[], Any]) -> Any:
        """Run the set-up and return its result."""
        too_slow = f"the set-up took over {self._limit:g} s", "load what was built beforehand"
        timer = threading.Timer(self._limit, lambda: self._channel.quit(fault=too_slow))
        timer.daemon = True
        timer.start()
        try:
            result = work()
            return runners.wait_for(result) if lazy.inspect.isawaitable(result) else result
        except BaseException as error:
            message = f"the set-up failed\n{traceback_tail(error)}"
            raise StartError(message, "fix the function that `prompts.setup` names") from None
        finally:
            timer.cancel()

    def _emptied(self, name: str) -> Any:
        folder = self._path(self._root, name.replace("/", "-"))
        self._remove(folder)
        folder.mkdir(parents=True)
        return folder
