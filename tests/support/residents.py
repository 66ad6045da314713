"""Forks that stay, and run one command of the product after another."""

import json
import os
import select
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.forks import PRELOADS, RUN_IMPORTS, Fork

_idle = {}


class _Resident:
    """It ends with this process, when its pipe of orders does."""

    def __init__(self, parent):
        (their_orders, orders), (replies, their_replies) = os.pipe(), os.pipe()
        with open(os.devnull, "r+b") as nothing:
            self._fork = Fork(
                parent,
                [f"{PRELOADS}/resident.py"],
                cwd="/",
                env=os.environ,
                descriptors=[*[nothing.fileno()] * 3, their_orders, their_replies],
                imports=RUN_IMPORTS,
            )
        os.close(their_orders)
        os.close(their_replies)
        self._pipes = ExitStack()
        self._orders = self._pipes.enter_context(os.fdopen(orders, "w"))
        self._replies = self._pipes.enter_context(os.fdopen(replies))

    def run(self, order, timeout):
        """Return the exit code, and whether it can take another command."""
        self._orders.write(f"{json.dumps(order)}\n")
        self._orders.flush()
        is_ready = select.select([self._replies], [], [], timeout)[0]
        if is_ready and (line := self._replies.readline()):
            return json.loads(line)
        return self.end(), False

    def end(self):
        self._pipes.close()
        self._fork.kill()
        return self._fork.wait()


def run_in_resident(parent, arguments, *, cwd, env, timeout):
    """Run `python ARGUMENTS` to its end, and return its exit code, its output and its errors."""
    idle = _idle.setdefault(parent, [])
    resident = idle.pop() if idle else _Resident(parent)
    with tempfile.TemporaryDirectory() as folder:
        printed = [f"{folder}/stdout", f"{folder}/stderr"]
        order = [*map(str, arguments)], str(Path(cwd).resolve()), env, printed
        code, is_clean = resident.run(order, timeout)
        if is_clean:
            idle.append(resident)
        else:
            resident.end()
        return code, *(Path(each).read_text(encoding="utf-8") for each in printed)
