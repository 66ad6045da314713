"""Test cases that a model writes, by the plan's recipe."""
