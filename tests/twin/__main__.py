"""Hold the product against a plain run, on many seeds or on one scenario."""

import argparse
import os
import queue
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from twin.clients import CLIENTS
from twin.events import EVENTS, FIRST_RUN
from twin.oracle import Fault
from twin.scenario import Scenario, draw, shrink
from twin.traits import TRAITS
from twin.trial import play, stage


def job_count(text):
    return os.cpu_count() if text == "auto" else int(text)


def parse_options():
    parser = argparse.ArgumentParser("python -m twin", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help="how many seeds")
    parser.add_argument("--jobs", type=job_count, default=1, help="how many at once, or `auto`")
    parser.add_argument("--more-traits", type=int, default=0, help="for each app, beyond its usual")
    parser.add_argument("--no-shrink", action="store_true", help="show failures as they were drawn")
    one = parser.add_argument_group("one scenario")
    one.add_argument("-c", "--client", choices=CLIENTS)
    one.add_argument("-t", "--trait", choices=TRAITS, action="append", default=[], metavar="NAME")
    one.add_argument("-e", "--event", choices=EVENTS, action="append", metavar="NAME")
    one.add_argument("--keep", metavar="DIR", help="play in this new folder, and leave it")
    return parser.parse_args()


def faults_of(scenario, forks):
    try:
        return play(scenario, forks).faults
    except Exception:
        return [Fault("could not be played", traceback.format_exc())]


def try_seed(seed, forks, options):
    """Return the kinds of the seed's faults, or `right` or `skipped`, and a report."""
    scenario = draw(seed, options.more_traits)
    if not scenario.library.is_installed:
        return ["skipped"], f"skipped {seed}: {scenario.client} is not installed"
    if not (faults := faults_of(scenario, forks)):
        return ["right"], f"right {seed}: {scenario}"
    found = {scenario: faults}

    def fails(simpler):
        found[simpler] = faults_of(simpler, forks)
        return any(fault.kind == faults[0].kind for fault in found[simpler])

    smallest = scenario if options.no_shrink else shrink(scenario, fails)
    lines = [f"WRONG {seed}: {scenario}", f"python -m twin {smallest.arguments}"]
    lines += [f"{kind}: {detail}" for kind, detail in found[smallest]]
    return {fault.kind for fault in faults}, "\n    ".join(lines)


def try_seeds(options):
    idle, tally = queue.SimpleQueue(), Counter()

    def work(seed):
        forks = idle.get()
        kinds, report = try_seed(seed, forks, options)
        idle.put(forks)
        print(report + "\n", end="", flush=True)
        return kinds

    with ExitStack() as stack:
        for _ in range(options.jobs):
            idle.put(stack.enter_context(stage()))
        pool = ThreadPoolExecutor(options.jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for kinds in pool.map(work, range(options.first, options.first + options.count)):
            tally.update(kinds)
    played = options.count - tally.pop("skipped", 0)
    right, seconds = tally.pop("right", 0), sum(os.times()[:4]) / max(played, 1)
    print(f"{right} of {played} seeds right, at {seconds:.2f} CPU seconds each")
    for kind, count in tally.most_common():
        print(f"  {kind}: {count}")
    return right == played


def try_scenario(options):
    scenario = Scenario(options.client, tuple(options.trait), tuple(options.event or [FIRST_RUN]))
    if not scenario.is_possible:
        sys.exit("These do not go together: see what each one `needs`.")
    with stage() as forks:
        trial = play(scenario, forks, options.keep)
    for each in trial.comparisons:
        print(each.product.ended.err, each.verdict, (each.product.result or {}).get("calls"), "\n")
    print("\n".join(f"{kind}: {detail}" for kind, detail in trial.faults) or "right")
    return not trial.faults


if __name__ == "__main__":
    chosen = parse_options()
    sys.exit(not (try_scenario if chosen.client else try_seeds)(chosen))
