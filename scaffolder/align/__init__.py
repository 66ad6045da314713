"""Rewriting a judge's rubric until it agrees with people's labels."""
