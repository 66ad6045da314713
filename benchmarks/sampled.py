"""`python sampled.py OUT SCRIPT ...` runs an eval, and writes the seconds of each stage as JSON.

A timer samples the main thread's stack, so a stage includes its waiting for the arms' processes.
"""

import atexit
import os
import runpy
import signal
import sys
import time
from types import FrameType

OWN_IMPORTS, OTHER_IMPORTS = "Importing its own modules", "Importing libraries"
STAGES = {
    "open_session": "Reading and checking the plan, the cases and git",
    "prepare_arms": "Finding cached rows, and checking out the arms",
    "_Measurement.start": "Finding cached rows, and checking out the arms",
    "Scheduler.wait_ready": "Waiting for the app's import",
    "_Measurement._call": "Calling the app, and storing rows",
    "CallGuard.accepts": "Calling some rows again, alone",
    "_Measurement._score": "Scoring, deciding and saving",
    "assess_fairness": "Scoring, deciding and saving",
    "conclude": "Scoring, deciding and saving",
    "save_table": "Scoring, deciding and saving",
    "Reports.publish": "Drawing the report",
}
"""By function. The innermost on the stack counts."""
_INTERVAL = 0.002


def stage_of(frame: FrameType | None) -> str | None:
    while frame:
        function = frame.f_code.co_qualname
        if function == "_find_and_load":
            is_own = frame.f_locals["name"].startswith("scaffolder")
            return OWN_IMPORTS if is_own else OTHER_IMPORTS
        if function in STAGES:
            return STAGES[function]
        frame = frame.f_back
    return None


def main() -> None:
    _, out, *sys.argv = sys.argv
    seconds: dict[str, float] = {}
    last = time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        before, last = last, time.perf_counter()
        if stage := stage_of(frame):
            seconds[stage] = seconds.get(stage, 0) + last - before

    @atexit.register
    def write() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        import json  # Only now, so that the run's own import of it is counted.

        with open(out, "w") as file:
            json.dump({"stages": seconds, "cpu": time.process_time()}, file)

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL, _INTERVAL)
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
