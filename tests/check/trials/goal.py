from check.harness import fails, passes


def frequency(text, **more):
    return {"goal.failure.frequency": text, **more}


TRIALS = [
    fails("more-seen-than-reviewed", "a swap", frequency("{reviewed: 11, seen: 40}"), at="40"),
    passes("more-seen-than-reviewed", "all failing", frequency("{reviewed: 40, seen: 40}")),
    fails("frequency-unmeasured", "unknown", frequency("unknown", known_gaps=None)),
    fails("frequency-unmeasured", "19", frequency("{reviewed: 19, seen: 3}", known_gaps=None)),
    passes("frequency-unmeasured", "20", frequency("{reviewed: 20, seen: 3}", known_gaps=None)),
    passes("frequency-unmeasured", "a known gap", frequency("unknown")),
]
