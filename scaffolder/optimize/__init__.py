"""Searching for a better prompt: learning on train, choosing on dev, with the holdout sealed."""
