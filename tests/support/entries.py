"""Lines of `runs.jsonl`, built without a run."""

from datetime import UTC, datetime
from itertools import count

from scaffolder.history.entries import Run
from scaffolder.verdict.stats.intervals import Quantity, interval

_ids = count()

PROVENANCE = {
    **dict.fromkeys(["judge", "judge_options", "judge_dspy", "dspy"]),
    **dict.fromkeys(["dataset_fingerprint", "split_fingerprint", "labels_fingerprint"], "cases"),
    "commit": "c" * 40,
    "tree": "new",
    "under_test": "m1",
    "answered_by": [],
    "judge_answered_by": [],
    "sizes": {"dev": 50, "holdout": 200},
    "metric": "right",
    "metric_fingerprint": "metric",
    "categories": {},
}


def rate(passes, of):
    found = interval([(n < passes, 1) for n in range(of)], Quantity.rate(1))
    ends = {"value": found.value, "low": found.low, "high": found.high}
    return ends | {"numerator": passes, "denominator": of}


def arm(prompt, score=None, **changes):
    version = {"fingerprint": prompt, "prompts": prompt, "model": "m1", "variables": ""}
    facts = {"commit": "c" * 40, "dirty": False, "score": score or rate(1, 2), "categories": {}}
    return version | facts | changes


def record(baseline, candidate, *, ship=False, name="candidate", **changes):
    now = datetime.now(UTC).isoformat()
    decision = {"change": {"delta": 0.1}, "verdict": "better", "ship": ship, "overfitted": False}
    return {
        **PROVENANCE,
        "version": 1,
        "kind": "run",
        "id": f"r{next(_ids)}",
        "date": now,
        "oldest_answer": now,
        "split": "holdout",
        "cases": 200,
        "percent": True,
        "rises": True,
        "diagnostic": False,
        "new_categories": {},
        "arms": {"baseline": baseline, name: candidate},
        "comparisons": {name: decision},
        **changes,
    }


def run(*arms, **changes):
    return Run(**record(*arms, **changes))
