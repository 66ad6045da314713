"""How many candidates have been tried on a set of cases. Among many, one wins by luck."""

from collections.abc import Iterator, Mapping

from scaffolder.history.entries import AppVersion, Entry, Provenance, Run, ScoreRun


def candidates_tried(
    entries: list[Entry], now: Provenance, arms: Mapping[str, AppVersion]
) -> dict[str, int]:
    """Count, for each candidate of a dev run, the versions tried on its cases, itself included.

    The first of several `arms` is the baseline. A prompt counts once, whatever else was edited
    beside it. Versions that keep the baseline's prompt are told apart by all of their files.
    """
    first = next(iter(arms))
    baseline = arms[first] if len(arms) > 1 else None
    current = [name for name in arms if not baseline or name != first]
    tried = [*_earlier(entries, now), *(arms[name] for name in current)]
    # A plan that only scores need not list its prompt files, so a later run may name them.
    prompts = {each.fingerprint: each.prompts for each in tried if each.prompts}

    def identity(version: AppVersion) -> tuple[str, str, str]:
        prompt = prompts.get(version.fingerprint)
        if prompt is None or (baseline and prompt == baseline.prompts):
            prompt = version.fingerprint
        # A plan that only scores need not name its model either.
        return prompt, version.model or now.under_test, version.variables

    distinct = set(map(identity, tried)) - ({identity(baseline)} if baseline else set())
    return {name: len(distinct | {identity(arms[name])}) for name in current}


def _earlier(entries: list[Entry], now: Provenance) -> Iterator[AppVersion]:
    for entry in entries:
        if isinstance(entry, Run | ScoreRun) and entry.split == "dev" and _same_cases(entry, now):
            if isinstance(entry, ScoreRun):
                yield from entry.arms.values()
            else:
                changed = (n for n, x in entry.comparisons.items() if x.verdict != "unchanged")
                yield from (entry.arms[name] for name in changed)


def _same_cases(then: Provenance, now: Provenance) -> bool:
    """Tell whether at least half of today's open cases were there then, going by their sketches."""
    if then.dataset_fingerprint == now.dataset_fingerprint:
        return True
    if not then.open_sample or not now.open_sample:
        return False
    # A sketch holds the smallest hashes, so the earlier one says nothing past its last.
    comparable = [key for key in now.open_sample if key <= max(then.open_sample)]
    return 0 < len(comparable) <= 2 * len(set(comparable) & set(then.open_sample))
