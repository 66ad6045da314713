"""The statistics behind a verdict: intervals, power and agreement."""
