"""Running an experiment: calls, cache, judge and scorers in, one table out."""
