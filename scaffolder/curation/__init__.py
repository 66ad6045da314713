"""Choosing cases: sampling them from traces, splitting them, and refreshing the holdout."""
