"""Searching for a better prompt: train teaches, dev chooses, and the holdout stays sealed."""
