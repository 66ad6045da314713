"""From a run's table to a decision. `docs/verdicts.md` gives the rules."""
