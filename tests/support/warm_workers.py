"""Starts a run's workers in forks too. Starting Python and importing is most of what one costs.

The fork runs the worker's own script, with the same pipes, folder, variables and process group.
A worker starts anew if it has another interpreter, or other values for the variables that Python
reads as it starts. So does each worker of `support.workers`, of the twin, and of a command that is
not itself a fork. A test that runs the product in its own process can set `forking_subprocess`.

Two marks change this for a test. With `cold_workers`, all start anew. With `preloaded("openai")`,
that library is imported before the fork, so the worker does not see what its import does.
"""

import json
import os
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

from scaffolder.apps import child
from scaffolder.models.judge_prompt import SETTINGS_VARIABLE
from support.forks import PRELOADS, Fork, read_at_start
from support.shared_parents import address_of

PARENTS = "WARM_WORKERS"
"""The variable that tells a run where to get its workers. Without it, they start anew."""

_LIBRARIES = {
    "dspy": [f"{PRELOADS}/dspy_calls.py"],
    "openai": [f"{PRELOADS}/openai_calls.py"],
    "pydantic_ai.models.openai": ["pydantic_ai.models.openai", "genai_prices.data"],
}
"""What to import for a library that loads its parts only as they are used."""
_STEADY_SETS = {"PYTHONHASHSEED": "0"}


def _settings(env):
    """Nothing that a worker imports reads PATH, which a shell or an arm's libraries may change."""
    return read_at_start({**env, "PATH": ""})


_USUAL = _settings(os.environ) | _STEADY_SETS


def parents(*libraries):
    """Return the value of `PARENTS` for an app that uses these libraries."""
    return json.dumps([_parent(*libraries), _parent("dspy")])


@cache
def _parent(*libraries):
    env = os.environ | _STEADY_SETS | {"PYTHONUNBUFFERED": "1"}
    modules = [name for each in libraries for name in _LIBRARIES.get(each, [each])]
    return address_of(f"workers with {libraries}", env), [f"{PRELOADS}/worker.py", *modules]


def _start(command, **options):
    env = options["env"]
    # The judge and the like are the product's own programs, to which any hash seed is alike.
    is_own = SETTINGS_VARIABLE in env
    is_usual = _settings(_STEADY_SETS | env if is_own else env) == _USUAL
    if not (is_usual and PARENTS in os.environ and str(command[0]) == sys.executable):
        return subprocess.Popen(command, **options)
    address, imports = json.loads(os.environ[PARENTS])[is_own]
    with open(os.devnull, "rb") as nothing:
        streams = nothing.fileno(), options["stdout"], options["stderr"]
        return Fork(
            address,
            [child.WORKER_SCRIPT],
            cwd=options["cwd"],
            env=env,
            descriptors=[*streams, *options["pass_fds"]],
            imports=imports,
            group=options["process_group"],
        )


forking_subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _start})
"""What `scaffolder.apps.child` gets in place of `subprocess`."""
