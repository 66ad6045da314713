"""Sends a bank customer's message to the team that can answer it."""
