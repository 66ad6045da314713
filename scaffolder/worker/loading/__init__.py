"""Importing the entry point, the adapter or the scorers."""
