"""Runs inside the app's interpreter: Python 3.9 or later, and the standard library alone."""
